"""Numerical searches on a function's float64 kernel: jumps, extremes and integrals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Kernel = Callable[[Array], Array]

POLE_GROWTH = 1.01  # A logarithm, the slowest pole, grows by a twentieth within the distances that are compared.
_HALVINGS = 64
_PEAKS, _ZOOMS, _ZOOM_POINTS = 8, 14, 33
_REACH, _ROUNDS, _MOST_INTERVALS = 38, 200, 20_000  # The normal density underflows beyond 38.


class Jump(NamedTuple):
    x: float
    left: float
    right: float
    value: float


def jumps(f: Kernel, grid: Array) -> list[Jump]:
    """Every interval is halved toward its larger change. A slope vanishes that way, and a jump or a pole does not."""
    y = f(grid)
    low, high, left, right = grid[:-1], grid[1:], y[:-1], y[1:]
    noise = np.maximum(1e-9 * np.nan_to_num(np.maximum(abs(left), abs(right)), posinf=0), 1e-200)
    for step in range(_HALVINGS):
        if step % 8 == 0:
            is_open = abs(right - left) > noise
            low, high, left, right, noise = (each[is_open] for each in (low, high, left, right, noise))
            if not low.size:
                return []
        middle = low / 2 + high / 2
        value = f(middle)
        is_lower = abs(value - left) >= abs(right - value)
        low, left = np.where(is_lower, low, middle), np.where(is_lower, left, value)
        high, right = np.where(is_lower, middle, high), np.where(is_lower, value, right)
    width = 8 * np.maximum(high - low, np.spacing(abs(low)))
    before, after = f(low - 128 * width), f(high + 128 * width)
    change, is_defined = abs(right - left), np.isfinite(before) & np.isfinite(after)
    found: list[Jump] = []
    for i in np.flatnonzero(is_defined & (change > noise) & (change > abs(after - before) / 4)):
        if not found or low[i] - found[-1].x > 256 * width[i]:
            x = _simplest(low[i] - width[i], high[i] + width[i])
            found.append(Jump(x, *f(np.array([low[i] - width[i], high[i] + width[i], x])).tolist()))
    return found


def edges(f: Kernel, grid: Array) -> list[float]:
    """Where the stretches on which `f` is defined end."""
    is_outside = np.isnan(f(grid))
    (changes,) = np.nonzero(is_outside[:-1] != is_outside[1:])
    low, high = grid[changes], grid[changes + 1]
    for _ in range(_HALVINGS if changes.size else 0):
        middle = low / 2 + high / 2
        is_lower = np.isnan(f(middle)) != is_outside[changes]
        low, high = np.where(is_lower, low, middle), np.where(is_lower, middle, high)
    return [_simplest(a, b) for a, b in zip(low, high)]


def spikes(f: Kernel, grid: Array) -> list[float]:
    """Where the size of `f` has a top that stays sharp however near one looks. Such a pole may show no jump."""
    y = abs(f(grid))
    (tops,) = np.nonzero((y[1:-1] > y[:-2]) & (y[1:-1] >= y[2:]))
    if not tops.size:
        return []
    best, step = grid[tops + 1], grid[tops + 2] - grid[tops]
    for _ in range(_HALVINGS):
        x = best[:, None] + step[:, None] * [0, -0.5, 0.5]
        best, step = x[np.arange(tops.size), np.nan_to_num(abs(f(x)), posinf=np.inf).argmax(axis=1)], step / 2
    width = 8 * np.spacing(abs(best))
    is_sharp = abs(f(best)) > POLE_GROWTH * np.maximum(abs(f(best - 1e4 * width)), abs(f(best + 1e4 * width)))
    return [_simplest(x - each, x + each) for x, each in zip(best[is_sharp], width[is_sharp])]


def _simplest(low: float, high: float) -> float:
    """The number between these with the fewest digits."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return 0.0 if low <= 0 <= high else next(x for x in rounded if low <= x <= high)


def peak(f: Kernel, grid: Array) -> tuple[float, float]:
    """Where `f` is highest, and how high: inf at a pole, and NaN if the height does not settle."""
    y = np.nan_to_num(f(grid), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    padded = np.pad(y, 1, constant_values=-np.inf)
    tops = np.flatnonzero((y > padded[:-2]) & (y >= padded[2:]))
    if not tops.size:
        return math.nan, math.nan
    # A pole may rise little at the samples, so the most abrupt tops are followed as well as the highest.
    abruptness = np.nan_to_num(abs(np.diff(padded, 2))[tops] / (abs(y[tops]) + 1e-3))
    tops = np.union1d(tops[np.argsort(-y[tops], kind="stable")[:_PEAKS]], tops[np.argsort(-abruptness)[:_PEAKS]])
    low, best, high = (grid[np.clip(tops + step, 0, grid.size - 1)] for step in (-1, 0, 1))
    rows, heights = np.arange(tops.size), []
    for _ in range(_ZOOMS):
        x = np.hstack([np.linspace(low, best, _ZOOM_POINTS, axis=1), np.linspace(best, high, _ZOOM_POINTS, axis=1)])
        values = np.nan_to_num(f(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        heights.append(values.max(axis=1))
        best, step = x[rows, values.argmax(axis=1)], np.maximum(best - low, high - best) / (_ZOOM_POINTS - 1)
        low, high = np.maximum(best - step, grid[0]), np.minimum(best + step, grid[-1])
    winner = heights[-1].argmax()
    place, early, late, last = float(best[winner]), *(float(heights[index][winner]) for index in (2, 7, -1))
    if last == math.inf or last - late <= 1e-6 * max(abs(last), 1):
        return place, last
    return place, math.inf if last - late > (late - early) / 4 else math.nan


def normal_mean(f: Kernel, power: int = 1) -> float | None:
    """E[f(z) ** power] for a standard normal z, by adaptive Gauss-Legendre quadrature. None unless that converges."""
    nodes, weights = np.polynomial.legendre.leggauss(12)

    def integrand(x: Array) -> Array:
        return (f(x) * np.exp(-x * x / (2 * power))) ** power / math.sqrt(2 * math.pi)

    def areas(low: Array, high: Array) -> Array:
        return integrand(np.outer(high - low, nodes + 1) / 2 + low[:, None]) @ weights * (high - low) / 2

    small = np.geomspace(1e-12, 1, 80)
    edges = np.unique(np.concatenate([np.linspace(-_REACH, _REACH, 1217), np.linspace(-6, 6, 1537), small, -small]))
    low, high, total = edges[:-1], edges[1:], 0.0
    size = abs(areas(low, high)).sum()
    if not np.isfinite(size) or not abs(integrand(edges[[0, -1]])).max() <= 1e-14 * size:
        return None
    for _ in range(_ROUNDS):
        # Off centre, so that the two sides of an odd pole do not cancel.
        middle = low + 0.4375 * (high - low)
        parts = areas(low, middle) + areas(middle, high)
        is_rough = ~(abs(parts - areas(low, high)) <= 1e-13 * size)
        total += parts[~is_rough].sum()
        low, middle, high = low[is_rough], middle[is_rough], high[is_rough]
        if not low.size:
            return float(total) if abs(total) > 1e-12 * size else 0.0
        if low.size > _MOST_INTERVALS or (high - low < 256 * np.spacing(abs(low))).any():
            break
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
    return None
