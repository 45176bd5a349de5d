"""Cubics for the even pieces of a stretch, from a Taylor model of it. Each is kept only if its whole error is bounded.

A piece's variable t runs from 0 to 1, away from 0. The function is x**order times the cubic, over `SCALE`.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from opreg.numerics.precision import SINGLE
from opreg.numerics.taylor import Model

SCALE = 2.0**40  # so that the coefficients of a subnormal result are normal numbers
TERMS = 16  # of a model
_NODES = np.array([0, 0.28, 0.68, 0.96])  # Nearly the best places to be exact, given that one is the piece's start.
_ROUNDINGS = np.array(
    [0, 2, 4, 5]
)  # that each coefficient's term meets in Horner's rule without fma, but for the last sum
_SLACK = 1.001  # for errors of the second order
_NOISE = 2.0**-44  # of the sum of a model's terms, for the float64 in which all this is worked out
_VANISHING = 2.0**-152  # An error that is too small to turn 0 into a subnormal number
_SMALLEST, _LARGEST = 2.0**-126, 2.0**126
_MINOR = 0.25  # units; a narrower model is of no use where the remainder is below this


class Cubics(NamedTuple):
    rows: Any  # four coefficients each, from the constant term up
    hold: Any
    need_a_narrower_model: Any


@cache
def _economised(terms: int) -> tuple[Any, Any]:
    """For each power of s = 2 t - 1: its cubic in t, and what that leaves, in Chebyshev's polynomials of s."""
    cubics = np.linalg.solve(np.vander(_NODES, increasing=True), np.vander(2 * _NODES - 1, terms, increasing=True)).T
    rests = np.zeros((terms, terms))
    for power, cubic in enumerate(cubics):
        rest = (Polynomial.basis(power) - Polynomial(cubic)(Polynomial([0.5, 0.5]))).convert(kind=Chebyshev).coef
        rests[power, : len(rest)] = rest
    return cubics, rests


def _about(coefficients: Any, middles: Any, radius: float) -> Any:
    """A row for each middle: the same polynomial in s, where the variable is middle + radius * s."""
    rows, powers = [], np.vander(middles, len(coefficients), increasing=True)
    for power in range(1, len(coefficients) + 1):
        rows.append(powers[:, : len(coefficients)] @ coefficients)
        coefficients = coefficients[1:] * np.arange(1, len(coefficients)) * (radius / power)
    return np.transpose(rows)


def _least(rows: Any, error: Any) -> Any:
    return np.fmax(abs(rows[:, 0]) - abs(rows[:, 1:]).sum(1) - error, 0)


def cubics_of(model: Model, starts: Any, step: float, order: int, allowed: float) -> Cubics:
    """`starts` are sizes of x. The model is of the function over x**order, and so are all errors here."""
    terms, reach, middles = len(model.coefficients), abs(model.reach), starts + step / 2
    lost = model.remainder + _NOISE * abs(model.coefficients).sum()
    local = _about(model.coefficients, (middles - abs(model.point)) / reach, step / 2 / reach)
    powers, ends = np.arange(terms), starts + step
    moved = (order + powers) * local
    moved[:, :-1] += (2 * middles / step)[:, None] * powers[1:] * local[:, 1:]
    least = _least(local, lost)
    unit = SINGLE.rounding * (least + _least(moved, lost * (order + ends * terms**2 / reach)))
    to_cubic, to_rest = _economised(terms)
    exact = local @ to_cubic * SCALE
    rows = (exact * (abs(exact) >= _SMALLEST)).astype(np.float32)
    rounding = abs(rows - exact).sum(1) + SINGLE.rounding * (abs(rows) @ _ROUNDINGS) + len(_NODES) * SINGLE.underflow
    error = _SLACK * (lost + abs(local @ to_rest).sum(1) + rounding / SCALE)
    # The last sum and each factor x round the result itself, which costs at most a unit.
    spare = (allowed - _SLACK * (1 + order)) * unit + _VANISHING / ends**order
    room = _LARGEST / SCALE / np.maximum(ends, 1) ** order
    hold = (error <= spare) & (abs(exact).sum(1) / SCALE < room)
    return Cubics(rows, hold, ~hold & (least < room) & ~(lost <= _MINOR * unit))
