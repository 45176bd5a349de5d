"""PyTorch's slope at a tie is that of the branches taken. A derived gradient would look at both sides instead."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.formula.derivative import pull_back
from opreg.formula.nodes import Node, var, walk
from opreg.formula.shorthands import written


def chain_rule(value: Node, inputs: Sequence[str], output: str) -> dict[str, str]:
    """A schema's written gradients. Without a tie there is no need of them."""
    if not any(found.op in ("select", "abs") for found in walk([value])):
        return {}
    gradients = pull_back([value], [var(f"d{output}")], list(map(var, inputs)))
    return {name: written([gradient]) for name, gradient in zip(inputs, gradients)}
