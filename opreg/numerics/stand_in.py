"""What a ladder is where there is no host to call: the definition's own steps, in the widest type that is to be had.

A function of one input may get other forms for the ends of its range, where those steps cancel or overflow. A fit
near 0 is proved. A tail is only tried: it must beat the steps somewhere, and be no worse at any later sample.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS, spelt_out
from opreg.formula.masks import with_masked_poles
from opreg.formula.nodes import (
    CONDITIONS,
    TRUE,
    Node,
    const,
    node,
    replaced,
    rewrite,
    select,
    substitute,
    walk,
)
from opreg.numerics import search
from opreg.numerics.conditions import Conditions
from opreg.numerics.finish import folded
from opreg.numerics.intervals import Array
from opreg.numerics.ladder import Ladder, operand
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.sides import SIDES, on_side
from opreg.numerics.taylor import FIT_ROUNDINGS, is_close

_X = operand(0)
# Close together where inputs usually lie, and at no round number, where a formula may have a kink.
_FAR = 10.0 ** np.r_[6, 8, 10:38:3, 60, 100, 150, 160, 300]
_SIZES = 1.013 * np.r_[1 / _FAR, np.geomspace(1e-4, 0.1, 7), np.geomspace(0.15, 2e3, 36), 1e4, 1e5, _FAR]
_BESIDE = 1 + 2.0**-10  # A formula's own numbers are sampled too, but not at the very point.
_MAX_NUMBERS = 12
# Where the value falls steeply, a step may underflow a little before it does. So there neighbours are brought closer.
_STEEP_OCTAVES, _NEIGHBOURLY, _REFINEMENTS = 8, 1.5, 3
_NUDGE = 2.0**-20  # of an input, to find what its rounding would cost
_SPARING = 0.25  # of the bound
_MAX_FITTED_NODES = 120  # The proof of a fit for more takes too long.
_SLACK = 2  # times a ladder's bound; what misses by less is not worth a second form
# A product or a quotient of two of these leaves float32's range. What that loses is far more than any rounding.
_CORNERS, _MAX_CORNERS, _GROSS = (1e-25, 1e25, -1e-25, -1e25), 256, 1e-3


class StandIn(NamedTuple):
    """Of a ladder's operands. Each of `ends` is a condition, and the form that is better than `steps` there."""

    steps: Node
    ends: tuple[tuple[Node, Node], ...] = ()

    @property
    def whole(self) -> Node:
        return reduce(lambda rest, end: select(end[0], end[1], rest), self.ends, self.steps)


def stand_in(found: Node, compute: Precision) -> StandIn:
    """For a `ladder` node, on a target that computes it in this type."""
    return _stand_in(found.value, _needed(found), compute)


def plain_steps(ladder: Ladder, compute: Precision) -> Node:
    """Without forms for the ends."""
    return folded(Conditions({}).with_thresholds([with_masked_poles(ladder.root)], compute))[0]


def gains_by_widening(found: Node) -> bool:
    """Whether float64 is worth its price to a target that computes both arms of a choice."""
    ladder, needed = found.value, _needed(found)
    if ladder.precision.name == DOUBLE.name or not ladder.tensors or ladder.needs_truth:
        return False
    if found.args[0] is TRUE or ladder.tensors > 1:
        return found.args[0] is TRUE or _leaves_the_range(ladder)
    own = _stand_in(ladder, needed, ladder.precision).whole
    for samples in (_samples(ladder, needed, side) for side in SIDES):
        misses = samples.misses(own, ladder.precision) > _SLACK
        if misses.any() and (samples.misses(_stand_in(ladder, needed, DOUBLE).whole, DOUBLE)[misses] <= 1).any():
            return True
    return False


@np.errstate(all="ignore")
def _leaves_the_range(ladder: Ladder) -> bool:
    """Whether the steps of several inputs lose what float64 keeps, as those of log(X / W) do."""
    precision, corners = ladder.precision, islice(product(_CORNERS, repeat=ladder.tensors), _MAX_CORNERS)
    leaves = {operand(n): np.array(column) * (1 + n / 10) for n, column in enumerate(zip(*corners))}
    own, wide = (
        evaluate([plain_steps(ladder, each)], leaves | {**ladder.arguments}, each.name)[0].astype(precision.name)
        for each in (precision, DOUBLE)
    )
    return not (np.isclose(own, wide, _GROSS, precision.negligible) | np.isnan(wide)).all()


