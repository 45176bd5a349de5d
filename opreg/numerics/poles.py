"""Poles that cancel in a sum. X - Y and Y - X are both +0, so its steps may give inf + inf where it has a limit."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from copy import copy

from flint import arb

from opreg.formula.nodes import Node
from opreg.numerics.approach import FURTHER, OCTAVES, Approach
from opreg.numerics.balls import INDETERMINATE, Number
from opreg.numerics.settling import Row, program, spread

_SUMS = ("add", "sub", "fma", "row_sum")
_ORDINARY = 0.61  # for a 0 or an infinity, which would hide the poles that it multiplies


class Poles(Approach):
    def without_false_poles(self, root: Node, row: Row, steps: Mapping[Node, Row]) -> Row:
        """With the limit instead. One divisor cannot contradict itself, nor can inputs, whose zeros have signs."""
        divisors = _zero_divisors(root, steps)
        if self.has_nan or len(divisors) < 2 or not any(x.args for x in divisors):
            return row
        moving = self.leaves.keys() & program(divisors)
        if not self._ordinary_but_for(moving)._has_a_false_infinity(root, moving):
            return row
        blind = copy(self)
        blind.doubts_poles, blind.may_be_at_a_kink = True, False
        (there,), known = blind.settled((root,))
        if not any(are_open := [value is None or value is INDETERMINATE for value in there]):
            return row
        limits = blind._limits(root, self._tests(known))
        return [new if is_open and new is not None else old for old, new, is_open in zip(row, limits, are_open)]

    def _ordinary_but_for(self, kept: Collection[Node]) -> Poles:
        leaves = {
            leaf: [x if leaf in kept or 0 < abs(x) < math.inf else _ORDINARY for x in row]
            for leaf, row in self.leaves.items()
        }
        return Poles(leaves, [True] * self.length, self.arguments, self.precision, False, None)

    def _has_a_false_infinity(self, root: Node, moving: Collection[Node]) -> bool:
        """Whether a sum is infinite at the point, but settles down on a way there."""
        _, steps = self.settled((root,))
        sums = tuple(x for x in program((root,)) if x.op in _SUMS and any(map(_is_infinite, steps[x])))
        octaves = OCTAVES[self.precision.name]
        for way in self._ways({x: [True] * len(row) for x, row in self.leaves.items() if x in moving}) if sums else ():
            for total, near in zip(sums, self.settled(sums, way, octaves)[0]):
                at = spread(steps[total], self.length)
                if columns := [n for n, x in enumerate(near) if _is_infinite(at[n]) and not self._is_lost(x)]:
                    (nearer,), _ = self.settled((total,), way, round(octaves * FURTHER))
                    if any(self._agree(near[n], nearer[n]) for n in columns):
                        return True
        return False


def _is_infinite(value: Number) -> bool:
    return type(value) is float and math.isinf(value)


def _zero_divisors(root: Node, steps: Mapping[Node, Row]) -> tuple[Node, ...]:
    poles = (x for x in program((root,)) if x.op in ("div", "pow") and float in map(type, steps[x]))
    divisors = dict.fromkeys(x.args[x.op == "div"] for x in poles)
    return tuple(x for x in divisors if any(type(value) is arb and value.is_zero() for value in steps[x]))
