"""Polynomials and their quotients that pass through a function at Chebyshev's points. Use within `working_with`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flint import arb, arb_mat

from opreg.formula.nodes import Node, const


def chebyshev_points(count: int) -> list[Any]:
    """Between -1 and 1."""
    return [(arb(2 * number + 1) / (2 * count)).cos_pi().mid() for number in range(count)]


def interpolated(points: Sequence[Any], values: Sequence[Any], poles: int = 0) -> tuple[list[Any], list[Any]]:
    """The coefficients above and below, from the constant term up. That below is 1."""
    count = len(points) - poles
    rows = [[x**n for n in range(count)] + [-y * x**n for n in range(1, poles + 1)] for x, y in zip(points, values)]
    found = arb_mat(rows).solve(arb_mat([[y] for y in values]), algorithm="approx").entries()
    return found[:count], [arb(1), *found[count:]]


def horner(x: Node, coefficients: Sequence[Node | float]) -> Node:
    """From the constant term up."""
    while len(coefficients) > 1 and coefficients[-1] == 0:
        coefficients = coefficients[:-1]
    total = coefficients[-1] if isinstance(coefficients[-1], Node) else const(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient if coefficient != 0 else total * x
    return total
