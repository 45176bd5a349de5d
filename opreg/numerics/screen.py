"""A guard for the usual lanes of float32 data, at a third of the cost. What it turns away goes on to `guard.py`.

float64 has 29 bits to spare, so errors can be counted coarsely and beforehand. A kernel only adds up the sizes of terms
that may cancel, and tests a few premises, which all of a gradient's results share.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, FALSE, ONE, TRUE, ZERO, Node, const, dependents, node, select, walk
from opreg.formula.simplify import rational, rounder
from opreg.numerics.precision import DOUBLE, SINGLE
from opreg.numerics.truth import exact_value

MODEST = 32  # The caller must test that each tensor is below this power of two.
# In powers of two: what an argument and a divisor are tested against; and what no product may leave untested.
_TESTED, _UNTESTED, _LEAST_NORMAL, _UNDERFLOW = 200, 450, -1000, -1070
_DIGITS, _SINGLE_DIGITS = 53, 24
_CANCELLED = 2.0**12  # An operand that must be good beside its own size may have cancelled by this factor.
_MAX_ROUNDINGS = 2.0**18  # With more, so little is left for cancellation that usual lanes would fail.
_SMALL_MOVE = 2.0**-20  # Over this distance no function's slope changes by more than `_SLACK` allows.
_SLACK = 1.01  # for that, for errors of the second order, and for the roundings of the sizes themselves
_DECAY_CONDITION = 1500  # A function that decays has underflowed before its condition number is larger.
_NEAREST_TO_ROOT = -110  # No float64 brings a logarithm or a cosine nearer to 0, short of 0 itself.
_INFINITY = const(math.inf)


class _UnscreenedError(Exception):
    pass


class _Number(NamedTuple):
    """Unless one of `doubts` holds, `value` is off by at most `roundings` of `size`, plus 2**lost."""

    value: Node
    roundings: float
    low: float  # Its size lies between these powers of two, unless it is 0.
    high: float
    doubts: tuple[Node, ...] = ()
    terms: Node | None = None  # what it would be had nothing cancelled
    lost: float = -math.inf
    is_positive: bool = False  # or 0
    is_nonzero: bool = False
    digits: int = _DIGITS

    @property
    def own_size(self) -> Node:
        return self.value if self.is_positive else rounder(abs(self.value))

    @property
    def size(self) -> Node:
        return self.terms or self.own_size

    @property
    def is_exact(self) -> bool:
        return not self.roundings and self.lost == -math.inf

    def unless(self, doubt: Node) -> _Number:
        return self._replace(doubts=_united(self.doubts, [doubt]))


class _Test(NamedTuple):
    value: Node
    doubts: tuple[Node, ...]


def _united(*doubts: Iterable[Node]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(each for group in doubts for each in group))


def _any(doubts: Iterable[Node]) -> Node:
    return reduce(lambda a, b: rounder(a | b), doubts, FALSE)


def _in_range(a: _Number) -> _Number:
    """Of a step whose operands were. With no doubt, it is finite."""
    if a.high > _UNTESTED:
        a = a.unless(~(a.size < 2.0**_TESTED))._replace(high=_TESTED)
    if a.low < _LEAST_NORMAL:
        a = a._replace(low=_UNDERFLOW - _DIGITS, lost=max(a.lost, _UNDERFLOW) + 1, is_nonzero=False)
    if a.roundings > _MAX_ROUNDINGS or a.lost > -_TESTED:
        raise _UnscreenedError
    return a


def _relative(a: _Number, needs_nonzero: bool = False) -> _Number:
    """With an error that is small beside its own size, so that its sign is right."""
    if a.terms:
        a = a.unless(a.terms > _CANCELLED * a.own_size)._replace(terms=None, roundings=a.roundings * _CANCELLED)
    if a.lost > -math.inf or (needs_nonzero and not (a.is_nonzero and a.low >= -_TESTED)):
        if a.lost > -_TESTED - _DIGITS:
            raise _UnscreenedError
        a = a.unless(a.own_size < 2.0**-_TESTED)
        a = a._replace(roundings=a.roundings + 1, low=-_TESTED, lost=-math.inf, is_nonzero=True)
    return _in_range(a)


def _negated(a: _Number) -> _Number:
    return a._replace(value=rounder(-a.value), is_positive=False)


def _add(a: _Number, b: _Number, op: str = "add") -> _Number:
    are_positive = op == "add" and a.is_positive and b.is_positive
    keeps_digits = (are_positive and not a.terms and not b.terms) or not (a.roundings or b.roundings)
    floors = [each.low for each in (a, b) if each.is_nonzero and are_positive]
    return _Number(
        node(op, a.value, b.value),
        max(a.roundings, b.roundings) + 1,
        max(floors, default=min(a.low, b.low) - _DIGITS),
        max(a.high, b.high) + 1,
        _united(a.doubts, b.doubts),
        None if keeps_digits else rounder(a.size + b.size),
        max(a.lost, b.lost) + 1,
        are_positive,
        bool(floors),
    )


def _multiply(a: _Number, b: _Number) -> _Number:
    digits = a.digits + b.digits - (1 in (a.digits, b.digits))
    return _Number(
        a.value * b.value,
        a.roundings + b.roundings + (digits > _DIGITS),
        a.low + b.low,
        a.high + b.high,
        _united(a.doubts, b.doubts),
        rounder(a.size * b.size) if a.terms or b.terms else None,
        max(a.lost + b.high, b.lost + a.high, a.lost + b.lost) + 2,
        a.value is b.value or (a.is_positive and b.is_positive),
        a.is_nonzero and b.is_nonzero,
        min(digits, _DIGITS),
    )


def _divide(a: _Number, b: _Number) -> _Number:
    """By the reciprocal, which all of a gradient's quotients share."""
    b = _relative(b, needs_nonzero=True)
    b = b._replace(value=rounder(1 / b.value), roundings=b.roundings + 1, low=-b.high, high=-b.low, digits=_DIGITS)
    return b if a.value is ONE else _multiply(a, b)


