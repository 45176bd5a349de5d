"""Which side of a max, min, abs or choice takes a tie. The rewritten formulas serve only to be differentiated."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    dependents,
    is_nan_test,
    node,
    rebuilt,
    replaced,
    rewrite,
    select,
    substitute,
    variables,
    walk,
)
from opreg.formula.simplify import simpler, simplify

_MAX_KINKS = 32  # Each costs two derivatives for each input and point.
_MAX_POINTS, _MAX_NESTED_KINKS = 8, 3
_MEETING = "meeting"  # marks an `and` whose first operand asks whether kinks meet in a lane


class _Verdict(NamedTuple):
    leaf: Node
    point: Node  # the leaf itself, for wherever it is
    is_wrong: Node
    first_below: Mapping[Node, Node]  # for each kink, whether its first branch is that below the point


def settle_ties(values: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """Where both sides of a max or min vary, the second takes a tie; else each input would leave it to the other."""
    varying = set(inputs)

    def as_choice(found: Node) -> Node | None:
        if varying.isdisjoint(found.args):
            return None
        if found.op in ("max", "min") and varying.issuperset(found.args):
            first, second = found.args
            choice = select(first > second if found.op == "max" else first < second, first, second)
            found = select(node("ne", first, first), first, choice)
        varying.add(found)
        return found

    return rewrite(values, as_choice)


def settle_joint_ties(values: Sequence[Node], inputs: Sequence[Node]) -> dict[tuple[Node, ...], list[Node]]:
    """Where kinks meet and would give a slope that neither side has, take the branches from below.

    Each term of max(X, 0) + min(0, expm1(X)) is flat at 0, but the sum has the slope 1 on both sides.
    Below for one input is not below for another, so each version of the values comes with the inputs that it is for.
    """
    kinks, groups = list(map(_kinks_of, values)), dict[tuple[Node, ...], list[Node]]()
    for leaf in inputs:
        own = tuple(_settled(value, leaf, inputs, found) if found else value for value, found in zip(values, kinks))
        groups.setdefault(own, []).append(leaf)
    return groups


def apart_from_meetings(slope: Node) -> tuple[Node, Node]:
    """The slope in lanes where no kinks meet, which is far shorter; and a condition that holds in the others."""
    tests = [found for found in walk([slope]) if found.op == "and" and found.value == _MEETING]
    usual = simplify(replaced([slope], dict.fromkeys(tests, FALSE)))[0] if tests else slope
    return usual, reduce(lambda rest, test: simpler(rest | test.args[0]), tests, FALSE)


def _kinks_of(value: Node) -> list[Node]:
    """Those that may meet, and are not too many."""
    along_rows = dependents([value], [found for found in walk([value]) if found.op in ROW_REDUCTIONS])
    nodes = walk([value], lambda found: found.op in CONDITIONS)
    kinks = [found for found in nodes if _sides(found) and along_rows.isdisjoint(_sides(found))]
    # Choices at fixed points have exact series, in `common_slopes.py`.
    if len(kinks) > _MAX_KINKS or len(variables(side for kink in kinks for side in _sides(kink))) < 2:
        kinks = [kink for kink in kinks if kink.op != "select"]
    return kinks if 1 < len(kinks) <= _MAX_KINKS else []


def _settled(value: Node, leaf: Node, inputs: Collection[Node], kinks: Sequence[Node]) -> Node:
    """Straight kinks that lie still are solved for beforehand. Of all others, each lane is asked."""
    if len(kinks := _reading(kinks, [leaf])) < 2:
        return value
    moving = _reading(kinks, {*inputs} - {leaf})
    still = [kink for kink in kinks if kink not in moving]
    roots = {kink: [_root(gap, leaf) for gap in _pieces(Node.__sub__(*_sides(kink)), leaf)] for kink in still}
    points = dict.fromkeys([ZERO, *(root for each in roots.values() for root in each if root)])
    meetings = [(point, _at(_meet((), still), leaf, point), still) for point in points]
    places = [each for each in meetings if each[1] is not FALSE][:_MAX_POINTS]
    curved = [kink for kink, found in roots.items() if None in found]
    pairs = [_both_tied(*pair) & node("ne", leaf, 0) for pair in combinations(curved[:_MAX_POINTS], 2)]
    (meet,) = simplify([reduce(Node.__or__, pairs, _meet(still, moving))])
    places += [(leaf, meet, kinks)] if meet is not FALSE else []
    verdicts = [_verdict(value, leaf, inputs, *place) for place in places]
    return rebuilt([value], partial(_from_below, [each for each in verdicts if each.is_wrong is not FALSE]))[value]


def _reading(kinks: Sequence[Node], leaves: Collection[Node]) -> list[Node]:
    read = dependents(kinks, leaves)
    return [kink for kink in kinks if not read.isdisjoint(_sides(kink))]


def _meet(others: Sequence[Node], kinks: Sequence[Node]) -> Node:
    """Whether one of `kinks` is tied together with another of them, or with one of `others`."""
    one, two = FALSE, FALSE
    for kink in (*others, *kinks):
        is_tied = node("eq", *_sides(kink))
        one, two = simpler(one | is_tied), simpler(two | simpler(one & is_tied)) if kink in kinks else two
    return two


def _both_tied(inner: Node, outer: Node) -> Node:
    """With one tie put into the other, so that the ends of a clip meet only if its bounds are equal."""
    short, long = sorted(_sides(inner), key=lambda side: len(walk([side])))
    same = dict.fromkeys([long] if inner.op == "select" else [long, inner], short)
    return node("eq", short, long) & replaced([node("eq", *_sides(outer))], same)[0]


def _verdict(
    value: Node, leaf: Node, inputs: Collection[Node], point: Node, meet: Node, kinks: Sequence[Node]
) -> _Verdict:
    below, first_below = _one_sided(value, leaf, point, kinks, -1)
    above, _ = _one_sided(value, leaf, point, kinks, 1)
    plain, left, right = (_slope_at(each, leaf, point) for each in (*settle_ties([value], inputs), below, above))
    is_between = (node("min", left, right) <= plain) & (plain <= node("max", left, right))
    is_off = (abs(left) + abs(right) < math.inf) & (abs(point) < math.inf) & (node("eq", left, right) | ~is_between)
    is_wrong = node("and", meet, is_off, value=_MEETING if point is leaf else None)
    return _Verdict(leaf, point, simplify([is_wrong])[0], first_below)


def _from_below(verdicts: Sequence[_Verdict], old: Node, new: Node) -> Node:
    result = new
    for leaf, point, is_wrong, first_below in verdicts:
        if old in first_below:
            # Asked at the point, it is mostly a matter of constants and arguments, which no lane has to test.
            is_tied = _at(node("eq", *_sides(old)), leaf, point)
            holds = is_wrong if point is leaf else node("eq", leaf, point) & is_wrong
            result = select(holds & is_tied, select(first_below[old], *_branches(new)), result)
    return result


def _sides(found: Node) -> tuple[Node, ...]:
    """What a kink compares; it takes its first branch where the first is less. Other steps have none."""
    match found.op, found.args:
        case "abs", [x]:
            return ZERO, x
        case "min" | "max", sides:
            return sides if found.op == "min" else sides[::-1]
        case "select", [test, *_] if test.op in ("lt", "le") and not is_nan_test(test):
            return test.args
    return ()


def _branches(kink: Node) -> tuple[Node, ...]:
    return (kink.args[0], -kink.args[0]) if kink.op == "abs" else kink.args[-2:]


def _root(gap: Node, leaf: Node) -> Node | None:
    """None unless it is linear in the leaf. For a flat gap, any point will do."""
    (slope,), start = simplify([derivative(gap, leaf)]), _at(gap, leaf, ZERO)
    if leaf in walk([slope]):
        return None
    rate = simpler(select(simpler(node("eq", slope, 0)), ONE, slope))
    return ZERO if _is_zero(start) or _is_zero(slope) else simpler(simpler(-start) / rate)


def _is_zero(found: Node) -> bool:
    if found.op in ("add", "sub", "neg", "mul", "div"):
        return (any if found.op == "mul" else all)(map(_is_zero, found.args[: 1 if found.op == "div" else 2]))
    return found.op == "const" and not found.value


def _pieces(value: Node, leaf: Node) -> list[Node]:
    """With each of its kinks replaced by either branch."""
    pieces = [value]
    for _ in range(_MAX_NESTED_KINKS):
        inner = [next((x for x in walk([piece]) if leaf in walk(_sides(x))), None) for piece in pieces]
        pieces = [
            each
            for piece, kink in zip(pieces, inner)
            for each in ([substitute([piece], {kink: arm})[0] for arm in _branches(kink)] if kink else [piece])
        ]
    return pieces


def _one_sided(value: Node, leaf: Node, point: Node, kinks: Sequence[Node], side: int) -> tuple[Node, dict[Node, Node]]:
    """`value` with the branches that it has next to that point, and for each kink whether that is its first."""
    takes_first: dict[Node, Node] = {}

    def beside(old: Node, new: Node) -> Node | None:
        if old not in kinks:
            return None
        less, more = _sides(old)
        gain = side * _slope_at(Node.__sub__(*_sides(new)), leaf, point)
        takes_first[old] = gain <= 0 if old.args[0].op == "le" else gain < 0
        return select(node("eq", less, more), select(takes_first[old], *_branches(new)), new)

    return rebuilt([value], beside)[value], takes_first


def _slope_at(value: Node, leaf: Node, point: Node) -> Node:
    """Mostly a constant, or a matter of arguments alone, so that kernels do not compute it."""
    return _at(derivative(value, leaf), leaf, point)


def _at(value: Node, leaf: Node, point: Node) -> Node:
    return simplify(substitute([value], {leaf: point}))[0]
