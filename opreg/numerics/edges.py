"""Rows in which an operand cancels beside the edge of its function's domain, or a divisor does.

There one rounding of a sum may cost every digit, as in `log(1 - exp(X) / sum(exp(X)))`, or turn a root's 0 into NaN.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS, edges_of
from opreg.formula.nodes import CONDITIONS, FALSE, ZERO, Node, node, read_where, walk
from opreg.formula.simplify import rounder
from opreg.numerics.finish import folded
from opreg.numerics.guard import SCALE, Guard
from opreg.numerics.precision import DOUBLE, SINGLE
from opreg.numerics.swamping import Stages, is_exact, is_swamped, may_magnify, unsigned

# Half of what a value is allowed. For float64 too: with a closer bound, most long rows would be in doubt.
_TOLERANCE = 4 * SINGLE.rounding
_ANY_SIZE = 0.0, 0.0  # Overflows and underflows have doubts of their own.


class Edge(NamedTuple):
    operand: Node
    doubt: Node
    reads_rounded: bool  # Only then is the doubt left if the steps between two reductions are right.


def edges(root: Node, arguments: Collection[Node]) -> list[Edge]:
    stages = Stages(root)
    leaves, rounded = stages.leaves, {leaf for leaf in stages.leaves if not is_exact(leaf)}
    guard, found = Guard(dict.fromkeys(leaves, _ANY_SIZE), {*arguments, *rounded}), []
    for operand, edge in dict.fromkeys(pair for each in _off_ties(root) for pair in edges_of(each)):
        gap = operand + (-edge) if edge else operand
        read = leaves.intersection(parts := walk([gap], leaves.__contains__))
        if any(x.args for x in read) and _may_cancel(gap, leaves) and (steps := guard[gap]).absolute.op != "const":
            doubt = steps.absolute > _TOLERANCE * SCALE * steps.size + DOUBLE.negligible * SCALE
            tops = [x for x in parts if x.op in ("row_max", "row_min") and unsigned(x.args[0]) in read & rounded]
            is_at_a_top = reduce(lambda a, b: rounder(a | b), [node("eq", x.args[0], x) for x in tops], FALSE)
            counts = rounder(~is_at_a_top)  # There the top's rounding cancels its element's, and only sums' are left.
            if tops and gap not in leaves and (moved := stages.moved(gap, stages.totals)) is not ZERO:
                counts = rounder(counts | folded([is_swamped(abs(gap), moved)])[0])
            found.append(Edge(operand, rounder(doubt & counts), not read.isdisjoint(rounded)))
    return found


def _off_ties(root: Node) -> list[Node]:
    """The nodes that are read where no equality holds. The rest would put other rows in doubt."""
    ties = set[Node]()
    for found in walk([root]):
        joins = {"and": any, "or": all}.get(found.op)
        if found.op == "eq" or (joins and joins(arg in ties for arg in found.args)):
            ties.add(found)
    return read_where(root, dict.fromkeys(ties, False))


def _may_cancel(gap: Node, leaves: Collection[Node]) -> bool:
    def is_clear(found: Node) -> bool:
        return found in leaves or found.op in CONDITIONS or (found.op in FUNCTIONS and FUNCTIONS[found.op].decays)

    return any(may_magnify(x) for x in walk([gap], is_clear) if not is_clear(x) and x.op != "pow")
