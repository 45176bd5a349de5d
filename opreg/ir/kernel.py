"""What every back end runs: a formula applied across strided operands, with optional reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opreg.base.lru import cached_property
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ROW_REDUCTIONS, Node, printed, uses_rows, walk
from opreg.formula.simplify import count_flops, usual_steps
from opreg.ir.work import Work

Shape = tuple[int, ...]

# How an operand moves along the last axis.
BROADCAST, CONTIGUOUS, STRIDED = 0, 1, 2


class Read(NamedTuple):
    dtype: str
    inner: int


class Write(NamedTuple):
    """`reduce` is "sum", "max" or "min" over the axes on which the stride is 0, or "" for a plain store.

    A reduced operand is dense. It accumulates in float64 (or int64), in an order that only the shape decides.
    A plain store that is BROADCAST holds one value for each row, made from row reductions.
    """

    dtype: str
    inner: int
    value: Node
    reduce: str = ""


@dataclass(frozen=True)
class Kernel:
    """All that generated code depends on. Sizes, strides and scalars arrive at run time.

    `load` leaves index `reads`, and convert to `compute` (float32, float64 or int64); a store converts from it.
    Except in a row kernel, a write may share its memory with a read of the same layout: load before storing.
    """

    compute: str
    reads: tuple[Read, ...]
    writes: tuple[Write, ...]
    scalars: int

    def __str__(self) -> str:
        lines, results = printed([write.value for write in self.writes])
        lines += [
            f"{write.dtype} <- {write.reduce} {text}".replace("  ", " ") for write, text in zip(self.writes, results)
        ]
        return f"in {self.compute}: {'; '.join(lines)}"

    @cached_property
    def nodes(self) -> list[Node]:
        return walk(write.value for write in self.writes)

    @cached_property
    def weight(self) -> int:
        """Roughly the instructions for one vector, on its usual path."""
        usual = usual_steps([write.value for write in self.writes])
        return sum(15 if found.op in FUNCTIONS or found.op in ("pow", "random") else 1 for found in usual if found.args)

    @property
    def accumulator(self) -> str:
        """The type of a reduction's partial results."""
        return "int64" if self.compute == "int64" else "float64"

    @cached_property
    def reduces(self) -> bool:
        return any(write.reduce for write in self.writes)

    @cached_property
    def draws(self) -> bool:
        """Whether values depend on elements' row-major positions, so that axes may be joined or cut but not moved."""
        return any(found.op == "random" for found in self.nodes)

    @cached_property
    def by_rows(self) -> bool:
        """Whether the last axis is a row that must be seen whole. Such a kernel has no `reduce` writes."""
        return uses_rows(self.nodes)


class Access(NamedTuple):
    """Where an operand's elements lie in a dense buffer, counted in elements. Strides are never negative."""

    offset: int
    strides: Shape


@dataclass(frozen=True, eq=False)
class Launch(Work):
    """A kernel with its sizes. `shape` has at least one axis; `accesses` are the reads', then the writes'."""

    kernel: Kernel
    shape: Shape
    accesses: tuple[Access, ...]
    scalars: tuple[float, ...]
    divisor: float = 1.0  # applied to every finished sum
    kind, is_native = "kernel", True

    @property
    def launch(self) -> Launch:
        return self

    @property
    def flops(self) -> int:
        writes = self.kernel.writes
        return self.size * (count_flops([write.value for write in writes]) + sum(bool(w.reduce) for w in writes))

    @property
    def reach(self) -> list[int]:
        return [reach(self.shape, access) for access in self.accesses]

    def __str__(self) -> str:
        return f"over {list(self.shape)}{f' with {list(self.scalars)}' if self.scalars else ''} {self.kernel}"

    def verify(self, operands: Sequence[Any], device: int) -> None:
        """Against the `Spec` of each operand's buffer."""
        kernel, limits = self.kernel, {"load": len(self.kernel.reads), "scalar": len(self.scalars), "var": 0}
        wanted = [(spec.dtype, inner_mode(access), spec.device) for spec, access in zip(operands, self.accesses)]
        assert [(*each[:2], device) for each in (*kernel.reads, *kernel.writes)] == wanted, f"wrong operands: {self}"
        assert all(n.value in range(limits[n.op]) for n in kernel.nodes if n.op in limits), f"a stray leaf: {self}"

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def extent(self, operand: int) -> int:
        """How many distinct elements a dense or broadcast operand has."""
        return math.prod(size for size, stride in zip(self.shape, self.accesses[operand].strides) if stride)


def dense_strides(shape: Shape) -> Shape:
    """Row-major strides. An empty axis counts as 1, so that a stride of 0 always means broadcasting."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size or 1
    return tuple(reversed(strides))


def reach(shape: Shape, access: Access) -> int:
    """One more than the index of the last element."""
    return 0 if 0 in shape else access.offset + 1 + sum((size - 1) * step for size, step in zip(shape, access.strides))


def evenly(size: int, longest: int, unit: int = 1) -> int:
    """A multiple of `unit`, up to `longest`, that cuts `size` into the fewest and nearly equal pieces."""
    units = -(-size // unit)
    return -(-units // -(-units // max(longest // unit, 1))) * unit


def inner_mode(access: Access) -> int:
    return min(access.strides[-1], STRIDED)


def collapse(shape: Shape, accesses: Sequence[Access], keep_rows: bool = False) -> tuple[Shape, tuple[Access, ...]]:
    """Drop axes of size 1 and join neighbours that every operand steps through as one."""
    sizes: list[int] = []
    columns: list[Shape] = []
    for axis, size in enumerate(shape):
        column = tuple([access.strides[axis] for access in accesses])
        is_row = keep_rows and axis == len(shape) - 1
        if size == 1 and not is_row:
            continue
        if sizes and size and not is_row and columns[-1] == tuple([stride * size for stride in column]):
            sizes[-1] *= size
            columns[-1] = column
        else:
            sizes.append(size)
            columns.append(column)
    if not sizes:
        sizes, columns = [1], [(1,) * len(accesses)]
    return tuple(sizes), tuple(Access(access.offset, strides) for access, strides in zip(accesses, zip(*columns)))


def row_stages(kernel: Kernel) -> list[list[Node]]:
    """The row reductions, grouped into the passes over a row that they need, in order."""
    depth: dict[Node, int] = {}
    stages: list[list[Node]] = []
    for current in kernel.nodes:
        depth[current] = max((depth[arg] for arg in current.args), default=0)
        if current.op in ROW_REDUCTIONS:
            if depth[current] == len(stages):
                stages.append([])
            stages[depth[current]].append(current)
            depth[current] += 1
    return stages
