"""Sums of exponentials along a row, with the largest exponent taken out. Every step here is exact algebra."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from opreg.formula.nodes import ROW_REDUCTIONS, Node, node, replaced, rewrite, select, walk
from opreg.formula.simplify import simpler


class _Scaled(NamedTuple):
    """`rest` times the largest exponential to this power. Where the power does not cancel, `steps` give it."""

    rest: Node
    power: int = 0
    steps: Node | None = None


def shifted(roots: Sequence[Node]) -> list[Node]:
    """Infinite exponents count as equal."""
    summands = [found.args[0] for found in walk(roots) if found.op == "row_sum" and found.args[0].op == "exp"]
    for exponent in dict.fromkeys(summand.args[0] for summand in summands):
        if _is_shifted(exponent):
            roots = replaced(roots, {node("log", node("row_sum", node("exp", exponent))): _log_total(exponent)})
        elif exponent in walk(roots):
            roots = _Shift(exponent).applied(roots)
    return list(roots)


def with_plain_logarithms(roots: Sequence[Node]) -> list[Node]:
    """For differentiating: the slope of a probability's logarithm would be 0 / 0 where a mask makes that 0."""

    def plain(found: Node) -> Node | None:
        above, below = found.args[0].args if found.op == "log" and found.args[0].op == "div" else (found, found)
        return above.args[0] - node("log", below) if above.op == "exp" and below is node("row_sum", above) else None

    return rewrite(roots, plain)


def _is_shifted(exponent: Node) -> bool:
    return exponent.op == "sub" and exponent.args[1] is node("row_max", exponent.args[0])


def _log_total(gap: Node) -> Node:
    """The largest terms are 1. They are summed apart, so that they cannot swamp the others."""
    is_top = node("eq", gap, 0)
    others = node("row_sum", select(is_top, 0, node("exp", gap)))
    return node("log1p", others + abs(node("row_sum", select(is_top, 1, 0)) - 1))


class _Shift:
    def __init__(self, exponent: Node) -> None:
        self.exponent, self.top = exponent, node("row_max", exponent)
        self.gap = select(node("eq", exponent, math.inf), 0, exponent - self.top)
        self.total = node("row_sum", node("exp", self.gap))
        self.log_total = _log_total(self.gap)
        self.is_all_masked = node("eq", self.top, -math.inf)  # Every gap is NaN then.
        self.log_sum = self.top + select(self.is_all_masked, 0, self.log_total)

    def applied(self, roots: Sequence[Node]) -> list[Node]:
        done: dict[Node, _Scaled] = {}
        for old in walk(roots):
            args = [done[arg] for arg in old.args]
            done[old] = self._step(old, args)
            if old.op not in ROW_REDUCTIONS:
                done[old] = done[old]._replace(steps=node(old.op, *map(self._whole, args), value=old.value))
        return rewrite([self._whole(done[root]) for root in roots], self._without_top)

    def _whole(self, part: _Scaled) -> Node:
        if not part.power:
            return part.rest
        whole = part.rest * node("exp", simpler(part.power * self.top))
        return part.steps or (select(self.is_all_masked, 0, whole) if part.power > 0 else whole)

    def _grows_with_top(self, part: _Scaled) -> bool:
        """As 1 + sum(exp(X)) does. What is scaled would underflow over it."""
        return not part.power and node("exp", self.top) in walk([part.rest])

    def _step(self, old: Node, args: Sequence[_Scaled]) -> _Scaled:
        op, rests = old.op, [arg.rest for arg in args]
        if op == "exp" and old.args[0] is self.exponent:
            return _Scaled(node("exp", self.gap), 1)
        if op == "mul" or (op == "div" and not self._grows_with_top(args[1])):
            return _Scaled(node(op, *rests), args[0].power + args[1].power * (1 if op == "mul" else -1))
        if op in ("neg", "abs", *ROW_REDUCTIONS):
            return _Scaled(node(op, *rests), args[0].power)
        if op in ("add", "sub", "select"):
            arms = [arg for arg in args[-2:] if arg.rest.op != "const" or arg.rest.value]
            if len(powers := {arg.power for arg in arms}) == 1:
                return _Scaled(node(op, *rests), powers.pop())
        if op == "log" and args[0][:2] == (self.total, 1):
            return _Scaled(self.log_sum)
        if op == "log" and args[0][:2] == (node("exp", self.gap) / self.total, 0):
            return _Scaled(self.gap - self.log_total)
        return _Scaled(node(op, *map(self._whole, args), value=old.value))

    def _without_top(self, found: Node) -> Node | None:
        return self.gap - self.log_total if found is self.exponent - self.log_sum else None
