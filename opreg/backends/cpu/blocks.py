"""A contraction cut into blocks, and packed into the words that its kernel reads (see `tiles.py`).

The words are a `Header`, the `Slice`s, and the finishing kernel's own. Their strides are in bytes.
Only the slices of the depth bear on the result's bits, and they follow from the depth and the panel's width.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from opreg.backends.cpu.schedule import Schedule, schedule
from opreg.ir.contraction import MAX_AXES, Contraction
from opreg.ir.kernel import Access, Shape, dense_strides, evenly, reach

TILE_ROWS = 6  # by two vectors: twelve sums, two weights and one factor fill AVX2's registers
GROUP = 4  # panels that a tile of one row spans, so that it too has enough sums to hide their latency
UNROLL, FEW_ROWS = 4, 30
MAX_BLOCK_ROWS, MAX_BLOCK_SUMS, MAX_TAPS = 384, 1 << 14, 96  # what a kernel's stack has room for
_MAX_SLICE, _SLICE_BYTES = 384, 24 << 10  # The length limits a sum's error, and the bytes fit a first cache of 32 KB.
FLOAT, LINE, _CACHED_WEIGHTS = 4, 64, 1 << 18  # in bytes
# The most in a block of a deep product. More rows than this, a page apart, would not fit the second cache's sets.
_ROWS, _COLUMNS = 102, 128
# A shallow product spends much of its time on its sums, so those of a block should stay in the first cache.
_SHALLOW, _SHALLOW_SUMS, _SHALLOW_COLUMNS = 160, 6144, 256
_ENOUGH_BLOCKS, _SMALL_BLOCK = 16, 1 << 19  # for threads to share; in multiplications


class Header(NamedTuple):
    """Then, for each of `MAX_AXES` axes: the batch's size and two strides, and the rows' size and stride."""

    left: Any
    right: Any
    finish: Any
    rows: Any
    columns: Any
    block_rows: Any
    block_columns: Any  # whole panels
    row_blocks: Any
    column_blocks: Any
    outer_step: Any  # of left, along the last two axes of the depth
    inner_step: Any
    panel_step: Any  # of right; 0 unless it is packed
    depth_step: Any
    column_step: Any
    prefetch_step: Any
    rows_ahead: Any  # If it is not 0, left is prefetched rather than right, from this far past a row's start.
    slices: Any
    finish_rank: Any
    finish_operands: Any
    finish_words: Any
    stream_0: Any  # For two large operands of the finish: which word has its address, and its mean step, times 256.
    step_0: Any
    stream_1: Any
    step_1: Any


class Slice(NamedTuple):
    """A part of the depth whose panel stays in the first cache. Its sum starts from zero, which limits the error."""

    left: Any
    start: Any
    outer: Any
    inner: Any


class Variant(NamedTuple):
    """All that the code depends on."""

    is_strided: bool = False  # Along the last axis of the depth, left is not contiguous.
    is_flat: bool = False  # Each slice is one run, a multiple of UNROLL long. Fewer loops make a tile quicker to start.
    taps: tuple[int, int] | None = None  # A depthwise window that is small enough to be unrolled.
    is_depthwise: bool = False
    is_ragged: bool = False  # It is depthwise, and its last panel is not full.


@dataclass(frozen=True)
class Blocks:
    words: list[int]  # with each address still to be added to its byte offset, and none yet for the finishing kernel
    address_words: list[int]
    chunks: int
    variant: Variant
    finish: Schedule


FINISH_WORD = Header._fields.index("finish")


def longest_slice(panel: int) -> int:
    return min(_MAX_SLICE, _SLICE_BYTES // (panel * FLOAT))


def lines_per_turn(panel: int) -> int:
    """The cache lines of weights that one turn of a tile's loop reads."""
    return -(-UNROLL * panel * FLOAT // LINE)


def blocks(work: Contraction, panel: int) -> Blocks:
    rows, columns, depth = math.prod(work.rows), work.columns, math.prod(work.depth)
    block_rows, block_columns = _block_shape(work, panel)
    row_blocks, column_blocks = -(-rows // block_rows), -(-columns // block_columns)
    left, right = ([stride * FLOAT for stride in access.strides] for access in (work.left, work.right))
    first_row, first_depth = len(work.batch), len(work.batch) + len(work.rows)
    depth_steps = [0, *left[first_depth:-1]]
    slices = _slices((1, *work.depth), depth_steps, longest_slice(panel))
    shape = (*(work.finish.shape[:-1] or (1,)), block_columns)
    accesses = [Access(0, dense_strides(shape))]
    accesses += [Access(offset, (0, *strides)[-len(shape) :]) for offset, strides in work.finish.accesses[1:]]
    finish = schedule(replace(work.finish, shape=shape, accesses=tuple(accesses)))
    prefetch_step, rows_ahead = _prefetching(work, panel, block_rows, block_columns)
    header = Header(
        left=work.left.offset * FLOAT,
        right=work.right.offset * FLOAT,
        finish=0,
        rows=rows,
        columns=columns,
        block_rows=block_rows,
        block_columns=block_columns,
        row_blocks=row_blocks,
        column_blocks=column_blocks,
        outer_step=depth_steps[-2],
        inner_step=depth_steps[-1],
        panel_step=depth * work.panel * FLOAT,
        depth_step=right[-2],
        column_step=right[-1],
        prefetch_step=prefetch_step,
        rows_ahead=rows_ahead,
        slices=len(slices),
        finish_rank=finish.grid_rank,
        finish_operands=len(accesses),
        finish_words=len(finish.words),
        **_streams(work, finish),
    )
    batch_axes = [(1, 0, 0)] * MAX_AXES + list(zip(work.batch, left, right))
    row_axes = [(1, 0)] * MAX_AXES + list(zip(work.rows, left[first_row:]))
    axes = [(*one, *other) for one, other in zip(batch_axes[-MAX_AXES:], row_axes[-MAX_AXES:])]
    words = [*header, *itertools.chain(*axes, *slices)]
    addresses = [0, 1, *(len(words) + word for word in finish.address_words[1:])]
    if left[-1]:
        taps = slices[0][2:] if len(slices) == 1 and depth <= MAX_TAPS else None
        variant = Variant(is_strided=True, taps=taps, is_depthwise=True, is_ragged=columns % panel > 0)
    else:  # A depth that is not packed may be a sequence's length, which should decide no code.
        is_flat = bool(work.panel) and len(work.depth) == 1 and depth % UNROLL == 0
        variant = Variant(is_strided=depth_steps[-1] != FLOAT, is_flat=is_flat)
    return Blocks(words + finish.words, addresses, math.prod(work.batch) * row_blocks * column_blocks, variant, finish)


def _prefetching(work: Contraction, panel: int, height: int, width: int) -> tuple[int, int]:
    """Bytes for each turn of a tile's loop, and `rows_ahead`. It is for the factor that is not in the cache."""
    first, rows, depth = len(work.batch) + len(work.rows), math.prod(work.rows), math.prod(work.depth)
    row_step = work.left.strides[first - 1] * FLOAT
    # From a window's start to that of its last line, which no earlier row has read.
    last_line = sum((size - 1) * step * FLOAT for size, step in zip(work.depth[:-1], work.left.strides[first:]))
    if work.left.strides[-1]:
        return 0, last_line + 3 * TILE_ROWS * row_step
    if work.columns <= width and depth * width * FLOAT <= _CACHED_WEIGHTS and rows > height:
        turns = -(-work.columns // panel) * max(depth // UNROLL, 1)
        return min(-(-TILE_ROWS * row_step // turns), LINE), last_line + row_step
    tiles, streams = max(min(height, rows) // TILE_ROWS, 1), lines_per_turn(panel) if height < FEW_ROWS else 1
    return min(-(-UNROLL * panel * FLOAT // (tiles * streams)), LINE) if work.panel else 0, 0


def _streams(work: Contraction, finish: Schedule) -> dict[str, int]:
    """The last two of the finish's operands that have a line for each row. Padding makes their steps uneven."""
    launch, lines, found = work.finish, math.prod(work.finish.shape[:-1]), [(finish.address_words[-1], 0)] * 2
    for index, access in enumerate(launch.accesses[1:], 1):
        if launch.extent(index) == launch.size and access.strides[-1] == 1 and lines > 1:
            span = reach(launch.shape, access) - access.offset - work.columns
            found.append((finish.address_words[index], span * FLOAT * 256 // (lines - 1)))
    return dict(zip(("stream_0", "step_0", "stream_1", "step_1"), itertools.chain(*found[-2:])))


def _block_shape(work: Contraction, panel: int) -> tuple[int, int]:
    rows, depth = math.prod(work.rows), math.prod(work.depth)
    if depth <= _SHALLOW and work.panel and depth * work.columns * FLOAT <= _CACHED_WEIGHTS:
        width = evenly(work.columns, _SHALLOW_COLUMNS, panel)
        return evenly(rows, min(_SHALLOW_SUMS // width, MAX_BLOCK_ROWS), TILE_ROWS), width
    height = evenly(rows, _ROWS, TILE_ROWS)
    width = min(_COLUMNS, MAX_BLOCK_SUMS // height)
    too_wide = math.prod(work.batch) * -(-rows // height) * work.columns // _ENOUGH_BLOCKS
    while width > max(2 * panel, too_wide, _SMALL_BLOCK // (height * depth)):
        width //= 2
    return height, evenly(work.columns, width, panel) if rows >= TILE_ROWS else max(width, GROUP * panel)


def _slices(depth: Shape, steps: list[int], longest: int) -> list[Slice]:
    *leading, outer, inner = depth
    length = min(evenly(inner, longest, UNROLL), inner)
    count = evenly(outer, longest // inner, 1)
    found, start = [], 0
    for at in itertools.product(*map(range, leading), range(0, outer, count), range(0, inner, length)):
        offset = sum(index * step for index, step in zip(at, steps))
        found.append(Slice(offset, start, min(count, outer - at[-2]), min(length, inner - at[-1])))
        start += found[-1].outer * found[-1].inner
    return found
