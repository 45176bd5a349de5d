"""Look-ups in the tables of 16-bit functions. An entry that is still missing is filled in by Python."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from opreg.backends.cpu.callbacks import Callback, call_link
from opreg.backends.cpu.ir import Function, Value, i64, vector
from opreg.backends.host import address
from opreg.numerics.tables import UNFILLED, Table


class LookUps:
    """Those of one kernel in one table. Make it at the function's start. The code needs `imports`, and this."""

    def __init__(self, f: Function, table: Table, lanes: int, name: str) -> None:
        def fill(frame: int) -> None:
            table.fill(np.asarray((ctypes.c_uint16 * lanes).from_address(frame)))

        self._f, self._frame = f, f.let("ptr", f"alloca {vector('i16', lanes)}")
        self._kept = callback, entries = Callback(fill), table.entries
        self._link = np.array(callback.link, np.int64)
        self.imports = {name: address(entries), f"fill_{name}": address(self._link)}
        self._entries, self._fill = map(f.symbol, self.imports)

    def emit(self, codes: Sequence[Value]) -> Value:
        f, found = self._f, self._gathered(codes)

        def after_filling() -> list[Value]:
            for lane, code in enumerate(codes):
                f.do(f"store {code}, {f.offset(self._frame, i64(lane), 'i16')}")
            call_link(f, self._fill, self._frame)
            return [self._gathered(codes)]

        is_missing = f.any(f.compare("icmp eq", f.cast("bitcast", found, "i32"), UNFILLED))
        return f.branch(is_missing, after_filling, lambda: [found], is_rare=True)[0]

    def _gathered(self, codes: Sequence[Value]) -> Value:
        """Lane by lane, which takes two thirds of the time of AVX2's gather."""
        f, result = self._f, Value(vector("float", len(codes)), "poison")
        for lane, code in enumerate(codes):
            entry = f.let("float", f"load float, {f.offset(self._entries, f.cast('zext', code, 'i64'), 'float')}")
            result = f.let(result.type, f"insertelement {result}, {entry}, i32 {lane}")
        return result
