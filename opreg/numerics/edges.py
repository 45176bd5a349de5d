"""Where a formula's domain ends, an infinite slope has the sign that it has inside. Its own steps cannot tell that."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import repeat

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import FALSE, ONE, TRUE, Node, is_frozen, is_rounding, node, rewrite, select, walk
from opreg.formula.simplify import simpler, weakened
from opreg.numerics.conditions import Conditions
from opreg.numerics.identities import passed_through
from opreg.numerics.intervals import Spans
from opreg.numerics.precision import DOUBLE


def inside_only(values: Sequence[Node], by: Node, inputs: Collection[Node], conditions: Conditions) -> Node:
    """A factor that is 1 inside the domain, 0 / 0 at its edge, and undefined outside. So a limit is taken from inside.

    It is ONE if `by` crosses no edge, or only at its own 0, where the zero's sign tells the side. It reads only the
    slope's `inputs`: a test of others is a mask, which holds wherever the slope is asked for.
    """

    def is_known(term: Node) -> bool:
        return all(x in inputs or x in conditions.arguments for x in walk([term]) if x.op == "var")

    gate = ONE
    for found, test in _where_taken(tuple(values)).items():
        for depth in _depths(found):
            if not depth.args or by not in walk([depth]) or not is_known(depth):
                continue
            is_taken = weakened(rewrite([test], passed_through)[0], is_known)
            if _is_real(depth, is_taken) and _may_be_negative(depth, conditions):
                gate = simpler(gate * simpler(select(is_taken, node("sqrt", depth) / node("sqrt", depth), 1)))
    return conditions.settled([gate])[0]


@lru_cache(maxsize=16)
def _where_taken(values: tuple[Node, ...]) -> dict[Node, Node]:
    """For each step, the condition under which it counts. A branch that is not taken has no say in the domain."""
    taken = dict.fromkeys(values, TRUE)
    for found in reversed(walk(values)):
        tests = (TRUE, found.args[0], simpler(~found.args[0])) if found.op == "select" else repeat(TRUE)
        for arg, test in zip(found.args, tests):
            taken[arg] = simpler(taken.get(arg, FALSE) | simpler(taken[found] & test))
    return taken


def _depths(found: Node) -> Iterator[Node]:
    """How far its operand lies inside its domain."""
    is_root = found.op == "pow" and found.args[1].op == "const" and found.args[1].value % 1
    low, high = FUNCTIONS[found.op].domain if found.op in FUNCTIONS else (0 if is_root else -math.inf, math.inf)
    if low > -math.inf:
        yield simpler(found.args[0] - low) if low else found.args[0]
    if high < math.inf:
        yield simpler(high - found.args[0])


def _is_real(*roots: Node) -> bool:
    return not any(is_frozen(found) or is_rounding(found) for found in walk(roots))


def _may_be_negative(depth: Node, conditions: Conditions) -> bool:
    leaves = [found for found in walk([depth]) if found.op == "var"]
    lows = {x: 0.0 if x in conditions.arguments and conditions.holds(x >= 0) else -DOUBLE.largest for x in leaves}
    return not Spans({x: (low, DOUBLE.largest) for x, low in lows.items()}, None)[depth].low >= 0
