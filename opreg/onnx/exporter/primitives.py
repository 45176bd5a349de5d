"""The formula language's functions, in terms of those that every ONNX runtime computes to full relative precision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from opreg.backends.mathlib import coefficients
from opreg.formula.nodes import Node, const, node, rewrite, select


def spell_out(roots: Sequence[Node], compute: str) -> list[Node]:
    """Replace expm1, log1p, sigmoid, ndtr, signbit and `ne`, and in float64 erf and fma."""
    is_double = compute == "float64"

    def rule(current: Node) -> Node | None:
        match current.op, current.args:
            case "expm1", [x]:
                return _expm1(x)
            case "log1p", [x]:
                return _log1p(x)
            case "sigmoid", [x]:  # A runtime's Sigmoid may give 0 from -18 down.
                decay = node("exp", -abs(x))
                return select(x < 0, decay, 1) / (1 + decay)
            case "ndtr", [x]:
                return _ndtr(x, is_double)
            case "erf", [x] if is_double:  # onnxruntime has no Erf for doubles.
                return _erf(x)
            case "signbit", [x]:
                return x < 0 if compute == "int64" else (x < 0) | (1 / x < 0)
            case "ne", [a, b]:
                return ~node("eq", a, b)
            case "fma", [a, b, c] if is_double:
                return a * b + c
        return None

    return rewrite(roots, rule)


def _expm1(x: Node) -> Node:
    # Kahan's way: dividing by log(u) cancels the error made in rounding u.
    u = node("exp", x)
    return select(abs(x) < 1, select(node("eq", u, 1), x, (u - 1) * (x / node("log", u))), u - 1)


def _log1p(x: Node) -> Node:
    u = 1 + x
    return select(node("eq", u, 1) | node("eq", u, math.inf), x, node("log", u) * (x / (u - 1)))


def _polynomial(x: Node, terms: Sequence[float]) -> Node:
    return reduce(lambda total, term: total * x + term, reversed(terms[:-1]), const(terms[-1]))


def _ndtr(x: Node, is_double: bool) -> Node:
    """(1 + erf) / 2 would lose every digit in the negative tail."""
    table = coefficients.FLOAT64 if is_double else coefficients.FLOAT32
    a = node("min", abs(x), table.ndtr_limit)
    high = node("floor", a * 64) / 64  # Its square is exact; exp would magnify a rounding error.
    ratio = _polynomial(a, table.ndtr_numerator) / _polynomial(a, table.ndtr_denominator)
    tail = node("exp", (high - a) * (a + high) * 0.5) * ratio * node("exp", high * high * -0.5)
    return select(x < 0, tail, 1 - tail)


def _erf(x: Node) -> Node:
    a = node("min", abs(x), coefficients.FLOAT64.erf_limit)
    negated = _expm1(-(a * _polynomial(a, coefficients.FLOAT64.erf) + a))
    return select(x < 0, negated, -negated)
