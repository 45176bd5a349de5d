"""A definition in Arb, at a point or a step from it. Digits are added until the result is settled."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import compress, count
from typing import Any

import numpy as np
from flint import arb

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import COMPARISONS, ROW_REDUCTIONS, Node, is_nan_test, rewrite, walk
from opreg.numerics.balls import Balls, Number, binary, decimal, working_with
from opreg.numerics.levels import Levels
from opreg.numerics.precision import Precision

# The last is enough for the square of the largest float64 to cancel down to the smallest, in a limit.
BITS = (128, 640, 3200, 12_800)
_SETTLED_BITS = 58

Row = list[Number]  # one number for each column, or one for all
Point = Mapping[Node, Row]


@lru_cache(maxsize=512)
def program(roots: tuple[Node, ...]) -> list[Node]:
    return walk(roots)


@lru_cache(maxsize=512)
def _with_positive_roots(root: Node) -> Node:
    """In floating point the root of -0 is -0, a side from which no root comes."""
    return rewrite([root], lambda found: abs(found) if found.op == "sqrt" else None)[0]


@lru_cache(maxsize=4096)
def racing_leaves(test: Node) -> list[Node]:
    """Those that both sides of a comparison read. Where one makes both infinite, their rates decide."""
    if test.op not in COMPARISONS or is_nan_test(test):
        return []
    first, second = (set(walk([side])) for side in test.args)
    has_rates = any(found.op in ("add", "sub", "mul", "div", "pow", *FUNCTIONS) for found in first ^ second)
    return [found for found in first & second if found.op == "var" and has_rates]


class Settling:
    """Each leaf has a number for each column, or one for all. Only the `wanted` columns are settled."""

    def __init__(
        self,
        leaves: Mapping[Node, Sequence[float]],
        wanted: Sequence[bool],
        arguments: Collection[Node],
        precision: Precision,
        is_slope: bool,
        by: Node | None,
    ) -> None:
        self.leaves, self.length, self.by = leaves, len(wanted), by
        self._open: Row = [None if is_wanted else arb(0) for is_wanted in wanted]
        self.arguments, self.precision, self.is_slope = arguments, precision, is_slope
        self.own = {by} if by else leaves.keys() - arguments  # what it may be a slope by
        numbers = [x for row in leaves.values() for x in row]
        self.has_nan, self.has_infinity = any(x != x for x in numbers), any(map(math.isinf, numbers))
        self.may_be_at_a_kink = is_slope and self.length == 1 and not self.has_infinity
        self.doubts_poles = False

    def _point(self, moves: Mapping[Node, Sequence[float]], octaves: int) -> Point:
        """A leaf that moves does so by a tiny part of itself, or from 0, or from infinity to a huge number."""
        point, scale = {}, arb(2) ** octaves
        for leaf, row in self.leaves.items():
            is_constant = leaf not in moves and row.count(row[0]) == len(row)  # as a row of padding is
            point[leaf] = list(map(decimal if leaf in self.arguments else binary, row[:1] if is_constant else row))
            for column, move in enumerate(moves.get(leaf, ())):
                if math.isinf(x := row[column]):
                    point[leaf][column] = (scale + 1) * math.copysign(move, x)  # not whole, for sin(pi * X)
                elif move:
                    point[leaf][column] += arb(abs(x) or 1) * move / scale
        return point

    def _attempt(
        self, roots: tuple[Node, ...], point: Point, balls: Balls, fixed: Mapping[Node, Row]
    ) -> dict[Node, Row]:
        values, rules = dict(point), dict[str, Any]()
        balls.has_met_infinity |= self.has_infinity
        for found in program(roots):
            op = found.op
            if op in ("const", "truth"):
                values[found] = [decimal(found.value) if op == "const" else found.value]
                balls.has_met_infinity |= math.isinf(found.value)
            elif op == "column":
                values[found] = list(map(arb, range(self.length)))
            elif op in ROW_REDUCTIONS:
                values[found] = [balls.row(op, spread(values[found.args[0]], self.length))]
            elif found.args:
                rule, args = rules.get(op) or rules.setdefault(op, balls.rule(op)), [values[x] for x in found.args]
                size = self.length if self.length > 1 and any(len(arg) > 1 for arg in args) else 1
                values[found] = list(map(rule, *(args if size == 1 else [spread(arg, size) for arg in args])))
                if op in ("div", "pow", "signbit"):
                    self._mind_negative_zeros(found, values)
                elif balls.is_limit and (ends := self._ends_of_race(found)):
                    sides = zip(values[found], *(spread(arg, size) for arg in args))
                    values[found] = [None if a in ends and a == b else verdict for verdict, a, b in sides]
            if found in fixed:
                pairs = zip(spread(fixed[found], self.length), spread(values[found], self.length))
                values[found] = [new if old is None else old for old, new in pairs]
        return values

    def _ends_of_race(self, test: Node) -> tuple[float, ...]:
        """The infinities at which its sides are not tied. In a row -inf is a mask, and the largest are all equal."""
        inputs = [leaf for leaf in racing_leaves(test) if leaf not in self.arguments]
        if not any(math.isinf(x) for leaf in inputs for x in self.leaves[leaf]):
            return ()
        is_ranking = any(found.op in ("row_max", "row_min") for found in program((test,)))
        return (math.inf, -math.inf) if self.length == 1 else () if is_ranking else (math.inf,)

    def _mind_negative_zeros(self, found: Node, values: dict[Node, Row]) -> None:
        """The reals have one zero. Where its sign matters, it is that of the steps in floating point."""
        signed, row = found.args[found.op == "div"], spread(values[found], self.length)
        are_zero = spread([type(x) is arb and x.is_zero() for x in values[signed]], self.length)
        zeros = compress(count(), are_zero)
        poles = [column for column in zeros if found.op == "signbit" or row[column] in (-math.inf, math.inf)]
        if not poles:
            return
        values[found] = row
        steps, operands = self._stepwise(1 / signed if found.op != "pow" else found), self._stepwise(signed)
        for column in poles:
            if steps[column] == -math.inf and operands[column] == 0:
                row[column] = True if found.op == "signbit" else -row[column]

    def _stepwise(self, root: Node) -> list[float]:
        leaves = {leaf: np.array(row, np.float64) for leaf, row in self.leaves.items()}
        return np.broadcast_to(
            evaluate([_with_positive_roots(root)], leaves, shape=(self.length,))[0], self.length
        ).tolist()

    def _is_settled(self, value: Number) -> bool:
        if type(value) is not arb:
            return value is not None
        is_beyond = abs(value) < self.precision.underflow * arb(0.25) or abs(value) > 2 * arb(self.precision.largest)
        return is_beyond or value.rel_accuracy_bits() >= _SETTLED_BITS

    def _all_move(self, roots: tuple[Node, ...], moves: Mapping[Node, Sequence[float]]) -> bool:
        tensors = [leaf for leaf in program(roots) if leaf in self.leaves and leaf not in self.arguments]
        return bool(moves) and not self.has_infinity and all(all(moves.get(leaf, [0])) for leaf in tensors)

    def settled(
        self,
        roots: tuple[Node, ...],
        moves: Mapping[Node, Sequence[float]] | None = None,
        octaves: int = 0,
        fixed: Mapping[Node, Row] | None = None,
    ) -> tuple[list[Row], dict[Node, Row]]:
        """Each result from the fewest digits that settle it; and every step, from the last attempt at it."""
        results: list[Row] = [list(self._open) for _ in roots]
        is_limit, values = self.has_infinity and not moves, dict[Node, Row]()
        ladder = [bits for bits in BITS[:-1] if bits > octaves + BITS[0] or not moves] + [BITS[-1]]
        for bits in BITS[:2] if is_limit and self.length == 1 else ladder:
            with working_with(bits):
                pending = tuple(root for root, row in zip(roots, results) if any(x is None for x in row))
                if not pending:
                    break
                zeros_are_flat = self.is_slope and self._all_move(roots, moves or {})
                kind = Levels if bits > BITS[-2 if moves else 0] else Balls  # It costs more, and few need it.
                balls = kind(bits == BITS[-1], is_limit, zeros_are_flat, self.length > 1, not moves, self.doubts_poles)
                values |= self._attempt(pending, self._point(moves or {}, octaves), balls, fixed or {})
                for root, row in zip(roots, results):
                    pairs = zip(row, spread(values[root], self.length))
                    row[:] = [new if old is None and self._is_settled(new) else old for old, new in pairs]
        return results, values


def spread(row: Row, length: int) -> Row:
    return row * length if len(row) < length else row
