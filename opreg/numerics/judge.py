"""Where a form of one input is within its bound. Boxes cover all of the type's numbers, so nothing hides between."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.nodes import Node, walk
from opreg.numerics.adjoints import traced_error
from opreg.numerics.intervals import Array, Span, Spans
from opreg.numerics.precision import Precision

USUAL = 12.0  # Four deviations of 3: inputs up to here should hardly ever leave the quick form.
_PIECES, _MAX_ROUNDS = 4, 11
_MAX_WORK = 1_500_000  # boxes times nodes; about 0.15 s
_MAX_BOXES = 3000  # in one round, so that a hopeless stretch cannot use up the work
_FINEST = 2.0**-17  # A narrower hole would be met too seldom to cost anything.
_COARSE_HOLE = 2.0**-4  # Where a box fails at its middle too, so narrow a one is given up.
_FAR, _FAR_HOLE = 8 * USUAL, 256  # Beyond the first, so is one whose ends differ by the second as a factor.
_FINEST_ARGUMENT = 2.0**-4  # An argument's range is cut no finer, relative to its size.
_WORTH_TRACING = 8  # The first bound is seldom more than so many times the second.

Hole = tuple[float, float]  # Its ends belong to it.


def share_of_inputs(low: float, high: float) -> float:
    """Of usual ones, which are normal, half with a deviation of 3 and half with 1."""
    spreads = (USUAL / 4 * math.sqrt(2), math.sqrt(2))
    return sum(math.erf(high / spread) - math.erf(low / spread) for spread in spreads) / 4


def share_of_wide_inputs(low: float, high: float) -> float:
    """Now and then inputs have a deviation of 60."""
    return (math.erf(high / 60 / math.sqrt(2)) - math.erf(low / 60 / math.sqrt(2))) / 2


def typical(ranges: Mapping[Node, tuple[float, float]]) -> dict[Node, float]:
    """Within each range, and related to no other."""
    shares = (0.1 + 0.8 * ((0.37 + number * math.sqrt(0.382)) % 1) for number in range(len(ranges)))
    return {leaf: low + share * (high - low) for (leaf, (low, high)), share in zip(ranges.items(), shares)}


class Task(NamedTuple):
    """`ranges` has the least and the most that each argument may be."""

    x: Node
    ranges: Mapping[Node, tuple[float, float]]
    precision: Precision
    allowed: float
    beside: tuple[Node, ...] = ()  # For a slope, the value's form, which is often in the same kernel.
    curvature: float = 1.0  # the share of it that counts in a unit


class Judge:
    """Of forms that are near `definitions`, which are all equal. Their derivatives say what a unit of error is."""

    def __init__(self, definitions: Sequence[Node], task: Task) -> None:
        self.task, self._derivatives, self._work = task, [list(dict.fromkeys(definitions))], 0

    def _slopes(self, order: int) -> list[Node]:
        if order == len(self._derivatives):
            self._derivatives.append([derivative(each, self.task.x) for each in self._derivatives[-1]])
        return self._derivatives[order]

    def _spans(self, boxes: Array, precision: Precision | None) -> Spans:
        leaves = [self.task.x, *self.task.ranges]
        return Spans({leaf: tuple(ends) for leaf, ends in zip(leaves, boxes)}, precision, self.task.ranges)

    def _sensitivity(self, boxes: Array, order: int) -> Array:
        """A lower bound on what a relative change of x does to the value, to this order."""
        if order == 2 and not self.task.curvature:
            return np.zeros(boxes.shape[-1])
        self._work += boxes.shape[-1] * len(walk(self._slopes(order))) // 3
        reach, spans = np.minimum(*abs(boxes[0])), self._spans(boxes, None)
        weight = reach if order == 1 else np.minimum(reach**2, 1) * self.task.curvature
        found = [spans[x].least * weight for x in self._slopes(order)]
        return np.where(np.less(found, math.inf), found, 0.0).max(0)

    def _units(self, span: Span, sensitivity: Array, traced: Array = math.inf) -> Array:
        precision = self.task.precision
        share = np.where((sensitivity > 0) & (span.size < math.inf), span.size / (span.size + sensitivity), 1.0)
        unit = np.maximum(precision.rounding * (span.least + sensitivity), precision.negligible)
        units = span.relative * share / precision.rounding + span.absolute / unit
        units = np.fmin(units, np.fmin(span.error, traced) / unit)
        is_certain = span.undefined | (span.least >= precision.largest * (1 - precision.rounding))
        return np.where(is_certain, 0.0, np.where(units == units, units, math.inf))

    def at_points(self, points: Array, arguments: Mapping[Node, float]) -> Probe:
        boxes = np.array([[points] * 2, *([np.full_like(points, arguments[leaf])] * 2 for leaf in self.task.ranges)])
        with np.errstate(all="ignore"):
            return Probe(
                self, self._spans(boxes, self.task.precision), sum(self._sensitivity(boxes, n) for n in (1, 2))
            )

    def _passes(self, form: Node, boxes: Array, with_curvature: bool) -> Array:
        """The derivatives are worked out only for the boxes that need them."""
        count = boxes.shape[-1]
        self._work += count * len(walk([form]))
        span, sensitivity = self._spans(boxes, self.task.precision)[form], np.zeros(count)
        passes = self._units(span, sensitivity) <= self.task.allowed
        for order in (1, 2)[: 1 + with_curvature]:
            if (needy := ~passes & (span.error < math.inf)).any():
                sensitivity[needy] += self._sensitivity(boxes[..., needy], order)
                passes = self._units(span, sensitivity) <= self.task.allowed
        is_near = self._units(span, sensitivity) < _WORTH_TRACING * self.task.allowed
        if with_curvature and (needy := ~passes & is_near).any():
            self._work += 2 * int(needy.sum()) * len(walk([form]))
            spans = self._spans(boxes[..., needy], self.task.precision)
            units = self._units(spans[form], sensitivity[needy], traced_error(spans, form, self.task.precision))
            passes = np.broadcast_to(passes, count).copy()
            passes[needy] = units <= self.task.allowed
        return passes

    def holds_at_zero(self, form: Node) -> bool:
        with np.errstate(all="ignore"):
            return bool(self._passes(form, self._boxes(np.zeros(1), np.zeros(1)), False)[0])

    def _boxes(self, lows: Array, highs: Array) -> Array:
        """By leaf, end and box."""
        ranges = ([np.full_like(lows, end) for end in ends] for ends in self.task.ranges.values())
        return np.array([[lows, highs], *ranges])

    def holes(self, form: Node, within: Hole = (-math.inf, math.inf)) -> list[Hole]:
        """In order. They hold every finite x but 0 at which the bound is not proved."""
        edges = first_edges(self.task.precision)
        lows, highs = np.clip([np.r_[-edges[1:], edges[:-1]], np.r_[-edges[:-1], edges[1:]]], *within)
        boxes = self._boxes(lows[lows < highs], highs[lows < highs])
        found, self._work = [np.zeros((2, 0))], 0
        with np.errstate(all="ignore"):
            for number in range(_MAX_ROUNDS):
                boxes = boxes[..., ~self._passes(form, boxes, number > 1)]
                is_hole = self._are_hopeless(form, boxes) | (number == _MAX_ROUNDS - 1) | (self._work > _MAX_WORK)
                found.append(boxes[0][:, is_hole])
                boxes, given_up = _worth_refining(boxes[..., ~is_hole], np.hstack(found))
                found.append(given_up[0])
                if not boxes.size:
                    break
                boxes = _divided(boxes, number)
        return _joined(np.hstack(found))

    def _are_hopeless(self, form: Node, boxes: Array) -> Array:
        if not boxes.size:
            return np.zeros(0, bool)
        least, most = np.sort(abs(boxes[0]), 0)
        width = most / least - 1
        middles = np.sqrt(abs(boxes[:, :1])) * np.sqrt(abs(boxes[:, 1:])) * np.sign(boxes[:, :1])
        is_remote = ((least > _FAR) & (width < _FAR_HOLE)) | (most < _FINEST) | (least > 1 / _FINEST)
        is_coarse_enough = (width < _COARSE_HOLE) | is_remote
        hopeless = (width < _FINEST) | (most - least <= self.task.precision.underflow)
        if (tried := is_coarse_enough & ~hopeless).any():
            hopeless[tried] = ~self._passes(form, np.repeat(middles[..., tried], 2, 1), True)
        return hopeless


class Probe(NamedTuple):
    """The bounds at single points. They prove nothing, and only guide the search."""

    judge: Judge
    spans: Spans
    sensitivity: Array

    def units(self, form: Node, relative: bool = False) -> Array:
        with np.errstate(all="ignore"):
            span, traced = self.spans[form], traced_error(self.spans, form, self.judge.task.precision)
            return self.judge._units(span, self.sensitivity * (not relative), traced)


def first_edges(precision: Precision) -> Array:
    """Narrow where inputs usually lie, and ever wider beyond."""
    outer = np.unique(np.round(2 ** np.arange(3, 10.1, 0.25)))
    octaves = np.r_[-outer, np.arange(-7, -2), np.arange(-2, 7.1, 0.125), outer]
    with np.errstate(over="ignore"):
        edges = np.r_[2.0**octaves, float(np.finfo(precision.name).smallest_subnormal), precision.largest]
    return np.unique(edges[(edges >= edges[-2]) & (edges <= edges[-1])])


def _worth_refining(boxes: Array, holes: Array) -> tuple[Array, Array]:
    """Those short of the first hole beyond the usual inputs, and of these the nearest to 1; and the others."""
    above, below = holes[0][holes[0] > USUAL].min(initial=math.inf), holes[1][holes[1] < -USUAL].max(initial=-math.inf)
    distance = np.where((boxes[0, 0] >= above) | (boxes[0, 1] <= below), math.inf, abs(np.log(abs(boxes[0, 0]))))
    order = np.argsort(distance, kind="stable")
    count = min(int((distance < math.inf).sum()), _MAX_BOXES // _PIECES)
    return boxes[..., order[:count]], boxes[..., order[count:]]


def _divided(boxes: Array, number: int) -> Array:
    """x is cut in every round, and one argument in each from the second on."""
    argument = 1 + (number - 1) % (len(boxes) - 1) if number and len(boxes) > 1 else 0
    if argument and abs(boxes[argument, 1, 0] / boxes[argument, 0, 0] - 1) > _FINEST_ARGUMENT:
        return _cut(_cut(boxes, argument, 2), 0, _PIECES // 2)
    return _cut(boxes, 0, _PIECES)


def _cut(boxes: Array, leaf: int, pieces: int) -> Array:
    low, high = boxes[leaf]
    shares = np.linspace(0, 1, pieces + 1)[:, None]
    edges = np.clip(np.sign(low) * abs(low) ** (1 - shares) * abs(high) ** shares, low, high)
    edges[0], edges[-1] = low, high
    edges.sort(0)
    result = np.tile(boxes, pieces)
    result[leaf] = edges[:-1].ravel(), edges[1:].ravel()
    return result


def _joined(holes: Array) -> list[Hole]:
    result: list[Hole] = []
    for low, high in sorted(zip(*holes.tolist())):
        if result and low <= result[-1][1]:
            low, high = result[-1][0], max(result.pop()[1], high)
        result.append((low, high))
    return result
