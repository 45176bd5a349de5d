"""A function of one variable, below 0 and above it."""

from __future__ import annotations

from functools import partial

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import FALSE, TRUE, ZERO, Node, node, rewrite, select
from opreg.formula.simplify import simplify

SIDES = (-1, 1)


def on_side(root: Node, x: Node, side: int) -> Node:
    """With the conditions settled that only ask for the sign of x."""

    def settled(found: Node) -> Node | None:
        if x not in found.args or not {*found.args} <= {x, ZERO}:
            return None
        if found.op in ("lt", "le", "eq", "ne", "signbit"):
            return TRUE if evaluate([found], {x: side})[0] else FALSE
        if found.op in ("abs", "max", "min"):
            return {side: x, -side: -x, 0: ZERO}[int(evaluate([found], {x: side})[0])]
        return None

    return simplify(rewrite([root], settled))[0]


def choice(condition: Node, a: Node, b: Node) -> Node:
    """Two quotients share one division, also where each has a factor in front."""
    if a.op == b.op and a is not b and (a.op == "div" or (a.op == "mul" and a.args[1].op == b.args[1].op == "div")):
        return node(a.op, *map(partial(choice, condition), a.args, b.args))
    if b.op == "abs" and a is -b and condition is (b.args[0] < 0):
        return b.args[0]
    return simplify([select(condition, a, b)])[0]
