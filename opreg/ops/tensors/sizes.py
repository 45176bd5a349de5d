"""Arithmetic on the sizes of tensors. It is done while planning, so the results can decide other operators' shapes."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder
from opreg.registry import Signature, lowering
from opreg.schema.layouts import normalize_axis

MAX_LENGTH = 200
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Mod: "mod"}
ON_INTEGERS: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in _OPERATORS.values()},
    "number": int,
    "div": lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1),
    "min": min,
    "max": max,
}


@lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise OpregError(f"an expression has {len(text):,} characters; the limit is {MAX_LENGTH}")
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        raise OpregError(f"cannot read the expression {text!r}") from None


def evaluate_size(text: str, size: Callable[[int, int], Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    """`size(input, axis)` gives the leaves. `functions` has the keys of `ON_INTEGERS`."""

    def value(tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(int(number)):
                return functions["number"](number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return functions["number"](-number)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return functions[_OPERATORS[type(op)]](value(left), value(right))
            case ast.Call(ast.Name("size"), [ast.Constant(int(position)), ast.Constant(int(axis))], []):
                return size(position, axis)
            case ast.Call(ast.Name("div" | "min" | "max" as name), [a, b], []):
                return functions[name](value(a), value(b))
        raise OpregError(f"{ast.unparse(tree)!r} has no meaning in an expression of sizes")

    return value(_parsed(text))


@lowering("Sizes")
def sizes(b: Builder, op: Signature, *inputs: Tensor) -> Tensor:
    def size(position: int, axis: int) -> int:
        if position >= len(inputs):
            raise OpregError(f"there is no input {position}")
        return inputs[position].shape[normalize_axis(axis, inputs[position].ndim)]

    texts = op.args["values"]
    shape = (len(texts),) if op.args["shape"] is None else checked_shape(op.args["shape"])
    if math.prod(shape) != len(texts):
        raise OpregError(f"the shape {shape} does not hold {len(texts)} values")
    try:
        return b.constant(np.array([evaluate_size(text, size, ON_INTEGERS) for text in texts], np.int64).reshape(shape))
    except (ZeroDivisionError, OverflowError):
        raise OpregError(f"one of {list(texts)} divides by zero, or does not fit int64") from None
