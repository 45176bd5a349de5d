"""Which side of a max, min or abs takes a tie. The rewritten formulas serve only to be differentiated."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, combinations, product

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    dependents,
    node,
    rebuilt,
    rewrite,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import simplify

_KINKS = ("max", "min", "abs")
_MAX_KINKS = 32  # Each costs two derivatives for each input and point.
_MAX_POINTS, _MAX_NESTED_KINKS = 8, 3

_Case = Mapping[Node, float]
_Verdict = tuple[Node, Node, Mapping[Node, Node]]  # a point, whether its slope is wrong, and the branches below it


def settle_ties(values: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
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


def settle_joint_ties(value: Node, inputs: Sequence[Node]) -> dict[Node, Node]:
    """Where kinks meet and would give a slope that neither side has, take the branches from below.

    Each term of max(X, 0) + min(0, expm1(X)) is flat at 0, but the sum has the slope 1 on both sides.
    Each input that needs it gets a value of its own, since below for one is not below for another.
    """
    kinks = [found for found in walk([value], lambda found: found.op in CONDITIONS) if found.op in _KINKS]
    along_rows = dependents([value], [found for found in walk([value]) if found.op in ROW_REDUCTIONS])
    kinks, verdicts = [kink for kink in kinks if kink not in along_rows], dict[Node, list[_Verdict]]()
    for leaf in inputs if 1 < len(kinks) <= _MAX_KINKS else ():
        moving = dependents([value], [leaf])
        own = [kink for kink in kinks if kink in moving]
        for point, cases in _meeting_points(own, leaf) if len(own) > 1 else ():
            below, first_below = _one_sided(value, leaf, point, own, -1)
            above, _ = _one_sided(value, leaf, point, own, 1)
            plain, left, right = (
                _slope_at(each, leaf, point) for each in (*settle_ties([value], inputs), below, above)
            )
            is_between = (node("min", left, right) <= plain) & (plain <= node("max", left, right))
            is_finite = abs(left) + abs(right) < math.inf
            (is_wrong,) = simplify([is_finite & (node("eq", left, right) | ~is_between)])
            if is_wrong is not FALSE and (not cases or any(_number(is_finite & ~is_between, x) for x in cases)):
                verdicts.setdefault(leaf, []).append((point, is_wrong, first_below))

    return {leaf: rebuilt([value], partial(_from_below, leaf, own))[value] for leaf, own in verdicts.items()}


def _from_below(leaf: Node, verdicts: Sequence[_Verdict], old: Node, new: Node) -> Node:
    result = new
    for point, is_wrong, first_below in verdicts:
        if old in first_below:
            # Asked at the point, it is mostly a matter of constants and arguments, which no lane has to test.
            (is_tied,) = substitute([node("eq", *_branches(old))], {leaf: point})
            taken = select(first_below[old], *_branches(new))
            result = select(node("eq", leaf, point) & is_wrong & is_tied, taken, result)
    return result


def _branches(kink: Node) -> tuple[Node, ...]:
    return (kink.args[0], -kink.args[0]) if kink.op == "abs" else kink.args


def _meeting_points(kinks: Sequence[Node], leaf: Node) -> list[tuple[Node, list[_Case]]]:
    """0, and the values of `leaf` at which two kinks tie, as far as linear equations tell.

    Where they meet for some values of the other leaves alone, a point comes with cases in which they do.
    """
    usual = {found: math.sqrt(2 + number) for number, found in enumerate(walk(kinks)) if found.op == "var"}
    by_value: dict[str, dict[Node, Node]] = {}
    for kink in kinks:
        for point in filter(None, (_root(gap, leaf) for gap in _pieces(Node.__sub__(*_branches(kink))))):
            with suppress(KeyError):  # It has no value without a row.
                by_value.setdefault(f"{_number(point, usual):.12g}", {})[kink] = point
    places = [(next(iter(found.values())), set(found)) for key, found in by_value.items() if float(key)]
    shared = [(point, list[_Case]()) for point, there in places if len(there) > 1]
    by_chance: dict[Node, list[_Case]] = {}
    for (point, here), (other, there) in combinations(places[:_MAX_POINTS], 2):
        # Other bounds may hide a kink, so the leaves are tried in both orders, all at 1, and with both signs.
        for power, sign in product((1, -1, 0), (1, -1)) if len(here) == 1 and here != there else ():
            if case := _coinciding(point, other, {each: sign * x**power for each, x in usual.items()}):
                by_chance.setdefault(point, []).append(case)
    return [(ZERO, []), *shared[:_MAX_POINTS], *by_chance.items()]


def _root(gap: Node, leaf: Node) -> Node | None:
    """If it is linear in the leaf."""
    (slope,) = simplify([derivative(gap, leaf)])
    return None if slope is ZERO or leaf in walk([slope]) else simplify(substitute([-gap / slope], {leaf: ZERO}))[0]


def _coinciding(point: Node, other: Node, usual: _Case) -> _Case | None:
    """Values of the leaves at which the two are the same, and not 0."""
    leaves = [found for found in walk([point, other]) if found.op == "var"]
    solved = ({leaf: _number(root, usual)} for leaf in leaves if (root := _root(point - other, leaf)))
    cases = ({**usual, **change} for change in chain([{}], solved))
    return next((case for case in cases if _number(point, case) == _number(other, case) != 0), None)


def _number(value: Node, case: _Case) -> float:
    """Leaves that the case lacks do not move a kink, and count as 1."""
    ones = {found: 1.0 for found in walk([value]) if found.op == "var"}
    return float(evaluate([value], {**ones, **case})[0].item())


def _pieces(value: Node) -> list[Node]:
    """With each of its kinks replaced by either branch."""
    pieces = [value]
    for _ in range(_MAX_NESTED_KINKS):
        inner = [next((found for found in walk([piece]) if found.op in _KINKS), None) for piece in pieces]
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
        first, second = _branches(new)
        gain = side * _slope_at(first - second, leaf, point)
        takes_first[old] = gain < 0 if old.op == "min" else gain > 0
        return select(node("eq", *_branches(old)), select(takes_first[old], first, second), new)

    return rebuilt([value], beside)[value], takes_first


def _slope_at(value: Node, leaf: Node, point: Node) -> Node:
    """Mostly a constant, or a matter of arguments alone, so that kernels do not compute it."""
    return simplify(substitute([derivative(value, leaf)], {leaf: point}))[0]
