"""Operators that exporters spell out. One that is recognised is one kernel, and its parts are dropped if unread."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import Any

from opreg.onnx.importer.nets import Nets, Value

Bindings = dict[str, Any]
_BINARY = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div"}
_ERF = ("(1 + Erf(x / 1.4142135623730951))", "(1 + Erf(x * 0.7071067811865476))")
_TANH = (
    "(1 + Tanh(0.7978845608028654 * (x + 0.044715 * Cube(x))))",
    "(1 + Tanh(0.7978845608028654 * (x + 0.044715 * (x * (x * x)))))",
    "(1 + Tanh(0.7978845608028654 * x * (1 + 0.044715 * x * x)))",
)
_HALF_OF_X_TIMES = ("x * 0.5 * {}", "x * {} * 0.5", "x * ({} * 0.5)")
_OVER_ITS_SIZE = [
    division.format(f"Sqrt(mean({square}) + eps)")
    for division in ("d / {}", "d * Reciprocal({})", "d * (1 / {})")
    for square in ("Sqr(d)", "d * d")
]
# `eps` and `alpha` stand for a constant number, and other names for any tensor. `mean` is along the last axis.
_SPELLINGS: list[tuple[str, str, dict[str, Any]]] = [
    ("x * Sigmoid(x)", "Swish", {}),
    ("x * Sigmoid(alpha * x)", "Swish", {}),
    *((form.format(gate), "Gelu", {}) for form in _HALF_OF_X_TIMES for gate in _ERF),
    *((form.format(gate), "Gelu", {"fast_gelu": 1}) for form in _HALF_OF_X_TIMES for gate in _TANH),
    *((form.replace("d", "(x - mean(x))"), "LayerNorm", {"axis": -1}) for form in _OVER_ITS_SIZE),
    *((form.replace("d", "x"), "RMSNorm", {"axis": -1}) for form in _OVER_ITS_SIZE),
    ("LayerNorm(x) * gamma", "LayerNorm", {}),
    ("LayerNorm(x, gamma) + beta", "LayerNorm", {}),
    ("RMSNorm(x) * gamma", "RMSNorm", {}),
]
_IDIOMS = [(ast.parse(text, mode="eval").body, op_type, args) for text, op_type, args in _SPELLINGS]
# Each has one of these beneath at most three steps of arithmetic, which rules out most values at a glance.
_LANDMARKS = frozenset({"Sigmoid", "Erf", "Tanh", "Sqrt", "Reciprocal", "LayerNorm", "RMSNorm"})


def _is_near_landmark(value: Value, steps: int = 3) -> bool:
    if value.made is None or value.made.type not in _BINARY.values():
        return value.made is not None and value.made.type in _LANDMARKS
    return steps > 0 and any(_is_near_landmark(each, steps - 1) for each in value.made.inputs)


def recognised(n: Nets, value: Value) -> Value:
    """Only in float32, where a constant of the model and an argument have the same precision."""
    if value.dtype != "float32" or not _is_near_landmark(value):
        return value
    for tree, op_type, args in _IDIOMS:
        for found in _matches(tree, value, {}):
            x, args = found["x"], found.get("args", args)
            rows = [found[name] for name in ("gamma", "beta") if name in found]
            if not all(_is_row_of(x, args["axis"], row) for row in rows) or found.get("eps", 0) < 0:
                continue
            numbers: Bindings = {
                "alpha": found.get("alpha"),
                "eps" if op_type == "RMSNorm" else "epsilon": found.get("eps"),
            }
            return n.add(op_type, x, *rows, **(numbers | args))
    return value


def _is_row_of(x: Value, axis: int, row: Value) -> bool:
    return x.shape is not None and row.shape == x.shape[axis:]


def _number(value: Value) -> float:
    is_number = value.is_constant and value.data is not None and value.shape == ()
    return float(value.values) if is_number else math.nan


def _matches(tree: ast.expr, value: Value, found: Bindings) -> Iterator[Bindings]:
    """Each way in which the value is this expression, as `found` with the names that it binds."""
    made = value.made
    match tree:
        case ast.Constant(int(number) | float(number)) if math.isclose(_number(value), number, rel_tol=2**-23):
            yield found
        case ast.Name("eps" | "alpha" as name):
            if math.isfinite(_number(value)):
                yield found | {name: _number(value)}
        case ast.Name(name) if name not in found or (value.name and found[name].name == value.name):
            yield found | {name: value}
        case ast.BinOp(left, op, right) if made and made.type == _BINARY[type(op)] and not made.args:
            for operands in [made.inputs, made.inputs[::-1]][: 1 + isinstance(op, ast.Add | ast.Mult)]:
                yield from _all_match([left, right], list(operands), found)
        case ast.Call(ast.Name("mean"), [inner]) if made and made.type == "ReduceMean" and made.args["keepdims"]:
            (x,) = made.inputs
            if made.args.get("axes") in ([-1], [len(x.shape or ()) - 1]):
                yield from _matches(inner, x, found)
        case ast.Call(ast.Name(name), inner) if made and made.type == name and len(made.inputs) == len(inner):
            yield from _all_match(inner, list(made.inputs), found | {"args": made.args} if made.args else found)


def _all_match(trees: list[ast.expr], values: list[Value], found: Bindings) -> Iterator[Bindings]:
    if not trees:
        yield found
        return
    for more in _matches(trees[0], values[0], found):
        yield from _all_match(trees[1:], values[1:], more)
