"""Removable points that an argument or another input lies on, as `a = 0` is in `abs(a * X) / abs(a)`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import edges_of
from opreg.formula.lines import line_of
from opreg.formula.masks import without_masked_terms
from opreg.formula.nodes import (
    COMPARISONS,
    ONE,
    ZERO,
    Node,
    const,
    dependents,
    is_nan_test,
    node,
    replaced,
    rewrite,
    select,
    substitute,
    uses_rows,
    walk,
)
from opreg.formula.simplify import simpler, simplify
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


def singular_arguments(root: Node, arguments: Mapping[Node, float]) -> set[Node]:
    """Those that are infinite, or that put a divisor or the like at its edge whatever the inputs are."""
    nodes, nearby = walk([root]), {leaf: x * 1.01 + 0.01 * (1 + n) for n, (leaf, x) in enumerate(arguments.items())}
    found, reading = {leaf for leaf in nodes if math.isinf(arguments.get(leaf, 0))}, dependents([root], arguments)
    for operand, edge in {pair for each in nodes for pair in edges_of(each) if pair[0] in reading}:
        if set(_defined(probed(operand, arguments))) == {edge} != set(_defined(probed(operand, nearby))):
            found.update(arguments.keys() & walk([operand]))
    return found


def _defined(values: Any) -> list[float]:
    return [x for x in values.tolist() if x == x]


def with_constants(
    root: Node, numbers: Mapping[Node, float], has_last_rung: bool, is_slope: bool
) -> tuple[Node, list[Node]]:
    """In place of these arguments, and the limit where a series gives one. Also those that the last rung must move."""
    singular, kept = singular_arguments(root, numbers), {}
    for leaf in sorted(numbers, key=lambda leaf: (leaf in singular, not numbers[leaf])):  # Zeros hide most.
        if (limit := _limit_at(root, leaf, numbers[leaf])) is None and leaf in singular:
            kept[leaf] = numbers[leaf]
        else:
            root = _compiled(limit or root, {leaf: numbers[leaf]})
    if kept and has_last_rung and not uses_rows(walk([root])):
        arms = [arm for found in walk([root]) if found.op == "select" for arm in found.args[1:]]
        if any(_loses_a_limit(part, kept, is_slope) for part in dict.fromkeys([root, *arms])):
            return root, list(kept)
    return _compiled(root, kept), []


def _compiled(root: Node, numbers: Mapping[Node, float]) -> Node:
    return simplify(substitute([root], {leaf: const(x) for leaf, x in numbers.items()}))[0]


def _limit_at(root: Node, leaf: Node, value: float) -> Node | None:
    if math.isinf(value):
        root, value = substitute([root], {leaf: math.copysign(1, value) / abs(leaf)})[0], 0
    found = removed(root, leaf, const(value))
    return None if found is None or leaf in walk([found]) else found


def _loses_a_limit(root: Node, numbers: Mapping[Node, float], is_slope: bool) -> bool:
    """Whether it has other values with constants, which cannot move."""
    if numbers.keys().isdisjoint(walk([root])):
        return False
    probes, truths = _probes(root), (Truth([root], numbers), Truth([_compiled(root, numbers)], is_slope=is_slope))
    for place in range(len(_PROBES)):
        point = {leaf: numbers.get(leaf, float(row[place])) for leaf, row in probes.items()}
        (moving,), (fixed,) = truths[0].at(point), truths[1].at({x: point[x] for x in point.keys() - numbers})
        if moving == moving and not math.isclose(moving, fixed):
            return True
    return False


def _vanishing_factors(nodes: Iterable[Node]) -> list[Node]:
    operands = [operand for found in nodes for operand, edge in edges_of(found) if not edge]
    return walk(operands, lambda found: found.op not in _VANISHING_WITH_AN_OPERAND)


def may_be_limits(values: Iterable[Node]) -> bool:
    """Whether `with_slopes_of_limits` has anything to search in them, at a bearable cost."""
    nodes = walk(values)
    return len(nodes) <= MAX_NODES and bool(_vanishing_factors(nodes))


def _zeros(value: Node, by: Node) -> Iterator[tuple[Node, Node]]:
    """Leaves but `by`, each with a point at which a divisor or the like may vanish."""
    for factor in _vanishing_factors(walk([value])):
        for leaf in (found for found in walk([factor]) if found.op == "var" and found is not by):
            rate, start = line = line_of(factor, leaf)
            if rate.op == "const" and rate is not ZERO and start is not ZERO and by not in walk([start]):
                yield leaf, line.root
            else:
                yield from ((leaf, point) for point in (ZERO, ONE, const(-1)))


def with_slopes_of_limits(slope: Node, value: Node, by: Node) -> Node:
    """Where the value is a limit, a kink's rule will not do, since every input is on the kink."""
    if not (zeros := dict.fromkeys(_zeros(value, by))):
        return slope
    gaps = [Node.__sub__(*x.args) for x in walk([slope]) if x.op in COMPARISONS and not is_nan_test(x)]
    probes, truth, result = _probes(value), Truth([value]), slope
    for leaf, point in zeros:
        there = probes | {leaf: _steps(point, probes)}
        is_lost, tied = np.isnan(_steps(value, there)), [gap for gap in gaps if not _steps(gap, there).any()]
        # X**n / (1 + X**n) at 0 is a limit for some n only, and has no kink in n.
        if not tied or not (by in walk(tied) or is_lost.all()):
            continue
        points = [{x: float(row[place]) for x, row in there.items()} for place in np.flatnonzero(is_lost)]
        meant = np.array([truth.at(each)[0] for each in points])
        if np.isnan(meant).all():  # It only lies outside a domain.
            continue
        limit = removed(value, leaf, point)
        approached = Truth([limit or _from_above(value, leaf, point, there)])
        if any(x == x and not math.isclose(x, approached.at(each)[0]) for x, each in zip(meant, points)):
            result = _beside_a_mask(result, value, by, leaf, point)
        elif limit is None:
            result = _from_above(result, leaf, point, there)
        else:
            result = select(node("eq", leaf, point), derivative(rewrite([limit], _as_size)[0], by), result)
    return result