def _compared(op: str, a: _Number, b: _Number) -> _Test:
    if a.is_exact and b.is_exact:
        return _Test(node(op, a.value, b.value), _united(a.doubts, b.doubts))
    gap = a if b.value is ZERO else b if a.value is ZERO else _add(a, b, "sub")
    return _Test(node(op, a.value, b.value), _relative(gap).doubts)


def _chosen(test: _Test, a: _Number, b: _Number) -> _Number:
    """The doubts of the arm that is not taken do not count."""
    common = [each for each in a.doubts if each in b.doubts]
    arms = (test.value, a), (~test.value, b)
    own = [rounder(way & _any(each for each in arm.doubts if each not in (*common, *test.doubts))) for way, arm in arms]
    return _Number(
        rounder(select(test.value, a.value, b.value)),
        max(a.roundings, b.roundings),
        min(a.low, b.low),
        max(a.high, b.high),
        _united(test.doubts, common, [each for each in own if each is not FALSE]),
        rounder(select(test.value, a.size, b.size)) if a.terms or b.terms else None,
        max(a.lost, b.lost),
        a.is_positive and b.is_positive,
        a.is_nonzero and b.is_nonzero,
        max(a.digits, b.digits),
    )


def _extreme(op: str, a: _Number, b: _Number) -> _Number:
    """Of two numbers that are good beside their own size, so is either extreme."""
    made = _chosen(_compared("lt", *((a, b) if op == "min" else (b, a))), a, b)
    if not a.terms and not b.terms:
        made = made._replace(value=node(op, a.value, b.value), doubts=_united(a.doubts, b.doubts))
    return made._replace(is_positive=made.is_positive or (op == "max" and (a.is_positive or b.is_positive)))


def _root_or_logarithm(op: str, a: _Number) -> _Number:
    a, value, error = _relative(a, needs_nonzero=op != "sqrt"), node(op, a.value), FUNCTIONS[op].error
    doubts = a.doubts if a.is_positive else a.unless(a.value < 0).doubts
    if op == "sqrt":
        return _Number(value, a.roundings + error, a.low / 2, a.high / 2, doubts, None, a.lost, True, a.is_nonzero)
    terms = abs(value) + 2 if a.roundings else None  # A relative error of the operand is an absolute one here.
    return _Number(value, max(a.roundings, error), _NEAREST_TO_ROOT, math.log2(_UNTESTED) + 2, doubts, terms)


