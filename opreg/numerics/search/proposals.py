"""Forms for a function of one variable, the most promising first: as written, from its tails, and fitted near 0."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import TRUE, Node, select, substitute, walk
from opreg.formula.simplify import simplify
from opreg.numerics.finish import folded
from opreg.numerics.intervals import Array
from opreg.numerics.judge import USUAL, Judge, share_of_inputs, share_of_wide_inputs
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.search.constants import snapped
from opreg.numerics.search.near_zero import fit, series
from opreg.numerics.search.polish import cost, polished, wide_penalty
from opreg.numerics.search.tails import tail_forms
from opreg.numerics.sides import SIDES, choice, on_side
from opreg.numerics.taylor import FIT_ROUNDINGS

MAX_NODES = 120  # The work of the algebra grows quickly beyond.
_FAILURES = (ArithmeticError, RecursionError)
_SIZES = np.r_[
    2.0 ** np.arange(-30, -8, 3), np.geomspace(0.006, USUAL, 100), 16, 24, 40, 70, 1e2, 1e3, 1e6, 1e12, 1e19, 1e30, 3e38
]
_FAR_SIZES, _DIGITS_LOST = np.array([3, 8, 25, 60, 200, 1e3, 1e6, 1e12, 1e25]), 1e-9
_POINTS = np.r_[-_SIZES, _SIZES]
_SHARES, _WIDE_SHARES = (
    np.tile(list(map(share, [0, *_SIZES], _SIZES)), 2) for share in (share_of_inputs, share_of_wide_inputs)
)
_NEAR, _FIT_REACH = 0.05, 2.4  # Terms that fail so near 0 cancel there. No fit reaches further than the second.
_RELATIVE = 4.5  # roundings; a value, unlike a slope, should keep its digits even where a rounding of x would cost more
# In instructions: of a fit, of a test for rare inputs, and of the ladder for each share of usual inputs.
_FIT_COST, _DOUBT_COST, _LADDER_COST = 12, 3, 2000
_MARGIN = 0.93  # A bound over a box is a little wider than that at a point.
_WRITTEN_EDGE = 0.85  # Rearranged forms have longer chains of dependent steps.


class Piece(NamedTuple):
    """For one side of 0. `fitted` stands in for `form` where |x| is below `radius`."""

    form: Node
    fitted: Node | None = None
    radius: float = 0.0


class _Option(NamedTuple):
    form: Node
    radius: float
    penalty: float


def _tails(
    root: Node, x: Node, sample: Mapping[Node, float], side: int, largest: float, names_constants: bool = False
) -> tuple[list[Node], Node, Node]:
    """Plain forms, one that neither overflows nor vanishes on the way, and where they hold."""
    plain, scaled, premises = tail_forms(
        root if names_constants else folded([root])[0], x, sample, side, largest, names_constants
    )
    return plain, scaled, reduce(Node.__and__, dict.fromkeys(premises), TRUE)


def _exact_tails(
    root: Node, x: Node, sample: Mapping[Node, float], side: int, largest: float
) -> tuple[list[Node], Node]:
    for names_constants in (False, True):
        with suppress(*_FAILURES):
            plain, _, holds = _tails(root, x, sample, side, largest, names_constants)
            *plain, holds = snapped([*plain, holds], root)
            return plain, holds
    return [], TRUE


def tail_spelling(root: Node, x: Node, sample: Mapping[Node, float], side: int) -> Node | None:
    """Where its own steps lose their digits on this side of 0, even in float64, others that may not."""
    if len(walk([root])) > 2 * MAX_NODES:
        return None
    own = on_side(root, x, side)
    plain, holds = _exact_tails(own, x, sample, side, DOUBLE.largest)
    for form in (choice(holds, each, own) for each in plain[:1]):
        old, new = evaluate(folded([own, form]), {**sample, x: side * _FAR_SIZES})
        if (np.isfinite(new) & ~np.isclose(old, new, _DIGITS_LOST, 0)).any():
            return form
    return None


def far_form(root: Node, x: Node, sample: Mapping[Node, float], side: int, precision: Precision) -> Node | None:
    """For the largest numbers of one sign, and the infinity."""
    with suppress(*_FAILURES):
        if len(walk([root])) <= 4 * MAX_NODES:
            _, scaled, holds = _tails(on_side(root, x, side), x, sample, side, precision.largest)
            return select(holds, scaled, root)
    return None


class _Chooser:
    def __init__(self, root: Node, judge: Judge, sample: Mapping[Node, float], is_value: bool) -> None:
        self.root, self.task, self.sample, self.is_value = root, judge.task, sample, is_value
        self.probe = judge.at_points(_POINTS, sample)

    def option(self, form: Node, side: int) -> _Option:
        """`side` 0 is both."""
        here, sizes = _POINTS * side >= 0, abs(_POINTS)
        units, allowed, radius = self.probe.units(form), _MARGIN * self.task.allowed, 0.0
        if not self.sample and (here & (units > allowed) & (sizes < _NEAR)).any():
            allowed -= FIT_ROUNDINGS[self.task.precision.name]
            fails = here & (units > allowed)
            loses = here & (self.probe.units(form, True) > _RELATIVE) if self.is_value else fails
            radius = float(f"{1.08 * self._reach(fails, loses):.2g}")
        # Where a form only just fails, the judge may yet pass it.
        missed = here * (sizes > radius) * np.clip((units / allowed - 1) / (1 - _MARGIN), 0, 1) ** 3
        return _Option(form, radius, self._penalty(missed) + _FIT_COST * bool(radius))

    def cost(self, form: Node) -> float:
        """A slope runs as often alone as beside its value."""
        return (cost(form) + cost(form, self.task.beside)) / 2 if self.task.beside else cost(form)

    def _reach(self, fails: Array, loses: Array) -> float:
        sizes = abs(_POINTS)
        reach = max(sizes[fails & (sizes < _FIT_REACH)].max(), _NEAR / 4)
        return (
            max(reach, last) if (last := sizes[loses & (sizes < 2 * _FIT_REACH)].max(initial=0)) < _FIT_REACH else reach
        )

    def _penalty(self, missed: Array) -> float:
        return _LADDER_COST * _SHARES @ missed + wide_penalty(_WIDE_SHARES @ missed) + _DOUBT_COST * missed.max() / 2

    def candidates(self, side: int) -> tuple[list[Node], list[Node]]:
        """For this side, and for both."""
        x, root = self.task.x, on_side(self.root, self.task.x, side)
        written = polished(root, x)
        plain, holds = _exact_tails(root, x, self.sample, side, self.task.precision.largest)
        forms = [choice(holds, polished(form, x), written) for form in dict.fromkeys(plain)]
        # In terms of |x|, the two sides share their exponentials.
        sided = simplify(substitute(forms, {x: abs(x) if side > 0 else -abs(x)}))
        return [written, *sided], forms if holds is TRUE and root is self.root else []

    def piece(self, option: _Option, side: int) -> Piece:
        x, root = self.task.x, on_side(self.root, self.task.x, side or 1)
        for step in range(4 * bool(option.radius)):
            radius = float(f"{option.radius * 0.6**step:.2g}")
            if fitted := fit(root, x, side, radius, self.task.precision):
                return Piece(option.form, fitted, radius)
        return Piece(option.form)

    def pieces(self, below: _Option, above: _Option) -> tuple[Piece, Piece]:
        if (radius := max(below.radius, above.radius)) and min(below.radius, above.radius):
            first, second = (series(on_side(self.root, self.task.x, side), self.task.x, side) for side in SIDES)
            if first == second and (both := self.piece(above._replace(radius=radius), 0)).radius == radius:
                return both._replace(form=below.form), both
        return self.piece(below, -1), self.piece(above, 1)


def proposals(root: Node, judge: Judge, sample: Mapping[Node, float], is_value: bool) -> Iterator[tuple[Piece, Piece]]:
    """Below 0 and above it. `sample` has a typical value of each argument."""
    x, nodes = judge.task.x, walk([root])
    if len(nodes) > MAX_NODES:
        return
    chooser, written = _Chooser(root, judge, sample, is_value), polished(root, x)
    first = chooser.option(written, 0)
    ranked = [(chooser.cost(written) * _WRITTEN_EDGE + first.penalty, first, first)]
    calls = {(FUNCTIONS[each.op].family or each, each.args[0]) for each in nodes if each.op in FUNCTIONS}
    if first.penalty > _DOUBT_COST or len(calls) > 1 or any(each.op == "pow" for each in nodes):
        (below, shared), (above, more) = map(chooser.candidates, SIDES)
        for option in (chooser.option(form, 0) for form in dict.fromkeys([*shared, *more]) if form is not written):
            ranked.append((chooser.cost(option.form) + option.penalty, option, option))
        options = [
            [chooser.option(form, side) for form in dict.fromkeys(forms)] for side, forms in zip(SIDES, (below, above))
        ]
        for a, b in product(*options):
            saved = _FIT_COST * bool(a.radius and b.radius)
            ranked.append((chooser.cost(choice(x < 0, a.form, b.form)) + a.penalty + b.penalty - saved, a, b))
    for price, a, b in sorted(ranked, key=lambda each: each[0]):
        if price < math.inf and a.penalty + b.penalty * (a is not b) < _LADDER_COST / 10:
            yield chooser.pieces(a, b)
