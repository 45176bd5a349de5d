"""Removable points that an argument or another input lies on, as `a = 0` is in `abs(a * X) / abs(a)`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import edges_of
from opreg.formula.nodes import ZERO, Node, node, rewrite, select, substitute, uses_rows, walk
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.conditions import COMPARISONS
from opreg.numerics.limits import MAX_NODES, TINY_STEP, removed
from opreg.numerics.proof import are_equal
from opreg.numerics.truth import Truth

_PROBES = np.array([0.61, -0.73, 1.87, -2.39])  # of either sign, on either side of 1, for the sake of domains
_VANISHING_WITH_AN_OPERAND = ("mul", "neg", "abs", "sqrt", "cbrt", "pow")


def _probes(root: Node) -> dict[Node, Any]:
    leaves = [found for found in walk([root]) if found.op == "var"]
    return {leaf: _PROBES * (1.1 + number) ** 0.1 for number, leaf in enumerate(leaves)}


def _steps(root: Node, leaves: Mapping[Node, Any]) -> Any:
    return np.broadcast_to(evaluate([root], leaves, shape=_PROBES.shape)[0], _PROBES.shape)


def probed(root: Node, arguments: Mapping[Node, float] | None = None) -> Any:
    """Its steps at a few points in general position."""
    return _steps(root, _probes(root) | {**(arguments or {})})


def may_be_a_limit(root: Node, arguments: Mapping[Node, float]) -> bool:
    """Whether its steps give NaN wherever they are tried."""
    return bool(np.isnan(probed(root, arguments)).all())


def with_constants(root: Node, numbers: Mapping[Node, Node], has_last_rung: bool) -> Node:
    """In place of these leaves; and the limit where they give 0 / 0. Zeros go last, since they hide most."""
    compiled = root
    for leaf in sorted(numbers, key=lambda leaf: not numbers[leaf].value):
        (compiled,) = simplify(substitute([removed(compiled, leaf, numbers[leaf]) or compiled], {leaf: numbers[leaf]}))
    return (has_last_rung and not uses_rows(walk([root])) and _a_step_away(root, numbers, compiled)) or compiled


def _a_step_away(root: Node, numbers: Mapping[Node, Node], compiled: Node) -> Node | None:
    """For a limit that has no series. Where both sides have a value, they must agree."""
    probes = _probes(root)
    above = {leaf: x + (1 + place) * TINY_STEP for place, (leaf, x) in enumerate(numbers.items())}
    below = {leaf: x - 3 / (1 + place) * TINY_STEP for place, (leaf, x) in enumerate(numbers.items())}
    sides = [substitute([root], moved)[0] for moved in (above, below)]
    for place in np.flatnonzero(np.isnan(_steps(compiled, probes))):
        point = {leaf: float(row[place]) for leaf, row in probes.items()}
        there, *beside = Truth([compiled, *sides]).without_limits(point)
        defined = {side: x for side, x in zip(sides, beside) if x == x}
        if there != there and defined and math.isclose(min(defined.values()), max(defined.values())):
            return next(iter(defined))
    return None


def _zeros(value: Node, by: Node) -> Iterator[tuple[Node, Node]]:
    """Leaves but `by`, each with a point at which a divisor or the like may vanish."""
    operands = [operand for found in walk([value]) for operand, edge in edges_of(found) if not edge]
    for factor in walk(operands, lambda found: found.op not in _VANISHING_WITH_AN_OPERAND):
        for leaf in (found for found in walk([factor]) if found.op == "var" and found is not by):
            rate, start = simplify([derivative(factor, leaf), *substitute([factor], {leaf: ZERO})])
            is_shifted = rate.op == "const" and rate is not ZERO and start is not ZERO and by not in walk([start])
            yield leaf, simpler(simpler(-start) / rate) if is_shifted else ZERO


def with_slopes_of_limits(slope: Node, value: Node, by: Node) -> Node:
    """Where the value is a limit, a kink's rule will not do, since every input is on the kink."""
    nodes = walk([value])
    gaps = [Node.__sub__(*x.args) for x in walk([slope]) if x.op in COMPARISONS and len({*x.args}) > 1]
    if not gaps or len(nodes) > MAX_NODES or uses_rows(nodes):
        return slope
    probes, result = _probes(value), slope
    for leaf, point in dict.fromkeys(_zeros(value, by)):
        there = probes | {leaf: _steps(point, probes)}
        if not np.isnan(_steps(value, there)).any() or all(_steps(gap, there).any() for gap in gaps):
            continue
        if (limit := removed(value, leaf, point)) is None:
            result = substitute([result], {leaf: select(node("eq", leaf, point), leaf + TINY_STEP, leaf)})[0]
        else:
            result = select(node("eq", leaf, point), derivative(rewrite([limit], _as_size)[0], by), result)
    return result


def _as_size(found: Node) -> Node | None:
    """A series spells `abs` as a choice, which would not be flat at 0."""
    if found.op != "select" or found.args[0].op != "lt" or found.args[0].args[1] is not ZERO:
        return None
    x = found.args[0].args[0]
    return abs(x) if are_equal(found.args[1], -x) and are_equal(found.args[2], x) else None
