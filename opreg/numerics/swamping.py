"""Rows in which a sum's rounding swamps what is computed from it, as in `log(mean(exp(X)))` for tiny X.

A sum of products of inputs needs no such test, since rounding those inputs would move it as far. A sum of exponentials
does: terms near 1 have forgotten most digits of their inputs.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import reduce

from opreg.formula.bounds import is_positive
from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    CONDITIONS,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    dependents,
    node,
    replaced,
    select,
    walk,
)
from opreg.numerics.finish import folded
from opreg.numerics.precision import DOUBLE, SINGLE, Precision

# A sum's rounding may grow to one of float32. For float64 too: with a closer bound, most long rows would be in doubt.
_MAX_GROWTH = SINGLE.rounding / DOUBLE.rounding
_SUM_ERROR = 2**12 * DOUBLE.rounding  # A long sum may be off by hundreds of roundings. No usual row is so near a tie.
_MODEST_POWER = 16  # It, or its root, changes a relative error by no more than four bits.


def ranked_parts(root: Node) -> set[Node]:
    """What is compared with a row's largest, apart from its sign. It is rounded once, for both."""
    return {unsigned(found.args[0]) for found in walk([root]) if found.op in ("row_max", "row_min")}


def unsigned(found: Node) -> Node:
    while found.op in ("neg", "abs"):
        (found,) = found.args
    return found


def is_exact(found: Node) -> bool:
    """Whether it only counts, or chooses among inputs."""
    if found.op == "row_sum":
        term = found.args[0]
        return {*(term.args[1:] if term.op == "select" else [term])} <= {ZERO, ONE}
    choices = ("row_max", "row_min", "neg", "abs", "min", "max", "select", *CONDITIONS)
    return all(x.op in choices or not x.args for x in walk([found], lambda x: x.op in CONDITIONS))


class Stages:
    """A root's pointwise parts. Their `leaves` are inputs, reductions and what is ranked."""

    def __init__(self, root: Node) -> None:
        self.nodes, self.ranked = walk([root]), ranked_parts(root)
        self.leaves = {x for x in self.nodes if x.op in (*ROW_REDUCTIONS, "var", "column") or x in self.ranked}
        self.totals = [x for x in self.nodes if x.op in ROW_REDUCTIONS and not is_exact(x)]

    def moved(self, stage: Node, totals: Collection[Node], inputs: Collection[Node] = ()) -> Node:
        """By so many roundings of float64 those of `totals` move it. `ZERO` if none can grow.

        Taken off is what it would cost to round the `inputs` of a row's other elements to float32.
        """

        def is_leaf(found: Node) -> bool:
            return found in self.leaves and (found is not stage or found.op in ROW_REDUCTIONS)

        inner = [x for x in walk([stage], is_leaf) if is_leaf(x) and x.args]
        names = {leaf: node("var", value=("leaf", number)) for number, leaf in enumerate(inner)}
        names |= {leaf: abs(name) for leaf, name in names.items() if is_positive(leaf)}
        (own,), terms = replaced([stage], names), []
        for total in (x for x in inner if x in totals and x.op == "row_sum"):
            if not is_positive(total) or _may_grow(own, [names[total]]):
                size = _size(total)
                felt = size - _MAX_GROWTH * _moved_by_others(total, inputs) if inputs else size
                terms += [slope * felt for slope in _steepest(own, names[total], size)]
        for ranked in dict.fromkeys(unsigned(x.args[0]) for x in totals if x.op != "row_sum"):
            tops = [x for x in inner if x.op in ("row_max", "row_min") and unsigned(x.args[0]) is ranked]
            if _may_grow(own, alike := [names[x] for x in (*tops, ranked) if x in names]):
                terms += _moved_together(own, alike)
        return replaced([reduce(Node.__add__, terms)], {x: leaf for leaf, x in names.items()})[0] if terms else ZERO


def _steepest(root: Node, leaf: Node, size: Node) -> list[Node]:
    """The larger slope just beside the leaf, if it has any. At the leaf itself a square or a rectifier may be flat."""
    if (slope := derivative(root, leaf)) is ZERO:
        return []
    below, above = (abs(replaced([slope], {leaf: leaf + side * _SUM_ERROR * size})[0]) for side in (-1, 1))
    return [select((below > above) | node("ne", above, above), below, above)]


