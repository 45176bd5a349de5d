"""A row's largest element. Steps such as `127 * X / amax(X)` land on a tie there, which no number of digits decides."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator

from opreg.formula.functions import FUNCTIONS, edges_of, is_stepped
from opreg.formula.nodes import (
    COMPARISONS,
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    rebuilt,
    replaced,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.limits import MAX_NODES
from opreg.numerics.proof import are_equal
from opreg.numerics.removable import probed

_CHOICES = ("row_max", "row_min", "neg", "abs", "min", "max", "select", *CONDITIONS)
_RANKED = node("var", value=("ranked", 0))
_NEAR = 1e-9  # A probe only proposes.


def unsigned(found: Node) -> Node:
    while found.op in ("neg", "abs"):
        (found,) = found.args
    return found


def ranked_parts(root: Node) -> set[Node]:
    """What is compared with a row's largest, apart from its sign. It is rounded once, for both."""
    return {unsigned(found.args[0]) for found in walk([root]) if found.op in ("row_max", "row_min")}


def is_exact(found: Node) -> bool:
    """Whether it only counts, or chooses among inputs."""
    if found.op == "row_sum":
        term = found.args[0]
        return {*(term.args[1:] if term.op == "select" else [term])} <= {ZERO, ONE}
    return all(x.op in _CHOICES or not x.args for x in walk([found], lambda x: x.op in CONDITIONS))


def in_stage(root: Node) -> list[Node]:
    """Its nodes, down to the nearest reductions."""
    return walk([root], lambda found: found.op in ROW_REDUCTIONS)


def is_at_top(top: Node) -> Node:
    return node("eq", top.args[0], top)


def deciding_inputs(ranked: Node, arguments: Collection[Node]) -> list[Node]:
    """Elements of a row in which these agree have the same value."""
    inputs = [x for x in in_stage(ranked) if x.op in ("var", "column") and x not in arguments]
    (own,) = _pointwise([ranked])
    return [abs(x) if x.op == "var" and are_equal(own, substitute([own], {x: -x})[0]) else x for x in inputs]


def _pointwise(roots: list[Node]) -> list[Node]:
    others = [found for found in walk(roots) if found.op in (*ROW_REDUCTIONS, "column")]
    return replaced(roots, {found: node("var", value=("reduced", number)) for number, found in enumerate(others)})


def with_inputs_ranked(root: Node) -> Node:
    """A function that rises is largest where its operand is. Its own values may have saturated."""
    while top := next((x for x in walk([root]) if x.op == "row_max" and _rising_in(x.args[0])), None):
        ranked = top.args[0]
        outer, operand = _rising_in(ranked) or (ranked, ranked)
        inner = node("row_max", operand)
        (root,) = replaced([root], {is_at_top(top): is_at_top(inner), top: replaced([outer], {operand: inner})[0]})
    return root


def _rising_in(found: Node) -> tuple[Node, Node] | None:
    """It as a step that rises strictly, and that step's operand."""
    step = found.args[0] if found.op == "abs" else found
    record = FUNCTIONS.get(step.op)
    if record and record.shape == "rises" and record.domain == (-math.inf, math.inf):
        (x,) = step.args
        is_odd = record.range[0] == -record.range[1] and not record.numpy(0.0)
        return (found, x) if step is found else (node(step.op, abs(x)), abs(x)) if is_odd else None
    factors = [x for x in found.args[found.op == "div" :] if x.op == "const" and 0 < x.value < math.inf]
    is_scaled = found.op in ("mul", "div") and len(factors) == 1 and found.args[0] is not found.args[1]
    return (found, found.args[found.args[0] is factors[0]]) if is_scaled else None


def pinned(root: Node) -> Node:
    """Each comparison, rounding, difference or root that is on a tie at the largest element is a constant there."""
    done: dict[Node, Node] = {}
    felt = set(walk([root], lambda found: found.op == "exp"))  # Near 0 an exponent needs no digits of its own.

    def rule(old: Node, new: Node) -> Node:
        done[old] = result = new
        for operand, outcome in _delicate(old) if old in felt or old.op not in ("add", "sub") else ():
            for tests, value in _constants_at_tops(operand):
                if (constant := outcome(value)) is not None:
                    where = abs(replaced([operand], done)[0]) < math.inf
                    result = _unless(replaced([tests], done | {old: new})[0] & where, constant, result)
        done[old] = result
        return result

    return rebuilt([root], rule)[root]


def _unless(where: Node, constant: Node, found: Node) -> Node:
    if found.op in CONDITIONS:
        return where | found if constant is TRUE else ~where & found
    return select(where, constant, found)


def _delicate(found: Node) -> list[tuple[Node, Callable[[float], Node | None]]]:
    """Operands, each with what the step gives for a value of it, if that is a tie."""
    op, args = found.op, found.args
    if op in (*COMPARISONS, "add", "sub") and (all(map(is_exact, args)) or is_ranking(found)):
        return []
    if op in COMPARISONS:
        return [(args[0] - args[1], lambda value: None if value else TRUE if op in ("le", "eq") else FALSE)]
    if op in ("add", "sub"):
        return [(found, lambda value: None if value else ZERO)]
    if is_stepped(found):
        return [(args[0], lambda value: node(op, value) if (value % 1 != 0) == (op == "round") else None)]
    edges = [edge for _, edge in edges_of(found) if edge]  # An operand that is 0 has been pinned itself.
    return [(args[0], lambda value: node(op, value) if value in edges else None)] if edges else []


def is_ranking(found: Node) -> bool:
    return found.op == "eq" and found.args[1].op == "row_max" and found is is_at_top(found.args[1])


def _constants_at_tops(operand: Node) -> Iterator[tuple[Node, float]]:
    """Where it is provably a whole number or a half, and which."""
    nodes = in_stage(operand)
    for top in (found for found in nodes if found.op == "row_max" and len(nodes) <= MAX_NODES):
        for where, parts in _cases(top, nodes):
            kept = {found: found for found in nodes if found.op in ROW_REDUCTIONS}
            (there,) = replaced([operand], kept | parts)
            (alone,) = replaced([there], {unsigned(top.args[0]): _RANKED})  # The proof need seldom look inside it.
            values = (_proved_half(*simplify(_pointwise([each]))) for each in (alone, there))
            if (value := next((x for x in values if x is not None), None)) is not None:
                yield where, value


def _proved_half(root: Node) -> float | None:
    value = next((x for x in probed(root).tolist() if math.isfinite(x)), math.pi)
    half = round(2 * value) / 2
    return half if abs(value - half) < _NEAR and are_equal(root, const(half)) else None


def _cases(top: Node, nodes: Collection[Node]) -> list[tuple[Node, dict[Node, Node]]]:
    """Where an element is the largest, and what stands for it there. A floor under the top is taken not to be met."""
    (ranked,), where = top.args, is_at_top(top)
    floored = [x for x in nodes if x.op == "max" and top in x.args and not any(y.args for y in x.args if y is not top)]
    for each in floored:
        where &= each.args[0] <= top if each.args[1] is top else each.args[1] <= top
    if ranked.op != "abs":
        return [(where, dict.fromkeys([top, *floored], ranked))]
    (x,) = ranked.args
    return [
        (where & side, dict.fromkeys([top, ranked, *floored], size))
        for side, size in ((x >= 0, x), (x < 0, simpler(-x)))
    ]
