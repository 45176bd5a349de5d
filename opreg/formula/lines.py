"""Where an expression that is linear in a leaf crosses 0."""

from __future__ import annotations

from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.nodes import ZERO, Node, substitute
from opreg.formula.simplify import simpler, simplify


class Line(NamedTuple):
    rate: Node
    start: Node

    @property
    def root(self) -> Node:
        if self.start.op == "const" and not self.start.value:
            return ZERO
        return simpler(simpler(-self.start) / self.rate)


def line_of(gap: Node, leaf: Node) -> Line:
    """The rate of a gap that is curved still reads the leaf."""
    return Line(*simplify([derivative(gap, leaf), *substitute([gap], {leaf: ZERO})]))
