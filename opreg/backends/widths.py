"""Ladders in a kernel. Their float64 steps stand among the kernel's own, in as many lanes.

    widened(x), narrowed(x)   to float64 and back
    unrounded(scalar)         as the launch gives it
    wide                      a leaf: the float64 whose bit pattern is `value`

Any other primitive has the type of its operands.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from opreg.backends import mathlib
from opreg.formula.nodes import CONDITIONS, FALSE, TRUE, ZERO, Node, node, rarely, rewrite, select, substitute, walk
from opreg.formula.simplify import rounder
from opreg.numerics.ladder import Ladder, operand
from opreg.numerics.precision import DOUBLE
from opreg.numerics.screen import MODEST
from opreg.numerics.stand_in import StandIn, plain_steps, stand_in

# Far beyond float32, and yet its fourth power fits float64. A value within `_GROWN` of it grows with the input.
_FAR, _GROWN = 2.0**240, 2.0**-60
# Only the sign and the size of such a value count, and an underflow may be multiplied by the input.
_ROUGH, _ROUGH_UNITS = DOUBLE._replace(underflow=1 / _FAR), 2.0**40
_ANY_WAVE = (select(operand(0) < 0, -1, 1) + 2.0**55) - 2.0**55  # To the guard it is 0, with an error of more than 1.


def _wide_leaf(found: Node) -> Node | None:
    if found.op == "const":
        return node("wide", value=struct.unpack("<Q", struct.pack("<d", found.value))[0])
    return node("wide", value=found.value % 2**64) if found.op == "bits" else None


def in_float64(roots: Sequence[Node], has_fma: bool, calls: bool = False) -> list[Node]:
    """As primitives."""
    return rewrite(mathlib.expand(roots, "float64", has_fma, calls=calls), _wide_leaf)


def wide_numbers(roots: Sequence[Node]) -> set[Node]:
    """The steps that give a float64, whatever the kernel's own type."""
    wide: set[Node] = set()
    for found in walk(roots):
        inherits = found.op != "narrowed" and found.op not in CONDITIONS and not wide.isdisjoint(found.args)
        if inherits or found.op in ("wide", "widened", "unrounded"):
            wide.add(found)
    return wide


def _operands(found: Node) -> list[Node]:
    tensors, arguments = found.args[1 : 1 + found.value.tensors], found.args[1 + found.value.tensors :]
    return [*(node("widened", x) for x in tensors), *(_wide_leaf(x) or node("unrounded", x) for x in arguments)]


def _in_place_of(found: Node, wide: Sequence[Node]) -> list[Node]:
    """Steps in float64 of a ladder's operands, in terms of the node's."""
    return substitute(wide, {operand(n): x for n, x in enumerate(_operands(found))})


def _for_numbers(is_sure: Node) -> Node:
    """Without the tests for an input that is NaN. The call for lanes in doubt makes them."""
    if is_sure.op == "or":
        return rounder(node("or", *map(_for_numbers, is_sure.args)))
    return FALSE if is_sure.op == "ne" and is_sure.args[0] is is_sure.args[1] else is_sure


def with_first_rungs(roots: Sequence[Node], has_fma: bool) -> list[Node]:
    """Of primitives. A ladder that is always needed gets its first rung in line."""

    def rule(found: Node) -> Node | None:
        if found.op != "ladder":
            return None
        ladder: Ladder = found.value
        needed, operands = found.args[0], _operands(found)
        if needed is not TRUE or ladder.first is None:
            return node("ladder", needed, *operands, value=ladder)
        first = ladder.screened or (ladder.first.value, rounder(~_for_numbers(ladder.first.is_sure)))
        value, doubt = _in_place_of(found, in_float64(first, has_fma))
        if ladder.screened:
            squares = reduce(lambda total, x: node("fma", x, x, total), found.args[1 : 1 + ladder.tensors], ZERO)
            doubt = rounder(doubt | ~(squares < 4.0**MODEST))
        value = node("narrowed", value)
        return value if doubt is FALSE else rarely(doubt, node("ladder", doubt, *operands, value=ladder), value)

    return rewrite(roots, rule)


def with_stand_ins(roots: Sequence[Node], branches: bool, calls: bool = False) -> list[Node]:
    """Of primitives, for a device with fma and no host.

    The forms for the ends need `branches`. They replace the steps only where the guard does not vouch for those.
    """

    def rule(found: Node) -> Node | None:
        if found.op != "ladder":
            return None
        best = stand_in(found, DOUBLE) if branches else StandIn(plain_steps(found.value, DOUBLE))
        rung = found.value.first if best.ends else None
        is_at_an_end = reduce(lambda rest, end: rounder(rest | end[0]), best.ends, FALSE)
        careful = select(rung.is_sure, rung.value, best.whole) if rung else best.whole
        doubt, *values = _in_place_of(found, in_float64([is_at_an_end, careful, best.steps], True, calls))
        return rarely(doubt, *(node("narrowed", x) for x in values)) if best.ends else node("narrowed", values[1])

    return rewrite(roots, rule)


def with_infinite_limits(roots: Sequence[Node]) -> list[Node]:
    """Of primitives with calls. A ladder of several inputs has no tails, and its steps may give NaN at an infinity.

    There it is infinite or 0, if the guard vouches that it is huge or 0 where that input is huge.
    """

    def rule(found: Node) -> Node | None:
        if found.op != "ladder" or found.value.tensors < 2 or found.value.octaves:
            return None
        (root,) = rewrite([found.value.root], lambda step: _ANY_WAVE if step.op in ("sin", "cos") else None)
        any_size = ((-math.inf, math.inf),) * found.value.tensors
        rung = replace(found.value, root=root, precision=_ROUGH, allowed=_ROUGH_UNITS, octaves=any_size).first
        if rung is None:
            return None
        tensors = list(map(operand, range(found.value.tensors)))
        far = {x: select(node("eq", abs(x), math.inf), select(x < 0, -_FAR, _FAR), x) for x in tensors}
        value, is_sure = substitute(rung, far)
        limit = select(abs(value) > _FAR * _GROWN, value * math.inf, select(node("eq", value, 0), value, math.nan))
        (limit,) = _in_place_of(found, in_float64([select(is_sure, limit, math.nan)], True, True))
        infinite = [select(node("eq", abs(x), math.inf), 1, 0) for x in found.args[1 : 1 + len(tensors)]]
        is_lost = node("ne", found, found)
        return rarely(
            is_lost, select(node("eq", reduce(Node.__add__, infinite), 1), node("narrowed", limit), found), found
        )

    return rewrite(roots, rule)


def widened_steps(found: Node, steps: Node) -> Node:
    """What a ladder node becomes if these steps, of its operands, are computed in float64."""
    return node("narrowed", *_in_place_of(found, rewrite([steps], _wide_leaf)))


def number_in(found: Node) -> float | None:
    """Of a constant of either width."""
    if found.op == "wide":
        return float(struct.unpack("<d", struct.pack("<Q", found.value))[0])
    return found.value if found.op == "const" else None
