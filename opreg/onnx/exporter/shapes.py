"""Operators that make, copy or rearrange tensors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.onnx.tensors import to_tensor
from opreg.runtime.eager import run_operator
from opreg.schema.layouts import normalize_axes, normalize_axis

_GIVEN = ("", "Double", "Raw", "Int", "Int16", "Int64", "Bool", "ByteStringToUInt8")


@exports("Copy", "StopGradient", "CopyCPUToGPU", "CopyGPUToCPU", "CopyOnDeviceLike", moves_data=True)
def copy(g: Writer, op: Op, x: Value, like: Value | None = None) -> Value:
    return x


@exports("Cast", moves_data=True)
def cast(g: Writer, op: Op, x: Value) -> Value:
    saturates = x.dtype in dtypes.FLOATS and op.output.dtype in dtypes.INTEGERS
    return g.cast(_saturated(g, x, op.output.dtype) if saturates else x, op.output.dtype)


def _saturated(g: Writer, x: Value, dtype: str) -> Value:
    """As int64 within the range of `dtype`, with 0 for NaN. ONNX leaves the cast of what does not fit undefined."""
    wide, (lowest, highest) = g.cast(x, dtypes.compute_type(x.dtype)), dtypes.integer_range(dtype)
    # A float may not hold the highest integer, but it holds the power of two after it.
    low, beyond, zero = (g.constant(float(number), wide.dtype) for number in (lowest, highest + 1, 0))
    raised = g.add("Where", g.add("Less", wide, low), low, wide)
    whole = g.cast(replace(wide, name=g.add("Where", g.add("Less", wide, beyond), raised, zero)), "int64")
    return replace(whole, name=g.add("Where", g.add("GreaterOrEqual", wide, beyond), g.constant(highest), whole))


@exports("Shape", moves_data=True)
def shape_of(g: Writer, op: Op, x: Value) -> str:
    sizes = g.add("Shape", x)
    return g.add("Gather", sizes, g.constant(op["axes"])) if op["axes"] else sizes


@exports("Reshape", moves_data=True)
def reshape(g: Writer, op: Op, x: Value, shape: Value | None = None) -> list[str]:
    sizes = g.cast(shape, "int64") if shape else g.constant(op["shape"])
    return [g.add("Reshape", x, sizes, **({"allowzero": 1} if op["allowzero"] else {})), g.add("Shape", x)]


@exports("ResizeLike", moves_data=True)
def resize_like(g: Writer, op: Op, x: Value, like: Value) -> str:
    return g.add("Reshape", x, g.add("Shape", like), allowzero=1)


@exports("Flatten", moves_data=True)
def flatten(g: Writer, op: Op, x: Value) -> str:
    return g.add("Flatten", x, axis=op["axis"])


@exports("FlattenToVec", moves_data=True)
def flatten_to_vector(g: Writer, op: Op, x: Value) -> str:
    return g.add("Reshape", x, g.constant([-1]))


@exports("ExpandDims", "Squeeze", moves_data=True)
def unit_axes(g: Writer, op: Op, x: Value) -> Value | str:
    axes = sorted(set(op["dims"]))
    return g.add(op.signature.schema.onnx, x, g.constant(axes)) if axes else x


def channels_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


@exports("Transpose", "NHWC2NCHW", "NCHW2NHWC", moves_data=True)
def transpose(g: Writer, op: Op, x: Value) -> Value:
    if op.type == "Transpose":
        return g.transpose(x, normalize_axes(op["axes"] or range(x.ndim)[::-1], x.ndim))
    return g.transpose(x, (channels_first if op.type == "NHWC2NCHW" else channels_last)(x.ndim))


def _joining_axis(op: Op, rank: int) -> int:
    return normalize_axis(op["order"].index("C") if op["axis"] is None else op["axis"], rank)


@exports("Concat", moves_data=True)
def concat(g: Writer, op: Op, *parts: Value) -> list[Value | str]:
    axis = _joining_axis(op, parts[0].ndim + op["add_axis"])
    names = [g.add("Unsqueeze", x, g.constant([axis])) if op["add_axis"] else x.name for x in parts]
    sizes = [g.add("Gather", g.add("Shape", name), g.constant([axis])) for name in names]
    split_info = Value(g.add("Concat", *sizes, axis=0), "int64", ())
    return [g.add("Concat", *names, axis=axis), g.cast(split_info, "int32")]


@exports("Split", moves_data=True)
def split(g: Writer, op: Op, x: Value, sizes: Value | None = None) -> list[str]:
    axis, count = _joining_axis(op, x.ndim), len(op.outputs)
    if sizes or op["split"]:
        parts = g.add_many("Split", count, x, g.cast(sizes, "int64") if sizes else g.constant(op["split"]), axis=axis)
    else:
        parts = g.add_many("Split", count, x, axis=axis, **({"num_outputs": count} if g.opset >= 18 else {}))
    return [g.add("Squeeze", part, g.constant([axis])) for part in parts] if op["add_axis"] else parts


@exports("ConstantFill", "ZerosLike", moves_data=True)
def constant_fill(g: Writer, op: Op, like: Value | None = None) -> Value:
    y, args = op.output, op.signature.args
    if like and args.get("input_as_shape"):
        sizes = g.cast(like, "int64").name
    else:
        sizes = g.add("Shape", like) if like else g.constant(args["shape"])
    if args.get("extra_shape"):
        sizes = g.add("Concat", sizes, g.constant(args["extra_shape"]), axis=0)
    dtype = "float32" if y.dtype == "bfloat16" else y.dtype
    with np.errstate(over="ignore"):
        value = to_tensor(np.array([args.get("value", 0)], dtypes.numpy_dtype(dtype)))
    return g.cast(replace(y, name=g.add("ConstantOfShape", sizes, value=value), dtype=dtype), y.dtype)


@exports(*(f"GivenTensor{kind}Fill" for kind in _GIVEN), moves_data=True)
def given_fill(g: Writer, op: Op, like: Value | None = None) -> str:
    if like:
        raise OpregError("a fill that takes its shape from an input is not supported")
    return g.constant(run_operator(op.type, [], op.signature.args)[0], op.output.dtype)
