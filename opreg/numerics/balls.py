"""Each operation of the language in Arb's ball arithmetic, with infinities and NaN beside it.

A number is a finite ball, an infinite or NaN float, or None where more digits may tell. So is a condition, or a bool.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
from flint import arb, ctx

from opreg.base.forking import new_lock
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, EULER, PI

Number = Any
OUTSIDE, INDETERMINATE = float("nan"), float("nan")  # of a function's domain; and 0 / 0 or its like, told by identity
_MAX_MULTIPLIED = 2**32  # A higher power goes by the logarithm.
_HUGE = 2**64  # Where Arb gives up on a function of more than this, it has overflowed every type.
_using_arb = new_lock(delays_fork=True)  # Its precision belongs to the whole process.


@contextmanager
def working_with(bits: int, terms: int = 0) -> Iterator[None]:
    with _using_arb:
        before = ctx.prec, ctx.cap
        ctx.prec, ctx.cap = bits, terms or ctx.cap
        try:
            yield
        finally:
            ctx.prec, ctx.cap = before


def binary(number: float) -> Number:
    """An element of a tensor."""
    return arb(number) if math.isfinite(number) else OUTSIDE if number != number else number


def decimal(number: float) -> Number:
    """A constant or an argument, which means what was typed."""
    if not math.isfinite(number) or (number % 1 == 0 and abs(number) < 2**53):
        return binary(number)
    named = arb.pi() if abs(number) == PI.value else arb.const_e() if abs(number) == EULER.value else None
    return arb(repr(number)) if named is None else named if number > 0 else -named


def sign(a: Number) -> int | None:
    return 1 if a > 0 else -1 if a < 0 else 0 if a == 0 else None


class Balls:
    """With `is_last`, no more digits are coming: what cannot be told from a tie is one, and what overflows is infinite.

    `is_limit` says that inputs are infinite, so that a tie may hide which side it is reached from.
    `zeros_are_flat` is for a slope at a point in general position. What is 0 there is so all around it, and no
    infinite slope further out in the chain rule changes that. With `is_row`, the terms that cancel to that 0 are in
    different sums, so each is divided by it alone. With `doubts_poles`, a division by 0 has no value.
    """

    def __init__(
        self,
        is_last: bool,
        is_limit: bool,
        zeros_are_flat: bool = False,
        is_row: bool = False,
        doubts_powers: bool = False,
        doubts_poles: bool = False,
    ) -> None:
        self.is_last, self.is_limit, self.zeros_are_flat, self.is_row = is_last, is_limit, zeros_are_flat, is_row
        self.has_met_infinity = is_limit  # Until then, one stands for a real number that is too large.
        self.doubts_powers, self.doubts_poles = doubts_powers, doubts_poles

    def rule(self, op: str) -> Callable[..., Number]:
        if op in _TAKING_ANYTHING:
            return getattr(self, f"_{op}")
        plain = _passing_on(partial(self.function, op) if op in FUNCTIONS else getattr(self, op))
        return partial(self._keeping_zeros, op, plain) if self.zeros_are_flat else plain

    def _keeping_zeros(self, op: str, plain: Callable[..., Number], *args: Number) -> Number:
        """A root of what no digit tells from 0 is negligible, and so is its slope. A logarithm's is not."""
        zeroed = [arb(0) if self.is_last and type(x) is arb and x.contains(0) else x for x in args]
        if op in ("sqrt", "cbrt") or (op == "pow" and type(args[1]) is arb and not args[1].is_integer()):
            return arb(0) if self.is_row and zeroed[0] == 0 else plain(zeroed[0], *args[1:])
        if self.is_row and op == "div" and args[1] == 0:
            return arb(0)
        found = plain(*args)
        if op not in ("mul", "div") or (found is not None and found is not INDETERMINATE):
            return found
        is_singular = found is INDETERMINATE or float in map(type, args) or (op == "div" and args[1] == 0)
        return arb(0) if is_singular and any(x == 0 for x in zeroed[: 2 if op == "mul" else 1]) else found

    def add(self, a: Number, b: Number) -> Number:
        if type(a) is type(b):
            return INDETERMINATE if type(a) is float and a != b else a + b
        return a if type(a) is float else b

    def sub(self, a: Number, b: Number) -> Number:
        return self.add(a, self.neg(b))

    def neg(self, a: Number) -> Number:
        return -a

    def abs(self, a: Number) -> Number:
        return abs(a)

    def mul(self, a: Number, b: Number) -> Number:
        if type(a) is type(b):
            return a * b
        first, second = sign(a), sign(b)
        if first is None or second is None:
            return INDETERMINATE if self.is_last and self.is_row and self.has_met_infinity else None
        return first * second * math.inf if first * second else INDETERMINATE if self.has_met_infinity else arb(0)

    def div(self, a: Number, b: Number) -> Number:
        """A division by 0 takes it for +0."""
        if type(b) is float:
            return INDETERMINATE if type(a) is float else arb(0)
        if b.is_zero():
            self.has_met_infinity = True
            return INDETERMINATE if self.doubts_poles else self.mul(a, math.inf)
        if self.is_last and self.is_row and sign(b) is None and not sign(a):
            return INDETERMINATE  # More digits would not help, so the row's steps may not stand in.
        return None if sign(b) is None else self.mul(a, b) if type(a) is float else a / b

    def fma(self, a: Number, b: Number, c: Number) -> Number:
        return _passing_on(self.add)(self.rule("mul")(a, b), c)

    def hypot(self, a: Number, b: Number) -> Number:
        return math.inf if float in (type(a), type(b)) else (a * a + b * b).nonnegative_part().sqrt()

    def min(self, a: Number, b: Number) -> Number:
        return a if a < b else b if b < a or type(a) is float else a.min(b)

    def max(self, a: Number, b: Number) -> Number:
        return self.neg(self.min(self.neg(a), self.neg(b)))

    def pow(self, a: Number, b: Number) -> Number:
        whole = _nearest_whole(b) if type(b) is not float and (b.is_exact() or self.is_last) else None
        if whole == 0 and self.doubts_powers and self.has_met_infinity and (type(a) is float or a == 0):
            return INDETERMINATE  # As in (1 + exp(X))**(1 / X). Without an infinity about, 0**0 is 1.
        if whole == 0 or (type(a) is not float and a == 1 and type(b) is not float):
            return arb(1)
        if whole is not None and type(a) is not float and abs(whole) < _MAX_MULTIPLIED:
            # Arb has no power of a ball whose middle is 0.
            power = a ** abs(whole) if a.mid() != 0 or a.is_exact() else a.rad() ** abs(whole) * arb(0, 1)
            return power if whole > 0 else _passing_on(self.div)(arb(1), power)
        if whole is None and a < 0:
            return None if type(b) is not float and b.contains_integer() else OUTSIDE
        if sign(a) is None:
            return abs(a).upper() ** b * arb(0, 1) if self.is_last and type(b) is not float and b > 0 else None
        size = self.rule("exp")(self.rule("mul")(b, self.function("log", abs(a))))
        return self.rule("neg")(size) if a < 0 and whole is not None and whole % 2 else size

    def function(self, op: str, a: Number) -> Number:
        record = FUNCTIONS[op]
        low, high = record.domain
        if a < low or a > high:
            return OUTSIDE
        if type(a) is float:
            return _at_infinity(op, a)
        if a == low and math.isinf(edge := _in_numpy(op, low)):
            self.has_met_infinity = True
            return edge
        apply = record.ball if callable(record.ball) else getattr(arb, op)
        found = apply(a)
        if record.shape == "steps" and not found.is_exact() and self.is_last:
            return apply(arb(tie) / 2) if (tie := _nearest_whole(2 * a)) is not None else found
        if found.is_finite() and (record.shape == "waves" or found.rel_accuracy_bits() > 0 or a.is_exact()):
            return found
        return self._from_ends(op, apply, a, found)

    def _from_ends(self, op: str, apply: Callable[[Any], Any], a: Any, found: Any) -> Number:
        """Arb bounds a function loosely over a wide ball, as that of a huge operand is."""
        record, ends = FUNCTIONS[op], [a.lower(), a.upper()]
        if self.is_last and record.shape != "waves":
            ends = [end.max(record.domain[0]).min(record.domain[1]).mid() if op in _CLOSED else end for end in ends]
        if record.shape == "waves" or (record.shape in ("peak", "valley") and sign(a) is None):
            return found if found.is_finite() else None
        values = [apply(end) for end in ends]
        if all(value.is_finite() for value in values):
            return values[0].union(values[1])
        grows = self.is_last and abs(a) > _HUGE and math.isinf(far := _in_numpy(op, (sign(a) or 0) * math.inf))
        return far if grows else None

    def row(self, op: str, terms: Sequence[Number]) -> Number:
        return reduce(self.rule({"row_sum": "add", "row_max": "max", "row_min": "min"}[op]), terms)

    def _compared(self, a: Number, b: Number, below: bool, tie: bool, above: bool) -> bool | None:
        if a is None or b is None or a is INDETERMINATE or b is INDETERMINATE:
            return None
        if a is OUTSIDE or b is OUTSIDE:
            return below and above
        if a < b or b < a:
            return below if a < b else above
        is_tie = a == b or self.is_last
        return tie if is_tie and (type(a) is float or not self.is_limit) else None

    def _lt(self, a: Number, b: Number) -> bool | None:
        return self._compared(a, b, True, False, False)

    def _le(self, a: Number, b: Number) -> bool | None:
        return self._compared(a, b, True, True, False)

    def _eq(self, a: Number, b: Number) -> bool | None:
        return self._compared(a, b, False, True, False)

    def _ne(self, a: Number, b: Number) -> bool | None:
        return self._compared(a, b, True, False, True)

    def _signbit(self, a: Number) -> bool | None:
        return self._lt(a, arb(0))

    def _and(self, a: bool | None, b: bool | None) -> bool | None:
        return False if a is False or b is False else a and b

    def _or(self, a: bool | None, b: bool | None) -> bool | None:
        return self._not(self._and(self._not(a), self._not(b)))

    def _not(self, a: bool | None) -> bool | None:
        return None if a is None else not a

    def _select(self, condition: bool | None, a: Number, b: Number) -> Number:
        if condition is not None:
            return a if condition else b
        # With the last digits, a comparison would take a wide ball for a tie.
        return a.union(b) if type(a) is type(b) is arb and (a.overlaps(b) or not self.is_last) else None

    _rarely = _select

    def _unmarked(self, a: Number) -> Number:
        return a

    _stop_gradient = _as_written = _stored = _unmarked


