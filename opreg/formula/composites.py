"""The functions that no back end needs to know, since they are made of others without losing digits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from opreg.formula.nodes import Node, node, rarely, rewrite, select

UNIT = "unit"  # As the value of a log1p, it promises an operand from 0 to 1, for which there is a quicker way.
_HALVED = 80  # Beyond this, exp(x) could overflow where exp(x) / 2 does not.


def _sinh(x: Node) -> Node:
    is_far = abs(x) > _HALVED
    grown = node("expm1", select(is_far, 0.5 * abs(x), abs(x)))
    size = select(is_far, 0.5 * grown * grown, 0.5 * (grown + grown / (grown + 1)))
    return select(node("signbit", x), -size, size)


def _cosh(x: Node) -> Node:
    is_far = abs(x) > _HALVED
    grown = node("exp", select(is_far, 0.5 * abs(x), abs(x)))
    return select(is_far, 0.5 * grown * grown, 0.5 * grown + 0.5 / grown)


def _asinh(x: Node) -> Node:
    is_far, square = abs(x) > 1e17, x * x
    size = node("log1p", abs(x) + select(is_far, 0, square / (1 + node("sqrt", 1 + square))))
    size += select(is_far, math.log(2), 0)
    return select(node("signbit", x), -size, size)


def _hypot(a: Node, b: Node) -> Node:
    squares, larger = a * a + b * b, node("max", abs(a), abs(b))
    ratio = node("min", abs(a), abs(b)) / larger
    scaled = select(
        node("eq", larger, 0) | node("eq", larger, math.inf), larger, larger * node("sqrt", 1 + ratio * ratio)
    )
    return rarely((squares < 1e-30) | (squares > 1e38), scaled, node("sqrt", squares))


def _log2(x: Node) -> Node:
    """Exact at the powers of two, for those who round it."""
    near = node("log", x) * (1 / math.log(2))
    whole = node("round", near)
    return rarely(abs(near - whole) < 1e-4, select(node("eq", node("pow", 2, whole), x), whole, near), near)


COMPOSITES: dict[str, Callable[..., Node]] = {
    "softplus": lambda x: node("max", x, 0) + node("log1p", node("exp", -abs(x)), value=UNIT),
    "tan": lambda x: node("sin", x) / node("cos", x),
    "erfc": lambda x: 2 * node("ndtr", -math.sqrt(2) * x),
    "ceil": lambda x: -node("floor", -x),
    "stop_gradient": lambda x: x,
    "as_written": lambda x: x,
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "hypot": _hypot,
    "log2": _log2,
}


def spelt_out(roots: Sequence[Node]) -> list[Node]:
    return rewrite(roots, lambda found: COMPOSITES[found.op](*found.args) if found.op in COMPOSITES else None)
