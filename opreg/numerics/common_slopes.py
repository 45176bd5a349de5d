"""At a tie, a slope is the one that both sides agree on, if they do, whatever the rules for kinks and patches give."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    dependents,
    node,
    replaced,
    select,
    substitute,
    variables,
    walk,
)
from opreg.formula.simplify import simpler, simplify
from opreg.numerics.conditions import COMPARISONS
from opreg.numerics.limits import MAX_NODES, Limit, limit, verdicts
from opreg.numerics.proof import are_equal, is_zero
from opreg.numerics.truth import Truth, exact_value

_MAX_TIES = 8  # Each costs two series.
_PLAIN_NUMBERS, _NEARLY_ZERO = [each / 2 for each in range(-8, 9) if each], 1e-12  # `_tied` then proves it.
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
    """0; where a comparison that is linear in one smooth term changes sides; and that term's evident solutions."""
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
        for place in _solutions(gap, by) if term is not by and test.op in ("eq", "ne") and not reduced else ():
            if (by, place) not in seen:
                seen.append((by, place))
                yield _Tie(by, place, node("eq", by, place))


def _solutions(gap: Node, by: Node) -> list[Node]:
    """A float meets a curved tie exactly only at a plain number, or at another leaf."""
    others = [found for found in walk([gap]) if found.op == "var" and found is not by]
    places = [*map(const, _PLAIN_NUMBERS), *others, *map(Node.__neg__, others)]
    gaps, probe = [substitute([gap], {by: place})[0] for place in places], next(_probes(others))
    return [place for place, x in zip(places, evaluate(gaps, probe)) if abs(x) < _NEARLY_ZERO]


def _probes(leaves: Sequence[Node]) -> Iterator[dict[Node, float]]:
    """Unrelated numbers above 1, and then below it, for the sake of functions' domains."""
    for power in (0.5, -0.5):
        yield {leaf: (2.3 + number) ** power for number, leaf in enumerate(leaves)}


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
        return _left_to_truth(result, slope, tests, tie) if differs else result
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
    """What both sides agree on, and whether the slope may differ from that."""
    leaf = _TERM if tie.term.args else tie.term
    slope, *tests = replaced([slope, *tests], {tie.term: leaf})
    tied = _tied(tests, leaf, tie.point)
    takes_a_side = len(tied) == 1 and tied[0].op in ("lt", "le") and _crosses(tied[0], leaf)
    if not tied or takes_a_side:
        return None, False
    # A power's slope asks whether its base is 0, and such a choice would keep the series' poles from cancelling.
    moving = dependents([slope], [leaf])
    asked = [x for x in walk([slope]) if x.op == "eq" and x not in moving and len({*x.args}) > 1 and variables([x])]
    others = [simpler(Node.__sub__(*x.args)) for x in asked]
    (slope,) = simplify(replaced([slope], dict.fromkeys(asked, FALSE)))
    if (common := limit(slope, leaf, tie.point)) is None:
        return None, leaf is tie.term
    common = common._replace(nonzero=(*common.nonzero, *others))
    taken = {test: TRUE if test.op in ("le", "eq") else FALSE for test in tied}
    (there,) = simplify(substitute(replaced([slope], taken), {leaf: tie.point}))
    return common, not are_equal(there, common.value)


def _left_to_truth(result: Node, slope: Node, tests: Sequence[Node], tie: _Tie) -> Node:
    """No series was found. If the sides agree at a probe, the tie takes the slope above, whose 0 / 0 is its limit."""
    tied = _tied(tests, tie.term, tie.point)
    sides = [verdicts(tied, tie.term, tie.point, side) for side in (-1, 1)]
    others = [found for found in walk([slope, tie.point]) if found.op == "var" and found is not tie.term]
    if None in sides:
        return result
    below, above = simplify([replaced([slope], side or {})[0] for side in sides])
    for probe in _probes(others):
        probe[tie.term] = exact_value(tie.point, probe)
        own, left, right = Truth([slope, below, above]).at(probe)
        if math.isfinite(left) and math.isclose(left, right) and not math.isclose(own, right):
            holds = reduce(Node.__and__, [abs(leaf) < math.inf for leaf in others], tie.holds)
            return select(holds, above if others else const(right), result)
    return result


def _tied(tests: Sequence[Node], leaf: Node, point: Node) -> list[Node]:
    gaps = simplify(substitute([Node.__sub__(*test.args) for test in tests], {leaf: point}))
    return [test for test, gap in zip(tests, gaps) if is_zero(gap)]


def _crosses(test: Node, leaf: Node) -> bool:
    return leaf not in walk(simplify([derivative(Node.__sub__(*test.args), leaf)]))
