"""Rows that a kernel is in doubt about. It hands them to Python, which takes them up the rest of their ladder.

The frame holds the number of rows, their length, a bit for each that is in doubt, the address of the scalars, and for
each operand a `Rows`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from opreg.backends.cpu.callbacks import Callback, call_link
from opreg.backends.cpu.ir import Function, Value, i64, lanes_of
from opreg.backends.cpu.row_pairs import in_pairs
from opreg.backends.cpu.short_rows import Rows
from opreg.backends.cpu.target import Target
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.formula.evaluate import convert, evaluate
from opreg.formula.nodes import FALSE, Node, node, select, walk
from opreg.formula.simplify import rounder
from opreg.ir.kernel import Kernel, Read, Write

_HEADER_WORDS = 4
_MAX_ROWS = 64  # the bits of a word
_BATCH = 2**13  # elements: their work outweighs a call's, and their balls stay in the cache


def count_of_doubts(kernel: Kernel) -> Node | None:
    """Not 0 for an element that is in doubt."""
    doubts = [found.args[0] for found in kernel.nodes if found.op == "row_ladder"]
    return select(reduce(lambda a, b: rounder(a | b), doubts, FALSE), 1, 0) if doubts else None


class RowCalls:
    """Make this at the function's start. The code needs `imports`, and must not outlive this."""

    def __init__(self, f: Function, kernel: Kernel, target: Target) -> None:
        self._f, self._kernel, self._target = f, kernel, target
        self._ladders = [found for found in kernel.nodes if found.op == "row_ladder"]
        self._takes_masks = any(found.value.takes_masks for found in self._ladders)
        self._operands: list[Read | Write] = [*kernel.reads, *kernel.writes]
        self._words = _HEADER_WORDS + len(Rows._fields) * len(self._operands)
        self._frame, self._symbol = f.let("ptr", f"alloca i64, i64 {self._words}"), f.symbol("rows")
        self._waiting = [f.let("ptr", "alloca i64") for _ in ("rows", "marks")]
        for place in self._waiting:
            f.do(f"store i64 0, {place}")
        self._callback = Callback(self._again)
        self._link = np.array(self._callback.link, np.int64)
        self.imports = {"rows": address(self._link)}

    def emit(
        self, doubts: Value, count: Value, length: Value, scalars: Value, operands: Sequence[Rows], is_last: Value
    ) -> None:
        """After `count` rows. They wait for those that follow in their plane, since a call takes a millisecond."""
        f, bits = self._f, f"i{lanes_of(doubts)}"
        is_in_doubt = f.compare("icmp ne", f.cast("bitcast", doubts, "i64"), 0)
        before, earlier = (f.let("i64", f"load i64, {each}") for each in self._waiting)
        own = f.cast("zext", f.let(bits, f"bitcast {is_in_doubt} to {bits}"), "i64")
        total, marks = f.op("add", before, count), f.op("or", earlier, f.op("shl", own, before))
        is_full = f.compare("icmp sgt", total, _MAX_ROWS - lanes_of(doubts))
        is_due = f.op("or", f.op("or", is_last, is_full), f.compare("icmp sge", f.op("mul", total, length), _BATCH))
        for place, word in zip(self._waiting, (total, marks)):
            f.do(f"store {f.select(is_due, i64(0), word)}, {place}")

        def call() -> None:
            words = [total, length, marks, scalars]
            for start, down, across in operands:
                words += f.offset(start, f.op("mul", f.op("sub", i64(0), before), down)), down, across
            for index, word in enumerate(words):
                f.do(f"store {word}, {f.offset(self._frame, i64(index), 'i64')}")
            call_link(f, self._symbol, self._frame)

        f.when(f.op("and", is_due, f.compare("icmp ne", marks, 0)), call)

    def _again(self, frame: int) -> None:
        count, length, marks, scalars, *places = (ctypes.c_int64 * self._words).from_address(frame)
        views = [
            _view(operand.dtype, (count, length), *places[number * len(Rows._fields) :][: len(Rows._fields)])
            for number, operand in enumerate(self._operands)
        ]
        rows = np.flatnonzero(marks >> np.arange(count) & 1)  # The others keep their bits, whatever their neighbours.
        kernel = self._kernel
        reads, results = views[: len(kernel.reads)], views[len(kernel.reads) :]
        numbers = np.array([view[rows] for view in reads], np.float64)
        is_taken = (~np.isnan(numbers) if self._takes_masks else np.isfinite(numbers)).all((0, 2))
        rows = rows[is_taken | ~np.isnan(np.array([view[rows] for view in results], np.float64)).all((0, 2))]
        if not rows.size:
            return
        # One number for a row stays one, so that it moves as one in a limit.
        reads = [(view if view.strides[1] else view[:, :1])[rows] for view in reads]
        known: dict[Node, Any] = {node("load", value=index): view for index, view in enumerate(reads)}
        arguments = (ctypes.c_double * kernel.scalars).from_address(scalars)
        known |= {node("scalar", value=index): value for index, value in enumerate(arguments)}
        shape, written = (len(rows), length), {write.value: view for write, view in zip(kernel.writes, results)}
        for found in self._ladders:
            given = evaluate(found.args[2:], known, shape=shape)
            values, is_sure = in_pairs(found.value, given, shape, self._target)
            steps = written[found][rows] if found in written else evaluate(found.args[1:2], known, shape=shape)[0]
            values = np.where(is_sure, values, steps)
            if (is_left := found.value.rows_to_mend(~is_sure, values, given)[:, None]).any():
                doubt, steps = evaluate(found.args[:2], known, shape=shape)
                operands = [doubt & is_left & ~is_sure, np.where(is_sure | ~is_left, values, steps), *given]
                values = found.value.evaluate(operands, shape)
            known[found] = values
        for write, view in zip(kernel.writes, results):
            if not set(self._ladders).isdisjoint(walk([write.value])):
                with np.errstate(all="ignore"):
                    view[rows] = convert(evaluate([write.value], known, kernel.compute, shape)[0], write.dtype)


def _view(dtype: str, shape: tuple[int, int], start: int, down: int, across: int) -> Any:
    size = (shape[0] - 1) * down + (shape[1] - 1) * across + dtypes.ITEMSIZE[dtype]
    memory = memoryview((ctypes.c_char * size).from_address(start))
    return np.ndarray(shape, dtypes.numpy_dtype(dtype), memory, 0, (down, across))
