"""Convolution, pooling, normalisation and dropout. ONNX has them in NCHW order alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.onnx.exporter.shapes import channels_first, channels_last
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.onnx.tensors import to_tensor
from opreg.ops.window_arguments import spatial_shape, window_of
from opreg.schema.layouts import Shape

_SAME, _CAFFE_POOLING = 2, 3  # values of legacy_pad


def _to_nchw(g: Writer, op: Op, x: Value) -> Value:
    return x if op["order"] == "NCHW" else g.transpose(x, channels_first(x.ndim))


def _from_nchw(g: Writer, op: Op, name: str) -> str:
    rank = op.inputs[0].ndim
    return name if op["order"] == "NCHW" or rank == 2 else g.add("Transpose", name, perm=channels_last(rank))


def _window(op: Op, x: Value, kernel: Shape | None = None) -> dict[str, Any]:
    axes = window_of(op.signature.args, x.trials[0], kernel).axes
    attributes: dict[str, Any] = {"kernel_shape": [a.kernel for a in axes], "strides": [a.stride for a in axes]}
    if any(axis.dilation != 1 for axis in axes):
        attributes["dilations"] = [axis.dilation for axis in axes]
    heads, tails = [axis.head for axis in axes], [axis.padded - axis.head - axis.size for axis in axes]
    is_free = None in (x.shape[2:] if op["order"] == "NCHW" else x.shape[1:-1])
    # Runtimes disagree about auto_pad for windows that are dilated or leave gaps.
    if is_free and op["legacy_pad"] == _SAME and all(a.dilation == 1 and a.stride <= a.kernel for a in axes):
        return attributes | {"auto_pad": "SAME_UPPER"}
    if is_free and op["legacy_pad"] in (_SAME, _CAFFE_POOLING):
        raise OpregError(f"legacy_pad={op['legacy_pad']} needs images of a fixed size")
    if op["legacy_pad"] not in (_SAME, _CAFFE_POOLING):
        tails = _given_tails(op, heads)
    return attributes | {"pads": heads + tails}


def _given_tails(op: Op, heads: list[int]) -> list[int]:
    if op["pads"]:
        return list(op["pads"][len(heads) :])
    return [op["pad_b"] or 0, op["pad_r"] or 0] if op["pad"] is None and len(heads) == 2 else heads


@exports("Conv")
def conv(g: Writer, op: Op, x: Value, w: Value, *bias: Value) -> str:
    attributes = _window(op, x, spatial_shape(w.fixed(), op["order"]))
    name = g.add("Conv", _to_nchw(g, op, x), _to_nchw(g, op, w), *bias, group=op["group"], **attributes)
    return _from_nchw(g, op, name)


@exports("MaxPool", "AveragePool")
def pool(g: Writer, op: Op, x: Value) -> str:
    if op["global_pooling"]:
        return _from_nchw(g, op, g.add(f"Global{op.type}", _to_nchw(g, op, x)))
    counting = {"count_include_pad": int(op["count_include_pad"])} if op.type == "AveragePool" else {}
    return _from_nchw(g, op, g.add(op.type, _to_nchw(g, op, x), **_window(op, x), **counting))


@exports("SpatialBN")
def batch_norm(g: Writer, op: Op, x: Value, *parameters: Value) -> str:
    if not op["is_test"]:
        raise OpregError("training mode is not supported; set is_test=1")
    dtype = x.dtype if all(each.dtype == x.dtype for each in parameters) or x.dtype == "float64" else "float32"
    inputs = [g.cast(each, dtype) for each in (_to_nchw(g, op, x), *parameters)]
    y = Value(g.add("BatchNormalization", *inputs, epsilon=op["epsilon"]), dtype, ())
    return _from_nchw(g, op, g.cast(y, x.dtype).name)


@exports("LRN")
def lrn(g: Writer, op: Op, x: Value) -> str:
    attributes = {name: op[name] for name in ("size", "alpha", "beta", "bias")}
    return _from_nchw(g, op, g.add("LRN", _to_nchw(g, op, x), **attributes))


@exports("Dropout", moves_data=True)
def dropout(g: Writer, op: Op, x: Value) -> list[Value | str]:
    if not op["is_test"] and op["ratio"]:
        raise OpregError("training mode is not supported; set is_test=1")
    return [x, g.add("ConstantOfShape", g.add("Shape", x), value=to_tensor(np.array([True])))]
