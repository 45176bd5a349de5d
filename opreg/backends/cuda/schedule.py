"""A launch as a list of CUDA launches, each with the parameters that `prelude.cuh` declares (see `emit.py`).

Teams and splits follow from the shape and the result's type alone, so a sum has the same bits on every GPU.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opreg.backends.cuda.emit import Traversal, Variant
from opreg.base import dtypes
from opreg.formula.nodes import node
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, Access, Kernel, Launch, Read, Write, inner_mode

BLOCK = 256
SCRATCH = -1  # stands for an operand's number where partial results are meant
_MAX_BLOCKS = 1 << 20
_PACK_BYTES = 16
_MAX_LANES = 8
_PACK_REGISTERS = 96  # of a thread's 255
_TERMS_BEFORE_SHARING = 4
_TERMS_BEFORE_SPLITTING = 32
# Splitting stops at this many threads. A team leaves one partial result, but in `columns` each thread leaves a pack.
_ENOUGH_THREADS = {"teams": 1 << 23, "columns": 1 << 18}


@dataclass(frozen=True)
class GridLaunch:
    variant: Variant
    blocks: int
    params: bytes
    addresses: tuple[tuple[int, int], ...]  # a word of `params` that holds a byte offset, and the operand it is into
    scalars_word: int


@dataclass(frozen=True)
class Schedule:
    grids: list[GridLaunch]
    scratch_bytes: int


def schedule(launch: Launch) -> Schedule:
    """Grids with no blocks have nothing to do, and must not be launched."""
    scheduler = _Scheduler()
    scheduler.add(launch, range(len(launch.accesses)))
    return Schedule(scheduler.grids, 8 * scheduler.scratch_words)


class _Scheduler:
    def __init__(self) -> None:
        self.grids: list[GridLaunch] = []
        self.scratch_words = 0

    def add(self, launch: Launch, operands: Sequence[int]) -> None:
        """One pass for each set of reduced axes. Results wait for the last pass, since they may overwrite reads."""
        kernel, reads = launch.kernel, len(launch.kernel.reads)
        groups: dict[tuple[int, ...], list[int]] = {}
        for number, write in enumerate(kernel.writes, reads):
            if write.reduce:
                axes = tuple(axis for axis, stride in enumerate(launch.accesses[number].strides) if not stride)
                groups.setdefault(axes, []).append(number)
        if not groups:
            self.grids.append(_unreduced_grid(launch, operands))
        plain = [number for number, write in enumerate(kernel.writes, reads) if not write.reduce]
        finishes = []
        for position, (axes, numbers) in enumerate(groups.items(), 1):
            is_last = position == len(groups)
            chosen = [*range(reads), *numbers, *(plain if is_last else [])]
            writes = tuple(kernel.writes[number - reads] for number in chosen[reads:])
            accesses = tuple(launch.accesses[number] for number in chosen)
            part = replace(launch, kernel=replace(kernel, writes=writes), accesses=accesses)
            finishes += self._add_pass(part, [operands[number] for number in chosen], axes, is_last)
        for finish, target in finishes:
            self.add(finish, [SCRATCH, target])

    def _add_pass(
        self, launch: Launch, operands: list[int], reduced: Sequence[int], may_finish: bool
    ) -> list[tuple[Launch, int]]:
        """Gives the launches that combine this pass's partial results, each with the operand that it writes."""
        kernel, rank = launch.kernel, len(launch.shape)
        traversal: Traversal = "teams" if rank - 1 in reduced else "columns"
        lanes = _lanes([write for write in kernel.writes if write.reduce])
        sizes = _in_packs(launch, lanes)
        kept = [axis for axis in range(rank) if axis not in reduced]
        outputs, terms = math.prod(sizes[axis] for axis in kept), math.prod(sizes[axis] for axis in reduced)
        team = _team(terms) if traversal == "teams" else 1
        wanted = _ENOUGH_THREADS[traversal] // max(outputs * team, 1)
        splits = max(min(wanted, terms // (team * _TERMS_BEFORE_SPLITTING)), 1)
        finishes, writes, accesses = [], list(kernel.writes), list(launch.accesses)
        split_strides = [0] * len(accesses)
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
        inner = [axes[axis] for axis in reduced] or [(1, [0] * len(accesses))]
        self.grids.append(_grid(launch, operands, traversal, lanes, outer, inner, team, splits))
        return finishes


def _finish(launch: Launch, number: int, offset: int, splits: int) -> Launch:
    """The reduction of a matrix of partial results, which has a row for each output."""
    write, wide = launch.kernel.writes[number - len(launch.kernel.reads)], launch.kernel.accumulator
    result = Write(write.dtype, BROADCAST, node("load", value=0), write.reduce)
    accesses = Access(offset, (splits, 1)), Access(launch.accesses[number].offset, (1, 0))
    kernel = Kernel(wide, (Read(wide, CONTIGUOUS),), (result,), 0)
    return Launch(kernel, (launch.extent(number), splits), accesses, (), launch.divisor)


_Axis = tuple[int, list[int]]  # its size, and each operand's stride


def _unreduced_grid(launch: Launch, operands: Sequence[int]) -> GridLaunch:
    kernel = launch.kernel
    every: list[Read | Write] = [*kernel.reads, *kernel.writes]
    lanes = _lanes([operand for operand in every if operand.inner == CONTIGUOUS])
    registers = sum(dtypes.ITEMSIZE[kernel.compute] // 4 for operand in every if operand.inner != BROADCAST)
    while lanes > 1 and lanes * registers > _PACK_REGISTERS:
        lanes //= 2
    axes = _axes(launch, lanes)
    if not kernel.by_rows:
        return _grid(launch, operands, "map", lanes, axes, [])
    rows = axes[:-1] or [(1, [0] * len(every))]
    grid = _grid(launch, operands, "rows", lanes, rows, axes[-1:], _team(axes[-1][0]))
    return grid if launch.size else replace(grid, blocks=0)


def _lanes(operands: Sequence[Read | Write]) -> int:
    widest = max((dtypes.ITEMSIZE[operand.dtype] for operand in operands), default=_PACK_BYTES)
    return min(_PACK_BYTES // widest, _MAX_LANES)


def _team(terms: int) -> int:
    return min(1 << (max(terms - 1, 0) // _TERMS_BEFORE_SHARING).bit_length(), BLOCK)


def _in_packs(launch: Launch, lanes: int) -> list[int]:
    return [*launch.shape[:-1], -(-launch.shape[-1] // lanes)]


def _axes(launch: Launch, lanes: int) -> list[_Axis]:
    sizes = _in_packs(launch, lanes)
    return [(size, [access.strides[axis] for access in launch.accesses]) for axis, size in enumerate(sizes)]


def _grid(
    launch: Launch,
    operands: Sequence[int],
    traversal: Traversal,
    lanes: int,
    outer: Sequence[_Axis],
    inner: Sequence[_Axis],
    team: int = 1,
    splits: int = 1,
) -> GridLaunch:
    kernel, axes = launch.kernel, [*outer, *inner]
    items, terms = math.prod(size for size, _ in outer), math.prod(size for size, _ in inner)
    params = struct.pack("=5qd", items, terms, splits, team.bit_length() - 1, launch.shape[-1], launch.divisor)
    for size, _ in axes:
        params += struct.pack("=3Q", size, *_reciprocal(max(size, 1)))
    addresses = []
    every: list[Read | Write] = [*kernel.reads, *kernel.writes]
    for number, (operand, access) in enumerate(zip(every, launch.accesses)):
        addresses.append((len(params) // 8, operands[number]))
        offset = access.offset * dtypes.ITEMSIZE[operand.dtype]
        params += struct.pack(f"={1 + len(axes)}q", offset, *(strides[number] for _, strides in axes))
    scalars_word = len(params) // 8
    with np.errstate(over="ignore"):
        params += np.array(launch.scalars or [0], kernel.compute).tobytes()
    variant, blocks = Variant(kernel, traversal, lanes, len(outer), len(inner)), -(-items * team // BLOCK)
    return GridLaunch(
        variant, min(blocks, _MAX_BLOCKS), params + bytes(-len(params) % 8), tuple(addresses), scalars_word
    )


def _reciprocal(size: int) -> tuple[int, int]:
    """The multiplier and shift with which n // size is ((n * multiplier >> 64) + n) >> shift, for n below 2**63."""
    shift = (size - 1).bit_length()
    return (((1 << shift) - size) << 64) // size + 1, shift
