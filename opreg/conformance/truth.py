"""What a definition and its first two derivatives are over the reals, and how well each is conditioned."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, pairwise, product
from random import Random
from typing import Any, NamedTuple

from opreg.conformance.taylor import Expansion, Series, partial_derivative
from opreg.formula.nodes import Node, rewrite, substitute, var, walk

ORDERS = (0, 1, 2)

Point = tuple[float, ...]

_BITS, _REVIEW_BITS = 320, 1200  # enough to tell the smallest float32, and float64, from 0 next to terms of size 1
_FAR_BITS = 256  # A limit is taken from 2 ** 256 out, or from 2 ** -256 beside its point,
_LIMIT_BITS = 140  # and is then known to 2 ** -140.
_PHASES = 12  # far points, so that an oscillation does not pass for a limit


class Quantity(NamedTuple):
    """An output, differentiated by the inputs at the positions `by`."""

    output: int
    by: tuple[int, ...] = ()


class Truth(NamedTuple):
    """Rounding the inputs and the result by a relative u changes `value` by up to u * scale."""

    value: Any
    scale: Any
    doubt: Any = 0


Truths = dict[Quantity, Truth]


def quantities(outputs: int, inputs: Sequence[int]) -> list[Quantity]:
    paths = [path for order in ORDERS for path in combinations_with_replacement(inputs, order)]
    return [Quantity(output, path) for output in range(outputs) for path in paths]


class Oracle:
    """`values` depend on `inputs` alone. A quantity that has no value and no limit at a point is left out there."""

    def __init__(self, values: Sequence[Node], inputs: Sequence[Node], wanted: Sequence[Quantity]) -> None:
        # What stop_gradient hides from the derivatives still counts for the conditioning, so it reads copies.
        copies = {leaf: var(f"{leaf.value}'") for leaf in inputs}
        values = rewrite(values, lambda n: substitute(n.args, copies)[0] if n.op == "stop_gradient" else None)
        self._expansion, self._wanted, used = Expansion(values), wanted, set(walk(values))
        self._sources = {leaf: index for index, leaf in enumerate(inputs)}
        self._sources |= {copies[leaf]: index for leaf, index in self._sources.items() if copies[leaf] in used}
        nodes = self._expansion.nodes
        self._is_periodic = any(each.op in ("sin", "cos", "floor", "round") for each in nodes)
        self._has_branches = any(each.op in ("select", "min", "max", "abs", "floor", "round") for each in nodes)
        self._far_bits = _FAR_BITS + max([math.frexp(n.value)[1] for n in nodes if n.op == "const"] + [0])
        self._known: dict[Point, Truths] = {}
        self._reviewed: dict[Point, tuple[Truths, Truths]] = {}

    @property
    def cost(self) -> int:
        """Products of coefficients for one point, at the most."""
        return len(self._expansion.nodes) * math.comb(2 * len(self._sources) + 4, 4)

    def at(self, point: Point) -> Truths:
        if point not in self._known:
            self._known[point] = self._solve(point, _BITS)
        return self._known[point]

    def reviewed(self, point: Point, rounding: float) -> Truths:
        """As `at`, with more bits, and with what can excuse an error: too few bits still, or a jump close by."""
        if point not in self._reviewed:
            self._reviewed[point] = self._solve(point, _REVIEW_BITS), self._solve(point, _REVIEW_BITS, Random(0))
        truths, noisy = self._reviewed[point]
        rivals = [noisy, *self._across_jumps(point, rounding)]
        return {
            key: truth._replace(doubt=max(truth.doubt, *(_gap(truth, each.get(key, truth)) for each in rivals)))
            for key, truth in truths.items()
            if key in noisy
        }

    def _across_jumps(self, point: Point, rounding: float) -> Iterator[Truths]:
        """At the points a few roundings away that take other branches."""
        if not self._has_branches or any(map(math.isinf, point)):
            return
        self._direct(point, _BITS)
        branches = self._expansion.branches
        for (index, x), side in product(enumerate(point), (-4, 4)):
            moved = x + self._expansion.mp.mpf(x) * side * rounding
            beside = self._direct((*point[:index], moved, *point[index + 1 :]), _BITS)
            if self._expansion.branches != branches:
                yield beside

    def _solve(self, point: Point, bits: int, noise: Random | None = None) -> Truths:
        mp = self._expansion.mp
        mp.prec = bits
        if any(map(math.isinf, point)):
            more = range(0, 5 * _PHASES, 5) if self._is_periodic else (0, self._far_bits, 3 * self._far_bits)
            sizes = [mp.ldexp(1 + index / 7, self._far_bits + each) for index, each in enumerate(more)]
            far = [[mp.sign(x) * size if math.isinf(x) else x for x in point] for size in sizes]
            return self._limits([self._direct(each, bits, noise) for each in far], not self._is_periodic)
        direct = self._direct(point, bits, noise)
        if len(direct) == len(self._wanted) and not self._expansion.is_tied:
            return direct
        sides = []
        for step in (1, -0.7):
            moves = [mp.ldexp(step * math.sqrt(2 + i), -_FAR_BITS) * min(abs(x) or 1, 1) for i, x in enumerate(point)]
            beside = [mp.fadd(x, move, exact=True) for x, move in zip(point, moves)]
            sides.append(self._direct(beside, bits + 5 * _FAR_BITS, noise))
        # At a border, the formula says what the value is, and the slope is certain only if both sides agree.
        return self._limits(sides) | {key: truth for key, truth in direct.items() if not key.by}

    def _direct(self, point: Sequence[Any], bits: int, noise: Random | None = None) -> Truths:
        mp = self._expansion.mp
        # Terms as large as the fifth power of an input, or of its reciprocal, may cancel.
        mp.prec = bits + 5 * max(abs(mp.mag(x)) if x else 0 for x in point)
        leaves = {leaf: mp.mpf(point[index]) for leaf, index in self._sources.items()}
        found = self._expansion.at(leaves, noise)
        return {key: _truth(series, key.by, leaves) for key in self._wanted if (series := found[key.output])}

    def _limits(self, approaches: Sequence[Truths], are_squares: bool = False) -> Truths:
        """If each of three points is the square of the one before, even a logarithm's growth shows."""
        mp, limits = self._expansion.mp, {}
        doubt = mp.ldexp(1, -_LIMIT_BITS)
        for key in set.intersection(*map(set, approaches)):
            *earlier, last = values = [each[key].value for each in approaches]
            steps = [after - before for before, after in pairwise(values)]
            if all(abs(last - each) < doubt * max(1, abs(last)) for each in earlier[are_squares:]):
                size = abs(last) if abs(last) > doubt else mp.zero
                limits[key] = Truth(last if size else size, size, doubt)
            elif all(abs(each) > 2**128 and (each > 0) == (last > 0) for each in values):
                limits[key] = Truth(mp.sign(last) * mp.inf, 0)
            elif are_squares and steps[0] and steps[1] / steps[0] > 0.99:
                limits[key] = Truth(mp.sign(steps[1]) * mp.inf, 0)
        return limits


def _truth(series: Series, by: tuple[int, ...], point: Mapping[Node, Any]) -> Truth:
    value = partial_derivative(series, by)
    scale = abs(value)
    for index, x in enumerate(point.values()):
        slope, bend = (partial_derivative(series, by + (index,) * count) for count in (1, 2))
        scale += abs(x * slope) + min(x * x, 1) * abs(bend)  # The last term serves where the others vanish together.
    return Truth(value, scale)


def _gap(one: Truth, other: Truth) -> Any:
    return 0 if one.value == other.value else abs(one.value - other.value)
