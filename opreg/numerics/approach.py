"""Limits at a point where a definition is 0 / 0 or the like, read from its values on the ways there."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, pairwise, takewhile
from typing import Any

from flint import arb

from opreg.formula.functions import FUNCTIONS, is_stepped
from opreg.formula.nodes import CONDITIONS, Node, dependents, uses_rows, walk
from opreg.formula.ties import held_in_turn
from opreg.numerics.balls import INDETERMINATE, OUTSIDE, Number, sign
from opreg.numerics.settling import Row, Settling, program

# A limit is told from points so many octaves beyond the formula's own numbers, and then half as many again.
OCTAVES = {"float32": 320, "float64": 1200}
FURTHER, _STEPS = 1.5, 3
_ARRIVED, _MAX_SLOWNESS = 48 * math.log(2), 1e300  # A power has then fallen or risen by 48 octaves.
_TREND, _WAVING_TREND = 1.2, 1e6  # Steps that grow or shrink by this much lead to infinity or to 0.
_TURN = 1e-3  # Far more than a rounding, so ends that depend on the direction no longer agree.
_WAVE_TRIALS = 12  # A wave keeps its sign at so many unrelated points only once in 2,048 times.


@lru_cache(maxsize=512)
def _powers(root: Node) -> list[Node]:
    """But for those with a whole number for an exponent."""
    nodes = program((root,))
    after_logarithms = dependents([root], [found for found in nodes if found.op in ("log", "log1p", "log2")])
    return [
        x
        for x in nodes
        if (x.op == "exp" and x in after_logarithms)
        or (x.op == "pow" and (x.args[1].op != "const" or x.args[1].value % 1))
    ]


class Approach(Settling):
    def with_limits(self, root: Node, row: Row, steps: Mapping[Node, Row]) -> Row:
        """In the columns that have no value. `steps` are as they are at the point."""
        row, columns = list(row), [n for n, value in enumerate(row) if value is None or value is INDETERMINATE]
        if self.has_nan or not columns:
            return row
        for fixed, are_all_held in self._to_hold_still(root, steps):
            found = self._limits(root, fixed, needs_all_ways=not are_all_held)
            for n in columns:
                # A pole is not removable, and the conditions may be there to mask it.
                if are_all_held or not self._is_lost(found[n]):
                    row[n] = found[n]
            if not (columns := [n for n in columns if self._is_lost(row[n])]):
                break
        return row

    def _tests(self, steps: Mapping[Node, Row]) -> dict[Node, Row]:
        """Conditions, and roundings to whole numbers."""
        tests = {x: row for x, row in steps.items() if x.op in CONDITIONS}
        for found in () if self.has_infinity else filter(is_stepped, steps):
            tests[found] = [n if type(n) is arb and n.is_exact() else None for n in steps[found]]
        return tests

    def _to_hold_still(self, root: Node, steps: Mapping[Node, Row]) -> list[tuple[Mapping[Node, Row], bool]]:
        """The tests for each try at a limit, and whether those are all."""
        tests = self._tests(steps)
        turns = [tests.keys()] if self.is_slope or self.has_infinity else held_in_turn(root, tests)
        return [({x: tests[x] for x in held}, len(held) == len(tests)) for held in dict.fromkeys(map(frozenset, turns))]

    def _limits(self, root: Node, conditions: Mapping[Node, Row], needs_all_ways: bool = False) -> Row:
        """Only as few leaves move as will do, and the conditions stay as they are at the point itself."""
        read = [leaf for leaf in program((root,)) if leaf in self.leaves]
        shapes = {FUNCTIONS[each.op].shape for each in program((root,)) if each.op in FUNCTIONS}
        has_waves = not shapes.isdisjoint(("waves", "steps"))
        results: Row = [None] * self.length
        for chosen in self._movable(read, self._cancelling_arguments(root)):
            ways, held = list(self._ways(chosen)), self._held(conditions, chosen)
            followed = (self._followed(root, way, held, has_waves) for way in ways)
            paths = list(takewhile(lambda ends: any(end is not None for end in ends), followed))
            if len(paths) < len(ways):
                continue
            if not self.has_infinity and not all(all(map(self._agree, paths[0], ends)) for ends in paths):
                strays = [self._leaves_a_domain(root, x, held) or self._crosses_a_pole(root, x, held) for x in ways]
                paths = [[OUTSIDE] * self.length if x and not all(strays) else ends for x, ends in zip(strays, paths)]
            inside = [way for way, ends in zip(ways, paths) if not any(end is OUTSIDE for end in ends)]
            if len(inside) == 1 and sum(map(sum, chosen.values())) > 1:  # One path would agree with itself.
                paths.append(self._followed(root, _turned(inside[0]), held, has_waves))
            for column, ends in enumerate(zip(*paths)):
                defined = [end for end in ends if end is not OUTSIDE]
                is_reached = len(defined) >= (len(ends) if needs_all_ways else 1)
                if results[column] is None and is_reached and all(end is not None for end in defined):
                    is_kink = self.may_be_at_a_kink and len(chosen) == 1
                    if is_kink and all(type(end) is arb for end in defined):
                        results[column] = self._between(defined[0], defined[-1])
                    elif (is_kink and not conditions) or all(self._agree(defined[0], end) for end in defined):
                        results[column] = defined[-1]
            if all(each is not None for each in results):
                break
        if self.may_be_at_a_kink and conditions and self._is_lost(results[0]):
            free = self._limits(root, {})  # A tie's own slope may be one that no side has, as abs's is.
            return results if results[0] is not None and self._is_lost(free[0]) else free
        return results

    def _is_lost(self, value: Number) -> bool:
        return type(value) is not arb or abs(value) > self.precision.largest

    def _beside(
        self, roots: Iterable[Node], way: Mapping[Node, Sequence[float]], held: Mapping[Node, Row]
    ) -> list[Row]:
        return self.settled(tuple(roots), way, OCTAVES["float32"], held)[0]

    def _leaves_a_domain(self, root: Node, way: Mapping[Node, Sequence[float]], held: Mapping[Node, Row]) -> bool:
        """Where a comparison would hide that."""
        tests = [x for x in program((root,)) if x.op in ("lt", "le") and held.get(x, [None])[0] is None]
        compared = (side for test in tests for side in test.args)
        return self.length == 1 and any(end is OUTSIDE for (end,) in self._beside(compared, way, held))

    def _crosses_a_pole(self, root: Node, way: Mapping[Node, Sequence[float]], held: Mapping[Node, Row]) -> bool:
        """`X / W` at 0 is as it is for W above, and so is `W * softplus(X / W)`. A slope by W has both sides."""
        if self.may_be_at_a_kink and not self.own.isdisjoint(way):
            return False
        poles = [x for x in program((root,)) if x.op == "div" and any(map(math.isinf, self._stepwise(x)))]
        zeros = {x.args[1]: row for x in poles if not any(row := self._stepwise(x.args[1]))}
        sides = zip(chain(*self._beside(zeros, way, held)), chain(*zeros.values()))
        return any(type(end) is arb and end * math.copysign(1, zero) < 0 for end, zero in sides)

    def _held(self, conditions: Mapping[Node, Row], chosen: Mapping[Node, Sequence[bool]]) -> Mapping[Node, Row]:
        """A parameter of 0 ties a whole row, as in amax(r * X). Its slopes are those on either side of that."""
        if self.length == 1 or not self.is_slope or any(len(marks) > 1 for marks in chosen.values()):
            return conditions
        of_elements = dependents(list(conditions), [leaf for leaf, row in self.leaves.items() if len(row) > 1])
        return {test: row for test, row in conditions.items() if test not in of_elements}

    def _between(self, below: Any, above: Any) -> Any:
        """The slope at a kink."""
        if self._agree(below, arb(0)) or self._agree(above, arb(0)):
            return arb(0)
        if max(abs(below), abs(above)) > self.precision.largest:
            return above
        return arb(0) if self._agree(below, -above) else (below + above) / 2

    def _cancelling_arguments(self, root: Node) -> set[Node]:
        """Those that make a step 0 for every input, as in `a - 1`. They move as a zero does."""
        varying = dependents([root], [x for x in program((root,)) if x in self.leaves and x not in self.arguments])
        steps = [x for x in program((root,)) if x.args and x not in varying and x.op not in CONDITIONS]
        return set(walk(x for x in steps if not uses_rows(walk([x])) and not self._stepwise(x)[0]))

    def _movable(self, read: Sequence[Node], cancelling: Collection[Node]) -> Iterator[dict[Node, list[bool]]]:
        earlier = None
        own = [self.length == 1 or not x for x in self.leaves[self.by]] if self.by and self.by in read else []
        if self.by and any(own) and not self.has_infinity:
            yield (earlier := {self.by: own})
        # A parameter's zero moves before those of a row, which may be weights that keep a mask out.
        for tensors_too, zeros_up_to in ((False, 0), (False, 1), (False, self.length), (True, self.length)):
            marks = {
                leaf: [
                    math.isinf(x)
                    or (len(self.leaves[leaf]) <= zeros_up_to and (not x or leaf in cancelling))
                    or (tensors_too and leaf not in self.arguments)
                    for x in self.leaves[leaf]
                ]
                for leaf in read
            }
            chosen = {leaf: row for leaf, row in marks.items() if any(row)}
            if tensors_too and self.length > 1 and not self.has_infinity:
                yield from self._ones(read)
            if chosen and chosen != earlier:
                yield chosen
            earlier = chosen

    def _ones(self, read: Sequence[Node]) -> Iterator[dict[Node, list[bool]]]:
        """In a row, those of a slope's own input, as a sure prediction is; then each parameter that is 1."""
        for leaf in dict.fromkeys([self.by, *(x for x in read if len(self.leaves[x]) == 1)]):
            if leaf and leaf in read and 1 in self.leaves[leaf]:
                yield {leaf: [x in (0, 1) for x in self.leaves[leaf]]}

    def _ways(self, chosen: Mapping[Node, Sequence[bool]]) -> Iterator[dict[Node, list[float]]]:
        """From below, from above and, where several move, from both sides at other rates."""
        places = [(leaf, column) for leaf, row in chosen.items() for column, moves in enumerate(row) if moves]
        are_infinite = all(math.isinf(self.leaves[leaf][column]) for leaf, column in places)
        for way in range(3 if len(places) > 1 else 1 if are_infinite else 2):
            moves = {leaf: [0.0] * len(row) for leaf, row in chosen.items()}
            for number, (leaf, column) in enumerate(places):
                side = (-1, 1, (-1) ** number)[way]
                moves[leaf][column] = side * (1 + 2 * ((number + 1) * math.sqrt(2 + way * 5) % 1))
            yield moves
        if self.length > 1 and len(places) > 1:  # An element might be below its row's mean on all those ways.
            yield {leaf: [-move for move in row] for leaf, row in moves.items()}

    def _followed(self, root: Node, way: Mapping[Node, Sequence[float]], fixed: Mapping[Node, Row], waves: bool) -> Row:
        numbers = [found.value for found in program((root,)) if found.op == "const"]
        numbers += [x for leaf in self.arguments for x in self.leaves.get(leaf, ())]
        nearest = OCTAVES[self.precision.name] + max((abs(math.frexp(x)[1]) for x in numbers), default=0)
        nearest = round(nearest * self._slowness(root, way, nearest, fixed))

        def at(step: int, stretch: float = 1.0) -> Row:
            octaves = round(nearest * FURTHER**step)
            moves = {leaf: [move * stretch for move in row] for leaf, row in way.items()}
            return self.settled((root,), moves, octaves, fixed)[0][0]

        first = at(0)
        if all(each is INDETERMINATE for each in first):
            return [None] * self.length
        steps = [first, at(1)]
        waves = waves and self.has_infinity
        if not waves and all(map(self._agree, *steps)):
            return steps[-1]
        steps += map(at, range(2, _STEPS))
        trials = [at(0, 1 + math.sqrt(number + 0.5) % 1) for number in range(_WAVE_TRIALS * waves)]
        return [self._end_of(each[:_STEPS], each[_STEPS:]) for each in zip(*steps, *trials)]

    def _slowness(
        self, root: Node, way: Mapping[Node, Sequence[float]], octaves: int, fixed: Mapping[Node, Row]
    ) -> float:
        """How many times further out its powers must be read, as X**0.001 must, to be near their 0 or infinity."""
        powers = tuple(x for x in _powers(root) if not {0, math.inf}.isdisjoint(map(abs, self._stepwise(x))))
        slowest = 1.0
        for power, row in zip(powers, self.settled(powers, way, octaves, fixed)[0]):
            for size, end in zip(row, self._stepwise(power)):
                if type(size) is arb and abs(end) in (0, math.inf) and (gone := abs(float(abs(size).log()))) > 0:
                    # Dividing by the exponent, as a root does, magnifies what is left.
                    slowest = max(slowest, (_ARRIVED + math.log1p(octaves / gone)) / gone)
        return min(slowest, _MAX_SLOWNESS)

    def _end_of(self, steps: Sequence[Number], trials: Sequence[Number]) -> Number:
        if all(self._agree(steps[-1], each) for each in (*steps[1:], *trials)):
            return steps[-1]
        if any(type(each) is not arb for each in (*steps, *trials)):
            return None
        trend, sides = _WAVING_TREND if trials else _TREND, set(map(sign, (*steps, *trials)))
        if all(abs(later) * trend < abs(earlier) for earlier, later in pairwise(steps)):
            return arb(0)
        grows = all(abs(later) > trend * abs(earlier) for earlier, later in pairwise(steps))
        return (sides.pop() or 0) * math.inf if grows and sides in ({1}, {-1}) else None

    def _agree(self, a: Number, b: Number) -> bool:
        if a is None or b is None or a is OUTSIDE or b is OUTSIDE:
            return a is b is OUTSIDE
        first, second = float(a), float(b)
        is_same = self.precision.rounded(first) == self.precision.rounded(second)
        return is_same or math.isclose(first, second, rel_tol=self.precision.rounding)


def _turned(way: Mapping[Node, Sequence[float]]) -> dict[Node, list[float]]:
    """So slightly that it stays in the same part of a domain."""
    numbers = count()
    return {leaf: [move * (1 + _TURN * next(numbers)) for move in row] for leaf, row in way.items()}
