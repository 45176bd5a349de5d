"""A second bound on a form's error over boxes: each rounding, times the result's slope by the step that made it.

It needs narrow boxes, but sees that the errors of a step that is read twice may cancel, as in t / (1 + t).
The spans hold the steps with any share of their errors, so by the mean value theorem no higher order is left out.
"""

from __future__ import annotations

import math
from functools import lru_cache, reduce

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, Node, node, replaced, walk
from opreg.numerics.intervals import Array, Span, Spans, roundings_of
from opreg.numerics.precision import Precision

_RESULT, _OPERANDS = node("result"), (node("operand", value=0), node("operand", value=1))
_SLACK = 1.001  # for the roundings of the bound itself
_LEAST = 1e-300  # Each slope is widened by this, so that none underflows to 0.


@lru_cache(maxsize=256)
def _slopes(op: str) -> list[Node]:
    call = node(op, *_OPERANDS[: 1 if op in (*FUNCTIONS, "neg", "abs") else 2])
    return replaced([derivative(call, operand) for operand in call.args], {call: _RESULT})


def _times(a: Span, b: Span) -> Span:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    is_unread = (a.low == 0) & (a.high == 0)  # as in the arm of a choice that is not taken
    low, high = reduce(np.minimum, corners) - _LEAST, reduce(np.maximum, corners) + _LEAST
    return Span(np.where(is_unread, 0.0, low), np.where(is_unread, 0.0, high))


def traced_error(spans: Spans, root: Node, precision: Precision) -> Array:
    """NaN where it cannot tell."""
    weights = {root: Span(np.float64(1), np.float64(1))}
    total: Array = 0.0
    for found in reversed(walk([root], lambda found: found.op in CONDITIONS or not spans.varies(found))):
        if found.op in CONDITIONS:
            continue
        weight, span = weights[found], spans[found]
        if not found.args or not spans.varies(found):
            error, shares = span.error, list[tuple[Node, Span]]()
        elif found.op == "select":
            error, shares = _choice(spans, found, weight)
        elif (roundings := roundings_of(found)) is not None:
            error, shares = _step(spans, found, weight, roundings, precision)
        else:
            return math.nan
        total = total + np.where(weight.size == 0, 0.0, weight.size * error)
        for arg, share in shares:
            old = weights.get(arg, Span(0.0, 0.0))
            weights[arg] = Span(old.low + share.low, old.high + share.high)
    return total * _SLACK


def _choice(spans: Spans, found: Node, weight: Span) -> tuple[Array, list[tuple[Node, Span]]]:
    verdict = spans.verdict(found.args[0])
    ways = (verdict.can_hold, verdict.can_fail), (verdict.can_fail, verdict.can_hold)
    shares = [
        Span(
            *(
                np.where(can, np.where(other, pick(end, 0), end), 0.0)
                for pick, end in zip((np.minimum, np.maximum), weight)
            )
        )
        for can, other in ways
    ]
    return np.where(verdict.is_unsure, math.nan, 0.0), list(zip(found.args[1:], shares))


def _step(
    spans: Spans, found: Node, weight: Span, roundings: float, precision: Precision
) -> tuple[Array, list[tuple[Node, Span]]]:
    operands = [spans[arg] for arg in found.args]
    local = Spans({leaf: span[:2] for leaf, span in zip((_RESULT, *_OPERANDS), (spans[found], *operands))}, None)
    # The slope by a constant exponent would take the logarithm of a base that may be negative.
    slopes = [
        Span(0.0, 0.0) if x.op == "const" and not np.any(span.error) else local[slope]
        for x, span, slope in zip(found.args, operands, _slopes(found.op))
    ]
    error = roundings * precision.rounding * spans[found].size + precision.underflow
    if found.op in FUNCTIONS and FUNCTIONS[found.op].drift:
        error = error + FUNCTIONS[found.op].drift * precision.rounding * operands[0].size * slopes[0].size
    return error, [(arg, _times(weight, slope)) for arg, slope in zip(found.args, slopes)]
