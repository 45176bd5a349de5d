"""The default CPU back end: kernels compiled by LLVM, run in batches by one native call."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from opreg.backends.cpu.blocks import FINISH_WORD, Blocks, Variant, blocks
from opreg.backends.cpu.emit import finish_source, kernel_source
from opreg.backends.cpu.jit import Code
from opreg.backends.cpu.repair import repair_source
from opreg.backends.cpu.runner import runner
from opreg.backends.cpu.schedule import Schedule, as_word, schedule
from opreg.backends.cpu.target import host_target
from opreg.backends.cpu.tiles import contraction_source, panel_width
from opreg.backends.disk_cache import cached
from opreg.backends.host import ALIGNMENT, HostBackend, address
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.backend import Array, Binder, Call, Placed
from opreg.ir.contraction import MAX_AXES, Contraction, Repair
from opreg.ir.kernel import Kernel, Launch

# Work is elements times instructions and operands. Below this, waking a thread costs what it saves.
_THREADED_WORK = 1 << 20
# The BLAS's threads spin between products, so ours would share cores with them: only long kernels gain.
_THREADED_WORK_BESIDE_BLAS = 1 << 27
# So little work is over before another thread could take the GIL, and letting go of it has a cost.
_BRIEF_ELEMENTS = 1 << 12
_PRODUCTS_PER_ELEMENT, _WORK_PER_WEIGHT = 8, 4


@lru_cache(maxsize=1024)
def _kernel_code(kernel: Kernel, grid_rank: int, short_rows: bool, streaming: bool) -> Code:
    text, imports, owner = kernel_source(kernel, host_target(), grid_rank, short_rows, streaming)
    return Code(text, host_target(), ("kernel",), imports, owner)


@lru_cache(maxsize=64)
def _finish_code(accumulator: str, dtype: str, reduce: str) -> Code:
    return Code(finish_source(accumulator, dtype, reduce, host_target()), host_target(), ("kernel",), {})


@lru_cache
def _contraction_code(variant: Variant) -> Code:
    # Writing this much IR takes longer than loading its code, so the text is cached too, under that of its writers.
    writers = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    key = f"{variant} {host_target()} {MAX_AXES} {''.join(writers)}"
    source = cached(key, lambda: contraction_source(variant, host_target()).encode())
    return Code(source.decode(), host_target(), ("kernel",), {})


@cache
def _repair_code() -> Code:
    return Code(repair_source(), host_target(), ("kernel",), {})


_schedule = lru_cache(maxsize=1024)(schedule)
_blocks = lru_cache(maxsize=1024)(blocks)


class CpuBackend(HostBackend):
    makes_machine_code = True

    @property
    def panel(self) -> int:
        choice, target = os.environ.get("OPREG_PRODUCTS") or "auto", host_target()
        if choice not in ("auto", "generated", "blas"):
            raise OpregError(f"OPREG_PRODUCTS is {choice!r}; expected 'auto', 'generated' or 'blas'")
        is_tuned = target.vector_bytes >= 32 and target.has_fma and os.name == "posix"
        return panel_width(target) if choice == "generated" or (choice == "auto" and is_tuned) else 0

    def prepare(self, launches: Sequence[Placed], beside_blas: bool = False) -> Binder:
        return _Tape(launches, _THREADED_WORK_BESIDE_BLAS if beside_blas else _THREADED_WORK).bind


class _Tape:
    """Launches as a template of the words that the native runner reads. Each binding fills in a copy of its own."""

    def __init__(self, launches: Sequence[Placed], threaded_work: int) -> None:
        self._words: list[int] = []
        self._codes: list[Code | None] = []
        self._patches: list[tuple[int, int, int]] = []  # word, buffer, byte offset
        self._streams: list[tuple[int, Callable[[bool], Code], list[int]]] = []
        self._partials: list[tuple[int, str, tuple[int, int]]] = []  # count, type, and the words that point there
        self._run: Callable[[Any], object] = runner().run
        self._scalars_at = 0
        elements = 0
        for work, buffers in launches:
            if isinstance(work, Contraction):
                self._add_contraction(work, buffers, threaded_work)
                elements += work.products // _PRODUCTS_PER_ELEMENT
            elif isinstance(work, Repair):
                self._add_repair(work, buffers)
            else:
                self._add(work, buffers, threaded_work)
                elements += work.size
        if elements < _BRIEF_ELEMENTS:
            self._run = runner().run_holding_gil
        self._words.append(0)
        self._pack = struct.Struct(f"={len(self._words)}q").pack
        count = len(first.scalars) if (first := launches[0][0].launch) else 0
        self._scalars = slice(self._scalars_at, self._scalars_at + count)
        self._pack_floats = struct.Struct(f"={self._scalars_at}q{count}d{len(self._words) - self._scalars.stop}q").pack

    def _entry(self, code: Code | None, chunks: int, threaded: bool, params: Sequence[int]) -> int:
        """Gives the position of `params`. An entry with no chunks needs no code."""
        self._codes.append(code)
        kernel = code.address("kernel") if code else -1
        self._words += [kernel, chunks, runner().pool_address if threaded else 0, len(params), *params]
        self._run = runner().run_threaded if threaded else self._run
        return len(self._words) - len(params)

    def _add(self, launch: Launch, buffers: Sequence[int], threaded_work: int) -> None:
        kernel, cuts, reads = launch.kernel, _schedule(launch), len(launch.kernel.reads)
        compiled = partial(_kernel_code, kernel, cuts.grid_rank, cuts.short_rows)
        stored = [buffer for buffer, write in zip(buffers[reads:], kernel.writes) if not write.reduce]
        # Lines that were just read are in the cache already, so streaming over them gains nothing.
        streaming = cuts.may_stream and set(stored).isdisjoint(buffers[:reads])
        if streaming:
            self._streams.append((len(self._words), compiled, stored))
        threaded = cuts.chunks > 1 and launch.size * (kernel.weight + len(buffers)) >= threaded_work
        first = self._entry(compiled(streaming) if cuts.chunks else None, cuts.chunks, threaded, cuts.words)
        self._scalars_at = self._scalars_at or len(self._words) - kernel.scalars
        for index, (buffer, word) in enumerate(zip(buffers, cuts.address_words)):
            if index >= reads and kernel.writes[index - reads].reduce:
                self._add_finish(launch, cuts, index, buffer, first + word)
            else:
                self._patches.append((first + word, buffer, cuts.words[word]))

    def _add_contraction(self, work: Contraction, buffers: Sequence[int], threaded_work: int) -> None:
        cuts = _blocks(work, panel_width(host_target()))
        # With few rows, the time goes to reading the weights.
        threaded = cuts.chunks > 1 and work.products + _WORK_PER_WEIGHT * work.extent(1) >= threaded_work
        first = self._entry(_contraction_code(cuts.variant), cuts.chunks, threaded, cuts.words)
        self._link(work, cuts, buffers, first)

    def _add_repair(self, work: Repair, buffers: Sequence[int]) -> None:
        """On one thread, since sharing out its chunks would cost the usual run more than skipping them does."""
        (left, right, doubts, out), cuts = buffers, _blocks(work.product, panel_width(host_target()))
        self._codes.append(code := _contraction_code(cuts.variant))
        own = [0, as_word(work.limit), cuts.chunks // math.prod(work.product.batch), code.address("kernel")]
        first = self._entry(_repair_code(), cuts.chunks, False, [*own, *cuts.words])
        self._patches.append((first, doubts, 0))
        self._link(work.product, cuts, (left, right, out), first + len(own))

    def _link(self, work: Contraction, cuts: Blocks, buffers: Sequence[int], first: int) -> None:
        """Point a contraction's words, from `first` on, to its finishing kernel and its operands."""
        self._codes.append(finish := _kernel_code(work.finish.kernel, cuts.finish.grid_rank, False, False))
        self._words[first + FINISH_WORD] = finish.address("kernel")
        self._patches += [(first + word, buffer, cuts.words[word]) for word, buffer in zip(cuts.address_words, buffers)]

    def _add_finish(self, launch: Launch, cuts: Schedule, index: int, buffer: int, word: int) -> None:
        """Add the entry that completes a reduction. The kernel finds its partial results through `word`."""
        write, accumulator = launch.kernel.writes[index - len(launch.kernel.reads)], launch.kernel.accumulator
        params = [0, 0, launch.extent(index), cuts.chunks, as_word(launch.divisor)]
        first = self._entry(_finish_code(accumulator, write.dtype, write.reduce), 1, False, params)
        self._partials.append((cuts.chunks * launch.extent(index), accumulator, (word, first)))
        self._patches.append((first + 1, buffer, launch.accesses[index].offset * dtypes.ITEMSIZE[write.dtype]))

    def bind(self, arrays: Sequence[Array], scalars: Sequence[float] = ()) -> Call:
        words: list[Any] = self._words.copy()
        for word, buffer, offset in self._patches:
            words[word] = address(arrays[buffer]) + offset
        if scalars:
            words[self._scalars] = scalars
        owned: list[Any] = [self._codes]
        for word, compiled, stored in self._streams:
            if any(address(arrays[buffer]) % ALIGNMENT for buffer in stored):
                owned.append(compiled(False))
                words[word] = owned[-1].address("kernel")
        for count, dtype, (filled, read) in self._partials:
            owned.append(CpuBackend().empty((count,), dtype))
            words[filled] = words[read] = address(owned[-1])
        call = partial(self._run, (self._pack_floats if scalars else self._pack)(*words))
        call.owned = owned  # type: ignore[attr-defined]  # all that the words point to, except the arrays
        return call
