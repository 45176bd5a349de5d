"""Which side of a max, min or abs takes a tie. The rewritten formulas serve only to be differentiated."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.formula.derivative import derivative
from opreg.formula.nodes import CONDITIONS, FALSE, ZERO, Node, node, rewrite, select, substitute, walk
from opreg.formula.simplify import simplify

_KINKS = ("max", "min", "abs")
_MAX_KINKS = 32  # Each costs two derivatives for each input.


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


def settle_joint_ties(value: Node, inputs: Sequence[Node]) -> Node:
    """Where kinks meet at an input of 0 and would give a slope that neither side has, take the branches from below.

    Each term of max(X, 0) + min(0, expm1(X)) is flat at 0, but the sum has the slope 1 on both sides.
    """
    kinks = [found for found in walk([value], lambda found: found.op in CONDITIONS) if found.op in _KINKS]
    verdicts = []
    for leaf in inputs if 1 < len(kinks) <= _MAX_KINKS else ():
        own = _dependents(value, leaf).intersection(kinks)
        if len(own) < 2:
            continue
        below, first_below = _one_sided(value, leaf, own, -1)
        above, _ = _one_sided(value, leaf, own, 1)
        plain, left, right = (_slope_at_zero(each, leaf) for each in (*settle_ties([value], inputs), below, above))
        is_between = (node("min", left, right) <= plain) & (plain <= node("max", left, right))
        is_finite = abs(left) + abs(right) < math.inf
        (is_wrong,) = simplify([is_finite & (node("eq", left, right) | ~is_between)])
        if is_wrong is not FALSE:
            verdicts.append((node("eq", leaf, 0) & is_wrong, first_below))
    done: dict[Node, Node] = {}
    for old in walk([value]) if verdicts else ():
        done[old] = new = node(old.op, *(done[arg] for arg in old.args), value=old.value)
        for applies, first_below in verdicts:
            if old in first_below:
                taken = select(first_below[old], *_branches(new))
                done[old] = select(applies & node("eq", *_branches(old)), taken, done[old])
    return done.get(value, value)


def _dependents(value: Node, leaf: Node) -> set[Node]:
    found = {leaf}
    for current in walk([value]):
        if not found.isdisjoint(current.args):
            found.add(current)
    return found


def _branches(kink: Node) -> tuple[Node, ...]:
    return (kink.args[0], -kink.args[0]) if kink.op == "abs" else kink.args


def _one_sided(value: Node, leaf: Node, kinks: set[Node], side: int) -> tuple[Node, dict[Node, Node]]:
    """`value` with the branches that it has next to a `leaf` of 0, and for each kink whether that is its first."""
    done: dict[Node, Node] = {}
    takes_first: dict[Node, Node] = {}
    for old in walk([value]):
        done[old] = new = node(old.op, *(done[arg] for arg in old.args), value=old.value)
        if old in kinks:
            first, second = _branches(new)
            gain = side * _slope_at_zero(first - second, leaf)
            takes_first[old] = gain < 0 if old.op == "min" else gain > 0
            done[old] = select(node("eq", *_branches(old)), select(takes_first[old], first, second), new)
    return done[value], takes_first


def _slope_at_zero(value: Node, leaf: Node) -> Node:
    """Mostly a constant, or a matter of arguments alone, so that kernels do not compute it."""
    return simplify(substitute([derivative(value, leaf)], {leaf: ZERO}))[0]
