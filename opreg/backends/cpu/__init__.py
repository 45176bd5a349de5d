"""The default CPU back end: kernels compiled by LLVM, run in batches by one native call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from opreg.base import dtypes
from opreg.ir.backend import Array, Binder, Call, Placed
from opreg.backends.cpu.emit import finish_source, kernel_source
from opreg.backends.cpu.jit import Code
from opreg.backends.cpu.runner import runner
from opreg.backends.cpu.schedule import Schedule, pack_scalar, schedule
from opreg.backends.cpu.target import host_target
from opreg.backends.host import ALIGNMENT, HostBackend, address
from opreg.ir.kernel import Kernel, Launch

# Work is elements times instructions and operands. Below this, waking a thread costs what it saves.
_THREADED_WORK = 1 << 20
# The BLAS's threads spin between products, so ours would share cores with them: only long kernels gain.
_THREADED_WORK_BESIDE_BLAS = 1 << 27
# So little work is over before another thread could take the GIL, and letting go of it has a cost.
_BRIEF_ELEMENTS = 1 << 12
_ENTRY_WORDS = 4
# Plans are cached for long, so partial results of more elements than this belong to a binding instead.
_MAX_OWNED_PARTIALS = 1 << 15


@lru_cache(maxsize=1024)
def _kernel_code(kernel: Kernel, grid_rank: int, short_rows: bool, streaming: bool) -> Code:
    return Code(kernel_source(kernel, host_target(), grid_rank, short_rows, streaming), host_target(), ("kernel",), {})


@lru_cache(maxsize=64)
def _finish_code(accumulator: str, dtype: str, reduce: str) -> Code:
    return Code(finish_source(accumulator, dtype, reduce, host_target()), host_target(), ("kernel",), {})


_schedule = lru_cache(maxsize=1024)(schedule)


class CpuBackend(HostBackend):
    def prepare(self, launches: Sequence[Placed], beside_blas: bool = False) -> Binder:
        return _Tape(launches, _THREADED_WORK_BESIDE_BLAS if beside_blas else _THREADED_WORK).bind


class _Tape:
    """Launches as a table for the native runner. It owns their code, parameters and partial results."""

    def __init__(self, launches: Sequence[Placed], threaded_work: int) -> None:
        self._words: list[int] = []
        self._entries: list[tuple[Code, int, int, bool]] = []  # code, first word, chunks, threaded
        self._patches: list[tuple[int, int, int]] = []  # word, buffer, byte offset
        self._streams: list[tuple[int, Callable[[bool], Code], list[int]]] = []
        self._owned: set[object] = set()
        self._partials: list[Array] = []
        self._large_partials: list[tuple[Callable[[], Array], tuple[int, int]]] = []  # with the words that point there
        for launch, buffers in launches:
            self._add(launch, buffers, threaded_work)
        self._params = (ctypes.c_int64 * len(self._words))(*self._words)
        base, pool = ctypes.addressof(self._params), runner().pool_address
        table = []
        for code, word, chunks, threaded in self._entries:
            table += [code.address("kernel"), base + 8 * word, chunks, pool if threaded else 0]
        self._table = (ctypes.c_int64 * (len(table) + 1))(*table)
        run = runner().run_threaded if any(entry[3] for entry in self._entries) else runner().run
        if sum(launch.size for launch, _ in launches) < _BRIEF_ELEMENTS:
            run = runner().run_holding_gil
        self._call = partial(run, ctypes.c_void_p(ctypes.addressof(self._table)))
        # The call keeps alive all that its table points to, except the arrays.
        vars(self._call)["owns"] = self._table, self._params, self._entries, self._partials, self._owned

    def _add(self, launch: Launch, buffers: Sequence[int], threaded_work: int) -> None:
        kernel, plan, first = launch.kernel, _schedule(launch), len(self._words)
        reads = len(kernel.reads)
        self._words += plan.words
        if plan.chunks:
            compiled = partial(_kernel_code, kernel, plan.grid_rank, plan.short_rows)
            stored = [buffer for buffer, write in zip(buffers[reads:], kernel.writes) if not write.reduce]
            # Lines that were just read are in the cache already, so streaming over them gains nothing.
            streaming = plan.may_stream and set(stored).isdisjoint(buffers[:reads])
            if streaming:
                self._streams.append((len(self._entries), compiled, stored))
            threaded = plan.chunks > 1 and launch.size * (kernel.weight + len(buffers)) >= threaded_work
            self._entries.append((compiled(streaming), first, plan.chunks, threaded))
        for index, (buffer, word) in enumerate(zip(buffers, plan.address_words)):
            if index >= reads and kernel.writes[index - reads].reduce:
                self._add_finish(launch, plan, index, buffer, first + word)
            else:
                self._patches.append((first + word, buffer, plan.words[word]))

    def _add_finish(self, launch: Launch, plan: Schedule, index: int, buffer: int, word: int) -> None:
        """Add the step that completes a reduction. The kernel finds its partial results through `word`."""
        write, accumulator = launch.kernel.writes[index - len(launch.kernel.reads)], launch.kernel.accumulator
        first, count = len(self._words), plan.chunks * launch.extent(index)
        self._words += [0, 0, launch.extent(index), plan.chunks, pack_scalar(launch.divisor, "float64")]
        allocate = partial(CpuBackend().empty, (count,), accumulator)
        if count > _MAX_OWNED_PARTIALS:
            self._large_partials.append((allocate, (word, first)))
        else:
            self._partials.append(allocate())
            self._words[word] = self._words[first] = address(self._partials[-1])
        self._patches.append((first + 1, buffer, launch.accesses[index].offset * dtypes.ITEMSIZE[write.dtype]))
        self._entries.append((_finish_code(accumulator, write.dtype, write.reduce), first, 1, False))

    def bind(self, arrays: Sequence[Array]) -> Call:
        params = self._params
        for word, buffer, offset in self._patches:
            params[word] = address(arrays[buffer]) + offset
        for entry, compiled, stored in self._streams:
            code = compiled(not any(address(arrays[buffer]) % ALIGNMENT for buffer in stored))
            self._owned.add(code)
            self._table[entry * _ENTRY_WORDS] = code.address("kernel")
        return self._with_large_partials() if self._large_partials else self._call

    def _with_large_partials(self) -> Call:
        call, held = partial(self._call.func, *self._call.args), [allocate() for allocate, _ in self._large_partials]
        for partials, (_, words) in zip(held, self._large_partials):
            self._params[words[0]] = self._params[words[1]] = address(partials)
        vars(call)["owns"] = self._call, held
        return call