def _beside_a_mask(slope: Node, value: Node, by: Node, leaf: Node, point: Node) -> Node:
    """What is masked at the point is no limit there, but another term may be."""
    if (rest := without_masked_terms(value, leaf, point)) is value:
        return slope
    mended = with_slopes_of_limits(plain := derivative(rest, by), rest, by)
    return slope if mended is plain else select(node("eq", leaf, point), mended, slope)


def _from_above(root: Node, leaf: Node, point: Node, there: Mapping[Node, Any]) -> Node:
    """Ties at the point are decided a step away. The rest meets 0 / 0, so that the last rung takes its limit."""
    tests = [x for x in walk([root]) if x.op in COMPARISONS and leaf in walk([x])]
    is_there, gap = node("eq", leaf, point), simpler(leaf - point)
    ties = [test for test in tests if not np.nan_to_num(_steps(Node.__sub__(*test.args), there)).any()]
    decided = dict(zip(ties, substitute(ties, {leaf: select(is_there, leaf + TINY_STEP, leaf)})))
    nearing = select(is_there, point + gap * gap / abs(gap), leaf)
    return replaced([root], dict(zip(tests, tests)) | decided | {leaf: nearing})[0]


def _as_size(found: Node) -> Node | None:
    """A series spells `abs` as a choice, which would not be flat at 0."""
    if found.op != "select" or found.args[0].op != "lt" or found.args[0].args[1] is not ZERO:
        return None
    x = found.args[0].args[0]
    return abs(x) if are_equal(found.args[1], -x) and are_equal(found.args[2], x) else None
