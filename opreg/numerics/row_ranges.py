"""Row formulas of narrower data in which nothing leaves the range of float64, while a row's own numbers are modest."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from opreg.formula.bounds import is_positive
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    node,
    read_where,
    walk,
)
from opreg.formula.simplify import rounder
from opreg.numerics.conditions import Conditions
from opreg.numerics.precision import Precision

LENGTH_OCTAVES = 40  # No row is longer than this power of two.
_MODEST_OCTAVES = (240, 120, 60, 40)  # The largest that will do is taken.
_HIGHEST, _UNDERFLOW, _DIGITS = 1020, -1074, 53
_LOGARITHM_OCTAVES = 10


class _UnknownError(Exception):
    pass


class _Size(NamedTuple):
    """Powers of two: below its size unless that is 0, above it, and above its error from underflows."""

    low: float
    high: float
    lost: float = -math.inf


class _Sizes:
    """`doubts` are tests, each with the number in `shared` that it is of. They cost a row nothing."""

    def __init__(self, held: _Size, shared: Collection[Node], modest: float, conditions: Conditions) -> None:
        self._held, self._shared, self._modest, self._conditions = held, shared, modest, conditions
        self.may_vanish = False
        self._found: dict[Node, _Size] = {}
        self.doubts: dict[Node, Node] = {}

    def of(self, root: Node) -> _Size:
        for found in walk([root]):
            if found.op not in CONDITIONS:
                size = self._step(found)
                if size.low < _UNDERFLOW + _DIGITS and found.args:
                    size = size._replace(low=_UNDERFLOW, lost=max(size.lost, _UNDERFLOW) + 1)
                if size.high > self._modest and found in self._shared:
                    self.doubts[~(abs(found) < 2.0**self._modest)] = found
                    size = size._replace(high=self._modest)
                if size.high > _HIGHEST:
                    raise _UnknownError
                self._found[found] = size
            elif any(self._found[arg].lost > -math.inf for arg in found.args if arg in self._found):
                raise _UnknownError
        return self._found[root]

    def _not_tiny(self, found: Node, numerator: Node | None = None) -> _Size:
        size = self._found[found]
        if (found.op == "const" and found.value) or found is node("row_sum", ONE):
            return size
        if found.op == "var" and found not in self._shared and numerator and found not in walk([numerator]):
            self.doubts[node("eq", found, 0)], self.may_vanish = found, True
            return size
        if found not in self._shared or size.lost > -self._modest - _DIGITS:
            raise _UnknownError
        if not self._has_a_floor(found):
            self.doubts[abs(found) < 2.0**-self._modest], self.may_vanish = found, True
        return _Size(-self._modest, size.high)

    def _has_a_floor(self, found: Node) -> bool:
        """As a sum of squares has with an epsilon."""
        if self._conditions.is_uniform(found):
            return self._conditions.holds_as_computed(found > 2.0**-self._modest)
        if found.op in ("add", "max"):
            pairs = found.args, found.args[::-1]
            return any((found.op == "max" or is_positive(a)) and self._has_a_floor(b) for a, b in pairs)
        return found.op == "sqrt" and self._has_a_floor(found.args[0])

    def _step(self, found: Node) -> _Size:
        op = found.op
        if op == "const":
            octave = math.log2(abs(found.value)) if 0 < abs(found.value) < math.inf else 0
            return _Size(octave, octave)
        if op == "column" or found is node("row_sum", ONE):
            return _Size(0, LENGTH_OCTAVES)
        if not found.args:
            return _Size(-math.inf, math.inf) if found in self._shared else self._held
        args = [self._found[arg] for arg in found.args[op == "select" :]]
        a, b = args[0], args[-1]
        if op in ("neg", "abs", "min", "max", "select", "row_max", "row_min"):
            return _Size(min(a.low, b.low), max(a.high, b.high), max(a.lost, b.lost))
        if op in ("add", "sub", "row_sum"):
            more = LENGTH_OCTAVES if op == "row_sum" else 1
            return _Size(min(a.low, b.low) - _DIGITS, max(a.high, b.high) + more, max(a.lost, b.lost) + more)
        if op in ("mul", "div"):
            b = (
                b
                if op == "mul"
                else _Size(-(divisor := self._not_tiny(found.args[1], found.args[0])).high, -divisor.low)
            )
            return _Size(a.low + b.low, a.high + b.high, max(a.lost + b.high, b.lost + a.high) + 1)
        if op in ("sqrt", "cbrt") or (op == "pow" and found.args[1].op == "const"):
            power = {"sqrt": 1 / 2, "cbrt": 1 / 3}.get(op) or found.args[1].value
            a = self._not_tiny(found.args[0]) if power < 0 or a.lost > -math.inf else a
            return _Size(*sorted((a.low * power, a.high * power)))
        if op not in FUNCTIONS:
            raise _UnknownError
        return self._function(found, a)

    def _function(self, found: Node, a: _Size) -> _Size:
        op, (least, most) = found.op, FUNCTIONS[found.op].range
        if op in ("log", "log2"):
            self._not_tiny(found.args[0])
            return _Size(-_DIGITS, _LOGARITHM_OCTAVES)
        if op == "exp" and _is_at_most_zero(found.args[0]):
            high = 0.0
        elif op == "softplus" or (op == "log1p" and is_positive(found.args[0])):
            high = max(a.high, 0) + 1
        elif math.isfinite(least + most) and FUNCTIONS[op].domain[0] == -math.inf:
            high = math.log2(max(-least, most))
        else:
            raise _UnknownError
        return _Size(-math.inf if FUNCTIONS[op].decays else min(a.low, -2 * _DIGITS), high, a.lost + 1)


def _is_at_most_zero(found: Node) -> bool:
    if found.op == "select":
        return all(map(_is_at_most_zero, found.args[1:]))
    is_gap = found.op == "sub" and found.args[1] is node("row_max", found.args[0])
    return is_gap or found is ZERO or (found.op == "neg" and is_positive(found.args[0]))


def _unless_masked(doubts: Mapping[Node, Node], root: Node, shared: Collection[Node]) -> list[Node]:
    """A norm's slope divides by 0 only in an arm that a row of zeros does not take."""
    tests = dict(zip(doubts, doubts))
    for mask in (x for x in walk([root]) if x.op == "eq" and x.args[0] in shared and x.args[1] is ZERO):
        read = {*read_where(root, {mask: True}), *walk([mask])}
        tests |= {doubt: tests[doubt] & ~mask for doubt, number in doubts.items() if number not in read}
    return list(tests.values())


