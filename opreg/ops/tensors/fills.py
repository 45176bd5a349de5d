"""Operators that make a tensor from their arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder
from opreg.registry import Signature, lowering

_GIVEN_TYPES = {
    "GivenTensorFill": "float32",
    "GivenTensorDoubleFill": "float64",
    "GivenTensorInt16Fill": "int16",
    "GivenTensorIntFill": "int32",
    "GivenTensorInt64Fill": "int64",
    "GivenTensorBoolFill": "bool",
}
_LARGEST_EXACT_INTEGER = 2**53 - 1


def fill_shape(op: Signature, like: Tensor | None) -> Shape:
    shape, extra = op.args["shape"], op.args["extra_shape"]
    if like is None:
        if extra or op.args["input_as_shape"]:
            raise OpregError("extra_shape and input_as_shape need an input")
        return checked_shape(shape or ())
    if shape:
        raise OpregError("give either an input or the argument shape, not both")
    if not op.args["input_as_shape"]:
        return checked_shape(like.shape + extra)
    if like.value is None or like.ndim != 1 or like.dtype not in dtypes.INTEGERS:
        raise OpregError(f"with input_as_shape the input must be a vector of integers, found {like.dtype}{like.shape}")
    return checked_shape([*like.value.tolist(), *extra])


@lowering("ConstantFill")
def constant_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    value = op.args["value"]
    if op.args["dtype"] is not None:
        dtype = dtypes.from_data_type(op.args["dtype"])
    elif isinstance(value, int):
        dtype = "int64"
    else:  # Following the input gives gradient seeds and optimiser state the right type.
        dtype = like.dtype if like and like.dtype in dtypes.FLOATS else "float32"
    if dtype not in dtypes.FLOATS:
        low, high = dtypes.integer_range(dtype)
        if not low <= value <= high or value != int(value):
            raise OpregError(f"argument 'value' must be a whole number that {dtype} can hold, found {value}")
    return b.filled(fill_shape(op, like), dtype, b.scalar(value))


@lowering("XavierFill")
def xavier_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    shape = fill_shape(op, like)
    bound = math.sqrt(3 / max(math.prod(shape[1:]), 1))

    def draw(generator: Any, out: Any) -> None:
        generator.random(dtype=out.dtype, out=out)
        out -= 0.5
        out *= 2 * bound

    return b.random(shape, "float32", draw)


def _normal(b: Builder, shape: Shape, mean: float, deviation: float) -> Tensor:
    if not math.isfinite(mean + deviation):
        raise OpregError(f"the mean and the standard deviation must be finite, found {mean} and {deviation}")

    def draw(generator: Any, out: Any) -> None:
        generator.standard_normal(dtype=out.dtype, out=out)
        out *= deviation
        out += mean

    return b.random(shape, "float32", draw)


@lowering("GaussianFill")
def gaussian_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    return _normal(b, fill_shape(op, like), op.args["mean"], op.args["std"])


@lowering("MSRAFill")
def msra_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    shape = fill_shape(op, like)
    if len(shape) < 2:
        raise OpregError(f"the shape must have at least two axes, found {shape}")
    return _normal(b, shape, 0.0, math.sqrt(2 / max(shape[0] * math.prod(shape[2:]), 1)))


def unit_random(b: Builder, shape: Shape, dtype: str) -> Node:
    """Uniform from 0 up to, but not including, 1."""
    return b.load(b.random(shape, dtype, lambda generator, out: generator.random(dtype=out.dtype, out=out)))


def _bounds(b: Builder, op: Signature, given: tuple[Tensor, ...], largest: float) -> list[Node]:
    def check(*bounds: Any) -> None:
        low, high = (np.asarray(bound).item() for bound in bounds)
        if not -largest - 1 <= low <= high <= largest:
            raise OpregError(f"min must not exceed max, and both must fit the output's type; found {low} and {high}")

    if not given:
        check(op.args["min"], op.args["max"])
        return [b.scalar(op.args["min"]), b.scalar(op.args["max"])]
    if [bound.size for bound in given] != [1, 1]:
        raise OpregError("the inputs Min and Max go together, and must have one element each")
    b.check(check, *given)
    return [b.load(bound.reshape()) for bound in given]


@lowering("UniformFill")
def uniform_fill(b: Builder, op: Signature, like: Tensor | None = None, *bounds: Tensor) -> Tensor:
    low, high = _bounds(b, op, bounds, float(np.finfo(np.float32).max))
    return b.map(low + (high - low) * unit_random(b, fill_shape(op, like), "float32"), "float32", "float64")


@lowering("UniformIntFill")
def uniform_int_fill(b: Builder, op: Signature, like: Tensor | None = None, *bounds: Tensor) -> Tensor:
    low, high = _bounds(b, op, bounds, dtypes.integer_range("int32")[1])
    drawn = node("floor", (high - low + 1) * unit_random(b, fill_shape(op, like), "float64"))
    return b.map(low + drawn, "int32", "float64")


def _given(b: Builder, shape: Shape, values: np.ndarray[Any, Any]) -> Tensor:
    if values.size != math.prod(shape):
        raise OpregError(f"the shape {shape} has {math.prod(shape)} elements, but argument 'values' has {values.size}")
    return b.constant(values.reshape(shape))


@lowering(*_GIVEN_TYPES)
def given_tensor_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    values, code = np.asarray(op.args["values"]), op.args.get("dtype")
    dtype = _GIVEN_TYPES[op.schema.name] if code is None else dtypes.from_data_type(code)
    if dtype not in dtypes.FLOATS:
        low, high = dtypes.integer_range(dtype)
        if values.dtype.kind == "f":  # Larger ones may have been rounded on the way.
            values, low, high = (
                values.astype(float),
                max(low, -_LARGEST_EXACT_INTEGER),
                min(high, _LARGEST_EXACT_INTEGER),
            )
        wrong = values[(values < low) | (values > high) | (values != values.round())]
        if wrong.size:
            raise OpregError(f"argument 'values' must hold whole numbers from {low} to {high}, found {wrong[0]}")
    with np.errstate(over="ignore"):
        return _given(b, fill_shape(op, like), values.astype(dtypes.numpy_dtype(dtype), copy=False))


@lowering("GivenTensorRawFill")
def given_raw_fill(b: Builder, op: Signature) -> Tensor:
    shape, dtype = checked_shape(op.args["shape"]), dtypes.from_data_type(op.args["dtype"])
    data, needed = op.args["values"].encode("utf-8", "surrogateescape"), math.prod(shape) * dtypes.ITEMSIZE[dtype]
    if len(data) != needed:
        raise OpregError(f"{dtype} of shape {shape} takes {needed} bytes, but argument 'values' has {len(data)}")
    values = np.frombuffer(data, np.uint8) != 0 if dtype == "bool" else np.frombuffer(data, dtypes.numpy_dtype(dtype))
    return b.constant(values.reshape(shape))


@lowering("GivenTensorByteStringToUInt8Fill")
def given_bytes_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    strings = op.args["values"]
    if len(strings) != 1:
        raise OpregError(f"argument 'values' must hold one string, found {len(strings)}")
    return _given(b, fill_shape(op, like), np.frombuffer(strings[0].encode("utf-8", "surrogateescape"), np.uint8))
