"""A function of one variable, below 0 and above it."""

from __future__ import annotations

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import FALSE, TRUE, ZERO, Node, rewrite, select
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
    """Two quotients share one division."""
    if a.op == b.op == "div" and a is not b:
        return choice(condition, a.args[0], b.args[0]) / choice(condition, a.args[1], b.args[1])
    return simplify([select(condition, a, b)])[0]
