"""A pooling window as stages that each cover some of its axes, and cost no more than the image allows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opreg.base import dtypes
from opreg.formula.nodes import Node, node, select
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.layers.windows import Axis, Window
from opreg.ops.tensors.indexing import add_at, take
from opreg.ops.tensors.ranges import positions

_EXACT_IN_FLOAT32 = 2**24
# A gradient takes a step for each window that overlaps. Past this many, one pass over the whole axis may be better.
_MANY_OVERLAPS, _MOST_WASTE = 64, 8
_DOUBLING_COST = 32  # of an element in one of its passes, in taps
_NEUTRAL = {"sum": 0, "max": -math.inf}


def _counting_type(count: int, x: Tensor) -> str:
    return "float64" if count > _EXACT_IN_FLOAT32 else dtypes.compute_type(x.dtype)


def _numbers(b: Builder, count: int, x: Tensor) -> Tensor:
    return b.filled((1, count), _counting_type(count, x), node("column"))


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
        total = b.filled(self.window.padded_shape(y.shape), dtypes.compute_type(y.dtype), b.scalar(0))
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


@dataclass(frozen=True)
class _Doubling:
    """As `_Sliding`, along one axis. Runs of 1, 2, 4 and more elements are each made of two of the length before."""

    window: Window

    def _runs(self, b: Builder, join: Callable[..., Sequence[Node]], *padded: Tensor) -> list[Tensor]:
        """For every start, `join` over a window's length. It takes an element of each tensor, then a later one."""
        index, length = self.window.first, 1

        def joined(first: Sequence[Tensor], second: Sequence[Tensor], offset: int) -> list[Tensor]:
            count = second[0].shape[index] - offset
            views = [*(x.narrow(index, 0, count) for x in first), *(x.narrow(index, offset, count) for x in second)]
            results = [b.new(x.shape, dtypes.compute_type(x.dtype)) for x in views[: len(first)]]
            b.write(*zip(results, join(*map(b.load, views))))
            return results

        runs = list(padded)
        for digit in f"{self.window.taps:b}"[1:]:
            runs, length = joined(runs, runs, length), 2 * length
            if digit == "1":
                runs, length = joined(runs, padded, length), length + 1
        return runs

    def _at_windows(self, x: Tensor) -> Tensor:
        (axis,) = self.window.axes
        return x.narrow(self.window.first, 0, axis.output, axis.stride)

    def fold(self, b: Builder, kind: str, x: Tensor) -> Node:
        def join(first: Node, second: Node) -> list[Node]:
            return [first + second if kind == "sum" else select(_is_ahead(first, second), first, second)]

        return b.load(self._at_windows(self._runs(b, join, self.window.pad(b, x, _NEUTRAL[kind]))[0]))

    def winners(self, b: Builder, x: Tensor, best: Tensor) -> Tensor:
        """Places in all of X. The padding has none, and never wins."""

        def join(first: Node, place: Node, second: Node, other: Node) -> list[Node]:
            stays = _is_ahead(first, second) & (place >= 0)
            return [select(stays, first, second), select(stays, place, other)]

        places = self.window.pad(b, b.copy(positions(b, x.size), "float64").reshape(*x.shape), -1)
        return b.copy(self._at_windows(self._runs(b, join, self.window.pad(b, x, -math.inf), places)[1]), "int64")

    def pick(self, b: Builder, x: Tensor, winners: Tensor) -> Node:
        return b.load(take(b, x.reshape(x.size), 0, winners))

    def spread(self, b: Builder, y: Tensor, winners: Tensor | None = None) -> Tensor:
        (axis,), index = self.window.axes, self.window.first
        shape, y = self.window.resized(y.shape, [axis.size]), y if y.is_dense else b.copy(y)
        if winners:
            return add_at(b, y, (math.prod(shape),), 0, winners).reshape(*shape)
        # Each share goes to its window's last place, so an element sums a window's length from its own place on.
        shares = b.filled(self.window.resized(y.shape, [axis.padded + axis.kernel - 1]), y.dtype, b.scalar(0))
        b.write((shares.narrow(index, axis.kernel - 1, axis.output, axis.stride), b.load(y)))
        return self.window.interior(self._runs(b, lambda first, second: [first + second], shares)[0])


def _is_ahead(first: Node, second: Node) -> Node:
    return (first >= second) | node("ne", first, first)


Stage = _Sliding | _Masked | _Doubling


def _is_wide(axis: Axis) -> bool:
    overlaps = min(axis.kernel // axis.stride, axis.output)
    return axis.kernel > axis.size or (overlaps > _MANY_OVERLAPS and axis.size <= _MOST_WASTE * axis.kernel)


def _trimmed(axis: Axis) -> Axis:
    """Without the padding that every window holds."""
    before = max(axis.head - (axis.output - 1) * axis.stride, 0)
    after = max(axis.kernel - axis.head - axis.size, 0)
    return axis._replace(kernel=axis.kernel - before - after, head=axis.head - before)


def _stage(part: Window) -> Stage:
    axis = _trimmed(part.axes[0])
    if axis.output * min(axis.kernel, axis.size) > _DOUBLING_COST * axis.padded * axis.kernel.bit_length():
        return _Doubling(replace(part, axes=(axis,)))
    return _Masked(part.first, part.axes[0]) if _is_wide(part.axes[0]) else _Sliding(part)


def stages_of(window: Window, *, jointly: bool = False) -> list[Stage]:
    """One for each axis. With `jointly` one for all of them, unless that needs more padding than there is image."""
    if jointly and not any(map(_is_wide, window.axes)):
        return [_Sliding(window)]
    return [_stage(part) for part in window.one_axis_at_a_time()]
