"""Rows in which an operand cancels beside the edge of its function's domain, or a divisor does.

There one rounding of a sum may cost every digit, as in `log(1 - exp(X) / sum(exp(X)))`, or turn a root's 0 into NaN.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import reduce
from typing import NamedTuple

from opreg.formula.bounds import is_positive
from opreg.formula.functions import FUNCTIONS, edges_of
from opreg.formula.nodes import CONDITIONS, FALSE, ONE, ROW_REDUCTIONS, ZERO, Node, node, walk
from opreg.formula.simplify import rounder
from opreg.numerics.guard import SCALE, Guard
from opreg.numerics.precision import DOUBLE, SINGLE

# Half of what a value is allowed. For float64 too: with a closer bound, most long rows would be in doubt.
_TOLERANCE = 4 * SINGLE.rounding
_ANY_SIZE = 0.0, 0.0  # Overflows and underflows have doubts of their own.


class Edge(NamedTuple):
    operand: Node
    doubt: Node
    reads_rounded: bool  # Only then is the doubt left if the steps between two reductions are right.


def ranked_parts(roots: Sequence[Node]) -> set[Node]:
    """What is compared with a row's largest, apart from its sign. It is rounded once, for both."""
    return {_unsigned(found.args[0]) for found in walk(roots) if found.op in ("row_max", "row_min")}


def edges(root: Node, arguments: Collection[Node]) -> list[Edge]:
    nodes, ranked = walk([root]), ranked_parts([root])
    leaves = {x for x in nodes if x.op in (*ROW_REDUCTIONS, "var", "column") or (x in ranked and x.args)}
    rounded = {leaf for leaf in leaves if not _is_exact(leaf)}
    guard, found = Guard(dict.fromkeys(leaves, _ANY_SIZE), {*arguments, *rounded}), []
    for operand, edge in dict.fromkeys(pair for each in _off_ties(nodes) for pair in edges_of(each)):
        gap = operand + (-edge) if edge else operand
        read = leaves.intersection(parts := walk([gap], leaves.__contains__))
        if any(x.args for x in read) and _may_cancel(gap, leaves) and (steps := guard[gap]).absolute.op != "const":
            doubt = steps.absolute > _TOLERANCE * SCALE * steps.size + DOUBLE.negligible * SCALE
            tops = [x for x in parts if x.op in ("row_max", "row_min") and _unsigned(x.args[0]) in read & rounded]
            is_at_a_top = reduce(lambda a, b: rounder(a | b), [node("eq", x.args[0], x) for x in tops], FALSE)
            found.append(Edge(operand, rounder(doubt & rounder(~is_at_a_top)), not read.isdisjoint(rounded)))
    return found


def _off_ties(nodes: Sequence[Node]) -> list[Node]:
    """Of a root's `nodes`, those that are read where no equality holds. The rest would put other rows in doubt."""
    ties, read = set[Node](), {nodes[-1]}
    for found in nodes:
        joins = {"and": any, "or": all}.get(found.op)
        if found.op == "eq" or (joins and joins(arg in ties for arg in found.args)):
            ties.add(found)
    for found in reversed(nodes):
        if found in read:
            read.update(found.args[2:] if found.op == "select" and found.args[0] in ties else found.args)
    return [found for found in nodes if found in read]


def _unsigned(found: Node) -> Node:
    while found.op in ("neg", "abs"):
        (found,) = found.args
    return found


def _is_exact(found: Node) -> bool:
    """Whether it only counts, or chooses among inputs."""
    if found.op == "row_sum":
        term = found.args[0]
        return {*(term.args[1:] if term.op == "select" else [term])} <= {ZERO, ONE}
    choices = ("row_max", "row_min", "neg", "abs", "min", "max", "select", *CONDITIONS)
    return all(x.op in choices or not x.args for x in walk([found], lambda x: x.op in CONDITIONS))


def _may_cancel(gap: Node, leaves: Collection[Node]) -> bool:
    def is_clear(found: Node) -> bool:
        return found in leaves or found.op in CONDITIONS or (found.op in FUNCTIONS and FUNCTIONS[found.op].decays)

    return any(
        not is_positive(x) if x.op in ("add", "sub") else x.op in FUNCTIONS and FUNCTIONS[x.op].condition == math.inf
        for x in walk([gap], is_clear)
        if not is_clear(x)
    )
