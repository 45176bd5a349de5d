"""Sliding windows as strided views, and the two ways through them: folding taps, and adding them back.

A tap is one place in the window. `patches` have the kernel's axes first, and then the output's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder

_TAPS_PER_KERNEL = 16
_MAX_UNROLLED_TAPS = 64
_MAX_SCATTER_PASSES = 1 << 14
_TINY_LINE = 3

TapTerm = Callable[..., Node]  # from an element of each operand
Cut = tuple[int, int, int]  # axis, start, length


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    head: int  # the padding before the first element
    output: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """How much of the padded axis the windows pass over."""
        return (self.output - 1) * self.stride + self.span

    @property
    def padded(self) -> int:
        return max(self.reach, self.head + self.size)


@dataclass(frozen=True)
class Window:
    """It slides along `axes`, which are a tensor's from number `first` on."""

    first: int
    axes: tuple[Axis, ...]

    @property
    def kernel(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def output(self) -> Shape:
        return tuple(axis.output for axis in self.axes)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def is_padded(self) -> bool:
        return any(axis.padded != axis.size for axis in self.axes)

    def resized(self, shape: Shape, spatial: Sequence[int]) -> Shape:
        return (*shape[: self.first], *spatial, *shape[self.first + len(self.axes) :])

    def padded_shape(self, shape: Shape) -> Shape:
        return self.resized(shape, [axis.padded for axis in self.axes])

    def interior(self, padded: Tensor) -> Tensor:
        return cut(padded, [(index, axis.head, axis.size) for index, axis in enumerate(self.axes, self.first)])

    def pad(self, b: Builder, x: Tensor, fill: float) -> Tensor:
        if not self.is_padded:
            return x
        padded = rest = b.new(self.padded_shape(x.shape), x.dtype)
        # The interior goes first, so that it can fuse with what made X.
        interior, source = in_memory_order([self.interior(padded), x])
        b.write((interior, b.load(source)))
        for index, axis in enumerate(self.axes, self.first):
            for start, stop in (0, axis.head), (axis.head + axis.size, axis.padded):
                if start < stop:
                    b.write((rest.narrow(index, start, stop - start), b.scalar(fill)))
            rest = rest.narrow(index, axis.head, axis.size)
        return padded

    def plane(self, b: Builder, x: Tensor, fill: float) -> Tensor:
        """One channel of one image, the same along every axis that the window does not slide on."""
        shape = self.resized((1,) * x.ndim, [axis.size for axis in self.axes])
        return b.filled(shape, dtypes.compute_type(x.dtype), b.scalar(fill))

    def patches(self, padded: Tensor) -> Tensor:
        strides = list(padded.strides)
        tap_strides = [strides[index] * axis.dilation for index, axis in enumerate(self.axes, self.first)]
        for index, axis in enumerate(self.axes, self.first):
            strides[index] *= axis.stride
        return padded.strided((*self.kernel, *self.resized(padded.shape, self.output)), (*tap_strides, *strides))

    def one_axis_at_a_time(self) -> list[Window]:
        """Windows that, folded in turn, come to this one."""
        return [replace(self, first=index, axes=(axis,)) for index, axis in enumerate(self.axes, self.first)]

    def fold(self, b: Builder, kind: str, term: TapTerm, *operands: Tensor) -> Node:
        """Each window's "sum", "max" or "min" of `term`. The operands broadcast to the first, which is patches."""
        rank, shape = len(self.axes), operands[0].shape
        views = [operand.broadcast_to(shape) for operand in operands]
        dtype = "float64" if any(view.dtype == "float64" for view in views) else "float32"
        if self.taps > _MAX_UNROLLED_TAPS or (math.prod(self.output) == 1 and self.taps > _TAPS_PER_KERNEL):
            result = b.new(shape[rank:], dtype)
            *views, target = in_memory_order([*views, result.reshape(*(1,) * rank, *result.shape)], self._inner(shape))
            b.write((target, term(*map(b.load, views))), reduce=kind)
            return b.load(result)
        total = None
        for number, tap in enumerate(itertools.product(*map(range, self.kernel))):
            if total is not None and number % _TAPS_PER_KERNEL == 0:
                total = b.load(b.map(total, dtype))
            at_tap = [cut(view, [(axis, at, 1) for axis, at in enumerate(tap)]) for view in views]
            value = term(*(b.load(view.reshape(*shape[rank:])) for view in at_tap))
            total = value if total is None else _combine(kind, total, value)
        assert total is not None
        return total

    def _inner(self, shape: Shape) -> list[int]:
        """An order for the axes of patches in which the taps follow the places, and come before any channels."""
        rank = len(self.axes)
        split = 2 * rank + self.first
        return [*range(rank, split), *range(rank), *range(split, len(shape))]

    def scatter(self, b: Builder, patches: Tensor, term: TapTerm, *operands: Tensor) -> None:
        """Adds `term` of the operands, which broadcast, to every element of `patches`."""
        views = [patches, *(operand.broadcast_to(patches.shape) for operand in operands)]
        for cuts in self._disjoint_parts(patches.shape):
            target, *sources = in_memory_order([cut(view, cuts) for view in views])
            b.write((target, b.load(target) + term(*map(b.load, sources))))

    def scatter_passes(self, shape: Shape) -> int:
        return math.prod(-(-shape[axis] // length) for axis, length in self._disjoint_lengths(shape))

    def _disjoint_lengths(self, shape: Shape) -> Iterator[tuple[int, int]]:
        """For each spatial axis: the axis of the patches to cut, and into what lengths, so that nothing overlaps."""
        for index, axis in enumerate(self.axes):
            common, place = math.gcd(axis.stride, axis.dilation), len(self.axes) + self.first + index
            choices = (index, axis.stride // common), (place, axis.dilation // common)
            yield min(choices, key=lambda choice: -(-shape[choice[0]] // choice[1]))

    def check_overlap(self, shape: Shape) -> None:
        if (passes := self.scatter_passes(shape)) > _MAX_SCATTER_PASSES:
            raise OpregError(f"{passes:,} windows overlap at one place; a gradient allows {_MAX_SCATTER_PASSES:,}")

    def _disjoint_parts(self, shape: Shape) -> Iterator[Sequence[Cut]]:
        self.check_overlap(shape)
        return itertools.product(*(pieces(axis, shape[axis], length) for axis, length in self._disjoint_lengths(shape)))


def pieces(axis: int, size: int, length: int) -> list[Cut]:
    return [(axis, start, min(length, size - start)) for start in range(0, size, length)]


def cut(tensor: Tensor, cuts: Sequence[Cut]) -> Tensor:
    for each in cuts:
        tensor = tensor.narrow(*each)
    return tensor


def in_memory_order(views: Sequence[Tensor], order: Sequence[int] = ()) -> list[Tensor]:
    """The views with their axes in `order`; by default that in which a kernel passes quickly through the first."""
    if not order:
        shape, strides = views[0].shape, views[0].strides
        order = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, -strides[axis]))
        if shape[order[-1]] <= _TINY_LINE < shape[order[-2]]:
            order[-2:] = order[-1], order[-2]
    return [view.transpose(*order) for view in views]


def _combine(kind: str, total: Node, value: Node) -> Node:
    if kind == "sum":
        return total + value
    is_better = value > total if kind == "max" else value < total
    return select(is_better | node("ne", value, value), value, total)
