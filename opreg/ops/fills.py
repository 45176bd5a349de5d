"""Operators that make a tensor from their arguments."""

from __future__ import annotations

import math
from typing import Any

from opreg import dtypes
from opreg.backends.kernel import Shape
from opreg.errors import OpregError
from opreg.program.builder import Builder
from opreg.program.tensor import Tensor, checked_shape
from opreg.registry import Signature, lowering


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
    result = b.new(fill_shape(op, like), dtype)
    b.write((result, b.scalar(value)))
    return result


@lowering("XavierFill")
def xavier_fill(b: Builder, op: Signature, like: Tensor | None = None) -> Tensor:
    shape = fill_shape(op, like)
    bound = math.sqrt(3 / max(math.prod(shape[1:]), 1))

    def draw(generator: Any, out: Any) -> None:
        generator.random(dtype=out.dtype, out=out)
        out -= 0.5
        out *= 2 * bound

    return b.random(shape, "float32", draw)
