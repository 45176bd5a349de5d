"""A definition's value over the reals at one point, to the last digit. It knows nothing of any search.

Digits are added until the result is settled. Where it is 0 / 0 or the like, or an input is infinite, it is the limit.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import compress, count, pairwise, takewhile
from typing import Any

import numpy as np
from flint import arb

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, ROW_REDUCTIONS, Node, dependents, uses_rows, walk
from opreg.numerics.balls import INDETERMINATE, OUTSIDE, Balls, Number, binary, decimal, sign, working_with
from opreg.numerics.precision import DOUBLE, Precision

# The last is enough for the square of the largest float64 to cancel down to the smallest, in a limit.
_BITS = (128, 640, 3200, 12_800)
_SETTLED_BITS = 58
# A limit is told from points so many octaves beyond the formula's own numbers, and then half as many again.
_OCTAVES = {"float32": 320, "float64": 1200}
_FURTHER, _STEPS = 1.5, 3
_ARRIVED, _MAX_SLOWNESS = 48 * math.log(2), 1e300  # A power has then fallen or risen by 48 octaves.
_TREND, _WAVING_TREND = 1.2, 1e6  # Steps that grow or shrink by this much lead to infinity or to 0.
_TURN = 1e-3  # Far more than a rounding, so ends that depend on the direction no longer agree.
_WAVE_TRIALS = 12  # A wave keeps its sign at so many unrelated points only once in 2,048 times.

Row = list[Number]  # one number for each column, or one for all
Point = Mapping[Node, Row]


class Truth:
    """Of `roots`. A leaf among `arguments` means its shortest decimal.

    A slope that is 0 / 0 at a kink is 0 if either side is flat, and otherwise the mean of the two.
    At a pole it is that from above. Where its limit depends on the direction, it is the one along the input `by`.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        arguments: Collection[Node] = (),
        precision: Precision = DOUBLE,
        is_slope: bool = False,
        by: Node | None = None,
    ) -> None:
        self.roots, self.arguments, self.precision, self.is_slope = tuple(roots), arguments, precision, is_slope
        self.by = by

    def of(self, roots: Sequence[Node]) -> Truth:
        """Other roots, of the same leaves."""
        return Truth(roots, self.arguments, self.precision, self.is_slope, self.by)

    def at(self, leaves: Mapping[Node, float], wanted: Sequence[int] | None = None) -> list[float]:
        """The roots at these positions; by default all."""
        roots = self.roots if wanted is None else tuple(self.roots[index] for index in wanted)
        return [row[0] for row in _Run(self, {leaf: [x] for leaf, x in leaves.items()}).results(roots)]

    def without_limits(self, leaves: Mapping[Node, float]) -> list[float]:
        """NaN for 0 / 0, which is much quicker."""
        run = _Run(self, {leaf: [x] for leaf, x in leaves.items()})
        return [math.nan if row[0] is None else float(row[0]) for row in run.settled(self.roots)[0]]

    def mended(
        self, leaves: Mapping[Node, Sequence[float]], steps: Sequence[float], doubts: Sequence[bool]
    ) -> list[float]:
        """The one root along a row, in the columns in doubt. Each leaf has a number for each column, or one for all."""
        (found,) = _Run(self, leaves, doubts).results(self.roots, steps)
        return [new if is_wanted else old for old, new, is_wanted in zip(steps, found, doubts)]


def exact_value(root: Node, arguments: Mapping[Node, float] | None = None) -> float:
    """Of an expression of constants and arguments."""
    return _exact_value(root, tuple((arguments or {}).items()))


@lru_cache(maxsize=4096)
def _exact_value(root: Node, arguments: tuple[tuple[Node, float], ...]) -> float:
    return Truth([root], dict(arguments)).at(dict(arguments))[0]


@lru_cache(maxsize=512)
def _program(roots: tuple[Node, ...]) -> list[Node]:
    return walk(roots)


@lru_cache(maxsize=512)
def _powers(root: Node) -> list[Node]:
    """But for those with a whole number for an exponent."""
    nodes = _program((root,))
    after_logarithms = dependents([root], [found for found in nodes if found.op in ("log", "log1p", "log2")])
    return [
        x
        for x in nodes
        if (x.op == "exp" and x in after_logarithms)
        or (x.op == "pow" and (x.args[1].op != "const" or x.args[1].value % 1))
    ]


@lru_cache(maxsize=4096)
def racing_leaves(test: Node) -> list[Node]:
    """Those that both sides of a comparison read. Where one makes both infinite, their rates decide."""
    if test.op not in ("lt", "le", "eq", "ne") or test.args[0] is test.args[1]:
        return []
    first, second = (set(walk([side])) for side in test.args)
    has_rates = any(found.op in ("add", "sub", "mul", "div", "pow", *FUNCTIONS) for found in first ^ second)
    return [found for found in first & second if found.op == "var" and has_rates]


