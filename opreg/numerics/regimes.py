"""Which form of a function of one variable to use where: a series near 0, a quick form, and a careful one far out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from opreg.formula.composites import spelt_out
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import (
    FALSE,
    FUNCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    replaced,
    rewrite,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import simplify
from opreg.numerics.polish import cost, polished
from opreg.numerics.series import Approximant, approximants
from opreg.numerics.tails import tail_forms
from opreg.numerics.trial import Array, Trial

_USUAL = 12  # Inputs up to here should never need the careful form.
_TINY, _SERIES_REACH = 2.0**-11, 2.4
_SERIES_COST, _DOUBT_COST = 12, 3
_GROSS = 1e6  # units of error
_BRANCHING = frozenset({"select", "abs", "min", "max", "sqrt", "pow", "hypot"})
_FAILURES = (ArithmeticError, RecursionError)


class Regimes(NamedTuple):
    """`careful` holds everywhere, and `quick` unless `doubt` does."""

    quick: Node
    doubt: Node
    careful: Node


def on_side(root: Node, x: Node, side: int) -> Node:
    """With the conditions settled that only ask for the sign of x."""

    def settled(found: Node) -> Node | None:
        if x not in found.args or not {*found.args} <= {x, ZERO}:
            return None
        if found.op in ("lt", "le", "eq", "ne", "signbit"):
            return TRUE if evaluate([found], {x: side})[0] else FALSE
        if found.op in ("abs", "max", "min"):
            return {side: x, -side: -x, 0: ZERO}[int(evaluate([found], {x: side})[0])]
        return None

    return simplify(rewrite([root], settled))[0]


def _is_call(found: Node) -> bool:
    return found.op in FUNCTIONS


def _all(conditions: Sequence[Node]) -> Node:
    return reduce(Node.__and__, spelt_out(list(dict.fromkeys(conditions))), TRUE)


def choice(condition: Node, a: Node, b: Node) -> Node:
    """Two quotients share one division."""
    if a.op == b.op == "div" and a is not b:
        return choice(condition, a.args[0], b.args[0]) / choice(condition, a.args[1], b.args[1])
    return simplify([select(condition, a, b)])[0]


class _Side(NamedTuple):
    written: Node
    quick: list[Node]
    far: Node | None


class Chooser:
    """`reach` is a measure of |x| that other arguments than the sample's scale as they scale the function."""

    def __init__(
        self, root: Node, x: Node, sample: Mapping[Node, float], compute: str, order: int, reach: Node
    ) -> None:
        self.root, self.x, self.sample, self.reach = root, x, sample, reach
        self.info, self.allowed = np.finfo(compute), 2.0 + 2 * min(order, 2)
        self.trial = trial = Trial(x, sample, compute)
        self._series: dict[int, list[Approximant]] = {}
        self._is_smooth = _BRANCHING.isdisjoint(found.op for found in walk([root]))  # One series serves both sides.
        self.written = polished(root)
        self.shared = [self.written]  # forms that hold on both sides
        self.is_kinked = on_side(root, x, 1) is not root
        self.sides = {side: self._side(side) for side in (-1, 1)}
        forms = [self._by_side(*(each.quick[n % len(each.quick)] for each in self.sides.values())) for n in range(3)]
        far = self._by_side(*(each.far or self.written for each in self.sides.values()))
        is_scaled = [each.far is not None for each in self.sides.values()]
        scaled = [self._by_side(*(each.far or const(math.nan) for each in self.sides.values()))] * any(is_scaled)
        trial.settle_truth([self.written, *forms], scaled)
        self.best = np.min([trial.errors(form) for form in (self.written, *forms, far)], 0)

    def _by_side(self, below: Node, above: Node) -> Node:
        return choice(self.x < 0, below, above)

    def _side(self, side: int) -> _Side:
        root = on_side(self.root, self.x, side)
        written = polished(root)
        try:
            plain, scaled, premises = tail_forms(root, self.x, self.sample, side, float(self.info.max))
        except _FAILURES:
            return _Side(written, [written], None)
        holds, is_here = _all(premises), self.x * side > 0
        far, *quick = (choice(holds, polished(form), written) for form in (scaled, *plain))
        spans = (quick[0], 0.1, 30), (far, 0.7 * _USUAL, 1e4)
        if not all(self.trial.agrees(select(is_here, form, written), written, *span) for form, *span in spans):
            return _Side(written, [written], None)
        if not premises and not self.is_kinked:
            self.shared += quick
        # In terms of |x|, the two sides share their exponentials.
        far, *quick = simplify(substitute([far, *quick], {self.x: abs(self.x) if side > 0 else -abs(self.x)}))
        return _Side(written, [written, *quick], far)

    def _fails(self, form: Node) -> Array:
        return self.trial.errors(form) > np.maximum(self.allowed, 1.5 * self.best)

    def _fails_far_out(self, form: Node) -> Array:
        return self._fails(form) & (self.trial.sizes >= _USUAL)

    def _series_radius(self, form: Node, mask: Array) -> float:
        """How far from 0 the form's terms cancel."""
        sizes, errors = self.trial.sizes, self.trial.errors(form)
        if (mask & (sizes < _TINY) & (errors > 4 * self.allowed)).sum() < 1:
            is_undefined = np.isnan(evaluate([form], {**self.sample, self.x: 0.0})[0])
            return _TINY * bool(is_undefined and not np.isnan(self.trial.truth[mask & (sizes < _TINY)]).all())
        floor = max(0.4 * self.allowed, 1.3 * errors[mask & (sizes > 1) & (sizes < 4)].min())
        last = sizes[mask & (sizes < _SERIES_REACH) & (errors > floor)].max(initial=0)
        return max(float(f"{1.1 * last:.2g}"), 2 * _TINY)

    def _near_zero(self, form: Node, side: int, radius: float) -> tuple[Node, Node]:
        """Where to use something else than a form that cancels up to `radius`, and what."""
        root, sizes, options = on_side(self.root, self.x, side or 1), self.trial.sizes, self._approximants(side or 1)
        if not options:
            with suppress(*_FAILURES):
                _, scaled, premises = tail_forms(root, self.x, self.sample, side or 1, float(self.info.max), True)
                return (abs(self.x) < min(radius, 1)) & _all(premises), polished(scaled)
            return FALSE, form
        holds = _all(options[0].premises)
        if options[0].knows_its_reach:
            return holds, options[0].value
        for reach in (float(f"{radius * 0.7**step:.2g}") for step in range(16)):
            edge = self._mask(side) & (sizes <= reach * 1.2) & (sizes > reach / 300) & self.trial.rows(holds)[0]
            for value, _, _ in options if edge.any() else ():
                if self.trial.truncates_well(value, self.written, edge):
                    return (abs(self.x) < reach) & holds, value
        return FALSE, form

    def _approximants(self, side: int) -> list[Approximant]:
        if side not in self._series:
            self._series[side] = []
            with suppress(*_FAILURES):
                found = approximants(
                    on_side(self.root, self.x, side), self.x, self.sample, side, float(self.info.eps) / 2
                )
                self._series[side] = [each._replace(value=polished(each.value)) for each in found]
            if self._is_smooth:
                self._series[-side] = self._series[side]
        return self._series[side]

    def _with_series(self, form: Node, side: int) -> Node:
        """`side` 0 is both."""
        if not (radius := self._series_radius(form, self._mask(side))):
            return form
        if side or (self._is_smooth and self._approximants(1)):
            return choice(*self._near_zero(form, side, radius), form)
        return self._by_side(*(choice(*self._near_zero(form, each, radius), form) for each in (-1, 1)))

    def _cheapest(self, forms: Sequence[Node], side: int) -> Node | None:
        """Of the forms that hold over the usual range, with a series where they need one. The first has the edge."""

        def price(form: Node) -> float:
            needs_series = self._series_radius(form, self._mask(side)) > 2 * _TINY
            return cost(form) * (0.85 if form is forms[0] else 1) + _SERIES_COST * needs_series

        usual = self._mask(side) & (self.trial.sizes < _USUAL)
        for form in sorted(dict.fromkeys(forms), key=price):
            if not (usual & self._fails(form) & (self.trial.sizes > _SERIES_REACH)).any():
                covered = self._with_series(form, side)
                if not (usual & self._fails(covered)).any():
                    return covered
        return None

    def _best_pair(self, side: int) -> Node:
        forms, sizes = self.sides[side].quick, self.trial.sizes
        usual = self._mask(side) & (sizes < _USUAL)
        inners = [self._with_series(form, side) for form in forms]
        harm = {form: np.log1p(self.trial.errors(form)[usual] / self.allowed) ** 2 for form in (*forms, *inners)}
        options = [
            (np.where(sizes[usual] < switch, harm[inner], harm[outer]).sum(), switch, inner, outer)
            for switch in (math.inf, 8, 4, 2, 1, 0.5, 0.25, 0.1, 0.02)
            for inner in inners
            for outer in forms
        ]
        _, switch, inner, outer = min(options, key=lambda option: option[0] + (option[1] < math.inf))
        return inner if switch == math.inf else choice(self.reach < switch, inner, outer)

    def _quick(self) -> Node:
        shared = self._cheapest(self.shared, 0)
        if shared is self.written:
            return shared
        sided = self._by_side(
            *(self._cheapest(self.sides[side].quick, side) or self._best_pair(side) for side in (-1, 1))
        )
        return shared if shared and cost(shared) <= cost(sided) else sided

    def _mask(self, side: int) -> Array:
        return self.trial.points * side >= 0 if side else self.trial.sizes > 0

    def regimes(self, is_slope: bool) -> Regimes:
        quick = self._at_zero(self._quick(), is_slope)
        sizes, failing = self.trial.sizes, self._fails_far_out(quick)
        far = {side: each.far for side, each in self.sides.items() if each.far and (failing & self._mask(side)).any()}
        failing &= np.any([self._mask(side) for side in far], 0)
        if not failing.any():
            return Regimes(quick, FALSE, quick)
        rivals = (self._cheapest([form], 0) for form in self.shared if cost(form) <= cost(quick) + _DOUBT_COST)
        for form in () if self.sample else chain([quick], filter(None, rivals)):
            if held := self._held(self._at_zero(form, is_slope) if form is not quick else form):
                return Regimes(held, FALSE, held)
        careful = self._by_side(far.get(-1, quick), far.get(1, quick))
        # Short of a far shift, the careful form may overflow where the quick one does not.
        if ((sizes >= _USUAL) & (self.trial.errors(careful) > _GROSS) & ~self._fails(quick)).any():
            careful = select(node("ne", careful, careful), quick, careful)
        is_nan_far_out = sizes[failing].min() > 1e30 and np.isnan(self.trial.rows(quick)[2:, failing]).all()
        doubt = node("ne", quick, quick) if is_nan_far_out else self.reach > self._limit(failing)
        return Regimes(quick, doubt, select(doubt, careful, quick))

    def _limit(self, failing: Array) -> float:
        """Where numbers merely run out of range, much earlier is as good, and leaves room for other arguments."""
        last_good = self.trial.sizes[self.trial.sizes < self.trial.sizes[failing].min()].max()
        limit = math.sqrt(1e3 * last_good) if last_good > 1e3 else last_good / (1.2 if self.sample else 1.05)
        return float(f"{limit:.2g}")

    def _held(self, form: Node) -> Node | None:
        """Where the functions in it have levelled out, holding x to a bound is cheaper than a careful path."""
        for side in (-1, 1):
            if (here := self._fails_far_out(form) & self._mask(side)).any():
                bound = {self.x: node("max" if side < 0 else "min", self.x, side * self._limit(here))}
                calls = [found for found in walk([form], _is_call) if _is_call(found)]
                inside = replaced([form], dict(zip(calls, substitute(calls, bound))))
                outside = replaced([form], dict(zip(calls, calls)) | bound)
                options = [
                    each for each in (*outside, *inside) if not (self._fails_far_out(each) & self._mask(side)).any()
                ]
                if not options:
                    return None
                form = options[0]
        return form

    def _at_zero(self, quick: Node, is_slope: bool) -> Node:
        """At 0 itself a kink has its own rule, unless both sides agree on a slope, or the rule gives 0 / 0."""
        if quick is self.written and not self.is_kinked:
            return quick

        def at_zero(form: Node, zero: float) -> tuple[Node, float]:
            (there,) = simplify(substitute([form], {self.x: const(zero)}))
            return there, float(evaluate([there], self.sample)[0])

        def limit(side: int) -> tuple[Node, float]:
            exact, near = at_zero(on_side(quick, self.x, side), side * 0.0), at_zero(quick, side * 1e-18)
            return (
                exact if math.isclose(exact[1], near[1], rel_tol=1e-9, abs_tol=1e-14) or math.isinf(exact[1]) else near
            )

        (left, below), (right, above), (wanted, value) = limit(-1), limit(1), at_zero(self.written, 0.0)
        if math.isclose(below, above, rel_tol=1e-9, abs_tol=1e-14) and (is_slope or math.isnan(value)):
            wanted, value = right, above
        elif is_slope and math.isnan(value):
            wanted, value = left, below
        is_right = math.isclose(at_zero(quick, 0.0)[1], value, rel_tol=1e-9, abs_tol=1e-14)
        return quick if is_right or math.isnan(value) else select(node("eq", self.x, 0), wanted, quick)
