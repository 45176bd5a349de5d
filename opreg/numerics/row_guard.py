"""The guard of `guard.py`, carried through a row's sums and maxima. It vouches for each element of a result.

What reads only exact numbers is pointwise, and climbs a ladder. So does each stage between reductions for float64
data, which has no digits to spare. The bound is still that of the steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS, edges_of, is_stepped
from opreg.formula.nodes import (
    CONDITIONS,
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
from opreg.formula.simplify import rounder
from opreg.numerics.conditions import Conditions
from opreg.numerics.finish import folded
from opreg.numerics.guard import ROUNDING, SCALE, UNDERFLOW, Bounded, Guard, Test, is_given_infinity, without_underflow
from opreg.numerics.ladder import Stage
from opreg.numerics.per_row import with_reciprocals
from opreg.numerics.precision import DOUBLE, SINGLE, Precision
from opreg.numerics.row_ranges import LENGTH_OCTAVES
from opreg.numerics.tops import deciding_inputs, is_at_top, is_exact, ranked_parts
from opreg.numerics.uniform import exactly

# Half of what a float32 value is allowed. For float64 too: with a closer bound, most long rows would be in doubt.
TOLERANCE = 4 * SINGLE.rounding
_OF_TERMS = 2.0**-38  # A gradient may cancel to 0 in everyday rows, so it may be off by this much of its terms.
_PART_ROUNDING = 2.0**-30  # It leaves a pointwise part's later steps some digits, and few lanes leave the first rung.
_LIMIT_ROUNDING = 2.0**-44  # A whole row may be limits, and a gradient cancels against their sum.
_SUM_ROUNDINGS = 40  # Kernels compensate sums of 32 terms or more, and NumPy adds blocks of 16 terms in pairs.
_SHAKE = 2.0**20  # A sum's error, so magnified, is still small, and shows above a ladder's own.
_SHAKE_MARGIN = 8  # The errors of several sums may offset each other in part.
_LEAST_SHAKE = 2.0**-140  # A sum that is exactly 0 may vanish with the divisor, as in mean(r * X) / r.
_DIGITS = 53
_COUNT = node("row_sum", ONE)


class Context(NamedTuple):
    conditions: Conditions
    seeds: Collection[Node]
    precision: Precision
    pointwise: Callable[[Node, Node, Stage], Node]  # the form of a root, for the lanes where a condition holds
    has_host: bool  # Without one no doubt is heard, and each stage gets what stands in for its ladder.


class _Steps(Guard):
    """With `is_in_range`, something else vouches that no overflow or underflow counts."""

    def __init__(self, known: Mapping[Node, Bounded], has_reciprocals: bool, is_in_range: bool) -> None:
        super().__init__({}, ())
        self._found |= known
        self._has_reciprocals, self._is_in_range = has_reciprocals, is_in_range

    def _step(self, found: Node) -> Bounded:
        if self._has_reciprocals and found.op == "div" and found.args[0] is not ONE:
            return self[found.args[0] * (1 / found.args[1])]
        made = super()._step(found)
        rest = without_underflow(made.absolute)
        if self._is_in_range:
            return made._replace(absolute=rest, octaves=(0, 0))
        if rest is made.absolute or found.op not in ("mul", "div", "pow", *FUNCTIONS) or not _may_vanish(found):
            return made
        # What has a factor of exactly 0 has not underflowed. Rows of padding are common.
        factors = [self._number(x) for x in found.args[: 2 if found.op == "mul" else 1] if _may_vanish(x)]
        zeros = [rounder(node("eq", x.value, 0) & rounder(node("eq", x.absolute, 0))) for x in factors]
        own = select(_any(zeros), 0, UNDERFLOW)
        return made._replace(absolute=own if rest is ZERO else rest + own)

    def edges(self, steps: Sequence[Node]) -> list[tuple[Bounded, float]]:
        """The operands that may be at a pole or at the end of a domain, each with that point."""
        pairs = {(self[operand], edge): None for found in steps for operand, edge in edges_of(found)}
        return [(x, edge) for x, edge in pairs if x.value is not _COUNT and x.value.op != "const"]

    def is_at_an_edge(self, steps: Sequence[Node], error: float) -> Node:
        """And is off by no more than this."""
        exact = [(x, edge) for x, edge in self.edges(steps) if not (edge and x.roundings)]
        return _any([rounder(node("eq", x.value, edge) & rounder(x.absolute <= error)) for x, edge in exact])

    def is_at_a_pole(self, root: Node) -> Node:
        """Of a function. A division by 0 may be a 0 / 0 whose dividend is noise."""
        return self.is_at_an_edge([found for found in walk([root]) if found.op in FUNCTIONS], 0)


@lru_cache(maxsize=4096)
def _may_vanish(found: Node) -> bool:
    if found.op in ("mul", "div", "neg"):
        return any(map(_may_vanish, found.args[: 2 if found.op == "mul" else 1]))
    return not found.value if found.op == "const" else found.op not in FUNCTIONS or not FUNCTIONS[found.op].decays


def _any(conditions: Sequence[Node]) -> Node:
    return reduce(lambda a, b: rounder(a | b), conditions, FALSE)


class RowGuard:
    def __init__(self, context: Context, is_in_range: bool) -> None:
        self._conditions, seeds, self._precision, self._pointwise, self._has_host = context
        self._is_narrow, self._is_in_range = self._precision is not DOUBLE, is_in_range
        self._leaves: dict[Node, Node] = {}  # for inputs, and for what is rounded between stages
        self._known: dict[Node, Bounded] = {}  # by leaf, as the next two are
        self._inexact: set[Node] = set(seeds)
        self._sizes = {seed: abs(seed) for seed in seeds}  # of the terms that a gradient is made of
        self._rankings: dict[Node, Node] = {}  # for each test for the largest element, the rows in which it is unsure

    def result(self, root: Node) -> tuple[Node, Node]:
        """Its form, and where that is in doubt."""
        ranked, nodes = ranked_parts(root), walk([root])
        for found in nodes:
            is_leaf = found.op in (*ROW_REDUCTIONS, "column", "var") or (found in ranked and found.args)
            if is_leaf and found not in self._leaves:
                self._add(found)
        (own,), negligible = replaced([root], self._leaves), self._precision.underflow
        if self._inexact.isdisjoint(walk([own])):
            value = self._laddered(own, TRUE, self._precision.rounding, negligible)
            return value, node("ne", value, value) & ~self._fresh()[own].is_undefined
        made, guard = self._stage(own, negligible)
        spare = (TOLERANCE - made.roundings * DOUBLE.rounding) * SCALE
        is_close = made.absolute < node("fma", spare, made.size, max(negligible / 4, DOUBLE.negligible) * SCALE)
        if (terms := self._size_of_terms(own, guard)) is not None:
            is_close |= (made.absolute < _OF_TERMS * SCALE * terms) & (terms < math.inf)
        is_pole = rounder(node("eq", made.size, math.inf) & guard.is_at_a_pole(own))
        is_sure = _any([is_close & (made.size < math.inf), made.is_undefined, is_given_infinity(made), is_pole])
        return made.value, _any([~is_sure, *(self._rankings[found] for found in nodes if found in self._rankings)])

    def _fresh(self) -> _Steps:
        guard = _Steps(self._known, self._is_narrow, self._is_in_range)
        for test in replaced(list(self._rankings), self._leaves):
            guard.assume_test(test, Test(node("eq", *(guard[x].value for x in test.args)), TRUE))
        return guard

    def _add(self, found: Node) -> None:
        leaf, is_reduction = node("var", value=("of the row", len(self._leaves))), found.op in ROW_REDUCTIONS
        if found.op == "var":
            self._leaves[found], self._known[found] = found, self._given(found)
            return
        if found is _COUNT or found.op == "column":
            self._leaves[found] = abs(leaf)
            self._known[leaf] = Bounded(found, octaves=(0, LENGTH_OCTAVES), is_positive=True)
            return
        (own,) = replaced([found.args[0] if is_reduction else found], self._leaves)
        term, guard = self._stage(own, DOUBLE.underflow, is_summed=found.op == "row_sum")
        made = _total(term, is_exact(found)) if found.op == "row_sum" else _top(term) if is_reduction else term
        self._leaves[found], self._known[leaf] = abs(leaf) if made.is_positive else leaf, made
        if not made.is_exact or not self._inexact.isdisjoint(walk([own])):
            self._inexact.add(leaf)
        if (size := self._size_of_terms(own, guard)) is not None:
            self._sizes[leaf] = node(found.op, size) if is_reduction else size
        if found.op == "row_max" and not term.is_exact:
            inputs = deciding_inputs(found.args[0], self._conditions.arguments)
            self._rankings[is_at_top(found)] = _has_rivals(term, made, inputs)

    def _given(self, leaf: Node) -> Bounded:
        held = math.log2(self._precision.underflow), math.log2(self._precision.largest)
        if leaf not in self._conditions.arguments:
            return Bounded(leaf, is_undefined=node("ne", leaf, leaf), octaves=held)
        is_held = (abs(leaf) > self._precision.underflow) & (abs(leaf) < self._precision.largest)
        is_modest = self._is_narrow and self._conditions.holds_as_computed(is_held)
        return Bounded(leaf, 1, octaves=held) if is_modest else Bounded(leaf, 1)

    def _laddered(
        self,
        own: Node,
        needed: Node,
        rounding: float = _PART_ROUNDING,
        negligible: float = DOUBLE.underflow,
        is_shaken: bool = False,
    ) -> Node:
        leaves = [found for found in walk([own]) if found.op == "var"]
        are_known = {leaf: not self._is_in_range or self._known[leaf].value is leaf for leaf in leaves}
        octaves = {leaf: self._known[leaf].octaves if are_known[leaf] else (-math.inf, math.inf) for leaf in leaves}
        passed_on = [leaf for leaf in leaves if leaf in self._sizes or self._known[leaf].value is not leaf]
        rounding = rounding if self._is_narrow else DOUBLE.rounding
        precision = DOUBLE._replace(rounding=rounding, underflow=negligible, negligible=negligible)
        form = self._pointwise(own, needed, Stage(precision, octaves, passed_on))
        values = {leaf: self._known[leaf].value for leaf in leaves}
        for number, leaf in enumerate(x for x in leaves if is_shaken and values[x] is not x):
            values[leaf] += node("fma", self._known[leaf].error, (-2.0) ** (number % 3) * _SHAKE / SCALE, _LEAST_SHAKE)
        return substitute([form], values)[0]

    def _stage(self, own: Node, negligible: float, is_summed: bool = False) -> tuple[Bounded, _Steps]:
        mixed, guard = dependents([own], self._inexact), self._fresh()
        if not self._has_host:
            totals = [leaf for leaf, known in self._known.items() if known.value.op in ROW_REDUCTIONS]
            arguments = self._conditions.arguments
            (quicker,) = with_reciprocals([own], arguments, totals, spares_tested=True) if self._is_narrow else [own]
            return guard[own]._replace(value=self._laddered(quicker, TRUE, self._precision.rounding, negligible)), guard
        parts = {found for found in walk([own], lambda found: found not in mixed) if found not in mixed}
        tests = {found.args[0] for found in walk([own]) if found.op == "select"} | parts
        for found, is_read in self._where_read(own).items():
            is_inner = not found.args or (found.op in CONDITIONS and found not in tests)
            if not is_inner and found not in mixed and any(each.op == "var" for each in walk([found])):
                self._mend(found, is_read, guard, found in parts and not is_summed, found in parts)
        steps = guard[own]
        # A removable point that an element lies on exactly, as 0 * log(0), is the ladder's.
        is_limit = node("ne", steps.value, steps.value) if own in mixed and not self._is_in_range else FALSE
        sums = [self._known[x] for x in walk([own]) if x.op == "var" and self._known[x].value is not x]
        is_limit = rounder(is_limit & guard.is_at_an_edge(walk([own]), DOUBLE.negligible * SCALE))
        is_limit = reduce(lambda a, b: rounder(a & (b.size < math.inf)), sums, is_limit)
        needed = FALSE if steps.is_exact else is_limit if self._is_narrow else TRUE
        if needed is FALSE:
            return steps, guard
        value = _or_steps(self._laddered(own, needed, _LIMIT_ROUNDING, negligible), needed, steps)
        if is_limit is FALSE:
            return steps._replace(value=value), guard
        # The steps bound nothing there. What the sums' errors do to a limit shows when they are made larger.
        change = abs(self._laddered(own, is_limit, _LIMIT_ROUNDING, negligible, is_shaken=True) - value)
        error = node("fma", change, _SHAKE_MARGIN * SCALE / _SHAKE, _ladder_error(value, _LIMIT_ROUNDING))
        return steps._replace(value=value, absolute=select(is_limit, error, steps.absolute)), guard

    def _where_read(self, own: Node) -> dict[Node, Node]:
        """For each node, operands first, a cheap condition that holds where no choice leaves it out."""
        nodes, guard = walk([own]), self._fresh()

        def may_hold(test: Node) -> Node:
            if test.op in ("and", "or"):
                return rounder(node(test.op, *map(may_hold, test.args)))
            guard[select(test, 1, 0)]
            return TRUE if guard.test(test).is_sure is not TRUE else guard.test(test).value

        reads = dict.fromkeys(nodes, FALSE) | {own: TRUE}
        for found in reversed(nodes):
            for place, arg in enumerate(found.args):
                is_taken = may_hold(found.args[0]) if found.op == "select" and place == 1 else TRUE
                is_read = rounder(reads[found] & is_taken)
                reads[arg] = is_read if reads[arg] is is_read else rounder(reads[arg] | is_read)
        return reads

    def _mend(self, part: Node, is_read: Node, guard: _Steps, needs_digits: bool, is_whole: bool) -> None:
        """It reads only exact numbers, so a ladder can take the lanes in which its steps will not do.

        A sum's terms need few digits of their own: where they are noise, the other terms are seldom as small.
        """
        if self._conditions.is_uniform(part) and part.op not in CONDITIONS:
            guard.assume(part, Bounded(exactly(part), 1, octaves=guard[part].octaves))
        elif part.op in CONDITIONS:
            guard[choice := select(part, 1, 0)]
            if (needed := rounder(is_read & rounder(~guard.test(part).is_sure))) is not FALSE:
                verdict = select(needed, self._laddered(choice, needed), select(guard.test(part).value, 1, 0))
                guard.assume_test(part, Test(verdict > 0.5, TRUE))
        elif is_whole or is_stepped(part):
            steps = guard[part]
            is_good = steps.absolute <= (0 if is_stepped(part) else _ladder_error(steps.value))
            is_good = is_good if needs_digits or is_stepped(part) else rounder(steps.absolute < math.inf)
            is_lost = (
                node("ne", steps.value, steps.value) if guard.edges(walk([part])) and not self._is_in_range else FALSE
            )
            is_rough = FALSE if steps.absolute.op == "const" else ~is_good
            if (needed := rounder(is_read & _any([is_lost, is_rough]))) is not FALSE:
                needed &= ~is_given_infinity(steps)
                value = _or_steps(self._laddered(part, needed), needed, steps)
                absolute = ZERO if is_stepped(part) else select(needed, _ladder_error(value), steps.absolute)
                guard.assume(part, steps._replace(value=value, absolute=absolute))

    def _size_of_terms(self, own: Node, guard: Guard) -> Node | None:
        return size_of_terms(own, self._sizes, lambda x: guard.test(x).value if x.op in CONDITIONS else guard[x].size)


def size_of_terms(root: Node, seeds: Mapping[Node, Node], other: Callable[[Node], Node]) -> Node | None:
    """What a gradient would be if none of its terms cancelled. `other` gives a number's size, or a test's verdict."""
    seeded, sizes = dependents([root], seeds), dict(seeds)

    def size(found: Node) -> Node:
        return sizes.get(found) or other(found)

    for found in (each for each in walk([root]) if each in seeded):
        op, args = found.op, found.args
        if op in ("add", "sub", "mul", "select", "row_sum"):
            sizes[found] = node("add" if op == "sub" else op, *map(size, args))
        elif op == "div" and args[1] not in seeded:
            sizes[found] = size(args[0]) * size(1 / args[1])
        elif op in ("neg", "abs"):
            sizes[found] = size(args[0])
    return size(root) if root in seeded else None


def _or_steps(ladder: Node, needed: Node, steps: Bounded) -> Node:
    """An infinity stays the steps' own, so that later ones can tell it from an overflow."""
    value = rounder(select(needed, ladder, steps.value))
    return value if steps.is_in_range else rounder(select(is_given_infinity(steps), steps.value, value))


