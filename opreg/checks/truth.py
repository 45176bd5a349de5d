"""What a definition and its first two derivatives are over the reals, and how well each is conditioned.

Derivatives are read from the definition's series, so they check the symbolic ones. Only where it has no series, as at
an infinity or at 0 / 0, are those evaluated, for their limits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

from flint import arb

from opreg.checks.series import Expanded, Expansion, Series, partial_derivative
from opreg.formula.derivative import derivative
from opreg.formula.nodes import Node, rewrite, substitute, var, walk
from opreg.numerics.balls import working_with
from opreg.numerics.precision import DOUBLE
from opreg.numerics.truth import Truth

ORDERS = (0, 1, 2)
JUMP_ROUNDINGS = 4  # So close to a jump, either side will do.

Point = tuple[float, ...]

_BITS = (160, 1280, 4096)  # The second tells the smallest float64 from 0, beside terms of size 1.
_SETTLED = 2.0**-8  # of a unit
_BESIDE_OCTAVES = 256  # The sides of a border are seen from 2 ** -256 beside it,
_VANISHING = 2.0**-140  # where what is smaller than this tends to 0.


class Quantity(NamedTuple):
    """An output, differentiated by the inputs at the positions `by`."""

    output: int
    by: tuple[int, ...] = ()


class Expected(NamedTuple):
    """Rounding the inputs and the result to float64 changes `value` by up to `unit`."""

    value: float
    unit: float
    remainder: float = 0.0  # what rounding `value` took from it


Expectations = dict[Quantity, Expected]


def quantities(outputs: int, inputs: Sequence[int]) -> list[Quantity]:
    paths = [path for order in ORDERS for path in combinations_with_replacement(inputs, order)]
    return [Quantity(output, path) for output in range(outputs) for path in paths]


class Oracle:
    """`values` depend on `inputs` alone. A quantity that has no value and no limit at a point is left out there."""

    def __init__(self, values: Sequence[Node], inputs: Sequence[Node], wanted: Sequence[Quantity]) -> None:
        # What stop_gradient hides from the derivatives still counts for the conditioning, so it reads copies.
        copies = {leaf: var(f"{leaf.value}'") for leaf in inputs}
        self._values = rewrite(values, lambda n: substitute(n.args, copies)[0] if n.op == "stop_gradient" else None)
        self._inputs, self._wanted, used = inputs, wanted, set(walk(self._values))
        self._sources = {leaf: index for index, leaf in enumerate(inputs)}
        self._sources |= {copies[leaf]: index for leaf, index in self._sources.items() if copies[leaf] in used}
        self._degree = 2 + max(len(key.by) for key in wanted)  # A unit takes two more derivatives.
        self._expansion = Expansion(self._values, self._degree)
        self._truths: dict[Quantity, Truth] = {}
        self._known: dict[str, Expectations] = {}

    @property
    def cost(self) -> int:
        """Products of coefficients for one point, at the most."""
        return len(self._expansion.nodes) * math.comb(2 * len(self._sources) + self._degree, self._degree)

    def at(self, point: Point) -> Expectations:
        if (key := repr(point)) not in self._known:  # It tells the two zeros apart.
            self._known[key] = self._solve(point)
        return self._known[key]

    def across_jumps(
        self, point: Point, rounding: float, is_open: Callable[[Point, Point], bool] = lambda point, moved: True
    ) -> Iterator[Expectations]:
        """At the points a few roundings away that take other branches; and at +0 for -0, as the reals have one zero.

        `is_open` says whether the side of a jump between two points is open to doubt.
        """
        yield self.at(tuple(x + 0.0 for x in point))
        if all(map(math.isfinite, point)) and (branches := self._from_series(point)[1].branches):
            for (index, x), side in product(enumerate(point), (-JUMP_ROUNDINGS, JUMP_ROUNDINGS)):
                moved = (*point[:index], x + x * side * rounding, *point[index + 1 :])
                is_across = math.isfinite(moved[index]) and self._from_series(moved)[1].branches != branches
                if is_across and is_open(point, moved):
                    yield self.at(moved)

    def is_exact_tie(self, point: Point) -> bool:
        """Whether it lies on a border between branches, by steps and numbers that need no rounding."""
        leaves = {leaf: arb(point[index]) for leaf, index in self._sources.items()}
        return self._expansion.at(leaves, _BITS[0], False).is_tied

    def _solve(self, point: Point) -> Expectations:
        found, wanted = Expectations(), self._wanted
        if all(map(math.isfinite, point)):
            found, expanded = self._from_series(point)
            if point.count(0) > 1:  # A few paths to such a point may agree on a slope that others do not.
                wanted = [key for key in wanted if not key.by]
            if expanded.is_tied:  # The formula says what the value is; a slope is certain only if all sides agree.
                found = {key: each for key, each in self._between_sides(point).items() if key.by}
                wanted = [key for key in wanted if not key.by]
        for key in (key for key in wanted if key not in found):
            if (not key.by or Quantity(key.output) in found) and (limit := self._from_truth(key, point)):
                found[key] = limit
        found = {key: each for key, each in found.items() if Quantity(key.output) in found}
        poles = [key for key, each in found.items() if math.isinf(each.value) and not each.unit]
        for side in self._sides(point) if poles and all(map(math.isfinite, point)) else ():
            for key in (key for key in poles if key in side and key in found):
                if side[key].value * found[key].value < 0:  # A pole with both signs has no limit.
                    del found[key]
        return found

    def _from_series(self, point: Sequence[Any]) -> tuple[Expectations, Expanded]:
        found, leaves = Expectations(), {leaf: arb(point[index]) for leaf, index in self._sources.items()}
        for bits in _BITS:
            expanded = self._expansion.at(leaves, bits, bits == _BITS[-1])
            with working_with(_BITS[0]):
                for key in (key for key in self._wanted if key not in found):
                    if (series := expanded.roots[key.output]) and (settled := _read(series, key.by, leaves)):
                        found[key] = settled
            if len(found) == len(self._wanted) or expanded.is_tied:
                break
        return found, expanded

    def _sides(self, point: Point) -> list[Expectations]:
        """The inputs move together at unrelated rates, and then each against the others."""
        step, sides = min(abs(x) or 1 for x in (*point, 1)), []
        for side, contrary in product((1, -0.7), range(-(len(point) > 1), len(point))):
            rates = [side * math.sqrt(2 + index) * (-1 if index == contrary else 1) for index in range(len(point))]
            with working_with(_BITS[-1]):
                beside = [(x + arb(step) * rate / 2**_BESIDE_OCTAVES).mid() for x, rate in zip(point, rates)]
            sides.append(self._from_series(beside)[0])
        return sides

    def _between_sides(self, point: Point) -> Expectations:
        sides, common = self._sides(point), {}
        for key in set(self._wanted).intersection(*sides):
            first, values = sides[0][key], [side[key].value for side in sides]
            if all(math.isclose(first.value, each, rel_tol=4 * DOUBLE.rounding) for each in values):
                common[key] = first
            elif (size := max(map(abs, values))) < _VANISHING:
                common[key] = Expected(0.0, size)
        return {key: each for key, each in common.items() if math.isfinite(each.value)}

    def _from_truth(self, key: Quantity, point: Point) -> Expected | None:
        if key not in self._truths:
            root = self._values[key.output]
            for index in key.by:
                root = derivative(root, self._inputs[index])
            shifts = [DOUBLE.rounding * leaf * derivative(root, leaf) for leaf in self._sources]
            originals = {leaf: self._inputs[index] for leaf, index in self._sources.items()}
            self._truths[key] = Truth(substitute([root, *shifts], originals), is_slope=bool(key.by))
        truth, leaves = self._truths[key], dict(zip(self._inputs, point))
        (value,) = truth.at(leaves, [0])
        if not math.isfinite(value):
            return None if math.isnan(value) else Expected(value, 0.0)
        rounded = [1 + place for place, index in enumerate(self._sources.values()) if 0 < abs(point[index]) < math.inf]
        changes = filter(math.isfinite, truth.at(leaves, rounded))
        return Expected(value, abs(value) * DOUBLE.rounding + sum(map(abs, changes)))


def _read(series: Series, by: tuple[int, ...], point: Mapping[Node, Any]) -> Expected | None:
    """None unless the digits were enough."""
    value = partial_derivative(series, by)
    scale = abs(value)
    for index, x in enumerate(point.values()):
        slope, bend = (partial_derivative(series, by + (index,) * count) for count in (1, 2))
        scale += abs(x * slope) + (x * x).min(1) * abs(bend)  # The last term serves where the others vanish together.
    unit = scale * DOUBLE.rounding
    if not unit.is_finite() or not value.rad() + unit.rad() <= (unit.lower() * _SETTLED).max(DOUBLE.underflow):
        return None
    nearest = float(value)
    return Expected(nearest + 0.0, float(unit), float(value - nearest) if math.isfinite(nearest) else 0.0)