def _needed(found: Node) -> Node:
    """In terms of the one tensor, if that alone decides it."""
    (needed,) = replaced(found.args[:1], dict.fromkeys(found.args[1:2], _X))
    is_known = all(each is _X or each.args or each.op in ("const", "truth") for each in walk([needed]))
    return needed if is_known and found.value.tensors == 1 else TRUE


@lru_cache(maxsize=512)
def _stand_in(ladder: Ladder, needed: Node, compute: Precision) -> StandIn:
    if ladder.needs_truth:
        return StandIn(const(math.nan))
    steps = plain_steps(ladder, compute)
    if ladder.tensors != 1:
        return StandIn(steps)
    sides = (_samples(ladder, needed, side) for side in SIDES)
    return StandIn(steps, tuple(end for samples in sides for end in _ends(samples, steps, compute)))


def _ends(samples: _Samples, steps: Node, compute: Precision) -> Iterator[tuple[Node, Node]]:
    misses, is_small = samples.misses(steps, compute), samples.sizes < 1
    if (small := samples.sizes[is_small & (misses > 1)]).size:
        yield from filter(None, [_fitted(samples, small.max()) or _tail(samples, misses, compute, True)])
    if (misses[~is_small] > 1).any():
        yield from filter(None, [_tail(samples, misses, compute, False)])


def _up_to(radius: float, side: int) -> Node:
    return (_X > 0) & (radius >= _X) if side > 0 else (_X < 0) & (-radius <= _X)


def _fitted(samples: _Samples, last_miss: float) -> tuple[Node, Node] | None:
    ladder, side = samples.ladder, samples.side
    if ladder.arguments or len(walk([ladder.root])) > _MAX_FITTED_NODES:
        return None
    root, precision = on_side(ladder.root, _X, side), ladder.precision
    reaches = [factor * last_miss for factor in (4, 1.2, 0.3)]
    # Where samples are far apart, the steps may miss all the way to the next.
    reaches[:0] = [size for size in samples.sizes[samples.sizes > last_miss][:1] if reaches[0] < size < 1]
    for radius in (float(f"{min(reach, 1):.2g}") for reach in reaches):
        fitted = search.fit(root, _X, side, radius, precision)
        if fitted and is_close(fitted, root, _X, side * radius * _BESIDE, precision, FIT_ROUNDINGS[precision.name]):
            return _up_to(radius, side), folded([fitted])[0]
    return None


def _tail(samples: _Samples, misses: Array, compute: Precision, towards_zero: bool) -> tuple[Node, Node] | None:
    ladder, side, turned = samples.ladder, samples.side, {_X: 1 / _X} if towards_zero else {}
    (root,) = substitute([on_side(ladder.root, _X, side)], turned)
    if not (proposed := search.far_form(root, _X, ladder.arguments, side, compute)):
        return None
    (form,), distances = folded(substitute([proposed], turned)), 1 / samples.sizes if towards_zero else samples.sizes
    own = samples.misses(form, compute)
    is_later = distances > distances[own > np.maximum(misses, 1)].max(initial=1)
    if not (gains := is_later & (misses > 1) & (own < misses / 2)).any():
        return None
    # The steps begin to fail somewhere after the last sample at which they hold with room to spare.
    before = is_later & (distances <= distances[gains].min())
    start = distances[before & (misses < _SPARING)].max(initial=distances[before].min())
    limit = float(samples.sizes[distances == start][0])
    return _up_to(limit, side) if towards_zero else limit <= _X if side > 0 else -limit >= _X, form


