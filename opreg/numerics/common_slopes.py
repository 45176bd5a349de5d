"""At a tie, a slope is the one that both sides agree on, if they do, whatever the rules for kinks and patches give."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import islice, product
from typing import NamedTuple

from opreg.base.lru import cached_property
from opreg.formula.derivative import derivative
from opreg.formula.functions import is_stepped
from opreg.formula.lines import line_of
from opreg.formula.meetings import apart_from_meetings
from opreg.formula.nodes import (
    COMPARISONS,
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    all_finite,
    const,
    dependents,
    is_frozen,
    is_nan_test,
    is_rounding,
    node,
    replaced,
    rewrite,
    select,
    substitute,
    variables,
    walk,
)
from opreg.formula.shorthands import is_amax
from opreg.formula.simplify import simpler, simplify
from opreg.formula.ties import sides_of
from opreg.numerics.identities import passed_through
from opreg.numerics.limits import TINY_STEP, Limit, limit, with_limits
from opreg.numerics.proof import are_equal, is_zero
from opreg.numerics.truth import Truth

_MAX_TIES = 8  # Each costs two series.
_MAX_PROBED_NODES, _MAX_PROBED_LEAVES = 4000, 6  # A probe takes some milliseconds.
_STARTING_VALUES = (0.0, 1.0)  # Parameters start there, and powers and quotients change their nature.
_NUDGES = (1.013, 0.987)  # Others share an argument's form, and its own value may hide what they need.
_SAME_SIZE, _NO_SIZE = 1e-30, 1e-307  # Slopes a step from the tie agree within these, relative and absolute.
_NOT_SMOOTH = ("select", "abs", "min", "max")
_TERM, _LENGTH = (node("var", value=(name, 0)) for name in ("tied term", "length"))


class _Tie(NamedTuple):
    """Where `holds`, the input takes `term` through `point`."""

    term: Node
    point: Node
    holds: Node


class Slope(NamedTuple):
    """`careful` holds where `doubt` does. It takes the last rung, so the doubt is as narrow as can be."""

    usual: Node
    doubt: Node = FALSE
    careful: Node = ZERO


def with_common_slopes(slope: Node, by: Node) -> Node:
    usual, doubt, careful = common_slope(slope, by)
    return usual if doubt is FALSE else select(doubt, careful, usual)


@lru_cache(maxsize=256)
def common_slope(slope: Node, by: Node, arguments: tuple[tuple[Node, float], ...] = ()) -> Slope:
    """`by` is an input or a row's sum. Other reductions and frozen terms count as constants, as in a derivative.

    If `arguments` have settled some of its conditions, the slope holds only near those values.
    """
    held = [found for found in walk([slope], _is_held) if _is_held(found)]
    leaves = {x: node("var", value=("row_max" if is_amax(x) else x.op, n)) for n, x in enumerate(held)}
    own, by = replaced([slope], leaves)[0], leaves.get(by, by)
    beside, _ = apart_from_meetings(own)
    nodes, moving = walk([beside]), dependents([beside], [by])
    tests = [found for found in nodes if found in moving and found.op in COMPARISONS and not is_nan_test(found)]
    if not tests or len(moving) > _MAX_PROBED_NODES:
        return Slope(slope)
    mender = _Mender(own, beside, by, tests, {leaves[x]: x for x in held if is_frozen(x)}, dict(arguments))
    for tie in islice(_ties(tests, by, moving), _MAX_TIES):
        mender.mend(tie)
    (doubt,) = simplify([mender.doubt])
    if mender.usual is own and doubt is FALSE:
        return Slope(slope)
    doubted = () if doubt is FALSE else (doubt & all_finite([by, *mender.others]), mender.careful)
    meanings = {leaf: found for found, leaf in leaves.items()} | {_LENGTH: node("row_sum", ONE)}
    return Slope(*substitute([mender.usual, *doubted], meanings))


def _is_held(found: Node) -> bool:
    return found.op in ROW_REDUCTIONS or is_amax(found) or is_frozen(found)


def _ties(tests: Sequence[Node], by: Node, moving: set[Node]) -> Iterator[_Tie]:
    """0, and where a comparison that is linear in one smooth term changes sides."""
    yield _Tie(by, ZERO, node("eq", by, 0))
    seen = [(by, ZERO)]
    for test in tests:
        gap = Node.__sub__(*(x.args[0] if x.op == "abs" and ZERO in test.args else x for x in test.args))
        steps = walk([gap])
        reduced = _reductions_among(steps)
        has_kinks = any(found in moving and not _is_smooth(found) for found in steps)
        if reduced - {"row_sum"} or (has_kinks and not _may_be_a_patch(test, steps)):
            continue  # Such a tie may hold all along a stretch.
        term = _outermost_term(gap, moving)
        line = line_of(replaced([gap], {term: _TERM})[0], _TERM)
        if line.rate is ZERO or _TERM in walk([line.rate]):
            continue
        point = line.root
        if not any(term is other and are_equal(point, place) for other, place in seen):
            seen.append((term, point))
            off_kinks = [node("ne", *sides) for x in steps if has_kinks and x in moving and (sides := sides_of(x))]
            holds = reduce(Node.__and__, off_kinks, node("eq", *test.args) & node("ne", derivative(gap, by), 0))
            # Alone in its row, an element always equals the mean.
            yield _Tie(term, point, *simplify([holds & (_LENGTH > 1) if reduced else holds]))


def _may_be_a_patch(test: Node, steps: Sequence[Node]) -> bool:
    """An equality singles a point out, wherever the clamps before it let its gap move both ways."""
    return test.op in ("eq", "ne") and not any(is_stepped(x) or is_rounding(x) for x in steps)


def _reductions_among(nodes: Sequence[Node]) -> set[str]:
    return {found.value[0] for found in nodes if found.op == "var" and found.value[0] in ROW_REDUCTIONS}


def _is_smooth(found: Node) -> bool:
    return found.op not in _NOT_SMOOTH and not is_stepped(found) and not is_rounding(found)


def _outermost_term(gap: Node, moving: set[Node]) -> Node:
    def is_term(found: Node) -> bool:
        fixed = [arg not in moving for arg in found.args]
        is_scaling = (found.op == "mul" and any(fixed)) or (found.op == "div" and fixed[1])
        return found not in moving or not (is_scaling or found.op in ("add", "sub", "neg"))

    terms = [found for found in walk(gap.args, is_term) if found in moving and is_term(found)]
    return max(terms, key=lambda found: len(walk([found])))


class _Mender:
    """A series gives a tie's slope where its premises hold. Probes tell where else the sides are worth asking."""

    def __init__(
        self,
        slope: Node,
        beside: Node,
        by: Node,
        tests: Sequence[Node],
        frozen: Mapping[Node, Node],
        arguments: Mapping[Node, float],
    ) -> None:
        """`beside` is the slope where no kinks meet, which is all that a series sees. `frozen` explains some leaves."""
        self._slope, self._beside, self._by, self._tests, self._frozen = slope, beside, by, tests, frozen
        self.others = [found for found in walk([slope]) if found.op == "var" and found is not by]
        self._arguments = {leaf: arguments[leaf] for leaf in self.others if leaf in arguments}
        self.usual, self.doubt = slope, FALSE

    @cached_property
    def careful(self) -> Node:
        """The slopes a step away, on the reals. The steps differ, so that a logarithm's pole is no agreement."""
        slope = with_limits(self._slope, self.others[:_MAX_PROBED_LEAVES])
        above, below = (substitute([slope], {self._by: self._by + step})[0] for step in (TINY_STEP, -3 * TINY_STEP))
        agree = (abs(above - below) <= _SAME_SIZE * abs(above) + _NO_SIZE) & (abs(above) < math.inf)
        return select(agree, above, self._slope)

    def _frozen_numbers(self, tie: _Tie) -> dict[Node, Node]:
        """The frozen terms that are plain numbers at the tie, whichever sign a zero has."""
        terms, twin = rewrite([*self._frozen.values()], passed_through), const(-0.0) if tie.point is ZERO else tie.point
        there, beside = (simplify(replaced(terms, {tie.term: point})) for point in (tie.point, twin))
        return {leaf: x for leaf, x, other in zip(self._frozen, there, beside) if x.op == "const" and x is other}

    def mend(self, tie: _Tie) -> None:
        leaf = _TERM if tie.term.args else tie.term
        slope, *tests = replaced([self._beside, *self._tests], self._frozen_numbers(tie) | {tie.term: leaf})
        gaps = simplify(substitute([Node.__sub__(*test.args) for test in tests], {leaf: tie.point}))
        sizes = Truth(gaps).without_limits(self._unrelated(0.5) | {self._by: 1.1})  # A proof takes far longer.
        tied = [test for test, gap, size in zip(tests, gaps, sizes) if not abs(size) > 0 and is_zero(gap)]
        if not tied:  # A test such as hypot(X, W) == 0 ties at the origin alone. Straight pieces need no probe there.
            is_curved = leaf in walk([slope], lambda found: found.op in CONDITIONS)
            asked = [x for x in tests if is_curved or x.op in ("eq", "ne") or all(map(_is_smooth, walk([x])))]
            read = walk(asked) if tie.point is ZERO else []
            zeros = {each: 0.0 for each in self.others if each in read}
            is_origin = zeros and leaf is self._by and not _reductions_among(read)
            return self._probe(tie, [zeros] if is_origin else [])
        takes_a_side = len(tied) == 1 and tied[0].op in ("lt", "le") and _crosses(tied[0], leaf)
        if takes_a_side or self._by_series(tie, slope, leaf, tied):
            return None
        self._doubt_powers(tie, slope, leaf)
        if leaf is self._by:
            starts = [{each: x} for each in self.others[:_MAX_PROBED_LEAVES] for x in _STARTING_VALUES]
            return self._probe(tie, [{}, *starts])
        away = walk(simplify(replaced([slope], {node("eq", self._by, 0): FALSE})))
        if any(test.op in ("eq", "ne") and test in away for test in tied):  # Floats seldom meet a curved tie but at 0.
            self.doubt |= tie.holds & node("ne", self._by, 0)

    def _doubt_powers(self, tie: _Tie, slope: Node, leaf: Node) -> None:
        """A power of what vanishes at the tie is 0 or infinite beside it, unless its exponent is 0."""
        powers = [x for x in walk([slope]) if x.op == "pow" and variables([x.args[1]]) and leaf in walk([x.args[0]])]
        for power in powers:
            base, exponent = substitute(power.args, {leaf: tie.point})
            if Truth([base]).without_limits(self._unrelated(0.5) | {self._by: 1.1}) == [0]:
                self.doubt |= tie.holds & node("eq", exponent, 0)

    def _by_series(self, tie: _Tie, slope: Node, leaf: Node, tied: Sequence[Node]) -> bool:
        # A power's slope asks whether its base is 0, and such a choice would keep the series' poles from cancelling.
        moving = dependents([slope], [leaf])
        asked = [x for x in walk([slope]) if x.op == "eq" and x not in moving and not is_nan_test(x)]
        asked = self._seldom(asked)
        (generic,) = simplify(replaced([slope], dict.fromkeys(asked, FALSE)))
        if (common := limit(generic, leaf, tie.point) or _limit_in_a_norm(generic, leaf, tie.point)) is None:
            return False
        failures = [*asked, *(node("eq", x, 0) for x in common.nonzero)]
        is_special = reduce(Node.__or__, failures, FALSE)
        taken = {test: TRUE if test.op in ("le", "eq") else FALSE for test in tied}
        (there,) = simplify(substitute(replaced([generic], taken), {leaf: tie.point}))
        if not are_equal(there, common.value):  # A branch that is not taken may still not bring in an infinity.
            (holds,) = simplify([tie.holds & ~is_special & (abs(common.value) < math.inf)])
            self.usual = simpler(select(holds, common.value, self.usual))
            self.doubt |= tie.holds & reduce(Node.__or__, seldom := self._seldom(failures), FALSE)
            self._probe(tie, [{}] if leaf is self._by and seldom != failures else [])
        elif leaf is self._by and (zeros := {x: 0.0 for x in self.others if x in walk([is_special])}):
            self._probe(tie, [zeros, *({x: 0.0} for x in zeros if len(zeros) > 1)])
        return True

    def _seldom(self, tests: list[Node]) -> list[Node]:
        """Without those that hold along a stretch, where each of a tensor's lanes would take the last rung."""
        truth, probe = Truth([select(test, 1, 0) for test in tests]), self._unrelated(0.5) | {self._by: 1.1}
        found = [truth.without_limits({leaf: side * x for leaf, x in probe.items()}) for side in (1, -1)]
        return [test for test, *verdicts in zip(tests, *found) if 1 not in verdicts]

    def _unrelated(self, power: float) -> dict[Node, float]:
        return {leaf: (2.3 + number) ** power for number, leaf in enumerate([*self.others, _LENGTH])}

    def _surroundings(self) -> Iterator[dict[Node, float]]:
        """Other leaves lie above 1 and below it, for the sake of domains, and arguments also near their values."""
        for power, nudge in zip((0.5, -0.5) if self.others else (1,), _NUDGES):
            yield (rest := self._unrelated(power))
            if self._arguments:
                yield rest | {leaf: nudge * x for leaf, x in self._arguments.items()}

    def _probe(self, tie: _Tie, places: Sequence[Mapping[Node, float]]) -> None:
        if not places:
            return
        at_the_tie = Truth(substitute([self.usual, self.careful], {self._by: tie.point}))
        for place, rest in product(places, self._surroundings()):
            own, common = at_the_tie.without_limits(rest | {**place})
            if not math.isfinite(common) or math.isclose(own, common):
                continue
            if not self.others:
                self.usual = select(tie.holds, common, self.usual)
                return
            self.doubt |= reduce(Node.__and__, [node("eq", *each) for each in place.items()], tie.holds)
            if not place:
                return


def _limit_in_a_norm(slope: Node, total: Node, point: Node) -> Limit | None:
    """A sum under a root has only one side. The root has two, and a smooth function of a norm is even in it."""
    for root in walk([slope]) if point is ZERO and _reductions_among([total]) else ():
        if root.op == "sqrt":
            above, count = root.args[0].args if root.args[0].op == "div" else (root.args[0], ONE)
            if above is total and total not in walk([count]):
                return limit(*simplify(replaced([slope], {root: _TERM, total: _TERM * _TERM * count})), _TERM)
    return None


def _crosses(test: Node, leaf: Node) -> bool:
    return leaf not in walk(simplify([derivative(Node.__sub__(*test.args), leaf)]))
