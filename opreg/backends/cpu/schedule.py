"""A launch cut into chunks, and packed into the words that its kernel reads (see `emit.py`).

Chunks follow from the shape alone, so sums come out the same on any number of threads.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass

from opreg.backends.cpu.emit import HEADER_WORDS, memory_types
from opreg.backends.cpu.short_rows import SHORT_ROW
from opreg.backends.cpu.target import last_level_cache_bytes
from opreg.backends.host import ALIGNMENT
from opreg.base import dtypes
from opreg.ir.kernel import CONTIGUOUS, Launch

CHUNK_ELEMENTS = 1 << 15
_ROW_CHUNK_ELEMENTS = 1 << 13  # Rows take several passes, so threads are worth it for fewer of them.
_MAX_REDUCING_CHUNKS = 64


@dataclass(frozen=True)
class Schedule:
    words: list[int]  # with each address still to be added to its byte offset
    address_words: list[int]
    grid_rank: int
    chunks: int
    may_stream: bool
    short_rows: bool


def schedule(launch: Launch) -> Schedule:
    kernel = launch.kernel
    *grid, length = launch.shape
    strides = [list(access.strides) for access in launch.accesses]
    last_length = length
    if not grid or (length > 2 * CHUNK_ELEMENTS and not kernel.by_rows):
        block = max(length, 1) if kernel.by_rows else CHUNK_ELEMENTS
        grid.append(max(-(-length // block), 1))
        last_length, length = length - (grid[-1] - 1) * block, min(length, block)
        strides = [[*each[:-1], each[-1] * block, each[-1]] for each in strides]
    padding = 1 if len(grid) == 2 else 0  # Fewer ranks mean fewer kernels to compile.
    lines = math.prod(grid) if launch.size else 0
    per_chunk = max((_ROW_CHUNK_ELEMENTS if kernel.by_rows else CHUNK_ELEMENTS) // max(length, 1), 1)
    reduced = [len(kernel.reads) + index for index, write in enumerate(kernel.writes) if write.reduce]
    if reduced:
        # Each chunk has partial results of its own, which should stay small beside the input.
        affordable = launch.size // (16 * max(*(launch.extent(index) for index in reduced), 1))
        per_chunk = max(per_chunk, -(-lines // max(min(affordable, _MAX_REDUCING_CHUNKS), 1)))
    words = [per_chunk, lines, length, last_length, *[1] * padding, *grid]
    assert len(words) == HEADER_WORDS + padding + len(grid)
    address_words = []
    for index, (dtype, access, steps) in enumerate(zip(memory_types(kernel), launch.accesses, strides)):
        width = dtypes.ITEMSIZE[dtype]
        address_words.append(len(words))
        words += [0, launch.extent(index) * width] if index in reduced else [access.offset * width, 0]
        words += [0] * padding + [step * width for step in steps]
    words += [int(value) if kernel.compute == "int64" else as_word(value) for value in launch.scalars]
    short_rows = kernel.by_rows and length < SHORT_ROW and not kernel.draws
    return Schedule(words, address_words, padding + len(grid), -(-lines // per_chunk), _may_stream(launch), short_rows)


def as_word(value: float) -> int:
    return struct.unpack("=q", struct.pack("=d", value))[0]


def _may_stream(launch: Launch) -> bool:
    """Stores that bypass the cache win only when the data would not have stayed in it, and need aligned lines."""
    kernel = launch.kernel
    if launch.size < CHUNK_ELEMENTS or kernel.by_rows:
        return False
    types = memory_types(kernel)
    traffic = sum(launch.extent(index) * dtypes.ITEMSIZE[dtype] for index, dtype in enumerate(types))
    stores = zip(kernel.writes, launch.accesses[len(kernel.reads) :])
    plain = [(write, access) for write, access in stores if not write.reduce]
    return (
        traffic > last_level_cache_bytes()
        and bool(plain)
        and all(write.inner == CONTIGUOUS for write, _ in plain)
        and not any(
            step * dtypes.ITEMSIZE[write.dtype] % ALIGNMENT
            for write, access in plain
            for step in (access.offset, *access.strides[:-1])
        )
    )
