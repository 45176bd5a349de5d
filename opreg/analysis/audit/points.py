"""The inputs at which a kernel is tried. Each array has a row for each input, and numbers that the type can hold."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.analysis.layer import SEED as OUTPUT_GRADIENT
from opreg.analysis.layer import Layer
from opreg.base import dtypes
from opreg.checks.cases import SEED
from opreg.checks.sweep import Array, precision_of, spread
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import is_stepped
from opreg.formula.nodes import Node, walk

_SWEPT = {"float32": 1 << 16, "float64": 1 << 14}  # In float64 many more of them need Arb.
_TOGETHER = 4096  # points at which several inputs are all far from 1
_OTHER_SETTINGS = ((0.6, 0.1), (1.7, -0.2))  # a factor and a shift: a start such as 1 or 0 hides a forgotten parameter
_GRID = np.sinh(np.linspace(-12, 12, 1024))  # dense near 0, and out to 80,000
_HALVINGS, _MAX_KINKS = 80, 64
_BESIDE = np.array([-64, -8, -2, -1, 0, 1, 2, 8, 64])  # in steps of the type


class Points:
    """For one setting of the learned parameters. The inputs take turns, and have ordinary values meanwhile."""

    def __init__(self, f: Layer, dtype: str, setting: Sequence[float]) -> None:
        self._f, self._dtype, self._setting = f, dtype, np.array(setting, float)
        self._data, self._draws = len(f.inputs) - len(setting), np.random.default_rng(SEED)

    def _held(self, data: Array) -> Array:
        rows = np.concatenate([data, np.repeat(self._setting[:, None], data.shape[1], axis=1)])
        return rows.astype(dtypes.numpy_dtype(self._dtype)).astype(np.float64)

    def ordinary(self, count: int, octaves: tuple[float, float] = (-3, 2)) -> Array:
        shape = self._data, count
        return self._held(2 ** self._draws.uniform(*octaves, shape) * self._draws.choice([-1, 1], shape))

    def _in_turn(self, swept: Array) -> Array:
        points = self.ordinary(self._data * swept.size)[: self._data]
        for index, row in enumerate(points):
            row[index * swept.size : (index + 1) * swept.size] = swept
        return self._held(points)

    def whole_range(self) -> Array:
        if self._dtype in _SWEPT:
            largest = precision_of(self._dtype).largest
            swept = np.r_[
                spread(self._draws, self._dtype, _SWEPT[self._dtype]), np.outer([1, -1], [0.0, 1, largest]).flat
            ]
        else:
            swept = np.arange(1 << 16, dtype=np.uint16).view(dtypes.numpy_dtype(self._dtype)).astype(np.float64)
        together = [self.ordinary(_TOGETHER, (-6, 6))] * (self._data > 1)
        return np.concatenate([self._in_turn(swept[np.isfinite(swept)]), *together], axis=1)

    def limits(self) -> Array:
        return self._in_turn(np.repeat([-math.inf, math.inf], 1 if self._data == 1 else 8))

    def nans(self) -> Array:
        return self._in_turn(np.array([math.nan, -math.nan]))

    def kinks(self) -> Array:
        """At and beside each point where a comparison turns or a step is taken, found by halving."""
        found = [np.zeros((len(self._f.inputs), 0))]
        for index in range(self._data):
            others = self.ordinary(1)
            for test in filter(None, map(_turning, walk([self._f.definition, *self._f.gradients.values()]))):
                kinks = np.array(sorted(self._turns(test, index, others), key=abs)[:_MAX_KINKS])
                steps = 2 * precision_of(self._dtype).rounding * 2 ** np.floor(np.log2(abs(kinks)))
                points = np.repeat(others[: self._data], kinks.size * _BESIDE.size, axis=1)
                points[index] = (kinks[:, None] + steps[:, None] * _BESIDE).flat
                found.append(self._held(points))
        points = np.unique(np.concatenate(found, axis=1), axis=1)
        return points[:, np.isfinite(points).all(axis=0)]

    def _turns(self, test: Node, index: int, others: Array) -> Array:
        def holds(x: Array) -> Array:
            leaves = self._f.known | dict(zip(self._f.leaves, others)) | {self._f.leaves[index]: x, OUTPUT_GRADIENT: 1}
            return np.broadcast_to(evaluate([test], leaves)[0], x.shape)

        sides = holds(_GRID)
        turning = np.flatnonzero((sides[1:] < sides[:-1]) | (sides[1:] > sides[:-1]))  # NaN is no side.
        low, high = _GRID[turning], _GRID[turning + 1]
        for _ in range(_HALVINGS if turning.size else 0):
            middle = low / 2 + high / 2
            is_low = holds(middle) == sides[turning]
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return np.where(low * high <= 0, 0.0, high)


def _turning(found: Node) -> Node | None:
    """What is constant but for a change at each of its kinks."""
    if is_stepped(found):
        return found
    if found.op in ("lt", "le", "eq", "ne", "min", "max"):
        return found.args[0] < found.args[1]
    return found.args[0] < 0 if found.op in ("abs", "signbit") else None


def settings(f: Layer) -> list[list[float]]:
    start = list(f.starts.values())
    return [
        start,
        *(
            [factor * x + shift * (x or 1) / max(abs(x), 1) for x in start]
            for factor, shift in _OTHER_SETTINGS
            if start
        ),
    ]
