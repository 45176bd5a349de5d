"""ResNet-50 in a Predictor, as the Caffe2 operators that its ONNX graph came from."""

from __future__ import annotations

import tracemalloc
from functools import partial
from typing import Any

import resnet_model
from onnx import helper, numpy_helper

import opreg
from opreg import core, workspace
from opreg.predictor import mobile_exporter

_TYPES = {"BatchNormalization": "SpatialBN", "Gemm": "FC", "Reshape": "Flatten"}
_ARGUMENTS = {"kernel_shape": "kernels", "pads": "pads", "strides": "strides", "epsilon": "epsilon"}


def setup(threads: int) -> None:
    opreg.set_num_threads(threads)


def _exported() -> tuple[tuple[Any, Any], int]:
    """The init and predict nets, and the bytes of the weights."""
    graph, net = resnet_model.load().graph, core.Net("resnet50")
    for node in graph.node:
        op_type = _TYPES.get(node.op_type, node.op_type)
        args = {_ARGUMENTS[a.name]: helper.get_attribute_value(a) for a in node.attribute if a.name != "transB"}
        args |= {"is_test": True} if op_type == "SpatialBN" else {}
        getattr(net, op_type)(node.input[:1] if op_type == "Flatten" else node.input[:], node.output[:], **args)
    net.AddExternalOutput(*(output.name for output in graph.output))
    weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer if each.data_type == each.FLOAT}
    for name, value in weights.items():
        workspace.FeedBlob(name, value)
    nets = mobile_exporter.Export(workspace, net, list(weights))
    workspace.ResetWorkspace()
    return nets, sum(value.nbytes for value in weights.values())


def prepare(row: str) -> Any:
    run = partial(workspace.Predictor(*_exported()[0]).run, [resnet_model.IMAGE])
    return run, lambda: run()[1]


def traced_bytes() -> tuple[int, int]:
    """The weights, and the peak during the first runs of all that was allocated since the Predictor began to load."""
    nets, weights = _exported()
    tracemalloc.start()
    predictor = workspace.Predictor(*nets)
    tracemalloc.reset_peak()
    for _ in range(3):
        predictor.run([resnet_model.IMAGE])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return weights, peak
