"""The rungs of a ladder as native functions. Each is compiled when a lane first reaches it.

A kernel calls the first with a frame: rows of float64 that hold the operands, the result, and the same again for the
last points that each lane found hard. A result that is still wanted is PENDING. A rung passes on what it leaves so.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial, reduce
from weakref import WeakValueDictionary

import numpy as np

from opreg.backends.cpu.arithmetic import Arithmetic
from opreg.backends.cpu.ball_steps import BallProgram
from opreg.backends.cpu.callbacks import Callback, call_link
from opreg.backends.cpu.ir import Function, Value, filled, i64, vector
from opreg.backends.cpu.jit import Code
from opreg.backends.cpu.target import Target
from opreg.backends.host import address
from opreg.backends.widths import in_float64
from opreg.formula.nodes import Node
from opreg.numerics.ladder import Ladder, Rung, operand

PENDING = 0x7FF8_0000_0BAD_1DEA  # a NaN that no arithmetic makes
_POINTS = 4  # in a frame: the one that is asked for, and room for 0 and both infinities
_EXPONENT_BITS = 0x7FF << 52
_FRAME, _NONE = Value("ptr", "%params"), i64(0)


class Frame:
    def __init__(self, f: Function, start: Value, lanes: int, operands: int) -> None:
        self.f, self.start, self.kind, self.operands = f, start, vector("i64", lanes), operands
        self.pending = filled(Value(self.kind, ""), PENDING)

    def load(self, row: int) -> Value:
        return self.f.let(self.kind, f"load {self.kind}, {self.f.offset(self.start, i64(row), self.kind)}, align 8")

    def store(self, row: int, value: Value) -> None:
        f = self.f
        f.do(f"store {f.cast('bitcast', value, 'i64')}, {f.offset(self.start, i64(row), self.kind)}, align 8")

    def wanted(self) -> Value:
        return self.f.compare("icmp eq", self.load(self.operands), self.pending)

    def answer(self, where: Value, value: Value) -> None:
        f = self.f
        chosen = f.select(f.op("and", where, self.wanted()), f.cast("bitcast", value, "i64"), self.load(self.operands))
        self.store(self.operands, chosen)

    def if_wanted(self, emit: Callable[[], object]) -> None:
        self.f.when(self.f.any(self.wanted()), emit)

    def pass_on(self, skipped: Value = _NONE) -> None:
        f = self.f
        self.if_wanted(lambda: call_link(f, f.offset(f.symbol("onward"), skipped, "[2 x i64]"), self.start))


class Climber:
    """A table of links, one for each rung. That of a rung that is not yet compiled leads to Python."""

    def __init__(self, ladder: Ladder, operands: int, lanes: int, target: Target) -> None:
        self._ladder, self._operands, self._lanes, self._target = ladder, operands, lanes, target
        middle = [] if ladder.needs_truth else [self._conditioned, self._rearranged, self._in_balls]
        self._makers = [self._recalling, *middle]
        self._links, self._kept = np.zeros((len(self._makers) + 1, 2), np.int64), list[object]()
        self.address = address(self._links)
        reaching: list[Callable[[int], None]] = [partial(self._reach, number) for number in range(len(self._makers))]
        for number, function in enumerate([*reaching, self._exactly]):
            self._kept.append(callback := Callback(function))
            self._links[number] = callback.link
        self._ready: dict[int, int] = {}

    def _reach(self, number: int, frame: int) -> None:
        """Only the function of a link changes, in one store, since other threads may be reading it."""
        onward = self.address + (number + 1) * self._links.strides[0]
        if number not in self._ready:
            f = Function("kernel")
            imports = self._makers[number](Frame(f, _FRAME, self._lanes, self._operands))
            self._kept.append(code := Code(f.text(), self._target, ("kernel",), imports | {"onward": onward}))
            self._ready[number] = self._links[number, 0] = code.address("kernel")
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(self._ready[number])(frame)

    def _try(self, frame: Frame, rung: Rung | None) -> None:
        if rung is not None:
            f, arithmetic = frame.f, Arithmetic(frame.f, self._target, "float64", self._lanes)
            given = {operand(row): f.cast("bitcast", frame.load(row), "double") for row in range(self._operands)}
            value, is_sure = arithmetic.emit_all(in_float64(rung, self._target.has_fma), given)
            frame.answer(is_sure, value)

    def _recalling(self, frame: Frame) -> dict[str, int]:
        """So a tensor of a few special numbers costs a few climbs in each chunk."""
        f, rows = frame.f, self._operands + 1
        for start in range(rows, _POINTS * rows, rows):
            same = [f.compare("icmp eq", frame.load(row), frame.load(start + row)) for row in range(self._operands)]
            frame.answer(reduce(partial(f.op, "and"), same, frame.wanted()), frame.load(start + self._operands))

        def remember(is_hard: Value) -> None:
            frame.pass_on()
            for row in reversed(range(rows, _POINTS * rows)):
                frame.store(row, f.select(is_hard, frame.load(row - rows), frame.load(row)))

        def climb() -> None:
            self._try(frame, self._ladder.guarded)
            frame.if_wanted(partial(remember, frame.wanted()))

        frame.if_wanted(climb)
        return {}

    def _conditioned(self, frame: Frame) -> dict[str, int]:
        """Lanes with an infinity skip the next rung, so as not to start its search for nothing."""
        self._try(frame, self._ladder.conditioned)
        f, exponent = frame.f, filled(frame.pending, _EXPONENT_BITS)
        finite = [
            f.compare("icmp ne", f.op("and", frame.load(row), exponent), exponent) for row in range(self._operands)
        ]
        frame.pass_on(f.select(f.any(reduce(partial(f.op, "and"), finite, frame.wanted())), i64(0), i64(1)))
        return {}

    def _rearranged(self, frame: Frame) -> dict[str, int]:
        for rung in self._ladder.rearranged:
            frame.if_wanted(partial(self._try, frame, rung))
        frame.pass_on()
        return {}

    def _in_balls(self, frame: Frame) -> dict[str, int]:
        self._kept.append(program := BallProgram(self._ladder, self._lanes, self._target))
        if program.is_short_enough:
            value, is_sure = program.emit_call(frame.f, frame.start)
            frame.answer(is_sure, value)
        frame.pass_on()
        return program.imports

    def _exactly(self, frame: int) -> None:
        # Not by np.ctypeslib: NumPy imports that on first use, which can fail in two threads at once.
        rows = np.asarray((ctypes.c_double * self._lanes * (self._operands + 1)).from_address(frame))
        for lane in np.flatnonzero(rows[-1].view(np.int64) == PENDING):
            rows[-1, lane] = self._ladder.exact(rows[:, lane].tolist())


_climbers: WeakValueDictionary[tuple[object, ...], Climber] = WeakValueDictionary()


class LadderCalls:
    """The calls of one kernel. Its code needs `imports`, and must not outlive this."""

    def __init__(self, f: Function, target: Target, lanes: int) -> None:
        self._f, self._target, self._lanes = f, target, lanes
        self._frames: dict[Node, tuple[Frame, Value]] = {}
        self._climbers: list[Climber] = []
        self.imports: dict[str, int] = {}

    def prepare(self, found: Node) -> None:
        """At the function's start."""
        f, operands, name = self._f, len(found.args) - 1, f"ladder{len(self._frames)}"
        key = found.value, operands, self._lanes, self._target
        self._climbers.append(_climbers.get(key) or _climbers.setdefault(key, Climber(*key)))
        start = f.let("ptr", f"alloca i64, i64 {_POINTS * (operands + 1) * self._lanes}")
        frame = Frame(f, start, self._lanes, operands)
        for row in range(operands + 1, _POINTS * (operands + 1)):
            frame.store(row, frame.pending)
        self._frames[found], self.imports[name] = (frame, f.symbol(name)), self._climbers[-1].address

    def emit(self, found: Node, needed: Value, operands: Sequence[Value]) -> Value:
        """In float64."""
        f, (frame, link) = self._f, self._frames[found]
        nothing = filled(frame.pending, 0)

        def climb() -> list[Value]:
            for row, value in enumerate([*operands, f.select(needed, frame.pending, nothing)]):
                frame.store(row, value)
            call_link(f, link, frame.start)
            return [frame.load(frame.operands)]

        return f.cast("bitcast", f.branch(f.any(needed), climb, lambda: [nothing])[0], "double")
