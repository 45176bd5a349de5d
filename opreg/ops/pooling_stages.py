"""A pooling window as stages that each cover some of its axes, and cost no more than the image allows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from opreg.base import dtypes
from opreg.formula.nodes import Node, node, select
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.windows import Axis, Window

_EXACT_IN_FLOAT32 = 2**24
# A gradient takes a step for each window that overlaps. Past this many, one pass over the whole axis may be better.
_MANY_OVERLAPS, _MOST_WASTE = 64, 8
_NEUTRAL = {"sum": 0, "max": -math.inf}


def _counting_type(count: int, x: Tensor) -> str:
    return "float64" if count > _EXACT_IN_FLOAT32 else dtypes.compute_type(x.dtype)


def _numbers(b: Builder, count: int, x: Tensor) -> Tensor:
    numbers = b.new((1, count), _counting_type(count, x))
    b.write((numbers, node("column")))
    return numbers


def _holds(value: Node, best: Node) -> Node:
    return node("eq", value, best) | node("ne", value, value)


def _where_won(value: Node, number: Node, winner: Node) -> Node:
    return select(node("eq", number, winner), value, 0)


@dataclass(frozen=True)
class _Sliding:
    """Passes over the taps of each window, in a padded copy."""

    window: Window

    def _patches(self, b: Builder, x: Tensor, fill: float) -> Tensor:
        return self.window.patches(self.window.pad(b, x, fill))

    def _taps(self, b: Builder, x: Tensor) -> Tensor:
        return _numbers(b, self.window.taps, x).reshape(*self.window.kernel, *(1,) * x.ndim)

    def fold(self, b: Builder, kind: str, x: Tensor) -> Node:
        """Each window's "sum" or "max"."""
        return self.window.fold(b, kind, lambda value: value, self._patches(b, x, _NEUTRAL[kind]))

    def winners(self, b: Builder, x: Tensor, best: Tensor) -> Tensor:
        """For each window, a number for its first element that holds `best`, or a NaN."""
        window, numbers = self.window, self._taps(b, x)
        # The padding may equal a maximum of -inf, and must not win.
        penalties = [self._patches(b, window.plane(b, x, 0), math.inf)] if window.is_padded else []

        def candidate(value: Node, best: Node, number: Node, *penalty: Node) -> Node:
            return select(_holds(value, best), sum(penalty, number), math.inf)

        patches = self._patches(b, x, -math.inf)
        return b.map(window.fold(b, "min", candidate, patches, best, numbers, *penalties), numbers.dtype)

    def pick(self, b: Builder, x: Tensor, winners: Tensor) -> Node:
        """Each winner's element."""
        return self.window.fold(b, "sum", _where_won, self._patches(b, x, 0), self._taps(b, x), winners)

    def spread(self, b: Builder, y: Tensor, winners: Tensor | None = None) -> Tensor:
        """Adds each window's value to its winner, or else to all its elements."""
        total = self.window.padded_zeros(b, y)
        if winners is None:
            self.window.scatter(b, self.window.patches(total), lambda share: share, y)
        else:
            self.window.scatter(b, self.window.patches(total), _where_won, y, self._taps(b, y), winners)
        return self.window.interior(total)


@dataclass(frozen=True)
class _Masked:
    """As `_Sliding`, but each window passes over the whole of one axis, and ignores what lies outside its bounds.

    Views have two axes in the place of that one: the windows, and then the elements.
    """

    index: int
    axis: Axis

    def _by_window(self, y: Tensor) -> Tensor:
        return y.reshape(*y.shape[: self.index + 1], 1, *y.shape[self.index + 1 :])

    def _by_element(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[: self.index], 1, *x.shape[self.index :])

    def _along(self, vector: Tensor, like: Tensor) -> Tensor:
        return vector.reshape(*(vector.size if index == self.index else 1 for index in range(like.ndim)))

    def _places(self, b: Builder, like: Tensor) -> Node:
        return b.load(self._by_element(self._along(_numbers(b, self.axis.size, like), like)))

    def _is_inside(self, b: Builder, places: Node, like: Tensor) -> Node:
        axis = self.axis
        # Arguments reach 2**63, so the bounds are cut to the image before they become floats.
        starts = np.arange(axis.output, dtype=np.int64) * axis.stride - axis.head
        stops = np.minimum(starts, axis.size - axis.kernel) + axis.kernel
        bounds = b.constant(np.stack([starts.clip(0), stops]).astype(_counting_type(axis.size, like)))
        start, stop = (b.load(self._by_window(self._along(bounds.narrow(0, row, 1), like))) for row in range(2))
        return (start <= places) & (places < stop)

    def _reduced(self, b: Builder, kind: str, value: Node, axis: int, dtype: str) -> Tensor:
        result = b.reduce(value, [axis], kind, dtype)
        return result.reshape(*result.shape[:axis], *result.shape[axis + 1 :])

    def fold(self, b: Builder, kind: str, x: Tensor) -> Node:
        value = select(self._is_inside(b, self._places(b, x), x), b.load(self._by_element(x)), _NEUTRAL[kind])
        return b.load(self._reduced(b, kind, value, self.index + 1, dtypes.compute_type(x.dtype)))

    def winners(self, b: Builder, x: Tensor, best: Tensor) -> Tensor:
        places = self._places(b, x)
        wins = self._is_inside(b, places, x) & _holds(b.load(self._by_element(x)), b.load(self._by_window(best)))
        return self._reduced(
            b, "min", select(wins, places, math.inf), self.index + 1, _counting_type(self.axis.size, x)
        )

    def pick(self, b: Builder, x: Tensor, winners: Tensor) -> Node:
        value = _where_won(b.load(self._by_element(x)), self._places(b, x), b.load(self._by_window(winners)))
        return b.load(self._reduced(b, "sum", value, self.index + 1, dtypes.compute_type(x.dtype)))

    def spread(self, b: Builder, y: Tensor, winners: Tensor | None = None) -> Tensor:
        places = self._places(b, y)
        takes = node("eq", places, b.load(self._by_window(winners))) if winners else self._is_inside(b, places, y)
        value = select(takes, b.load(self._by_window(y)), 0)
        return self._reduced(b, "sum", value, self.index, dtypes.compute_type(y.dtype))


Stage = _Sliding | _Masked


def _is_wide(axis: Axis) -> bool:
    overlaps = min(axis.kernel // axis.stride, axis.output)
    return axis.kernel > axis.size or (overlaps > _MANY_OVERLAPS and axis.size <= _MOST_WASTE * axis.kernel)


def stages_of(window: Window, *, jointly: bool = False) -> list[Stage]:
    """One for each axis. With `jointly` one for all of them, unless that needs more padding than there is image."""
    if jointly and not any(map(_is_wide, window.axes)):
        return [_Sliding(window)]
    parts = window.one_axis_at_a_time()
    return [_Masked(part.first, part.axes[0]) if _is_wide(part.axes[0]) else _Sliding(part) for part in parts]
