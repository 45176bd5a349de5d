"""Functions that a target may lack, in terms of simpler ones. Each keeps its relative precision in the tails."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from opreg.backends.mathlib import coefficients
from opreg.formula.nodes import Node, const, node, select


def spelling(current: Node, compute: str, has_erfc: bool) -> Node | None:
    """The result may hold other functions that need spelling out."""
    table = coefficients.FLOAT64 if compute == "float64" else coefficients.FLOAT32
    match current.op, current.args:
        case "rarely", args:
            return select(*args)
        case "fma", [a, b, c]:
            return a * b + c
        case "ne", [a, b]:
            return ~node("eq", a, b)
        case "signbit", [x]:
            return x < 0 if compute == "int64" else (x < 0) | (1 / x < 0)
        case "sigmoid", [x]:
            decay = node("exp", -abs(x))
            return select(x < 0, decay, 1) / (1 + decay)
        case "sech2", [x]:
            decay = node("exp", -2 * abs(x))
            return 4 * decay / ((1 + decay) * (1 + decay))
        case "expm1", [x]:  # Kahan's way: dividing by log(u) cancels the error made in rounding u.
            u = node("exp", x)
            return select(abs(x) < 1, select(node("eq", u, 1), x, (u - 1) * (x / node("log", u))), u - 1)
        case "log1p", [x]:
            u = 1 + x
            return select(node("eq", u, 1) | node("eq", u, math.inf), x, node("log", u) * (x / (u - 1)))
        case "ndtr", [x] if has_erfc and x.op == "mul" and x.args[0] is const(-math.sqrt(2)):  # It was an erfc.
            return 0.5 * node("erfc", x.args[1])
        case "ndtr", [x]:  # (1 + erf) / 2 would lose every digit in the negative tail.
            return 0.5 * node("erfc", x * -math.sqrt(0.5)) if has_erfc else _ndtr(x, table)
        case "erf", [x]:
            a = node("min", abs(x), table.erf_limit)
            negated = node("expm1", -(a * _polynomial(a, table.erf) + a))
            return select(x < 0, negated, -negated)
        case "atan", [x]:
            return _atan(x)
        case "sin" | "cos", [x]:
            return _sine(x, current.op, table)
    return None


def _polynomial(x: Node, terms: Sequence[float]) -> Node:
    return reduce(lambda total, term: total * x + term, reversed(terms[:-1]), const(terms[-1]))


def _ndtr(x: Node, table: coefficients.Coefficients) -> Node:
    a = node("min", abs(x), table.ndtr_limit)
    high = node("floor", a * 64) / 64  # Its square is exact; exp would magnify a rounding error.
    ratio = _polynomial(a, table.ndtr_numerator) / _polynomial(a, table.ndtr_denominator)
    tail = node("exp", (high - a) * (a + high) * 0.5) * ratio * node("exp", high * high * -0.5)
    return select(x < 0, tail, 1 - tail)


def _atan(x: Node) -> Node:
    """From the nearest multiple of pi / 4, Taylor's series has enough terms for float64."""
    a = abs(x)
    far, middle = a > math.sqrt(2) + 1, a > math.sqrt(2) - 1
    t = select(far, -1 / a, select(middle, (a - 1) / (a + 1), a))
    rest = t * (t * t) * _polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in range(1, 21)]) + t
    angle = select(far, math.pi / 2, select(middle, math.pi / 4, 0)) + rest
    return select(x < 0, -angle, angle)


def _sine(x: Node, op: str, table: coefficients.Coefficients) -> Node:
    """For a target whose own, here `rough_sin` and `rough_cos`, lose their digits next to a root."""
    n = node("floor", x * (2 / math.pi) + 0.5)
    r = reduce(lambda rest, part: rest - n * part, table.short_half_pi, x)
    square, turn = r * r, n + 1 if op == "cos" else n
    sine, cosine = r * square * _polynomial(square, table.sin) + r, _polynomial(square, (1, -0.5, *table.cos))
    quadrant = turn - 4 * node("floor", turn / 4)
    size = select(node("eq", abs(quadrant - 2), 1), cosine, sine)
    return select(abs(n) < table.short_quadrants, select(quadrant < 2, size, -size), node(f"rough_{op}", x))
