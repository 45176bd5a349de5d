"""onnxruntime with its inputs and outputs bound beforehand. It has no backward pass."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnxruntime
from onnx import helper, numpy_helper
from workloads import HARD_SIGMOID_SLOPE, Row

options = onnxruntime.SessionOptions()
_LAYERS = {
    "FC": ("Gemm", ["w", "b"], {"transB": 1}),
    "LayerNorm": ("LayerNormalization", ["gamma", "beta"], {}),
    "RMSNorm": ("RMSNormalization", ["gamma"], {}),
}


def setup(threads: int) -> None:
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3


def _nodes(op: str, x: str, y: str) -> list[Any]:
    if op in _LAYERS:
        op_type, weights, attributes = _LAYERS[op]
        return [helper.make_node(op_type, [x, *weights], [y], **attributes)]
    if op == "Snake":
        parts = ("Sin", [x], [f"{y}s"]), ("Mul", [f"{y}s"] * 2, [f"{y}q"]), ("Add", [x, f"{y}q"], [y])
        return [helper.make_node(*part) for part in parts]
    if op == "Relu6":
        return [helper.make_node("Clip", [x, "zero", "six"], [y])]
    if op == "Swish":  # It fuses this pair by itself.
        return [helper.make_node("Sigmoid", [x], [f"{y}s"]), helper.make_node("Mul", [x, f"{y}s"], [y])]
    return [helper.make_node(op, [x], [y], **({"alpha": HARD_SIGMOID_SLOPE} if op == "HardSigmoid" else {}))]


def prepare(row: Row) -> Any:
    if row.kind not in ("forward", "stored", "layer"):
        return None
    weights = row.arrays()
    x = weights.pop("x")
    shape = (len(x), row.width) if row.width else x.shape
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    names = ["x", *(f"y{index}" for index in range(len(row.ops)))]
    outputs = names[1:] if row.kind == "stored" else names[-1:]
    graph = helper.make_graph(
        [node for step in zip(row.ops, names, names[1:]) for node in _nodes(*step)],
        "benchmark",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info(name, kind, shape) for name in outputs],
        [helper.make_tensor(name, kind, [], [value]) for name, value in (("zero", 0.0), ("six", 6.0))]
        + [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 23 if "RMSNorm" in row.ops else 20)], ir_version=10
    )
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    values = {name: onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, x.dtype) for name in outputs}
    values["x"] = onnxruntime.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype)
    values["x"].update_inplace(x)
    binding = runtime.io_binding()
    binding.bind_ortvalue_input("x", values["x"])
    for name in outputs:
        binding.bind_ortvalue_output(name, values[name])
    return partial(runtime.run_with_iobinding, binding), lambda: values[outputs[-1]].numpy()
