"""The onnx package's ResNet-50, with random weights in place of its constant ones."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def _random_weights(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """They keep activations near unit size, so that no contender meets subnormal or infinite numbers."""
    if len(shape) > 1:
        high = math.sqrt(6 / math.prod(shape[1:]))
        low = -high
    elif name.endswith("branch2c_bn_s_0"):  # the last scale of a residual branch
        low, high = 0.1, 0.4
    else:
        low, high = (0.75, 1.25) if name.endswith(("_s_0", "_riv_0")) else (-0.1, 0.1)
    return rng.uniform(low, high, shape).astype(np.float32)


def load() -> onnx.ModelProto:
    """Its input is the image, and its outputs are the probabilities and the logits."""
    shipped = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx")
    graph, rng = shipped.graph, np.random.default_rng(1)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: value.shape for name, value in stored.items() if value.dtype == np.float32}
    shapes |= {node.output[0]: tuple(stored[node.input[0]]) for node in graph.node if node.op_type == "ConstantOfShape"}
    stored |= {name: _random_weights(name, shape, rng) for name, shape in shapes.items()}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    read = {name for node in nodes for name in node.input}
    logits = helper.make_tensor_value_info(nodes[-1].input[0], onnx.TensorProto.FLOAT, (1, 1000))
    weights = [numpy_helper.from_array(value, name) for name, value in stored.items() if name in read]
    graph = helper.make_graph(nodes, "resnet50", graph.input[:1], [*graph.output, logits], weights)
    return helper.make_model(graph, opset_imports=shipped.opset_import, ir_version=9)
