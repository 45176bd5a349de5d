"""Poles that cancel. X - Y and Y - X are both +0, so the steps may meet signs that no approach to the point has."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import copy

from flint import arb

from opreg.formula.nodes import Node
from opreg.numerics.approach import Approach
from opreg.numerics.balls import INDETERMINATE, OUTSIDE, sign
from opreg.numerics.settling import Row, program, spread


class Poles(Approach):
    def without_false_poles(self, root: Node, row: Row, steps: Mapping[Node, Row]) -> Row:
        """With the limit instead, where it is the same from all sides."""
        if self.has_nan or self._can_be_approached(self._zero_divisors(root, steps)):
            return row
        blind = copy(self)
        blind.doubts_poles, blind.may_be_at_a_kink = True, False
        (there,), known = blind.settled((root,))
        if not any(are_open := [value is None or value is INDETERMINATE for value in there]):
            return row
        limits = blind._limits(root, self._tests(known))
        return [new if is_open and new is not None else old for old, new, is_open in zip(row, limits, are_open)]

    def _zero_divisors(self, root: Node, steps: Mapping[Node, Row]) -> dict[Node, list[float]]:
        """For each column the sign of its zero in floating point, or 0 where it makes no pole."""
        signs = {}
        for found in program((root,)):
            if found.op in ("div", "pow") and float in map(type, steps[found]):
                divisor = found.args[found.op == "div"]
                pairs = zip(*(spread(steps[x], self.length) for x in (divisor, found)))
                if any(are_poles := [type(x) is arb and x.is_zero() and y in (-math.inf, math.inf) for x, y in pairs]):
                    zeros = zip(self._stepwise(divisor), are_poles)
                    signs[divisor] = [math.copysign(is_pole, 1 if zero else zero) for zero, is_pole in zeros]
        return signs

    def _can_be_approached(self, signs: Mapping[Node, list[float]]) -> bool:
        def has_them(rows: list[Row]) -> bool:
            pairs = (pair for row, own in zip(rows, signs.values()) for pair in zip(row, own) if pair[1])
            return not any(end is OUTSIDE or (type(end) is arb and sign(end) == -side) for end, side in pairs)

        moving = {leaf: [True] * len(self.leaves[leaf]) for leaf in program(tuple(signs)) if leaf in self.leaves}
        inverses = [1 / divisor for divisor in signs]  # A tiny number counts as settled before its sign is known.
        return not signs or any(has_them(self._beside(inverses, way, {})) for way in self._ways(moving))
