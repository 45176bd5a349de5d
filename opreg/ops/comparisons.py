"""Comparisons, logic, and the largest or smallest value along axes."""

from __future__ import annotations

import math
from collections.abc import Callable

from opreg.base import dtypes
from opreg.formula.nodes import Node, node, select
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.registry import Signature, lowering
from opreg.schema.layouts import RULES

_TESTS: dict[str, Callable[..., Node]] = {
    "LT": lambda a, b: a < b,
    "LE": lambda a, b: a <= b,
    "GT": lambda a, b: a > b,
    "GE": lambda a, b: a >= b,
    "EQ": lambda a, b: node("eq", a, b),
    "NE": lambda a, b: node("ne", a, b),
    "And": lambda a, b: node("ne", a, 0) & node("ne", b, 0),
    "Or": lambda a, b: node("ne", a, 0) | node("ne", b, 0),
    "Not": lambda x: node("eq", x, 0),
}


@lowering(*_TESTS)
def compare(b: Builder, op: Signature, *inputs: Tensor) -> Tensor:
    layout = RULES["broadcast"]([(port, x.shape) for port, x in zip(op.schema.inputs, inputs)], op.args)
    operands = [b.load(x.reshape(*shape)) for x, shape in zip(inputs, layout.aligned_inputs)]
    return b.map(select(_TESTS[op.schema.name](*operands), 1, 0), "bool")


@lowering("Where")
def where(b: Builder, op: Signature, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.map(select(node("ne", b.load(condition), 0), b.load(x), b.load(y)), x.dtype)


@lowering("ReduceMax", "ReduceMin")
def extreme(b: Builder, op: Signature, x: Tensor) -> Tensor:
    layout = RULES["reduce_axes"]([(op.schema.inputs[0], x.shape)], op.args)
    kind, result = op.schema.name.removeprefix("Reduce").lower(), b.new(layout.aligned_output, x.dtype)
    if x.size:
        b.write((result, b.load(x)), reduce=kind)
    else:
        low, high = (-math.inf, math.inf) if x.dtype in dtypes.FLOATS else dtypes.integer_range(x.dtype)
        b.write((result, b.scalar(low if kind == "max" else high)))
    return result.reshape(*layout.output)
