"""Balls that remember being an exact level plus a tail. Equal levels then cancel without costing a digit.

Far out, `ndtr(a) - ndtr(b)` is the difference of two tails, which no number of digits could find beside 1.
"""

from __future__ import annotations

import math
from typing import Any

from flint import arb, ctx

from opreg.formula.functions import FUNCTIONS, ball_expm1
from opreg.numerics.balls import Balls, Number, sign, working_with

_LEVELLED_OFF = 8  # From this size of its operand on, a function's tail is small beside its level.
# Enough for a quotient of tails to cancel below the least float64. All the last rung's digits would take 30 ms.
_TAIL_BITS = 1200


class Levels(Balls):
    """Each result is a ball like any other, so a step that has no rule here merely forgets its parts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # By id, as a ball has no hash: its level, its tail, and itself, so that the id stays its own.
        self._known: dict[int, tuple[Any, Any, Any]] = {}

    def _parts(self, a: Any) -> tuple[Any, Any]:
        return self._known[id(a)][:2] if id(a) in self._known else (a, arb(0)) if a.is_exact() else (arb(0), a)

    def _joined(self, level: Any, tail: Any, plain: Number) -> Number:
        """`plain` is the same number, worked out whole."""
        if not (level.is_exact() and tail.is_finite()):
            return plain
        whole = _closer(plain, level + tail)
        if abs(tail) < abs(level):
            self._known[id(whole)] = level, tail, whole
        return whole

    def add(self, a: Number, b: Number) -> Number:
        if type(plain := super().add(a, b)) is not arb:
            return plain
        (first, first_tail), (second, second_tail) = self._parts(a), self._parts(b)
        return self._joined(first + second, first_tail + second_tail, plain)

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

    def abs(self, a: Number) -> Number:
        return a if a > 0 else self.neg(a) if a < 0 else abs(a)

    def min(self, a: Number, b: Number) -> Number:
        return super().min(a, b) if (side := self._side(a, b)) is None else a if side < 0 else b

    def pow(self, a: Number, b: Number) -> Number:
        if not self._has_a_level(a, b, plain := super().pow(a, b)) or self._parts(a)[0] != 1:
            return plain
        return self._joined(arb(1), ball_expm1(b * self._parts(a)[1].log1p()), plain)

    def _compared(self, a: Number, b: Number, below: bool, tie: bool, above: bool) -> bool | None:
        if (side := self._side(a, b)) is None:
            return super()._compared(a, b, below, tie, above)
        return below if side < 0 else above

    def _side(self, a: Number, b: Number) -> int | None:
        """The sign of a - b, where a level helps to tell that they differ."""
        return (sign(self.sub(a, b)) or None) if self._has_a_level(a, b) else None

    def _has_a_level(self, *numbers: Number) -> bool:
        return all(type(x) is arb for x in numbers) and any(id(x) in self._known for x in numbers)

    def function(self, op: str, a: Number) -> Number:
        plain, record = super().function(op, a), FUNCTIONS[op]
        if type(a) is not arb:
            return plain
        level, tail = self._parts(a)
        if (op, level) in (("log1p", -1), ("log", 1)) and id(a) in self._known:
            return _closer(plain, super().function("log" if op == "log1p" else "log1p", tail))
        if type(plain) is not arb:
            return plain
        if op == "sqrt" and level > 0:
            return self._joined(level.sqrt(), tail / (level.sqrt() + plain), plain)
        if op == "exp" and abs(a) < 1:
            return self._joined(arb(1), ball_expm1(a), plain)
        end = record.range[(a > 0) == (record.shape == "rises")]
        if record.tail is None or math.isinf(end) or not abs(a) > _LEVELLED_OFF:
            return plain
        if (tail := plain - end).rel_accuracy_bits() < min(ctx.prec / 2, _TAIL_BITS):
            octaves = float(abs(a).upper().log_base(2))  # A Gaussian's tail loses twice as many bits.
            with working_with(round(min(ctx.prec, _TAIL_BITS + 2 * octaves))):
                tail = record.tail(abs(a)) * (-1 if end == record.range[1] else 1)
        return self._joined(arb(end), tail, plain)


def _closer(first: Number, second: Number) -> Number:
    """Of two answers for one number."""
    if type(first) is type(second) is arb:
        return min(first, second, key=arb.rad)
    return second if first is None else first
