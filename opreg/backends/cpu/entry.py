"""A tape that is bound and run in one native call, for callers that bring new memory each time.

`enter(addresses, count, steps, entry, scalars)` in `entry.ll` needs no GIL. `count` and `steps` resize a line, as the
arguments of a NumPy loop do; `scalars` are the first launch's. Each of those three may be null.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from opreg.backends.cpu import _BRIEF_ELEMENTS, _THREADED_WORK, _Tape
from opreg.backends.cpu.emit import HEADER_WORDS
from opreg.backends.cpu.float_state import float_state_functions
from opreg.backends.cpu.jit import Code, keep_forever
from opreg.backends.cpu.runner import runner
from opreg.backends.cpu.schedule import CHUNK_ELEMENTS
from opreg.backends.cpu.target import Target, host_target
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.backend import Placed
from opreg.ir.kernel import Launch

# An entry's words. After the tape come pairs of a word and the buffer whose address is added to it, then a 0.
_ENTRY = {"ROOM": 0, "TAPE_BYTES": 1, "SCALARS_AT": 2, "SCALAR_BYTES": 3, "THREADED_FROM": 4, "TAPE": 5}
# The words of a line's tape that depend on its size.
_LINE = {"CHUNKS": 1, "POOL": 2, "LINES": 5, "LAST_LENGTH": 7, "GRID": 4 + HEADER_WORDS}
_OWN_MEMORY = -1
_EMPTY_TAPE = bytes(8)
_NO_MEMORY = "not enough memory for a kernel's partial sums"


def source_of(file: Path, fields: Mapping[str, int], target: Target) -> str:
    return Template(file.read_text()).substitute(fields, FLOAT_STATE=float_state_functions(target))


def load(file: Path, fields: Mapping[str, int], exports: tuple[str, ...], imports: Mapping[str, Any]) -> Code:
    """Hand-written LLVM, for good. `imports` are addresses, or functions of ctypes."""
    addresses = {name: ctypes.cast(each, ctypes.c_void_p).value or 0 for name, each in imports.items()}
    code = Code(source_of(file, fields, host_target()), host_target(), exports, addresses)
    keep_forever(code)
    return code


@cache
def _code() -> Code:
    fields = _ENTRY | _LINE | {"CHUNK": CHUNK_ELEMENTS, "CHUNK_LESS_ONE": CHUNK_ELEMENTS - 1}
    return load(Path(__file__).with_suffix(".ll"), fields, ("enter", "spread"), {"run": runner().run})


def enter_address() -> int:
    return _code().address("enter")


def start_threads() -> None:
    """Native callers find the pool as the last call of this, or the last large run from Python, has left it."""
    runner().run_threaded(_EMPTY_TAPE)


@cache
def _enter(is_brief: bool) -> Any:
    return (ctypes.PYFUNCTYPE if is_brief else ctypes.CFUNCTYPE)(ctypes.c_int32)(enter_address())


class NativeCall(_Tape):
    """`address` names it to `enter`, for as long as it lives.

    With `aligned`, the caller promises that results start on a cache line. `parallel_for(begin, end, grain, function,
    context)` stands in for opreg's threads.
    """

    def __init__(self, launches: Sequence[Placed], aligned: bool = False, parallel_for: int = 0) -> None:
        self._parallel_for, self._is_threaded, self.is_line = parallel_for, False, False
        self.launches, self._kernel_words = launches, dict[int, int]()
        super().__init__(launches, _THREADED_WORK)
        words, patches = self._words, list[int]()
        for word, compiled, _ in () if aligned else self._streams:
            self._codes.append(code := compiled(False))
            words[self._kernel_words.get(word, word)] = code.address("kernel")
        for word, buffer, offset in self._patches:
            words[word] = offset
            patches += word, buffer
        room = 8 * len(words)
        for count, dtype, places in self._partials:
            for word in places:
                words[word] = room
                patches += word, _OWN_MEMORY
            room += count * dtypes.ITEMSIZE[dtype]
        scalars = len(launches[0][0].scalars)
        self._native = np.array([room, 8 * len(words), self._scalars_at, 8 * scalars, 0, *words, *patches, 0], np.int64)
        self.address = address(self._native)
        self._pointer = ctypes.c_void_p(self.address)
        self._size = sum(launch.size for launch, _ in launches)
        self._pack_scalars = struct.Struct(f"={scalars}d").pack
        self.serial_limit = 0 if self._is_threaded or self._streams else _THREADED_WORK  # of a shortcut's arrays
        if self._is_threaded:
            start_threads()

    @classmethod
    def line(cls, launch: Launch, buffers: Sequence[int]) -> NativeCall:
        """For any size: of a launch along one axis, with no reduction."""
        assert len(launch.shape) == 1 and not launch.kernel.reduces and not launch.kernel.by_rows
        entry = cls([(replace(launch, shape=(CHUNK_ELEMENTS,)), buffers)])
        threaded_from = max(_THREADED_WORK // (launch.kernel.weight + len(buffers)), CHUNK_ELEMENTS + 1)
        entry._native[_ENTRY["THREADED_FROM"]] = threaded_from
        entry._native[_ENTRY["TAPE"] + _LINE["POOL"]] = runner().pool_address
        entry.is_line, entry.serial_limit = True, threaded_from
        return entry

    def _entry(self, code: Code | None, chunks: int, threaded: bool, params: Sequence[int]) -> int:
        if not (code and threaded and self._parallel_for):
            self._is_threaded |= threaded
            return super()._entry(code, chunks, threaded, params)
        start, spread = len(self._words), [self._parallel_for, code.address("kernel"), chunks, *params]
        first = super()._entry(code, 1, False, spread)
        self._words[start], self._kernel_words[start] = _code().address("spread"), first + 1
        return first + len(spread) - len(params)

    def __call__(self, addresses: Sequence[int], count: int = 0, scalars: Sequence[float] = ()) -> None:
        """`count` is a line's size."""
        size = count if self.is_line else self._size
        if self._is_threaded or (self.is_line and size >= self.serial_limit):
            start_threads()
        if not _enter(size < _BRIEF_ELEMENTS)(
            struct.pack(f"{len(addresses)}P", *addresses),
            struct.pack("=q", count) if self.is_line else None,
            None,
            self._pointer,
            self._pack_scalars(*scalars) if scalars else None,
        ):
            raise OpregError(_NO_MEMORY)

    def with_scalars(self, scalars: Sequence[float], buffers: int) -> Callable[[Sequence[int]], None]:
        """A quicker call, of the addresses alone. It is for a fixed size, and leaves opreg's pool as it is."""
        enter, pack = _enter(self._size < _BRIEF_ELEMENTS), struct.Struct(f"{buffers}P").pack
        packed = self._pack_scalars(*scalars) if scalars else None

        def call(addresses: Sequence[int]) -> None:
            if not enter(pack(*addresses), None, None, self._pointer, packed):
                raise OpregError(_NO_MEMORY)

        return call