_TAKING_ANYTHING = CONDITIONS | {"select", "rarely", "stop_gradient", "as_written", "stored"}
_CLOSED = ("sqrt", "asin", "acos", "acosh")  # They have a value at the edge of their domain.


def _passing_on(rule: Callable[..., Number]) -> Callable[..., Number]:
    """Gives the rule only operands that are known and not NaN."""

    def apply(*args: Number) -> Number:
        for arg in args:
            if type(arg) is not arb and (arg is None or arg != arg):
                return next(odd for odd in (OUTSIDE, INDETERMINATE, None) if any(each is odd for each in args))
        return rule(*args)

    return apply


def _in_numpy(op: str, number: float) -> float:
    with np.errstate(all="ignore"):
        return float(FUNCTIONS[op].numpy(np.float64(number)))


def _at_infinity(op: str, a: float) -> Number:
    if FUNCTIONS[op].shape == "waves":
        return INDETERMINATE if op == "tan" else arb(0, 1)
    return arb.pi() / math.copysign(2, a) if op == "atan" else binary(_in_numpy(op, a))


def _nearest_whole(a: Any) -> Any:
    """The one whole number in a ball, if it is short enough to be written out."""
    if not abs(a) < arb(2) ** ctx.prec:
        return None
    # Asked about the ball itself, Arb ends the process if its middle or its radius is as small as exp(-1e19).
    whole = a.mid() if a.mid().is_integer() else (a.mid() + 0.5).mid().floor()
    return whole.unique_fmpz() if a.contains(whole) and not (a.contains(whole - 1) or a.contains(whole + 1)) else None