def _function(op: str, a: _Number) -> _Number:
    if op in ("sqrt", "log", "log2"):
        return _root_or_logarithm(op, a)
    record, value = FUNCTIONS[op], node(op, a.value)
    is_log1p = op == "log1p" and a.is_positive
    if (record.domain[0] > -math.inf and not is_log1p) or record.shape == "steps" or op in ("tan", "cbrt"):
        raise _UnscreenedError
    decays, moved, terms = record.range[0] == 0, a.roundings + record.drift, None
    condition = min(record.condition, record.condition_above_zero if a.is_positive else math.inf)
    is_tame, condition = condition < math.inf, min(condition, _DECAY_CONDITION if decays else math.inf)
    is_positive = record.range[0] >= 0 or (a.is_positive and is_tame and record.shape == "rises")
    if not moved or (not a.terms and condition < math.inf):
        roundings = record.error + (moved and moved * condition)
    else:
        steepness = record.steepness(a.value, value) if record.steepness else abs(record.slope_at(a.value, value))
        roundings, terms = max(record.error, moved), rounder(abs(value)) + rounder(a.size * steepness)
        a = a.unless(a.size > _SMALL_MOVE / (moved * DOUBLE.rounding))
    high = max(a.high, 0) + 1 if is_tame or op == "softplus" else math.inf
    high = min(high, math.log2(max(map(abs, record.range)))) + 1 + (max(a.high, 0) + 1 if terms else 0)
    low = -math.inf if decays else min(a.low, _NEAREST_TO_ROOT) - 1
    made = _in_range(_Number(value, roundings, low, high, a.doubts, terms, is_positive=is_positive))
    # No slope is above four times the larger of the value and 1. One that has underflowed is missing from the terms.
    lost = max(a.lost + made.high + 2, made.lost + (max(a.high, 0) if terms else 0))
    return made._replace(lost=lost)


def _constant(found: Node) -> _Number:
    value, exact = exact_value(found), rational(found)
    if value == 0 and exact == 0:
        return _Number(const(value), 0, 0, 0, is_positive=True, digits=1)
    if not 2.0**-_TESTED < abs(value) < 2.0**_TESTED:
        raise _UnscreenedError
    octave, numerator = math.log2(abs(value)), abs(Fraction(value).numerator)
    digits = (numerator // (numerator & -numerator)).bit_length()
    roundings = float(Fraction(value) != exact)
    return _Number(const(value), roundings, octave, octave, is_positive=value > 0, is_nonzero=True, digits=digits)


def _leaf(found: Node, is_argument: bool) -> _Number:
    if not is_argument:
        return _Number(found, 0, math.log2(SINGLE.underflow), MODEST, digits=_SINGLE_DIGITS)
    is_modest = (abs(found) > 2.0**-MODEST) & (abs(found) < 2.0**MODEST)
    return _Number(found, 1, -MODEST, MODEST, (~is_modest,), is_nonzero=True)


def _step(found: Node, numbers: list[_Number], tests: list[_Test]) -> _Number | _Test:
    """An infinite operand is not among `numbers`."""
    match found.op, numbers:
        case "lt", [a] if found.args[1] is _INFINITY:
            return _Test(TRUE, a.doubts)
        case _ if _INFINITY in found.args:
            raise _UnscreenedError
        case "and" | "or" | "not", _:
            return _Test(node(found.op, *(each.value for each in tests)), _united(*(each.doubts for each in tests)))
        case "lt" | "le" | "eq" | "ne", [a, b]:
            return _Test(node(found.op, a.value, a.value), a.doubts) if a is b else _compared(found.op, a, b)
        case "select", [a, b]:
            return _chosen(tests[0], a, b)
        case "neg", [a]:
            return _negated(a)
        case "abs", [a]:
            return a._replace(value=a.own_size, is_positive=True)
        case "add" | "sub", [a, b]:
            return _in_range(_add(a, b, found.op))
        case "mul" | "div", [a, b]:
            return _in_range((_multiply if found.op == "mul" else _divide)(a, b))
        case "min" | "max", [a, b]:
            return _extreme(found.op, a, b)
        case op, [a] if op in FUNCTIONS:
            return _in_range(_function(op, a))
    raise _UnscreenedError


def screened(root: Node, arguments: Collection[Node], tolerance: float, negligible: float) -> tuple[Node, Node] | None:
    """Its steps in float64, and where their relative error may be above `tolerance`; None if this cannot tell."""
    varying = dependents([root], [found for found in walk([root]) if found.op == "var"])
    numbers, tests = dict[Node, _Number](), dict[Node, _Test]()
    try:
        for found in walk([root], lambda found: found not in varying):
            if found is _INFINITY and found is not root:
                continue
            if found not in varying and found.op in CONDITIONS:
                tests[found] = _Test(TRUE if exact_value(found) else FALSE, ())
            elif found not in varying or not found.args:
                numbers[found] = _leaf(found, found in arguments) if found in varying else _constant(found)
            else:
                given = [numbers[x] for x in found.args if x in numbers], [tests[x] for x in found.args if x in tests]
                if isinstance(made := _step(found, *given), _Test):
                    tests[found] = made
                else:
                    numbers[found] = made
    except _UnscreenedError:
        return None
    result, share = numbers[root], _SLACK * DOUBLE.rounding / tolerance
    if result.terms:
        result = result.unless(result.terms * (result.roundings * share) > result.own_size + negligible / tolerance)
    return result.value, _any(result.doubts)