def _may_meet_a_mask(root: Node) -> bool:
    """Whether an exponential multiplies its own input. At -inf the steps give NaN, and the limit is 0."""
    bare: dict[Node, set[Node]] = {}
    raised: dict[Node, set[Node]] = {}
    for found in walk([root]):
        args = () if found.op in (*CONDITIONS, *ROW_REDUCTIONS) else found.args
        bare[found] = {found} if found.op == "var" else set().union(*map(bare.__getitem__, args))
        raised[found] = set().union(*map(raised.__getitem__, args))
        if found.op == "exp":
            bare[found], raised[found] = set(), bare[found] | raised[found]
        if found.op == "mul" and any(bare[a] & raised[b] for a, b in (args, args[::-1])):
            return True
    return False


def in_range_unless(
    root: Node, shared: Collection[Node], conditions: Conditions, precision: Precision
) -> tuple[Node, bool] | None:
    """The rows in which an overflow or an underflow may count, or None if that is too hard to tell.

    And whether data may have such rows, as one of zeros is. The other doubts are of vast numbers.
    """
    held = _Size(math.log2(precision.underflow), math.log2(precision.largest))
    for modest in _MODEST_OCTAVES:
        with suppress(_UnknownError):
            sizes = _Sizes(held, {*shared, *conditions.arguments}, modest, conditions)
            if sizes.of(root).lost < held.low - 2:
                doubts = _unless_masked(sizes.doubts, root, shared)
                doubts += [node("ne", root, root)] * (is_masked := _may_meet_a_mask(root))
                return reduce(lambda a, b: rounder(a | b), doubts, FALSE), is_masked or sizes.may_vanish
    return None
