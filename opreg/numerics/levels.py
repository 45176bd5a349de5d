"""Balls that remember being an exact level plus a tail. Equal levels then cancel without costing a digit.

Far out, `ndtr(a) - ndtr(b)` is the difference of two tails, which no number of digits could find beside 1.
"""

from __future__ import annotations

import math
from typing import Any

from flint import arb

from opreg.formula.functions import FUNCTIONS
from opreg.numerics.balls import Balls, Number

_LEVELLED_OFF = 8  # From this size of its operand on, a function's tail is small beside its level.


class Levels(Balls):
    """Each result is a ball like any other, so a step that has no rule here merely forgets its parts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._known: dict[
            int, tuple[Any, Any, Any]
        ] = {}  # A ball has no hash. It is kept, so that its id stays its own.

    def _parts(self, a: Any) -> tuple[Any, Any]:
        return self._known[id(a)][:2] if id(a) in self._known else (a, arb(0)) if a.is_exact() else (arb(0), a)

    def _joined(self, level: Any, tail: Any, plain: Number) -> Number:
        """`plain` is the same number, worked out whole."""
        if not (level.is_exact() and tail.is_finite()):
            return plain
        whole = min(plain, level + tail, key=arb.rad)
        if abs(tail) < abs(level):
            self._known[id(whole)] = level, tail, whole
        return whole

    def add(self, a: Number, b: Number) -> Number:
        if type(plain := super().add(a, b)) is not arb:
            return plain
        (first, first_tail), (second, second_tail) = self._parts(a), self._parts(b)
        return self._joined(first + second, first_tail + second_tail, plain)

    def sub(self, a: Number, b: Number) -> Number:
        return self.add(a, self.neg(b))

    def neg(self, a: Number) -> Number:
        return self.mul(a, arb(-1)) if id(a) in self._known else -a

    def mul(self, a: Number, b: Number) -> Number:
        if not self._has_a_level(a, b, plain := super().mul(a, b)):
            return plain
        (first, first_tail), (second, second_tail) = self._parts(a), self._parts(b)
        return self._joined(first * second, first * second_tail + first_tail * b, plain)

    def div(self, a: Number, b: Number) -> Number:
        if not self._has_a_level(a, b, plain := super().div(a, b)):
            return plain
        (first, first_tail), (second, second_tail) = self._parts(a), self._parts(b)
        return self._joined(first / second, (first_tail - first / second * second_tail) / b, plain)

    def _has_a_level(self, a: Number, b: Number, result: Number) -> bool:
        return {type(a), type(b), type(result)} == {arb} and (id(a) in self._known or id(b) in self._known)

    def function(self, op: str, a: Number) -> Number:
        plain, record = super().function(op, a), FUNCTIONS[op]
        if type(a) is not arb or (a.is_exact() and not record.tail):
            return plain
        level, tail = self._parts(a)
        if (op, level) in (("log1p", -1), ("log", 1)):
            return super().function("log" if op == "log1p" else "log1p", tail)
        if op == "exp" and abs(a) < 1:
            return self._joined(arb(1), a.expm1(), plain)
        if record.tail and type(plain) is arb and abs(a) > _LEVELLED_OFF:
            end, gap = record.range[(a > 0) == (record.shape == "rises")], record.tail(abs(a))
            return plain if math.isinf(end) else self._joined(arb(end), -gap if end == record.range[1] else gap, plain)
        return plain