class _Samples:
    """The truth on one side of 0, at those of a fixed set of inputs at which the ladder is needed."""

    def __init__(self, ladder: Ladder, needed: Node, side: int) -> None:
        self.ladder, self.side, precision = ladder, side, ladder.precision
        edges, numbers = _sizes_in(needed), _sizes_in(ladder.root)[-_MAX_NUMBERS:]
        self.sizes = self._wanted = np.zeros(0)
        with np.errstate(all="ignore"):
            own = np.r_[edges, edges[1:] / 2 + edges[:-1] / 2, edges[1:] ** 0.5 * edges[:-1] ** 0.5, _BESIDE * numbers]
            fixed = np.r_[_SIZES, own, precision.largest / _BESIDE, math.inf]
            self._add(np.r_[fixed, (bounds := self._beside_bounds(fixed)).ravel()], needed)
            for _ in range(_REFINEMENTS):
                lows, highs = self.sizes[:-1], self.sizes[1:]
                octaves = np.log2(np.clip(abs(self._wanted), precision.negligible, precision.largest))
                is_steep = (abs(np.diff(octaves)) > _STEEP_OCTAVES) & (highs < _NEIGHBOURLY * lows)
                self._add((lows / 2 + highs / 2)[is_steep], needed)
            is_past_a_bound = np.isin(self.sizes, bounds[1])  # A nudge must not cross it.
            moved = self._truth(self.sizes * np.where(is_past_a_bound, 1 + _NUDGE, 1 - _NUDGE))
            scale = abs(self._wanted) + np.nan_to_num(abs(moved - self._wanted) / _NUDGE, posinf=0)
            self._bound = np.clip(ladder.allowed * precision.rounding * scale, precision.negligible, precision.largest)

    def _beside_bounds(self, sizes: Array) -> Array:
        """The last numbers before a choice turns, and the first after. A clip's epsilon shows only there."""
        dtype, found = np.dtype(self.ladder.precision.name), [np.zeros((2, 0))]
        places = np.unique(sizes.astype(dtype)).view(f"i{dtype.itemsize}")  # Positive floats are in their bits' order.

        def holds(test: Node, at: Array) -> Array:
            leaves = {**self.ladder.arguments, _X: self.side * at.view(dtype).astype(np.float64)}
            return np.broadcast_to(evaluate([test], leaves)[0], at.shape)

        kinks = [x for x in walk([self.ladder.root]) if x.op in ("min", "max", "lt", "le")][:_MAX_NUMBERS]
        for test in (x if x.op in CONDITIONS else node("lt", *x.args) for x in kinks):
            turns = np.diff(holds(test, places))
            lows, highs = places[:-1][turns], places[1:][turns]
            while (highs - lows > 1).any():
                middles = lows + (highs - lows) // 2
                is_before = holds(test, middles) == holds(test, lows)
                lows, highs = np.where(is_before, middles, lows), np.where(is_before, highs, middles)
            found.append(np.stack([lows, highs]).view(dtype))
        return np.hstack(found)

    def _add(self, sizes: Array, needed: Node) -> None:
        dtype = self.ladder.precision.name
        sizes = np.setdiff1d(sizes[sizes >= np.finfo(dtype).tiny].astype(dtype), self.sizes)
        sizes = sizes[np.broadcast_to(evaluate([needed], {_X: self.side * sizes}, dtype)[0], sizes.shape)]
        order = np.argsort(joined := np.r_[self.sizes, sizes])
        self.sizes, self._wanted = joined[order], np.r_[self._wanted, self._truth(sizes)][order]

    def _truth(self, sizes: Array) -> Array:
        points = ({**self.ladder.arguments, _X: self.side * size} for size in sizes.tolist())
        return np.array([self.ladder.truth.at(point)[0] for point in points])

    def misses(self, form: Node, compute: Precision) -> Array:
        """Its errors, in multiples of the ladder's bound."""
        precision, leaves = self.ladder.precision, {**self.ladder.arguments, _X: self.side * self.sizes}
        with np.errstate(all="ignore"):
            found = evaluate([_as_computed(form, compute)], leaves, compute.name)[0].astype(np.float64)
            found, wanted = (np.clip(x, -precision.largest, precision.largest) for x in (found, self._wanted))
            errors = np.nan_to_num(abs(found - wanted) / self._bound, nan=math.inf, posinf=math.inf)
        return np.where(np.isnan(found) & np.isnan(wanted), 0.0, errors)


_samples = lru_cache(maxsize=256)(_Samples)


def _sizes_in(root: Node) -> Array:
    return np.unique([abs(each.value) for each in walk([root]) if each.op == "const" and math.isfinite(each.value)])


def _as_computed(form: Node, compute: Precision) -> Node:
    """Another library, which may flush subnormal numbers, is taken to do so, and to drift as far as it may."""

    def drifted(found: Node) -> Node | None:
        if found.op not in FUNCTIONS or FUNCTIONS[found.op].drift < 1:  # The type cannot show less.
            return None
        return node(found.op, found.args[0] * (1 + FUNCTIONS[found.op].drift * compute.rounding))

    def flushed(found: Node) -> Node | None:
        return None if found.op in CONDITIONS else select(abs(found) < compute.underflow, node("mul", found, 0), found)

    may_flush = compute.underflow >= np.finfo(compute.name).tiny
    return rewrite(rewrite(spelt_out([form]), drifted), flushed)[0] if may_flush else form
