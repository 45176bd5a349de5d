"""Look-ups in a function's cubics. Each lane loads its four coefficients at once, and they are then transposed.

places(offsets)                 the lanes' byte offsets, in memory, from where they are quickest to read one by one
cubic(places, t, x)             and `filled_cubic`, with the `Pieces` as their value
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from opreg.backends.cpu.callbacks import Callback, call_link
from opreg.backends.cpu.ir import Function, Value, i64, lanes_of, vector
from opreg.backends.host import address
from opreg.backends.mathlib.primitives import bit_and, bits, fma
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import Node, node, rewrite, select
from opreg.numerics.cubics import SCALE
from opreg.numerics.pieces import REACH, Pieces
from opreg.numerics.quick import X
from opreg.numerics.tables import UNFILLED

LOOK_UPS = "cubic", "filled_cubic"
_ROW = vector("float", 4)
_ROW_BYTES = 16
_ROUNDER = 2.0**23  # A sum with it is rounded to a whole number, which is then in the lowest bits.
_TAG = 0x6000_0000  # what is left of its own bits in an offset


def with_cubics(roots: Sequence[Node]) -> list[Node]:
    def rule(found: Node) -> Node | None:
        if found.op not in ("piece", "filled_piece"):
            return None
        (x,), step = found.args, found.value.step
        limit = REACH + step / 2
        size = select(abs(x) < limit, abs(x), limit)
        # A half is taken off, so the piece is the one below. At an edge either will do, but there is none below 0.
        tagged = fma(select(size > step / 2, size, step / 2), 1 / step, _ROUNDER - 0.5)
        offsets = node("bit_or", node("shl", tagged, value=5), bit_and(node("shr", x, value=27), bits(_ROW_BYTES)))
        t = fma(size, 1 / step, _ROUNDER - tagged)
        cubic = node(found.op.replace("piece", "cubic"), node("places", offsets), t, x, value=found.value)
        return reduce(Node.__mul__, [x] * found.value.order, cubic) * (1 / SCALE)

    return rewrite(roots, rule)


def roughly(cubic: Node, x: Any) -> Any:
    """What it is at these points, without proving any piece."""
    (value,) = evaluate([cubic.value.usually([X])], {X: x})
    return (value * SCALE / x**cubic.value.order).astype(np.float32)


def stored_places(f: Function, offsets: Value) -> Value:
    slot = f.slot(offsets.type)
    f.do(f"store volatile {offsets}, {slot}")
    return slot


class Cubics:
    """The look-ups of one kernel in one function's pieces. The code needs `imports`, and this."""

    def __init__(self, f: Function, pieces: Pieces, lanes: int, name: str) -> None:
        def fill(slot: int) -> None:
            pieces.fill((np.asarray((ctypes.c_uint32 * lanes).from_address(slot)) - _TAG) // _ROW_BYTES)

        self._f, self._lanes = f, lanes
        self._kept = callback, entries = Callback(fill), pieces.entries
        self._link = np.array(callback.link, np.int64)
        self.imports = {name: address(entries), f"fill_{name}": address(self._link)}
        start, self._fill = map(f.symbol, self.imports)
        self._start = f.offset(start, i64(-_TAG))

    def emit(self, places: Value, t: Value, fills: bool) -> Value:
        """A row that another thread is still writing has a NaN, which shows in the result."""
        f, coefficients = self._f, self._coefficients(places)

        def after_filling() -> list[Value]:
            call_link(f, self._fill, places)
            return self._coefficients(places)

        if fills:
            missing = [f.compare("icmp eq", f.cast("bitcast", each, "i32"), UNFILLED) for each in coefficients]
            is_missing = f.any(reduce(lambda a, b: f.op("or", a, b), missing))
            coefficients = f.branch(is_missing, after_filling, coefficients.copy, is_rare=True)
        return reduce(lambda total, each: f.intrinsic("fmuladd", t.type, total, t, each), coefficients[::-1])

    def _row(self, places: Value, lane: int) -> Value:
        f = self._f
        offset = f.cast("zext", f.let("i32", f"load i32, {f.offset(places, i64(lane), 'i32')}"), "i64")
        return f.let(_ROW, f"load {_ROW}, {f.offset(self._start, offset)}, align 4")

    def _coefficients(self, places: Value) -> list[Value]:
        """Rows are stacked so that no later shuffle crosses 128 bits."""
        f, lanes = self._f, self._lanes

        def stacked(rows: Sequence[Value]) -> Value:
            if len(rows) == 1:
                return rows[0]
            low, high = stacked(rows[: len(rows) // 2]), stacked(rows[len(rows) // 2 :])
            return f.shuffle(low, range(2 * lanes_of(low)), high)

        def mixed(first: Value, second: Value, *order: int) -> Value:
            return f.shuffle(first, [at + n % 4 + n // 4 * lanes for at in range(0, lanes, 4) for n in order], second)

        a, b, c, d = (stacked([self._row(places, lane) for lane in range(first, lanes, 4)]) for first in range(4))
        pairs = [(mixed(a, b, *order), mixed(c, d, *order)) for order in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mixed(*pair, *order) for pair in pairs for order in ((0, 1, 4, 5), (2, 3, 6, 7))]
