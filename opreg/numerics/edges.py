"""Where a formula's domain ends, an infinite slope has the sign that it has inside. Its own steps cannot tell that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ONE, Node, is_frozen, node, walk
from opreg.formula.simplify import simpler
from opreg.numerics.conditions import Conditions
from opreg.numerics.intervals import Spans
from opreg.numerics.precision import DOUBLE


def inside_only(values: Sequence[Node], by: Node, conditions: Conditions) -> Node:
    """A factor that is 1 inside the domain, 0 / 0 at its edge, and undefined outside. So a limit is taken from inside.

    It is ONE if `by` crosses no edge, or only at its own 0, where the zero's sign tells the side.
    """
    depths = [
        x for x in dict.fromkeys(_depths(values)) if x.args and by in walk([x]) and _may_be_negative(x, conditions)
    ]
    return reduce(lambda rest, x: simpler(rest * (node("sqrt", x) / node("sqrt", x))), depths, ONE)


def _depths(values: Sequence[Node]) -> Iterator[Node]:
    """How far each operand lies inside the domain of its function."""
    for found in walk(values):
        is_root = found.op == "pow" and found.args[1].op == "const" and found.args[1].value % 1
        low, high = FUNCTIONS[found.op].domain if found.op in FUNCTIONS else (0 if is_root else -math.inf, math.inf)
        if low > -math.inf:
            yield simpler(found.args[0] - low) if low else found.args[0]
        if high < math.inf:
            yield simpler(high - found.args[0])


def _may_be_negative(depth: Node, conditions: Conditions) -> bool:
    """What is frozen or rounded on purpose is no function of the reals, and counts as never negative."""
    nodes = walk([depth])
    if any(is_frozen(found) or found.op in ("as_written", "stored") for found in nodes):
        return False
    leaves = [found for found in nodes if found.op == "var"]
    lows = {x: 0.0 if x in conditions.arguments and conditions.holds(x >= 0) else -DOUBLE.largest for x in leaves}
    return not Spans({x: (low, DOUBLE.largest) for x, low in lows.items()}, None)[depth].low >= 0
