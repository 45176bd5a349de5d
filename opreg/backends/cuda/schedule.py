"""A launch as a list of CUDA launches, each with the parameters that `prelude.cuh` declares (see `emit.py`).

Teams and splits follow from the shape and the result's type alone, so a sum has the same bits on every GPU.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opreg.backends.cuda.emit import Traversal, Variant, operands_of, scalar_type
from opreg.backends.cuda.shortcuts import in_primitives
from opreg.base import dtypes
from opreg.formula.nodes import MEAN, Node, node, replaced
from opreg.ir.kernel import (
    BROADCAST,
    CONTIGUOUS,
    Access,
    Kernel,
    Launch,
    Read,
    Write,
    dense_strides,
    inner_mode,
    row_stages,
)

BLOCK = 256
PACK_BYTES = 16
SCRATCH = -1  # stands for an operand's number where partial results are meant
_MAX_LANES = 8
_MAX_32_BIT_OFFSET = 1 << 31  # which leaves room for a step past the end
_PACK_REGISTERS, _ROW_REGISTERS = 96, 128  # of a thread's 255
_WARP = 32
_TERMS_BEFORE_SHARING = 4
_TERMS_BEFORE_SPLITTING = 32
# Splitting stops at this many threads. A team leaves one partial result, but in `columns` each thread leaves a pack.
_ENOUGH_THREADS = {"teams": 1 << 23, "columns": 1 << 18}
# A thread has two packs in flight if memory is the limit: the kernel is light, and there are packs for all threads.
_LIGHT_WEIGHT, _LIGHT_REGISTERS, _MANY_PACKS = 24, 32, 1 << 19


@dataclass(frozen=True)
class GridLaunch:
    """Its variant counts on arrays that start at a multiple of `PACK_BYTES`."""

    variant: Variant
    blocks: int
    params: bytes
    addresses: tuple[tuple[int, int], ...]  # a word of `params` that holds a byte offset, and the operand it is into
    scalars_word: int


@dataclass(frozen=True)
class Schedule:
    grids: list[GridLaunch]
    scratch_bytes: int


_Axis = tuple[int, list[int]]  # its size, and each operand's stride


class _Layout(NamedTuple):
    traversal: Traversal
    lanes: int
    depth: int
    outer: Sequence[_Axis]
    inner: Sequence[_Axis] = ()
    team: int = 1
    splits: int = 1


def schedule(launch: Launch) -> Schedule:
    """Grids with no blocks have nothing to do, and must not be launched."""
    scheduler = _Scheduler()
    scheduler.add(replace(launch, kernel=in_primitives(launch.kernel)), range(len(launch.accesses)))
    return Schedule(scheduler.grids, 8 * scheduler.scratch_words)


class _Scheduler:
    def __init__(self) -> None:
        self.grids: list[GridLaunch] = []
        self.scratch_words = 0

    def add(self, launch: Launch, operands: Sequence[int]) -> None:
        kernel = launch.kernel
        if kernel.reduces:
            self._add_reductions(launch, operands)
        elif not kernel.by_rows:
            self._add_map(launch, operands)
        elif layout := _held_rows(launch):
            grid = _grid(launch, operands, layout)
            self.grids.append(grid if launch.size else replace(grid, blocks=0))
        elif launch.size:
            self._add_stages(launch, operands)

    def _add_map(self, launch: Launch, operands: Sequence[int]) -> None:
        lanes = _plain_lanes(launch.kernel)
        self.grids.append(_grid(launch, operands, _Layout("map", lanes, _depth(launch, lanes), _axes(launch, lanes))))

    def _add_stages(self, launch: Launch, operands: Sequence[int]) -> None:
        """Rows too long to hold. Each stage is an ordinary reduction, which any number of blocks can share."""
        kernel, shape, count = launch.kernel, launch.shape, len(launch.kernel.reads)
        reads = list(zip(kernel.reads, launch.accesses, operands))
        writes = list(zip(kernel.writes, launch.accesses[count:], operands[count:]))
        known: dict[Node, Node] = {}

        def part(chosen: Sequence[tuple[Write, Access, int]], length: int) -> tuple[Launch, list[int]]:
            values = replaced([write.value for write, _, _ in chosen], known)
            results = tuple(write._replace(value=value) for (write, _, _), value in zip(chosen, values))
            made = replace(kernel, reads=tuple(read for read, _, _ in reads), writes=results)
            _, accesses, numbers = zip(*reads, *chosen)
            return Launch(made, (*shape[:-1], length), accesses, launch.scalars), list(numbers)

        for stage, divisor in _by_divisor(row_stages(kernel), shape[-1]):
            totals = []
            for found in stage:
                total = Write(kernel.accumulator, BROADCAST, found.args[0], found.op.removeprefix("row_"))
                totals.append((total, Access(self.scratch_words, (*dense_strides(shape[:-1]), 0)), SCRATCH))
                self.scratch_words += math.prod(shape[:-1])
            sums, numbers = part(totals, shape[-1])
            self._add_reductions(replace(sums, divisor=divisor), numbers, _plain_lanes(kernel))
            known |= {found: node("load", value=number) for number, found in enumerate(stage, len(reads))}
            reads += [(Read(total.dtype, BROADCAST), access, SCRATCH) for total, access, _ in totals]
        for is_per_row, length in ((False, shape[-1]), (True, 1)):
            if chosen := [each for each in writes if (each[0].inner == BROADCAST) == is_per_row]:
                self._add_map(*part(chosen, length))

    def _add_reductions(self, launch: Launch, operands: Sequence[int], lanes: int = 0) -> None:
        """One pass for each set of reduced axes. Results wait for the last pass, since they may overwrite reads."""
        kernel, reads = launch.kernel, len(launch.kernel.reads)
        groups: dict[tuple[int, ...], list[int]] = {}
        for number, write in enumerate(kernel.writes, reads):
            if write.reduce:
                axes = tuple(axis for axis, stride in enumerate(launch.accesses[number].strides) if not stride)
                groups.setdefault(axes, []).append(number)
        plain = [number for number, write in enumerate(kernel.writes, reads) if not write.reduce]
        finishes = []
        for position, (axes, numbers) in enumerate(groups.items(), 1):
            is_last = position == len(groups)
            chosen = [*range(reads), *numbers, *(plain if is_last else [])]
            writes = tuple(kernel.writes[number - reads] for number in chosen[reads:])
            accesses = tuple(launch.accesses[number] for number in chosen)
            part = replace(launch, kernel=replace(kernel, writes=writes), accesses=accesses)
            width = lanes or _lanes(writes[: len(numbers)])
            finishes += self._add_pass(part, [operands[number] for number in chosen], axes, width, is_last)
        for finish, target in finishes:
            self._add_reductions(finish, [SCRATCH, target])

    def _add_pass(
        self, launch: Launch, operands: list[int], reduced: Sequence[int], lanes: int, may_finish: bool
    ) -> list[tuple[Launch, int]]:
        """Gives the launches that combine this pass's partial results, each with the operand that it writes."""
        kernel, rank = launch.kernel, len(launch.shape)
        traversal: Traversal = "teams" if rank - 1 in reduced else "columns"
        sizes = _in_packs(launch, lanes)
        kept = [axis for axis in range(rank) if axis not in reduced]
        outputs, terms = math.prod(sizes[axis] for axis in kept), math.prod(sizes[axis] for axis in reduced)
        team = _team(terms, _TERMS_BEFORE_SHARING) if traversal == "teams" else 1
        wanted = _ENOUGH_THREADS[traversal] // max(outputs * team, 1)
        splits = max(min(wanted, terms // (team * _TERMS_BEFORE_SPLITTING)), 1)
        finishes, writes, accesses = [], list(kernel.writes), list(launch.accesses)
        split_strides = [0] * (len(accesses) + kernel.draws)
        for index, write in enumerate(kernel.writes):
            if write.reduce and (splits > 1 or not may_finish):
                number = len(kernel.reads) + index
                finishes.append((_finish(launch, number, self.scratch_words, splits), operands[number]))
                accesses[number] = Access(self.scratch_words, tuple(step * splits for step in accesses[number].strides))
                writes[index] = write._replace(dtype=kernel.accumulator, inner=inner_mode(accesses[number]))
                operands[number], split_strides[number] = SCRATCH, 1
                self.scratch_words += launch.extent(number) * splits
        if finishes:
            launch = Launch(replace(kernel, writes=tuple(writes)), launch.shape, tuple(accesses), launch.scalars)
        axes = _axes(launch, lanes)
        outer = [(splits, split_strides), *(axes[axis] for axis in kept)]
        inner = [axes[axis] for axis in reduced] or [(1, [0] * len(split_strides))]
        layout = _Layout(traversal, lanes, _depth(launch, lanes), outer, inner, team, splits)
        self.grids.append(_grid(launch, operands, layout))
        return finishes


def _by_divisor(stages: Sequence[Sequence[Node]], length: int) -> list[tuple[list[Node], int]]:
    """A launch has one for all its sums."""
    divisors = {None: 1, MEAN: length}
    parts = [([x for x in stage if x.value == mark], divisors[mark]) for stage in stages for mark in divisors]
    return [part for part in parts if part[0]]


def _finish(launch: Launch, number: int, offset: int, splits: int) -> Launch:
    """The reduction of a matrix of partial results, which has a row for each output."""
    write, wide = launch.kernel.writes[number - len(launch.kernel.reads)], launch.kernel.accumulator
    result = Write(write.dtype, BROADCAST, node("load", value=0), write.reduce)
    accesses = Access(offset, (splits, 1)), Access(launch.accesses[number].offset, (1, 0))
    kernel = Kernel(wide, (Read(wide, CONTIGUOUS),), (result,), 0)
    return Launch(kernel, (launch.extent(number), splits), accesses, (), launch.divisor)


def _held_rows(launch: Launch) -> _Layout | None:
    """For rows that have reductions, and that fit in one block's registers."""
    kernel, lanes = launch.kernel, _plain_lanes(launch.kernel)
    *rows, (packs, strides) = _axes(launch, lanes)
    team = _team(packs, 1 if packs <= _WARP else _TERMS_BEFORE_SHARING)
    depth = 1 if packs <= _WARP else max(_team(packs, team), _TERMS_BEFORE_SHARING)
    # A thread holds what it has read, and about one value made from that.
    held = [read.dtype for read in kernel.reads if read.inner != BROADCAST] + [kernel.compute]
    if not row_stages(kernel) or depth * lanes * sum(dtypes.ITEMSIZE[dtype] for dtype in held) > 4 * _ROW_REGISTERS:
        return None
    return _Layout("rows", lanes, depth, rows or [(1, [0] * len(strides))], [(packs, strides)], team)


def _registers(kernel: Kernel) -> int:
    """For one lane of every operand."""
    return dtypes.ITEMSIZE[kernel.compute] // 4 * max(sum(each.inner != BROADCAST for each in operands_of(kernel)), 1)


def _plain_lanes(kernel: Kernel) -> int:
    lanes = _lanes([operand for operand in operands_of(kernel) if operand.inner == CONTIGUOUS])
    while lanes > 1 and lanes * _registers(kernel) > _PACK_REGISTERS:
        lanes //= 2
    return lanes


def _lanes(operands: Sequence[Read | Write]) -> int:
    widest = max((dtypes.ITEMSIZE[operand.dtype] for operand in operands), default=PACK_BYTES)
    return min(PACK_BYTES // widest, _MAX_LANES)


def _depth(launch: Launch, lanes: int) -> int:
    is_light = launch.kernel.weight <= _LIGHT_WEIGHT and lanes * _registers(launch.kernel) <= _LIGHT_REGISTERS
    return 2 if is_light and launch.size >= lanes * _MANY_PACKS else 1


def _team(terms: int, each: int) -> int:
    """The least power of two that leaves no more than `each` terms to a member, up to a block."""
    return min(1 << (max(terms - 1, 0) // each).bit_length(), BLOCK)


def _in_packs(launch: Launch, lanes: int) -> list[int]:
    return [*launch.shape[:-1], -(-launch.shape[-1] // lanes)]


def _axes(launch: Launch, lanes: int) -> list[_Axis]:
    strides = [access.strides for access in launch.accesses] + [dense_strides(launch.shape)] * launch.kernel.draws
    return [(size, [each[axis] for each in strides]) for axis, size in enumerate(_in_packs(launch, lanes))]


def _grid(launch: Launch, operands: Sequence[int], layout: _Layout) -> GridLaunch:
    kernel, axes, variant = launch.kernel, [*layout.outer, *layout.inner], _variant(launch, layout)
    items, terms = (math.prod(size for size, _ in part) for part in (layout.outer, layout.inner))
    team_bits = layout.team.bit_length() - 1
    params = struct.pack("=5qd", items, terms, layout.splits, team_bits, launch.shape[-1], launch.divisor)
    for size, _ in axes:
        params += struct.pack("=3Q", size, *_reciprocal(max(size, 1), 32 if variant.index == "uint32" else 64))
    offsets = [each.offset * dtypes.ITEMSIZE[x.dtype] for x, each in zip(operands_of(kernel), launch.accesses)]
    addresses = tuple((len(params) // 8 + number * (1 + len(axes)), each) for number, each in enumerate(operands))
    for number, offset in enumerate(offsets + [0] * kernel.draws):
        params += struct.pack(f"={1 + len(axes)}q", offset, *(strides[number] for _, strides in axes))
    scalars_word = len(params) // 8
    with np.errstate(over="ignore"):
        params += np.array(launch.scalars or [0], scalar_type(kernel)).tobytes()
    blocks = -(-items * layout.team // (BLOCK * (1 if layout.inner else layout.depth)))
    return GridLaunch(variant, blocks, params + bytes(-len(params) % 8), addresses, scalars_word)


def _variant(launch: Launch, layout: _Layout) -> Variant:
    kernel, lanes = launch.kernel, layout.lanes
    packed = [(x, each) for x, each in zip(operands_of(kernel), launch.accesses) if x.inner == CONTIGUOUS]
    whole = not launch.shape[-1] % lanes and not any(
        step % min(lanes, PACK_BYTES // dtypes.ITEMSIZE[x.dtype])
        for x, each in packed
        for step in (each.offset, *each.strides[:-1])
    )
    loaded = {found.value for found in kernel.nodes if found.op == "load"} if layout.inner else ()
    steady = frozenset(number for number in loaded if not any(strides[number] for _, strides in layout.inner))
    items = math.prod(size for size, _ in layout.outer)
    is_small = max(items, launch.size, *(each + layout.splits for each in launch.reach)) < _MAX_32_BIT_OFFSET
    ranks, index = (len(layout.outer), len(layout.inner)), "uint32" if is_small else "uint64"
    return Variant(kernel, layout.traversal, lanes, layout.depth, *ranks, index, whole, steady)


def _reciprocal(size: int, width: int) -> tuple[int, int]:
    """The multiplier and shift with which n // size is ((n * multiplier >> width) + n) >> shift, for 2 n < 2**width."""
    shift = (size - 1).bit_length()
    return (((1 << shift) - size) << width) // size + 1, shift
