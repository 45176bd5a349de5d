"""Rows that a kernel is in doubt about. It hands them to Python, which computes them again on the NumPy back end.

The frame holds the number of rows, their length, the address of the scalars, and for each operand a `Rows`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from opreg.backends.cpu.callbacks import Callback, call_link
from opreg.backends.cpu.ir import Function, Value, i64
from opreg.backends.cpu.short_rows import Rows
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.formula.evaluate import convert, evaluate
from opreg.formula.nodes import FALSE, ZERO, Node, node, select
from opreg.formula.simplify import rounder
from opreg.ir.kernel import Kernel, Read, Write

_HEADER_WORDS = 3


def count_of_doubts(kernel: Kernel) -> Node | None:
    """Not 0 for an element that is in doubt."""
    doubts = [found.args[0] for found in kernel.nodes if found.op == "row_ladder"]
    return select(reduce(lambda a, b: rounder(a | b), doubts, FALSE), 1, 0) if doubts else None


class RowCalls:
    """Make this at the function's start. The code needs `imports`, and must not outlive this."""

    def __init__(self, f: Function, kernel: Kernel) -> None:
        self._f, self._kernel, self._doubts = f, kernel, count_of_doubts(kernel) or ZERO
        self._operands: list[Read | Write] = [*kernel.reads, *kernel.writes]
        self._words = _HEADER_WORDS + len(Rows._fields) * len(self._operands)
        self._frame, self._symbol = f.let("ptr", f"alloca i64, i64 {self._words}"), f.symbol("rows")
        self._callback = Callback(self._again)
        self._link = np.array(self._callback.link, np.int64)
        self.imports = {"rows": address(self._link)}

    def emit(self, doubts: Value, count: Value, length: Value, scalars: Value, operands: Sequence[Rows]) -> None:
        f = self._f

        def call() -> None:
            for index, word in enumerate([count, length, scalars, *(word for each in operands for word in each)]):
                f.do(f"store {word}, {f.offset(self._frame, i64(index), 'i64')}")
            call_link(f, self._symbol, self._frame)

        f.when(f.any(f.compare("icmp ne", f.cast("bitcast", doubts, "i64"), 0)), call)

    def _again(self, frame: int) -> None:
        kernel = self._kernel
        count, length, scalars, *places = (ctypes.c_int64 * self._words).from_address(frame)
        views = [
            _view(operand.dtype, (count, length), *places[number * len(Rows._fields) :][: len(Rows._fields)])
            for number, operand in enumerate(self._operands)
        ]
        reads = views[: len(kernel.reads)]
        if not (is_finite := np.isfinite(np.array(reads, np.float64)).all((0, 2))).any():
            return  # The steps stand for such rows.
        leaves: dict[Node, Any] = {node("load", value=index): view for index, view in enumerate(reads)}
        numbers = (ctypes.c_double * kernel.scalars).from_address(scalars)
        leaves |= {node("scalar", value=index): value for index, value in enumerate(numbers)}
        roots = [self._doubts, *(write.value for write in kernel.writes)]
        found = evaluate(roots, leaves, kernel.compute, (count, length))
        doubts, *values = (np.broadcast_to(each, (count, length)) for each in found)
        results = views[len(reads) :]
        # The kernel may have a NaN where NumPy, which rounds otherwise, has no doubt.
        is_lost = np.isnan(np.array(results, np.float64)).any((0, 2))
        rows = (doubts.any(1) | is_lost) & is_finite  # The others keep their bits, whatever their neighbours.
        with np.errstate(all="ignore"):
            for view, write, value in zip(results, kernel.writes, values):
                view[rows] = convert(value[rows], write.dtype)


def _view(dtype: str, shape: tuple[int, int], start: int, down: int, across: int) -> Any:
    size = (shape[0] - 1) * down + (shape[1] - 1) * across + dtypes.ITEMSIZE[dtype]
    memory = memoryview((ctypes.c_char * size).from_address(start))
    return np.ndarray(shape, dtypes.numpy_dtype(dtype), memory, 0, (down, across))
