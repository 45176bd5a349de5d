"""A polynomial, or a quotient of two, for the stretch around 0 on which a formula's terms cancel."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from flint import arb, arb_poly

from opreg.formula.nodes import ONE, ZERO, Node, walk
from opreg.formula.simplify import simplified_at, simplify
from opreg.numerics.balls import Balls, decimal, working_with
from opreg.numerics.fitting import chebyshev_points, horner, interpolated
from opreg.numerics.precision import Precision
from opreg.numerics.taylor import series_at_zero

_SERIES_TERMS, _BITS, _CHECKS = 16, 320, 12
_COUNTS = {"float32": range(1, 11), "float64": (1, 2, 3, 4, *range(6, 23, 2))}
_DIVISION_COST = 3  # in terms
_NOISE = 2.0**-250  # A coefficient below this is 0, as where a function is even but for one term.
_TARGET = 0.4  # roundings


def _value(nodes: list[Node], x: Node, point: Any) -> Any:
    balls, values = Balls(False, False), {x: point}
    for found in nodes:
        if found is not x:
            args = [values[arg] for arg in found.args]
            values[found] = balls.rule(found.op)(*args) if args else decimal(found.value)
    if type(result := values[nodes[-1]]) is not arb:
        raise ArithmeticError
    return result


def _shapes(precision: Precision) -> Iterator[tuple[int, int]]:
    """The number of coefficients, and of those below, from the cheapest up."""
    shapes = [(count, poles) for count in _COUNTS[precision.name] for poles in {0, count // 2}]
    yield from sorted(shapes, key=lambda shape: shape[0] + _DIVISION_COST * bool(shape[1]))


series = lru_cache(maxsize=64)(lambda root, x, side: series_at_zero(root, x, side, _SERIES_TERMS))


@lru_cache(maxsize=256)
def fit(root: Node, x: Node, side: int, radius: float, precision: Precision) -> Node | None:
    """`side` 0 is both. At 0 itself it has the first term of the series."""
    terms = series(root, x, side or 1) or []
    if (order := next((power for power, term in enumerate(terms) if term), None)) is None:
        return None
    if not order and abs(terms[0]) < radius * abs(terms[1]):  # Next to a root, only the exact first term will do.
        first = simplified_at(root, x, ZERO)
        rest = None if (series(root - first, x, side or 1) or [1])[0] else fit(root - first, x, side, radius, precision)
        if rest:
            return rest + first
    is_even, nodes = not any(terms[order + 1 :: 2]), walk([root])

    def sampled(count: int) -> tuple[list[Any], list[Any]]:
        shares = [t if not (side or is_even) else (1 + t) / 2 for t in chebyshev_points(count)]
        shares.remove(min(shares, key=lambda share: abs(float(share))))
        places = [((share.sqrt() if is_even else share) * radius * (side or 1)).mid() for share in shares]
        values = [_value(nodes, x, place) / place**order for place in places]
        return [arb(0), *(place * place if is_even else place for place in places)], [arb(terms[order]), *values]

    with working_with(_BITS), suppress(ArithmeticError):
        checks = list(zip(*sampled(_CHECKS + 1)))
        for count, poles in _shapes(precision):
            above, below = interpolated(*sampled(count), poles)
            errors = (abs(arb_poly(above)(t) / arb_poly(below)(t) / value - 1).mid() for t, value in checks)
            if all(error < _TARGET * precision.rounding for error in errors):
                return _written(x, order, is_even, above, below)
    return None


def _written(x: Node, order: int, is_even: bool, above: list[Any], below: list[Any]) -> Node:
    t, front = x * x if is_even else x, ONE
    for factor in [x] * (order % 2) + [x * x] * (order // 2):
        front = front * factor
    lead = above[0] if len(below) > 1 else 1
    upper, lower = ([float(c / lead) if abs(c) > _NOISE else 0 for c in each] for each in (above, below))
    # Adding the first term last saves a rounding.
    is_led = upper[0] == 1 and len(upper) > 1 and order
    numerator = front * t * horner(t, upper[1:]) + front if is_led else front * horner(t, upper)
    return simplify([numerator / horner(t, lower)])[0]