class _Run:
    def __init__(self, truth: Truth, leaves: Mapping[Node, Sequence[float]], wanted: Sequence[bool] = (True,)) -> None:
        self.leaves, self.length, self.by = leaves, len(wanted), truth.by
        self._open: Row = [None if is_wanted else arb(0) for is_wanted in wanted]
        self.arguments, self.precision, self.is_slope = truth.arguments, truth.precision, truth.is_slope
        numbers = [x for row in leaves.values() for x in row]
        self.has_nan, self.has_infinity = any(x != x for x in numbers), any(map(math.isinf, numbers))

    def results(self, roots: tuple[Node, ...], steps: Sequence[float] = ()) -> list[list[float]]:
        """`steps` stand where no digits settle a result."""
        with working_with(_BITS[0]):
            found, conditions = self.settled(roots)
            for root, row in zip(roots, found):
                unsettled = {column: x for column, x in enumerate(steps) if row[column] is None}
                for column in (column for column, x in unsettled.items() if math.isfinite(x) and not self.has_infinity):
                    row[column] = binary(unsettled[column])
                for fixed in self._to_hold_still(conditions):
                    if any(value is None or value is INDETERMINATE for value in row):
                        limits = self._limits(root, fixed)
                        row[:] = [new if old is None or old is INDETERMINATE else old for old, new in zip(row, limits)]
                for column in (column for column in unsettled if row[column] is None):
                    row[column] = binary(unsettled[column])
            return [self._floats(root, row) for root, row in zip(roots, found)]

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
        for found in _program(roots):
            op = found.op
            if op in ("const", "truth"):
                values[found] = [decimal(found.value) if op == "const" else found.value]
                balls.has_met_infinity |= math.isinf(found.value)
            elif op == "column":
                values[found] = list(map(arb, range(self.length)))
            elif op in ROW_REDUCTIONS:
                values[found] = [balls.row(op, _spread(values[found.args[0]], self.length))]
            elif found.args:
                rule, args = rules.get(op) or rules.setdefault(op, balls.rule(op)), [values[x] for x in found.args]
                size = self.length if self.length > 1 and any(len(arg) > 1 for arg in args) else 1
                values[found] = list(map(rule, *(args if size == 1 else [_spread(arg, size) for arg in args])))
                if op in ("div", "pow", "signbit"):
                    self._mind_negative_zeros(found, values)
                elif balls.is_limit and (ends := self._ends_of_race(found)):
                    sides = zip(values[found], *(_spread(arg, size) for arg in args))
                    values[found] = [None if a in ends and a == b else verdict for verdict, a, b in sides]
            if found in fixed:
                pairs = zip(_spread(fixed[found], self.length), _spread(values[found], self.length))
                values[found] = [new if old is None else old for old, new in pairs]
        return values

    def _ends_of_race(self, test: Node) -> tuple[float, ...]:
        """The infinities at which its sides are not tied. In a row -inf is a mask, and the largest are all equal."""
        inputs = [leaf for leaf in racing_leaves(test) if leaf not in self.arguments]
        if not any(math.isinf(x) for leaf in inputs for x in self.leaves[leaf]):
            return ()
        is_ranking = any(found.op in ("row_max", "row_min") for found in _program((test,)))
        return (math.inf, -math.inf) if self.length == 1 else () if is_ranking else (math.inf,)

    def _mind_negative_zeros(self, found: Node, values: dict[Node, Row]) -> None:
        """The reals have one zero. Where its sign matters, it is that of the steps in floating point."""
        signed, row = found.args[found.op == "div"], _spread(values[found], self.length)
        are_zero = _spread([type(x) is arb and x.is_zero() for x in values[signed]], self.length)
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
        return np.broadcast_to(evaluate([root], leaves, shape=(self.length,))[0], self.length).tolist()

    def _is_settled(self, value: Number) -> bool:
        if type(value) is not arb:
            return value is not None
        is_beyond = abs(value) < self.precision.underflow * arb(0.25) or abs(value) > 2 * arb(self.precision.largest)
        return is_beyond or value.rel_accuracy_bits() >= _SETTLED_BITS

    def _all_move(self, roots: tuple[Node, ...], moves: Mapping[Node, Sequence[float]]) -> bool:
        tensors = [leaf for leaf in _program(roots) if leaf in self.leaves and leaf not in self.arguments]
        return bool(moves) and not self.has_infinity and all(all(moves.get(leaf, [0])) for leaf in tensors)

    def settled(
        self,
        roots: tuple[Node, ...],
        moves: Mapping[Node, Sequence[float]] | None = None,
        octaves: int = 0,
        fixed: Mapping[Node, Row] | None = None,
    ) -> tuple[list[Row], dict[Node, Row]]:
        """Each result from the fewest digits that settle it; and the conditions."""
        results: list[Row] = [list(self._open) for _ in roots]
        is_limit, values = self.has_infinity and not moves, dict[Node, Row]()
        ladder = [bits for bits in _BITS[:-1] if bits > octaves + _BITS[0] or not moves] + [_BITS[-1]]
        for bits in _BITS[:2] if is_limit and self.length == 1 else ladder:
            with working_with(bits):
                pending = tuple(root for root, row in zip(roots, results) if any(x is None for x in row))
                if not pending:
                    break
                zeros_are_flat = self.is_slope and self._all_move(roots, moves or {})
                balls = Balls(bits == _BITS[-1], is_limit, zeros_are_flat, self.length > 1, doubts_powers=not moves)
                values |= self._attempt(pending, self._point(moves or {}, octaves), balls, fixed or {})
                for root, row in zip(roots, results):
                    pairs = zip(row, _spread(values[root], self.length))
                    row[:] = [new if old is None and self._is_settled(new) else old for old, new in pairs]
        return results, {found: row for found, row in values.items() if found.op in CONDITIONS}

    def _to_hold_still(self, conditions: Mapping[Node, Row]) -> list[Mapping[Node, Row]]:
        """For each try at a limit. Only an equality singles a point out, so a value's other conditions may move."""
        equalities = {test: row for test, row in conditions.items() if test.op in ("eq", "ne")}
        may_move = not self.is_slope and not self.has_infinity and len(equalities) < len(conditions)
        return [] if self.has_nan else [equalities, conditions] if may_move else [conditions]

    def _limits(self, root: Node, conditions: Mapping[Node, Row]) -> Row:
        """Only as few leaves move as will do, and the conditions stay as they are at the point itself."""
        read = [leaf for leaf in _program((root,)) if leaf in self.leaves]
        shapes = {FUNCTIONS[each.op].shape for each in _program((root,)) if each.op in FUNCTIONS}
        has_waves = not shapes.isdisjoint(("waves", "steps"))
        results: Row = [None] * self.length
        for chosen in self._movable(read, self._cancelling_arguments(root)):
            ways, held = list(self._ways(chosen)), self._held(conditions, chosen)
            followed = (self._followed(root, way, held, has_waves) for way in ways)
            paths = list(takewhile(lambda ends: any(end is not None for end in ends), followed))
            if len(paths) < len(ways):
                continue
            inside = [way for way, ends in zip(ways, paths) if not any(end is OUTSIDE for end in ends)]
            if len(inside) == 1 and sum(map(sum, chosen.values())) > 1:  # One path would agree with itself.
                paths.append(self._followed(root, _turned(inside[0]), held, has_waves))
            for column, ends in enumerate(zip(*paths)):
                defined = [end for end in ends if end is not OUTSIDE]
                if results[column] is None and defined and all(end is not None for end in defined):
                    is_kink = self.is_slope and len(chosen) == 1 and self.length == 1 and not self.has_infinity
                    if is_kink and all(type(end) is arb for end in defined):
                        results[column] = self._between(defined[0], defined[-1])
                    elif (is_kink and not conditions) or all(self._agree(defined[0], end) for end in defined):
                        results[column] = defined[-1]
            if all(each is not None for each in results):
                return results
        if self.is_slope and conditions and self.length == 1 and not self.has_infinity:
            return self._limits(root, {})  # A tie's own slope may be one that no side has, as abs's is.
        return results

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
        varying = dependents([root], [x for x in _program((root,)) if x in self.leaves and x not in self.arguments])
        steps = [x for x in _program((root,)) if x.args and x not in varying and x.op not in CONDITIONS]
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
            if chosen and chosen != earlier:
                yield chosen
            earlier = chosen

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
        numbers = [found.value for found in _program((root,)) if found.op == "const"]
        numbers += [x for leaf in self.arguments for x in self.leaves.get(leaf, ())]
        nearest = _OCTAVES[self.precision.name] + max((abs(math.frexp(x)[1]) for x in numbers), default=0)
        nearest = round(nearest * self._slowness(root, way, nearest, fixed))

        def at(step: int, stretch: float = 1.0) -> Row:
            octaves = round(nearest * _FURTHER**step)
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

    def _floats(self, root: Node, row: Row) -> list[float]:
        found = [math.nan if value is None else float(value) for value in row]
        steps = cache(lambda: self._stepwise(root))
        for column, value in enumerate(row):
            if found[column] == 0 and root.op not in CONDITIONS:
                side = sign(value) or (steps()[column] if value.is_zero() else 1)
                found[column] = math.copysign(0, side if side == side and (sign(value) or not side) else 1)
        return found


def _turned(way: Mapping[Node, Sequence[float]]) -> dict[Node, list[float]]:
    """So slightly that it stays in the same part of a domain."""
    numbers = count()
    return {leaf: [move * (1 + _TURN * next(numbers)) for move in row] for leaf, row in way.items()}


def _spread(row: Row, length: int) -> Row:
    return row * length if len(row) < length else row
