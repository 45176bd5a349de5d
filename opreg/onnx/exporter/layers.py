"""Convolution, pooling, normalisation and dropout. ONNX has them in NCHW order alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.exporter.counterparts import onnx_schema_for
from opreg.onnx.exporter.shapes import channels_first, channels_last
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.onnx.tensors import to_tensor
from opreg.ops.layers.ranked_names import RANKED
from opreg.ops.layers.window_arguments import spatial_shape, transposed_window_of, window_of
from opreg.schema.layouts import Shape, normalize_axis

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


def _kernel(op: Op, w: Value) -> Shape:
    return w.fixed(slice(2, None) if op["order"] == "NCHW" else slice(1, -1))


@exports("Conv", "Conv1D", "Conv2D", "Conv3D")
def conv(g: Writer, op: Op, x: Value, w: Value, *bias: Value) -> str:
    attributes = _window(op, x, _kernel(op, w))
    name = g.add("Conv", _to_nchw(g, op, x), _to_nchw(g, op, w), *bias, group=op["group"], **attributes)
    return _from_nchw(g, op, name)


@exports("ConvTranspose")
def conv_transpose(g: Writer, op: Op, x: Value, w: Value, *bias: Value) -> str:
    axes = transposed_window_of(op.signature.args, spatial_shape(x.trials[0], op["order"]), _kernel(op, w)).axes
    beyond = [axis.head + axis.size - axis.reach for axis in axes]
    attributes = {
        "kernel_shape": [axis.kernel for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [*(axis.head for axis in axes), *(max(-each, 0) for each in beyond)],
        "output_padding": [max(each, 0) for each in beyond],
    }
    name = g.add("ConvTranspose", _to_nchw(g, op, x), _to_nchw(g, op, w), *bias, group=op["group"], **attributes)
    return _from_nchw(g, op, name)


@exports(*(name + rank for name in ("MaxPool", "AveragePool") for rank in ("", "1D", "2D", "3D")))
def pool(g: Writer, op: Op, x: Value) -> str:
    kind = RANKED.get(op.type, op.type)
    if op["global_pooling"]:
        return _from_nchw(g, op, g.add(f"Global{kind}", _to_nchw(g, op, x)))
    counting = {"count_include_pad": int(op["count_include_pad"])} if kind == "AveragePool" else {}
    return _from_nchw(g, op, g.add(kind, _to_nchw(g, op, x), **_window(op, x), **counting))


@exports("SpatialBN")
def batch_norm(g: Writer, op: Op, x: Value, *parameters: Value) -> str:
    if not op["is_test"]:
        raise OpregError("training mode is not supported; set is_test=1")
    dtype = x.dtype if all(each.dtype == x.dtype for each in parameters) or x.dtype == "float64" else "float32"
    inputs = [g.cast(each, dtype) for each in (_to_nchw(g, op, x), *parameters)]
    y = Value(g.add("BatchNormalization", *inputs, epsilon=op["epsilon"]), dtype, ())
    return _from_nchw(g, op, g.cast(y, x.dtype).name)


@exports("InstanceNorm")
def instance_norm(g: Writer, op: Op, x: Value, scale: Value, bias: Value) -> str:
    return _from_nchw(g, op, g.add("InstanceNormalization", _to_nchw(g, op, x), scale, bias, epsilon=op["epsilon"]))


@exports("LayerNorm", "RMSNorm")
def row_norm(g: Writer, op: Op, x: Value, *given: Value) -> Value | str:
    """ONNX's own operators keep their statistics in float32, so float64 is spelt out."""
    axis, epsilon = normalize_axis(op["axis"], x.ndim), op["epsilon" if op.type == "LayerNorm" else "eps"]
    rows = [g.reshape(each, [shape[axis:] for shape in x.trials], like=x) for each in given]
    schema = onnx_schema_for(g, op, op.signature.schema.onnx)
    if (
        schema
        and {x.dtype, *(each.dtype for each in given)} == {x.dtype} - {"float64"}
        and 1 <= len(rows) < schema.max_input
    ):
        return g.add(schema.name, x, *rows, axis=axis, epsilon=epsilon)
    wide, axes = g.cast(x, dtypes.compute_type(x.dtype)), range(axis, x.ndim)
    y = g.add("Sub", wide, g.reduce("ReduceMean", wide, axes)) if op.type == "LayerNorm" else wide.name
    variance = g.reduce("ReduceMean", g.add("Mul", y, y), axes)
    y = g.add("Div", y, g.add("Sqrt", g.add("Add", variance, g.constant(epsilon, wide.dtype))))
    for operation, row in zip(("Mul", "Add"), rows):
        y = g.add(operation, y, g.cast(row, wide.dtype))
    return g.cast(replace(wide, name=y), x.dtype)


@exports("LRN")
def lrn(g: Writer, op: Op, x: Value) -> str:
    attributes = {name: op[name] for name in ("size", "alpha", "beta", "bias")}
    return _from_nchw(g, op, g.add("LRN", _to_nchw(g, op, x), **attributes))


@exports("Dropout", moves_data=True)
def dropout(g: Writer, op: Op, x: Value) -> list[Value | str]:
    if not op["is_test"] and op["ratio"]:
        raise OpregError("training mode is not supported; set is_test=1")
    return [x, g.add("ConstantOfShape", g.add("Shape", x), value=to_tensor(np.array([True])))]
