"""Functions of a decaying exponential skip their series where it is tiny, since its square would be subnormal."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.backends.mathlib.primitives import Format, fma
from opreg.formula.functions import UNIT
from opreg.formula.nodes import Node, dependents, node, rebuilt, select, walk

_DECAYING = ("exp", "sigmoid", "ndtr", "sech2")
_NEARLY_LINEAR = ("expm1", "log1p", "tanh", "atan", "sin", "erf")


def around_tiny_operands(roots: Sequence[Node], form: Format) -> list[Node]:
    """There each function's first term is all that it gives."""
    decaying = dependents(roots, [found for found in walk(roots) if found.op in _DECAYING])

    def without_tiny(x: Node) -> Node:
        return select(abs(x) < form.tiny, 0, x)

    def rule(old: Node, new: Node) -> Node | None:
        if not old.args or old.args[0] not in decaying:
            return None
        x = new.args[0]
        if old.op in _NEARLY_LINEAR and old.value != UNIT:  # That one has a cheaper way of its own.
            first = fma(x, form.coefficients.erf[0], x) if old.op == "erf" else x
            return select(abs(x) < form.tiny, first, node(old.op, without_tiny(x)))
        if old.op in ("sech2", "cos"):  # They go on sharing their work with tanh and sin.
            return node(old.op, without_tiny(x))
        if old.op == "exp" and x.op == "neg" and (square := x.args[0]).op == "mul" and len({*square.args}) == 1:
            return node("exp", -(without_tiny(square.args[0]) * without_tiny(square.args[0])))
        return None

    return list(map(rebuilt(roots, rule).__getitem__, roots))
