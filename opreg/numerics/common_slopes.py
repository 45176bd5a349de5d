"""At a tie, a slope is the one that both sides agree on, if they do, whatever the rules for kinks and patches give."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    dependents,
    node,
    replaced,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.conditions import COMPARISONS
from opreg.numerics.limits import MAX_NODES, Limit, limit
from opreg.numerics.proof import are_equal, is_zero

_MAX_TIES = 8  # Each costs two series.
_NOT_SMOOTH = ("select", "abs", "min", "max", "stop_gradient", "stored", "as_written")
_TERM, _LENGTH = (node("var", value=(name, 0)) for name in ("tied term", "length"))


class _Tie(NamedTuple):
    """Where `holds`, the input takes `term` through `point`."""

    term: Node
    point: Node
    holds: Node


def with_common_slopes(slope: Node, by: Node) -> Node:
    """`by` is an input or a row's sum. Other reductions count as constants, as they do in a partial derivative."""
    reductions = [found for found in walk([slope], _is_reduction) if _is_reduction(found)]
    leaves = {found: node("var", value=(found.op, number)) for number, found in enumerate(reductions)}
    own, by = replaced([slope], leaves)[0], leaves.get(by, by)
    moving = dependents([own], [by])
    tests = [found for found in walk([own]) if found in moving and found.op in COMPARISONS and len({*found.args}) > 1]
    result = own
    for tie in islice(_ties(tests, by, moving), _MAX_TIES) if len(moving) <= MAX_NODES else ():
        result = _mended(result, own, tests, tie)
    meanings = {leaf: found for found, leaf in leaves.items()} | {_LENGTH: node("row_sum", ONE)}
    return slope if result is own else substitute([result], meanings)[0]


def _is_reduction(found: Node) -> bool:
    return found.op in ROW_REDUCTIONS


def _ties(tests: Sequence[Node], by: Node, moving: set[Node]) -> Iterator[_Tie]:
    """0, and where a comparison that is linear in one smooth term changes sides."""
    yield _Tie(by, ZERO, node("eq", by, 0))
    seen = [(by, ZERO)]
    for test in tests:
        gap = Node.__sub__(*(x.args[0] if x.op == "abs" and ZERO in test.args else x for x in test.args))
        steps = walk([gap])
        reduced = {found.value[0] for found in steps if found.op == "var" and found.value[0] in ROW_REDUCTIONS}
        if reduced - {"row_sum"} or any(found in moving and not _is_smooth(found) for found in steps):
            continue  # Such a tie may hold all along a stretch.
        term = _outermost_term(gap, moving)
        (linear,) = replaced([gap], {term: _TERM})
        rate, start, crossing = simplify(
            [derivative(linear, _TERM), *substitute([linear], {_TERM: ZERO}), derivative(gap, by)]
        )
        if rate is ZERO or _TERM in walk([rate]):
            continue
        point = ZERO if start is ZERO else simpler(simpler(-start) / rate)
        if not any(term is other and are_equal(point, place) for other, place in seen):
            seen.append((term, point))
            holds = node("eq", *test.args) & node("ne", crossing, 0)
            # Alone in its row, an element always equals the mean.
            yield _Tie(term, point, *simplify([holds & (_LENGTH > 1) if reduced else holds]))


def _is_smooth(found: Node) -> bool:
    return found.op not in _NOT_SMOOTH and not (found.op in FUNCTIONS and FUNCTIONS[found.op].shape == "steps")


def _outermost_term(gap: Node, moving: set[Node]) -> Node:
    def is_term(found: Node) -> bool:
        fixed = [arg not in moving for arg in found.args]
        is_scaling = (found.op == "mul" and any(fixed)) or (found.op == "div" and fixed[1])
        return found not in moving or not (is_scaling or found.op in ("add", "sub", "neg"))

    terms = [found for found in walk(gap.args, is_term) if found in moving and is_term(found)]
    return max(terms, key=lambda found: len(walk([found])))


def _mended(result: Node, slope: Node, tests: Sequence[Node], tie: _Tie) -> Node:
    """What the limit assumes of the other leaves fails most often where they are 0, so that is tried apart."""
    common, differs = _common(slope, tests, tie)
    if common is None:
        return result
    zeros = {leaf: ZERO for leaf in walk(common.nonzero) if leaf.op == "var" and leaf not in walk([tie.holds])}
    slope, *tests = simplify(substitute([slope, *tests], zeros))
    at_zeros = _common(slope, [test for test in tests if test.op in COMPARISONS], tie) if zeros else (None, False)
    for found, is_needed, tested in ((*at_zeros, zeros), (common, differs, ())):
        if found and is_needed:  # A branch that is not taken may still not bring in an infinity.
            premises = [*(node("eq", x, 0) for x in tested), *(node("ne", x, 0) for x in found.nonzero)]
            (holds,) = simplify([reduce(Node.__and__, premises, tie.holds & (abs(found.value) < math.inf))])
            result = simpler(select(holds, found.value, result))
    return result


def _common(slope: Node, tests: Sequence[Node], tie: _Tie) -> tuple[Limit | None, bool]:
    """What both sides agree on, and whether the slope differs from that."""
    leaf = _TERM if tie.term.args else tie.term
    slope, *tests = replaced([slope, *tests], {tie.term: leaf})
    gaps = simplify(substitute([Node.__sub__(*test.args) for test in tests], {leaf: tie.point}))
    tied = [test for test, gap in zip(tests, gaps) if is_zero(gap)]
    takes_a_side = len(tied) == 1 and tied[0].op in ("lt", "le") and _crosses(tied[0], leaf)
    if not tied or takes_a_side:
        return None, False
    # A power's slope asks whether its base is 0, and such a choice would keep the series' poles from cancelling.
    others = [x for x in walk([slope]) if x.op == "var" and x is not leaf and node("eq", x, 0) in walk([slope])]
    (slope,) = simplify(replaced([slope], {node("eq", x, 0): FALSE for x in others}))
    if (common := limit(slope, leaf, tie.point)) is None:
        return None, False
    common = common._replace(nonzero=(*common.nonzero, *others))
    verdicts = {test: TRUE if test.op in ("le", "eq") else FALSE for test in tied}
    (there,) = simplify(substitute(replaced([slope], verdicts), {leaf: tie.point}))
    return common, not are_equal(there, common.value)


def _crosses(test: Node, leaf: Node) -> bool:
    return leaf not in walk(simplify([derivative(Node.__sub__(*test.args), leaf)]))
