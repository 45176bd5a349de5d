"""A formula as a function of one product or quotient of two inputs, and where that may be rounded beforehand."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from opreg.formula.functions import FUNCTIONS, edges_of, is_stepped
from opreg.formula.nodes import COMPARISONS, ONE, Node, dependents, is_nan_test, node, substitute, walk
from opreg.formula.simplify import simpler, simplify
from opreg.formula.ties import sides_of
from opreg.numerics.identities import is_identity
from opreg.numerics.intervals import Array, Spans
from opreg.numerics.judge import USUAL, first_edges
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.sides import SIDES, on_side

_STRETCHED = "the stretched variable"
_POWERS = (0, 1, 2, -1, 3, -2)
_SMALLEST_USUAL = 2.0**-7  # If sizes from here on were left to the ladder, most vectors would take it.
_EVEN_EDGES = np.arange(32, 1024)  # An exponential's bounds need narrow boxes, until it leaves float64's range.


class Stretch(NamedTuple):
    """A formula is `function` of `leaf`, which stands for `joint`, times `by` to this power.

    A joint whose size is from `low` to below `high` may be rounded.
    """

    joint: Node
    leaf: Node
    function: Node
    by: Node
    power: int
    low: float
    high: float


def _leaf_for(joint: Node, range_of_by: Sequence[float]) -> Node:
    """If the joint can move less than its inputs do, a flat point is flatter along them than along it."""
    is_quotient, sizes = joint.op == "div", [abs(end) for end in range_of_by]
    rate = (1 / max(sizes) if is_quotient else min(sizes)) if sizes else float(not is_quotient)
    return node("var", value=(_STRETCHED, min(rate, 1.0) ** 2 * min(map(share_of_curvature, joint.args))))


def share_of_curvature(leaf: Node) -> float:
    """How much of a function's second derivative by it counts in a unit."""
    match leaf.value:
        case (name, float(share)) if name == _STRETCHED:
            return share
    return 1.0


def stretch_of(
    root: Node, inputs: Sequence[Node], ranges: Mapping[Node, tuple[float, float]], precision: Precision
) -> Stretch | None:
    """Where two inputs enter only as their product or quotient, but for a power of the second."""
    operands = walk([found.args[0] for found in walk([root]) if found.op in FUNCTIONS])
    joints = [x for x in operands if x.op in ("mul", "div") and len({*inputs}.intersection(x.args)) == 2]
    for joint in joints[:1]:
        x, a = joint.args if joint.op == "div" else sorted(joint.args, key=inputs.index)
        leaf = _leaf_for(joint, ranges.get(a, ()))
        (function,) = simplify(substitute([root], {x: leaf, a: ONE}))
        (whole,) = substitute([function], {leaf: joint})
        for power in _POWERS:
            if is_identity(root, simpler(whole * simpler(a**power)) if power >= 0 else whole / simpler(a**-power)):
                others = dict.fromkeys(inputs, (-precision.largest, precision.largest)) | dict(ranges)
                sizes = _sizes_that_may_be_rounded(function, leaf, others, precision)
                return sizes and Stretch(joint, leaf, function, a, power, *sizes)
    return None


@np.errstate(all="ignore")
def _sizes_that_may_be_rounded(
    function: Node, stretched: Node, others: Mapping[Node, tuple[float, float]], precision: Precision
) -> tuple[float, float] | None:
    """A rounding counts as one of an input only while the function is nearly straight across it. It keeps the sign."""
    edges = np.unique(np.maximum(np.r_[first_edges(precision), _EVEN_EDGES], precision.underflow / precision.rounding))
    lows, highs = edges[:-1], edges[1:]
    is_bent = np.zeros(len(lows), bool)
    for side in SIDES:
        own = on_side(function, stretched, side)
        ends = (lows, highs) if side > 0 else (-highs, -lows)
        boxes = {leaf: (np.float64(low), np.float64(high)) for leaf, (low, high) in others.items()} | {stretched: ends}
        spans = Spans(boxes, DOUBLE, [stretched])  # As an argument, it starts with a rounding's error.
        for found in (moved := dependents([own], [stretched])):
            if _may_jump(found, spans):
                return None
            is_bent |= _bends(found, moved, spans, precision)
    low, high = highs[is_bent & (lows < 1)].max(initial=lows[0]), lows[is_bent & (lows >= 1)].min(initial=math.inf)
    return (float(low), float(high)) if low <= _SMALLEST_USUAL and high >= USUAL else None


def _may_jump(found: Node, spans: Spans) -> bool:
    """In its value or its slope."""
    sides = found.args if found.op in COMPARISONS and not is_nan_test(found) else sides_of(found)
    gaps = [simpler(sides[0] - sides[1])] if sides else found.args if found.op == "signbit" else []
    return is_stepped(found) or any(not np.all((spans[gap].least > 0) | spans[gap].undefined) for gap in gaps)


def _bends(found: Node, moved: Collection[Node], spans: Spans, precision: Precision) -> Array:
    """Where the square of an operand's error may matter, as it does next to a pole, or many periods from 0."""
    distances = [simpler(operand - edge) for operand, edge in edges_of(found) if operand in moved]
    distances += [node("cos", *found.args)] if found.op == "tan" else []
    shares = [(span, span.relative + span.absolute / span.least) for span in map(spans.__getitem__, distances)]
    if found.op in FUNCTIONS or found.op == "pow":
        span = spans[found.args[-1]]
        if found.op in FUNCTIONS and FUNCTIONS[found.op].shape == "waves":
            shares.append((span, span.error))
        else:  # Far from 0 it is nearly straight, or out of range.
            shares.append((span, span.relative + span.absolute / np.maximum(span.least, 1)))
    limit = DOUBLE.rounding / math.sqrt(precision.rounding)
    return reduce(np.logical_or, [~((share < limit) | span.undefined) for span, share in shares], np.False_)