def _moved_together(root: Node, leaves: Sequence[Node]) -> list[Node]:
    """A maximum is rounded as its element is. What is left where their shares cancel is noise."""
    shares = [leaf * slope for leaf in leaves if (slope := derivative(root, leaf)) is not ZERO]
    if not shares:
        return []
    return [abs(reduce(Node.__add__, shares)) - _SUM_ERROR * reduce(Node.__add__, map(abs, shares))]


def _moved_by_others(total: Node, inputs: Collection[Node]) -> Node:
    """By a relative change of 1 in their inputs. An element's own may cancel, as a softmax's largest does."""
    own = reduce(Node.__add__, [abs(x * derivative(total.args[0], x)) for x in inputs])
    return node("row_sum", own) - own


def _may_grow(root: Node, leaves: Sequence[Node]) -> bool:
    return any(map(may_magnify, dependents([root], leaves)))


def is_swamped(size: Node, moved: Node) -> Node:
    return moved > _MAX_GROWTH * size + DOUBLE.negligible / DOUBLE.rounding


def _size(total: Node) -> Node:
    return total if is_positive(total) else node("row_sum", abs(total.args[0]))


def _is_modest_power(found: Node) -> bool:
    exponent = folded(found.args[1:])[0]
    return exponent.op == "const" and 1 / _MODEST_POWER <= abs(exponent.value) <= _MODEST_POWER


def may_magnify(step: Node) -> bool:
    """A relative error of an operand."""
    if step.op in ("add", "sub"):
        return not is_positive(step)
    if step.op == "pow":
        return not _is_modest_power(step)
    return step.op in FUNCTIONS and FUNCTIONS[step.op].condition == math.inf


def _is_stepped(found: Node) -> bool:
    return found.op in FUNCTIONS and FUNCTIONS[found.op].shape == "steps"


def _forgets(total: Node, inputs: Collection[Node]) -> bool:
    """Whether its terms are rounded, and may hardly move with their inputs."""
    steps = walk(total.args, lambda found: found.op in (*ROW_REDUCTIONS, *CONDITIONS) or _is_stepped(found))
    varying = dependents(total.args, inputs)
    return any(
        not _is_modest_power(x) if x.op == "pow" else x.op in FUNCTIONS and x.op not in ("sqrt", "cbrt")
        for x in steps
        if x in varying and not _is_stepped(x)
    )


def _distance_from_a_tie(found: Node) -> Node | None:
    """Of a comparison or a rounding."""
    if found.op in ("lt", "le", "eq", "ne"):
        a, b = found.args
        return a if b is ZERO else b if a is ZERO else a - b
    if _is_stepped(found):
        (x,) = found.args
        return x - (node("floor", x) + 0.5 if found.op == "round" else node("round", x))
    return None


def swamped(root: Node, arguments: Collection[Node], seeds: Collection[Node], precision: Precision) -> list[Node]:
    """The doubts. What reads a seed has none: a gradient cancels to 0 in everyday rows, as a softmax's does."""
    stages, seeded = Stages(root), dependents([root], seeds)
    inputs = [x for x in stages.nodes if x.op == "var" and x not in arguments and x not in seeds]
    forgetful = [total for total in stages.totals if _forgets(total, inputs)]
    # float64 data has no digits to spare: a constant row's mean may be rounded, and a norm of the rest would be ±1.
    magnified = stages.totals if precision is DOUBLE else forgetful
    deciding = [x for x in stages.totals if x in magnified or not (is_exact(x.args[0]) or _is_stepped(x.args[0]))]
    doubts = []
    for found in (x for x in stages.nodes if x not in seeded):
        if found.op in ROW_REDUCTIONS and (moved := stages.moved(unsigned(found.args[0]), magnified)) is not ZERO:
            size = _size(found) if found.op == "row_sum" else node("row_max", abs(found.args[0]))
            doubts.append(is_swamped(size, node("row_sum", moved)))
        if (found is root or found in stages.ranked) and (moved := stages.moved(found, forgetful, inputs)) is not ZERO:
            doubts.append(is_swamped(abs(found), moved))
        if (gap := _distance_from_a_tie(found)) and (moved := stages.moved(gap, deciding)) is not ZERO:
            doubts.append(moved * _SUM_ERROR > abs(gap))
    return doubts
