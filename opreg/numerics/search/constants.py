"""The search computes in float64. This guesses which exact numbers its results stand for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from opreg.formula.nodes import COMPARISONS, ONE, PI, Node, const, node, rewrite, walk
from opreg.formula.simplify import rational, simpler
from opreg.numerics.search.algebra import TooHardError
from opreg.numerics.truth import exact_value

_ROOT_TWO, _ROOT_PI = node("sqrt", 2), node("sqrt", PI)
_USUAL = (_ROOT_TWO, _ROOT_PI, _ROOT_TWO * _ROOT_PI, PI, node("log", 2))
# By chance, one number in a thousand is so near so simple a one.
_NOISE, _MAX_DIGITS, _MAX_DENOMINATOR = 4e-15, 11, 2000


def constant_parts(root: Node) -> set[Node]:
    found: set[Node] = set()
    for each in walk([root]):
        if each.op == "const" or (each.args and found.issuperset(each.args) and each.op[:4] != "row_"):
            found.add(each)
    return found


def is_long_decimal(found: Node) -> bool:
    """As a program computes them."""
    return found.op == "const" and float(f"{found.value:.{_MAX_DIGITS}g}") != found.value


def _simple(number: float) -> Node | None:
    if math.isclose(short := float(f"{number:.{_MAX_DIGITS}g}"), number, rel_tol=_NOISE):
        return const(short)
    near = Fraction(number).limit_denominator(_MAX_DENOMINATOR)
    is_near = abs(near.numerator) < _MAX_DENOMINATOR**2 and math.isclose(near, number, rel_tol=_NOISE)
    return const(near.numerator) / near.denominator if is_near else None


@lru_cache(maxsize=4096)
def _guessed(number: float, bases: tuple[Node, ...]) -> Node:
    if found := _simple(number) if math.isfinite(number) else const(number):
        return found
    for base in bases:
        if 0 < abs(size := exact_value(base)) < math.inf:
            for factor, made in ((number / size, Node.__mul__), (number * size, Node.__truediv__)):
                if math.isfinite(factor) and (found := _simple(factor)):
                    return base if (found, made) == (ONE, Node.__mul__) else simpler(made(found, base))
    raise TooHardError


def snapped(roots: Sequence[Node], like: Node) -> list[Node]:
    """Each number as a short decimal or a simple fraction, perhaps times a constant of `like` or a usual one."""
    parts = constant_parts(like)
    own = [each for each in walk([like]) if each in parts and each.op not in COMPARISONS]
    bases = (*(each for each in reversed(own) if rational(each) is None or is_long_decimal(each)), *_USUAL, *own)
    return rewrite(
        roots, lambda found: _guessed(found.value, bases) if found.op == "const" and found not in parts else None
    )
