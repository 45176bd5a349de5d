"""Reading a dense tensor that was never stored in that order: a reshaped, transposed or sliced view of another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from opreg.ir.kernel import Access, Kernel, Launch, Shape, dense_strides, inner_mode

shared_kernel = lru_cache(maxsize=2048)(Kernel)  # What a kernel has worked out about itself then serves every shape.


class Layout(NamedTuple):
    """Where the elements of a dense tensor of this shape really lie."""

    shape: Shape
    access: Access


class Sweep(NamedTuple):
    """Operands that are passed over together. `origins` tells which of the first shape's axes each one is part of."""

    shape: Shape
    accesses: tuple[Access, ...]
    origins: Shape

    @staticmethod
    def over(shape: Shape, accesses: Sequence[Access]) -> Sweep:
        return Sweep(shape, tuple(accesses), tuple(range(len(shape))))

    def through(self, operand: int, layout: Layout) -> Sweep | None:
        """With that operand found by way of `layout`, and axes split as that needs; `None` if no strides can."""
        offset, strides = self.accesses[operand]
        dense, real = dense_strides(layout.shape), layout.access.strides
        corner = [offset // step % size for size, step in zip(layout.shape, dense)]
        start = layout.access.offset + sum(map(int.__mul__, corner, real))
        pieces: list[tuple[int, int, int, int]] = []  # axis, size, its steps for each of the piece's, real stride
        for axis, (size, stride) in enumerate(zip(self.shape, strides)):
            own, scale = [(axis, size, 1, min(stride, 1))] if size == 1 or not stride else [], 1
            while stride and size > 1:
                along = next(index for index, step in enumerate(dense) if step <= stride * scale)
                step, rest = divmod(stride * scale, dense[along])
                room = layout.shape[along]
                length = size if corner[along] + (size - 1) * step < room else room // step
                corner[along] += (length - 1) * step
                if rest or length < 2 or size % length or corner[along] >= room:
                    return None
                own.insert(0, (axis, length, scale, step * real[along]))
                size, scale = size // length, scale * length
            pieces += own
        accesses = [Access(at, tuple([steps[p[0]] * p[2] for p in pieces])) for at, steps in self.accesses]
        accesses[operand] = Access(start, tuple([piece[3] for piece in pieces]))
        return Sweep(tuple([p[1] for p in pieces]), tuple(accesses), tuple([self.origins[p[0]] for p in pieces]))

    def permuted(self, order: Sequence[int]) -> Sweep:
        def pick(values: Shape) -> Shape:
            return tuple([values[axis] for axis in order])

        accesses = tuple([Access(offset, pick(strides)) for offset, strides in self.accesses])
        return Sweep(pick(self.shape), accesses, pick(self.origins))

    def memory_order(self, operand: int) -> list[int]:
        """The axes, from those along which the operand stays, and then moves furthest."""
        strides = self.accesses[operand].strides
        moves = [size > 1 and stride > 0 for size, stride in zip(self.shape, strides)]
        return sorted(range(len(moves)), key=lambda axis: (moves[axis], -strides[axis]))


def is_dense(shape: Shape, access: Access) -> bool:
    steps = zip(shape, access.strides, dense_strides(shape))
    return not access.offset and all(size == 1 or stride == dense for size, stride, dense in steps)


def enclosing_shape(access: Access, capacity: int) -> Shape | None:
    """The dense shape of `capacity` elements that has these strides, if there is one."""
    bounds = (capacity, *access.strides)
    sizes = tuple(outer // max(inner, 1) for outer, inner in zip(bounds, access.strides))
    return sizes if math.prod(sizes) == capacity and dense_strides(sizes) == access.strides else None


def moved(launch: Launch, shape: Shape, accesses: Sequence[Access]) -> Launch:
    """The same formula on other views."""
    kernel, modes = launch.kernel, [inner_mode(access) for access in accesses]
    if modes != [read.inner for read in kernel.reads] + [write.inner for write in kernel.writes]:
        reads = tuple(read._replace(inner=mode) for read, mode in zip(kernel.reads, modes))
        writes = tuple(write._replace(inner=mode) for write, mode in zip(kernel.writes, modes[len(reads) :]))
        kernel = shared_kernel(kernel.compute, reads, writes, kernel.scalars)
    return replace(launch, kernel=kernel, shape=shape, accesses=tuple(accesses))


def is_ordered(launch: Launch) -> bool:
    """Whether the order of its axes bears on its results."""
    return launch.kernel.by_rows or launch.kernel.reduces or launch.kernel.draws


def is_copy(launch: Launch) -> bool:
    reads, (write, *others) = launch.kernel.reads, launch.kernel.writes
    is_same = write.value.op == "load" and [read.dtype for read in reads] == [write.dtype]
    return is_same and not others and not write.reduce
