"""The slope where kinks meet. The rewritten formulas serve only to be differentiated."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain, combinations, starmap
from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS, is_stepped
from opreg.formula.lines import Line, line_of
from opreg.formula.masks import without_masked_terms
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    all_finite,
    dependents,
    is_frozen,
    is_rounding,
    node,
    rebuilt,
    replaced,
    rewrite,
    select,
    uses_rows,
    walk,
)
from opreg.formula.simplify import simpler, simplified_at, simplify
from opreg.formula.ties import chosen, is_condition, legs_of, pieces_of, settle_ties, sides_of, taking

_MAX_KINKS = 32  # Each costs two derivatives for each input and point.
_MAX_PAIRED_KINKS = 8  # Pairs can be ruled out beforehand, but their number grows as the square.
_MEETING = "meeting"  # marks an `and` whose first operand asks whether kinks meet in a lane, and whose second is costly


_Ties = dict[Node, tuple[Node, Node]]  # for each kink, whether it is tied, and then takes its first branch


class _Verdict(NamedTuple):
    is_wrong: Node
    first_below: _Ties


def settle_meetings(values: Sequence[Node], inputs: Sequence[Node]) -> dict[tuple[Node, ...], list[Node]]:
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
    nodes = walk([value], is_frozen)
    along_rows = dependents([value], [found for found in walk([value]) if found.op in ROW_REDUCTIONS])
    rounded = dependents([value], filter(is_rounding, nodes))
    kinks = [found for found in nodes if sides_of(found) and not (found.op in CONDITIONS and found in rounded)]
    # A lone step takes one side at a whole number. The floor and ceiling of an interpolation take one each.
    steps = set(filter(is_stepped, kinks)) - rounded
    kinks = [x for x in kinks if not is_stepped(x) or {node("floor", *x.args), node("ceil", *x.args)} <= steps]
    if along_rows or len(kinks) > _MAX_KINKS:  # A choice may jump, and its other branch would change a row's sum.
        outside_tests = walk([value], lambda found: is_condition(found) or is_frozen(found))
        kinks = [x for x in outside_tests if x.op in ("min", "max", "abs") and x not in along_rows]
    return kinks if 1 < len(kinks) <= _MAX_KINKS else []


def _settled(value: Node, leaf: Node, inputs: Collection[Node], kinks: Sequence[Node]) -> Node:
    """Straight kinks that lie still are solved for beforehand. Of all others, each lane is asked."""
    if len(kinks := _reading(kinks, [leaf])) < 2:
        return value
    moving = _reading(kinks, {*inputs} - {leaf})
    still = [kink for kink in kinks if kink not in moving]
    if any(is_frozen(found) and leaf in walk([found]) for found in walk(still)):  # A tie may fill a rounding's bin.
        places, pairs = [], _pairs(still)
    else:
        roots = {kink: [_root(gap, leaf) for gap in pieces_of(Node.__sub__(*sides_of(kink)), leaf)] for kink in still}
        places = [(point, meet, still) for point, meet in _meeting_points(roots, leaf)]
        pairs = [pair & node("ne", leaf, 0) for pair in _pairs([kink for kink in still if None in roots[kink]])]
    (meet,) = simplify([reduce(Node.__or__, pairs, _meet(still, moving))])
    places += [(leaf, meet, kinks)] if meet is not FALSE else []
    if not places:
        return value
    slope = derivative(settle_ties(rewrite([value], _flat_at_its_origin), inputs)[0], leaf)
    verdicts = [verdict for place in places for verdict in _verdicts(value, slope, leaf, inputs, *place)]
    return rebuilt([value], partial(_from_below, verdicts, leaf), is_frozen)[value]


def _reading(kinks: Sequence[Node], leaves: Collection[Node]) -> list[Node]:
    read = dependents(kinks, leaves)
    return [kink for kink in kinks if kink in read]


def _meet(others: Sequence[Node], kinks: Sequence[Node]) -> Node:
    """Whether one of `kinks` is tied together with another of them, or with one of `others`."""
    one, two = FALSE, FALSE
    for kink in (*others, *kinks):
        is_tied = node("eq", *sides_of(kink))
        one, two = simpler(one | is_tied), simpler(two | simpler(one & is_tied)) if kink in kinks else two
    return two


def _meeting_points(roots: Mapping[Node, Sequence[Node | None]], leaf: Node) -> Iterator[tuple[Node, Node]]:
    """0 and these roots, each with whether kinks meet there. One whose roots have all been asked is left out."""
    asked: set[Node] = set()
    for point in dict.fromkeys([ZERO, *filter(None, chain(*roots.values()))]):
        kinks = [kink for kink, own in roots.items() if not asked.issuperset(own)]
        if (meet := simplified_at(_meet((), kinks), leaf, point)) is not FALSE:
            yield point, meet
        asked.add(point)


def _pairs(kinks: Sequence[Node]) -> list[Node]:
    """Conditions of which one holds wherever two of these meet."""
    return [*starmap(_both_tied, combinations(kinks, 2))] if len(kinks) <= _MAX_PAIRED_KINKS else [_meet((), kinks)]


def _both_tied(inner: Node, outer: Node) -> Node:
    """With one tie put into the other, so that the ends of a clip meet only if its bounds are equal."""
    short, long = sorted(sides_of(inner), key=lambda side: len(walk([side])))
    same = dict.fromkeys([long] if inner.op in CONDITIONS else [long, inner], short)
    return node("eq", short, long) & replaced([node("eq", *sides_of(outer))], same)[0]


def _verdicts(
    value: Node, slope: Node, leaf: Node, inputs: Collection[Node], point: Node, meet: Node, kinks: Sequence[Node]
) -> Iterator[_Verdict]:
    """First within the choices that are taken, then across them. The point may be the leaf itself, wherever that is."""
    plain = simplified_at(slope, leaf, point)
    is_there = meet if point is leaf else node("eq", leaf, point) & meet
    within = [kink for kink in kinks if not is_condition(kink)]
    for group in [within, kinks] if 1 < len(within) < len(kinks) else [kinks]:
        (below, first_below), (above, _) = (_one_sided(value, leaf, point, group, side) for side in (-1, 1))
        left, right = (_slope_at(each, leaf, point) for each in (below, above))
        if left is not right and plain in (left, right):
            continue
        is_between = (node("min", left, right) <= plain) & (plain <= node("max", left, right))
        is_off = all_finite([left, right, point]) & (node("eq", left, right) | ~is_between)
        has_calls = any(found.op in (*FUNCTIONS, "pow", "div") for found in dependents([is_off], inputs))
        is_costly = point is leaf or (has_calls and not uses_rows(walk([value])))  # A row's kernel spares no lane.
        is_wrong = node("and", is_there, is_off, value=_MEETING if is_costly else None)
        is_wrong, plain = simplify([is_wrong, select(is_off, left, plain)])
        if is_wrong is not FALSE:
            yield _Verdict(is_wrong, first_below)


def _from_below(verdicts: Sequence[_Verdict], leaf: Node, old: Node, new: Node) -> Node:
    if verdicts and (line := _leaving_its_origin(new, leaf, -1)):
        return select(reduce(Node.__or__, [each.is_wrong for each in verdicts]), line, new)
    result = new
    for is_wrong, first_below in verdicts:
        if old in first_below:
            is_tied, is_first = first_below[old]
            result = chosen(is_wrong & is_tied, taking(is_first, new), result)
    return result


def _root(gap: Node, leaf: Node) -> Node | None:
    """None unless it is linear in the leaf. For a flat gap, any point will do."""
    slope, start = line_of(gap, leaf)
    if leaf in walk([slope]) or any(map(is_stepped, dependents([gap], [leaf]))):
        return None
    rate = simpler(select(simpler(node("eq", slope, 0)), ONE, slope))
    return ZERO if _is_plainly_zero(start) or _is_plainly_zero(slope) else Line(rate, start).root


def _is_plainly_zero(found: Node) -> bool:
    if found.op in ("add", "sub", "neg", "mul", "div"):
        return (any if found.op == "mul" else all)(map(_is_plainly_zero, found.args[: 1 if found.op == "div" else 2]))
    return found.op == "const" and not found.value


def _one_sided(value: Node, leaf: Node, point: Node, kinks: Sequence[Node], side: int) -> tuple[Node, _Ties]:
    """`value` with the branches that it has next to that point, and how it comes by them."""
    ties: _Ties = {}

    def beside(old: Node, new: Node) -> Node | None:
        if old not in kinks or legs_of(old):
            return _leaving_its_origin(new, leaf, side)
        gain = side * _slope_at(Node.__sub__(*sides_of(new)), leaf, point)
        is_tied, is_first = node("eq", *sides_of(new)), gain <= 0 if old.op in ("le", "floor") else gain < 0
        # Asked at the point, it is mostly a matter of constants and arguments, which no lane has to test.
        ties[old] = simplified_at(is_tied, leaf, point), is_first
        return chosen(is_tied, taking(is_first, new), new)

    return rebuilt([value], beside, is_frozen)[value], ties


def _flat_at_its_origin(norm: Node) -> Node | None:
    return select(node("eq", *sides_of(norm)), 0, norm) if norm.op == "sqrt" and legs_of(norm) else None


def _leaving_its_origin(norm: Node, leaf: Node, side: int) -> Node | None:
    """A norm counts as flat at 0, but on each side it has the slope of a straight line."""
    if not legs_of(norm) or {*(slopes := [derivative(operand, leaf) for operand in norm.args])} == {ZERO}:
        return None
    rate = node("hypot", *slopes) if norm.op == "hypot" else node("sqrt", derivative(slopes[0], leaf) / 2)
    line = node("stop_gradient", side * rate) * (leaf - node("stop_gradient", leaf))
    return select(node("eq", *sides_of(norm)), line, norm)


def _slope_at(value: Node, leaf: Node, point: Node) -> Node:
    """Mostly a constant, or a matter of arguments alone, so that kernels do not compute it."""
    return simplified_at(derivative(without_masked_terms(value, leaf, point), leaf), leaf, point)
