"""A ladder's rung of pairs, as a list of calls. Each kind of step is compiled once, whatever the formula.

A step's words are its function, the byte offsets of its result and its operands among the slots, and its value.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from opreg.backends.cpu.arithmetic import Arithmetic
from opreg.backends.cpu.ir import Function, Value, filled, i64, vector
from opreg.backends.cpu.jit import Code, keep_forever
from opreg.backends.cpu.target import Target
from opreg.backends.host import address
from opreg.backends.mathlib import format_of
from opreg.backends.mathlib.balls import STEPS, Ball
from opreg.backends.widths import in_float64
from opreg.formula.nodes import Node, node, walk
from opreg.numerics.ladder import Ladder
from opreg.numerics.widening import in_balls

_PARTS, _MAX_OPERANDS = len(Ball._fields), 5
_FIRST_OPERAND, _VALUE = 2, 2 + _MAX_OPERANDS
_WORDS = _VALUE + _PARTS
_WITH_VALUES = ("ball", "term", "result")
_MAX_STEPS = 100_000  # Their slots take 25 MB.


@cache
def _step(op: str, lanes: int, target: Target) -> int:
    f, kind, slots = Function("kernel"), vector("double", lanes), Value("i64", "%chunk")
    count = len(inspect.signature(STEPS[op]).parameters) - 1
    balls = [Ball(*(node("var", value=(n, part)) for part in range(_PARTS))) for n in range(count)]

    def place(word: int, part: int) -> Value:
        return f.offset(f.cast("inttoptr", f.op("add", slots, f.param(word)), "ptr"), i64(part), kind)

    def read(n: int, part: int) -> Value:
        if op in _WITH_VALUES and n == count - 1:
            return f.splat(f.param(_VALUE + part, "double"), lanes)
        return f.let(kind, f"load {kind}, {place(_FIRST_OPERAND + n, part)}, align 8")

    results = in_float64(STEPS[op](format_of("float64", target.has_fma), *balls), target.has_fma)
    leaves = {found: read(*found.value) for found in walk(results) if found.op == "var"}
    for part, value in enumerate(Arithmetic(f, target, "float64", lanes).emit_all(results, leaves)):
        f.do(f"store {value}, {place(1, part)}, align 8")
    keep_forever(code := Code(f.text(), target, ("kernel",), {}))
    return code.address("kernel")


def result_of(root: Node, tolerance: float, negligible: float) -> Node:
    """Its high part is the value, and its radius is NaN unless that is close enough."""
    return node("result", root, value=(tolerance, math.floor(math.log2(negligible)), 0, 0))


def slots_for(nodes: Sequence[Node], lanes: int) -> dict[Node, int]:
    return {found: number * _PARTS * lanes * 8 for number, found in enumerate(nodes)}


def words_of(steps: Sequence[Node], slots: Mapping[Node, int], lanes: int, target: Target) -> np.ndarray[Any, Any]:
    table = np.zeros((len(steps), _WORDS), np.int64)
    for words, found in zip(table, steps):
        operands = [slots[each] for each in found.args or [found]]
        words[: _FIRST_OPERAND + len(operands)] = _step(found.op, lanes, target), slots[found], *operands
        if found.op in _WITH_VALUES:
            words[_VALUE:].view(np.float64)[: len(found.value)] = found.value
    return table


def emit_steps(f: Function, table: Value, size: Value, slots: Value) -> None:
    """`size` counts words."""
    with f.loop(i64(0), size, _WORDS) as each:
        words = f.offset(table, each.index, "i64")
        step = f.let("ptr", f"load ptr, {words}")
        f.do(f"call void {step.name}({words}, {f.cast('ptrtoint', slots, 'i64')})")


class BallProgram:
    def __init__(self, ladder: Ladder, lanes: int, target: Target) -> None:
        (root,) = in_balls([ladder.root], ladder.read, ladder.arguments)
        steps = walk([result_of(root, ladder.precision.rounding * ladder.allowed / 2, ladder.negligible)])
        self._lanes, self.is_short_enough, self._slots = lanes, len(steps) <= _MAX_STEPS, slots_for(steps, lanes)
        self._words = words_of(steps if self.is_short_enough else (), self._slots, lanes, target)
        self.imports = {"steps": address(self._words)}

    def emit_call(self, f: Function, operands: Value) -> tuple[Value, Value]:
        """The value, and where it is sure. `operands` are rows of float64. Without memory, nothing is sure."""
        kind, size = vector("double", self._lanes), len(self._slots) * _PARTS * self._lanes * 8
        slots, unknown = f.call("ptr", "malloc", i64(size)), filled(Value(kind, ""), "0x7FF8000000000000")

        def place(found: Node, part: int) -> Value:
            return f.offset(f.offset(slots, i64(self._slots[found])), i64(part), kind)

        def load(pointer: Value) -> Value:
            return f.let(kind, f"load {kind}, {pointer}, align 8")

        def run() -> list[Value]:
            for found in (each for each in self._slots if each.op == "given"):
                for part, row in enumerate(found.value):
                    value = filled(unknown, "0.0") if row is None else load(f.offset(operands, i64(row), kind))
                    f.do(f"store {value}, {place(found, part)}, align 8")
            emit_steps(f, f.symbol("steps"), i64(self._words.size), slots)
            results = [load(place(next(reversed(self._slots)), part)) for part in (0, _PARTS - 1)]
            f.call("void", "free", slots)
            return results

        value, radius = f.branch(f.compare("icmp eq", slots, Value("ptr", "null")), lambda: [unknown, unknown], run)
        return value, f.compare("fcmp ord", radius, radius)