def _ladder_error(value: Node, rounding: float = _PART_ROUNDING) -> Node:
    return node("fma", rounding * SCALE, abs(value), UNDERFLOW)


def _total(term: Bounded, is_count: bool) -> Bounded:
    roundings = 0 if is_count else term.roundings + _SUM_ROUNDINGS
    low, high = term.octaves
    if term.is_positive:
        is_steady = term.absolute.op == "const"
        absolute = folded([term.absolute * 2.0**LENGTH_OCTAVES])[0] if is_steady else node("row_sum", term.absolute)
        return Bounded(node("row_sum", term.value), roundings, absolute, FALSE, (low, high + LENGTH_OCTAVES), True)
    absolute = node("row_sum", term._replace(roundings=roundings).error)
    return Bounded(node("row_sum", term.value), 0, absolute, FALSE, (low - _DIGITS, high + LENGTH_OCTAVES))


def _raised(term: Bounded, error: Node) -> Node:
    """Past the truth, though this is rounded too. What is masked stays so."""
    return select(node("eq", term.value, -math.inf), term.value, node("fma", error, 2 / SCALE, term.value))


def _top(term: Bounded) -> Bounded:
    top = term._replace(value=node("row_max", term.value), is_undefined=FALSE)
    if term.absolute.op == "const":
        return top
    absolute = (node("row_max", _raised(term, term.absolute)) - top.value) * SCALE + UNDERFLOW
    return top._replace(roundings=term.roundings + 1, absolute=absolute)


def _has_rivals(term: Bounded, top: Bounded, inputs: Sequence[Node]) -> Node:
    """Whether elements of different inputs may be the largest."""
    is_below = _raised(term, term.error + top.error + 2 * ROUNDING * top.size) < top.value
    ends = [[node("row_max", select(is_below, -math.inf, x)) for x in (each, -each)] for each in inputs]
    return _any([node("ne", high, -low) for high, low in ends])
