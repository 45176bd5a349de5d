"""Formulas along rows, in float64. Between one reduction and the next they are pointwise, and climb a ladder.

That leaves a reduction that overflows or underflows, or whose rounding counts, at one of the `edges` or where it has
`swamped` a result; and a 0 / 0 whose limit depends on how it came about.
The node `row_ladder(doubt, value, *leaves)` is `value`, except in a row where `doubt` holds somewhere,
which `Truth` computes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from opreg.formula.evaluate import Computed
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    Node,
    node,
    rebuilt,
    replaced,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import rounder
from opreg.numerics.edges import edges
from opreg.numerics.exponentials import shifted
from opreg.numerics.finish import folded
from opreg.numerics.guard import Guard
from opreg.numerics.ladder import Octaves, Stage
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.steady import LENGTH_OCTAVES, steady_unless
from opreg.numerics.swamping import ranked_parts, swamped
from opreg.numerics.truth import Truth

_COUNT = node("row_sum", ONE)
_LOST_OCTAVE = -950  # Above this power of two, a sum is not marred by its terms' underflows.
_REMEMBERED_ROWS = 8


def per_row(roots: Sequence[Node], is_tensor: Callable[[Node], bool]) -> set[Node]:
    """The numbers that come from a row's reductions, and are the same all along it."""
    varying, reduced = set[Node](), set[Node]()
    for found in walk(roots):
        if found.op in ROW_REDUCTIONS:
            reduced.add(found)
        elif not varying.isdisjoint(found.args) or (not found.args and (found.op == "column" or is_tensor(found))):
            varying.add(found)
        elif not reduced.isdisjoint(found.args):
            reduced.add(found)
    return {found for found in reduced if found.op not in CONDITIONS}


def with_reciprocals(roots: Sequence[Node], arguments: Collection[Node]) -> list[Node]:
    """One division for each row."""
    shared = per_row(roots, lambda leaf: leaf.op == "var" and leaf not in arguments)

    def rule(old: Node, new: Node) -> Node | None:
        is_shared = old.op == "div" and old not in shared and old.args[1] in shared
        return new.args[0] * (1 / new.args[1]) if is_shared else None

    return list(map(rebuilt(roots, rule).__getitem__, roots))


@dataclass(frozen=True)
class RowLadder(Computed):
    """With a NaN or an infinity among a row's inputs, the steps stand. So they do where no digits settle the truth."""

    root: Node = field(repr=False)
    leaves: tuple[Node, ...] = field(repr=False)
    arguments: frozenset[Node] = field(repr=False)
    precision: Precision = field(repr=False)
    is_slope: bool = field(repr=False)
    may_leave_range: bool

    def usually(self, operands: Sequence[Node]) -> Node:
        return operands[1]

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        doubt, value, *given = (np.broadcast_to(each, shape) for each in operands)
        tensors = [x for leaf, x in zip(self.leaves, given) if leaf not in self.arguments]
        is_needed, result = doubt.any(-1) & np.isfinite(np.array(tensors, np.float64)).all((0, -1)), value.copy()
        given = [x if x.strides[-1] else x[..., :1] for x in given]  # One number moves as one, in a limit.
        for row in map(tuple, np.argwhere(is_needed)):
            result[row] = _exact_row(self, *(x[row].astype(np.float64).tobytes() for x in (value, *given)))
        return result


@lru_cache(maxsize=_REMEMBERED_ROWS)
def _exact_row(ladder: RowLadder, *packed: bytes) -> list[float]:
    steps, *rows = (np.frombuffer(each).tolist() for each in packed)
    leaves = {leaf: row[:1] if leaf in ladder.arguments else row for leaf, row in zip(ladder.leaves, rows)}
    truth = Truth([ladder.root], ladder.arguments, ladder.precision, ladder.is_slope)
    return truth.along(leaves, len(steps), steps=steps)[0]


class RowFormer:
    """`pointwise` gives the form of a stage, whose leaves are inputs, arguments and the results of earlier stages."""

    def __init__(
        self,
        arguments: Mapping[Node, float],
        seeds: Collection[Node],
        precision: Precision,
        pointwise: Callable[[Node, Stage], Node],
    ) -> None:
        self._arguments, self._seeds, self._precision, self._pointwise = arguments, seeds, precision, pointwise
        self._leaves: dict[Node, Node] = {}  # of what is rounded between stages
        self._forms: dict[Node, Node] = {}  # by leaf, as the next two are
        self._octaves: dict[Node, Octaves] = {}
        self._doubts: dict[Node, list[Node]] = {}

    def forms(self, roots: Sequence[Node]) -> list[Node]:
        stable = shifted(roots)
        if self._precision is not DOUBLE:  # A further rounding is far below the result's last place.
            stable = with_reciprocals(stable, self._arguments)
        return [self._result(root, each) for root, each in zip(roots, stable)]

    def _result(self, root: Node, stable: Node) -> Node:
        (value,) = folded([stable])
        shared = per_row([value], lambda leaf: leaf.op == "var" and leaf not in self._arguments)
        doubt, may_leave_range = steady_unless(value, shared, self._arguments, self._precision), False
        lost = swamped(stable, self._arguments, self._seeds, self._precision)
        if doubt is None:
            value, doubts = self._staged(stable)
            doubt, may_leave_range = reduce(Node.__or__, doubts, node("ne", value, value)), bool(doubts)
            lost = self._of_stages(lost)
        doubt = reduce(lambda a, b: rounder(a | b), folded(lost), doubt)
        leaves = tuple(found for found in walk([root]) if found.op == "var")
        if doubt is FALSE or all(leaf in self._arguments for leaf in leaves):
            return value
        arguments = frozenset(leaves).intersection(self._arguments)
        ladder = RowLadder(root, leaves, arguments, self._precision, bool(self._seeds), may_leave_range)
        return node("row_ladder", doubt, value, *leaves, value=ladder)

    def _staged(self, root: Node) -> tuple[Node, list[Node]]:
        ranked = ranked_parts(root)
        for found in walk([root]):
            is_rounded = found.op in (*ROW_REDUCTIONS, "column") or (found in ranked and found.args)
            if is_rounded and found not in self._leaves:
                self._add(found)
        _, form, doubts = self._stage(root, self._precision.underflow)
        near = [edge.doubt for edge in edges(root, self._arguments) if edge.reads_rounded]
        return form, doubts + self._of_stages(near)

    def _of_stages(self, doubts: Sequence[Node]) -> list[Node]:
        return substitute(replaced(doubts, self._leaves), self._forms)

    def _stage(self, root: Node, negligible: float) -> tuple[Node, Node, list[Node]]:
        """The root in terms of leaves; its form; and the conditions under which one of those leaves is spoilt."""
        (own,) = replaced([root], self._leaves)
        leaves = [leaf for leaf in walk([own]) if leaf.op == "var" and leaf not in self._arguments]
        precision = DOUBLE._replace(rounding=self._precision.rounding, underflow=negligible, negligible=negligible)
        passed_on = [leaf for leaf in leaves if leaf in self._seeds or leaf in self._forms]
        form = self._pointwise(own, Stage(precision, self._ranges(own), passed_on))
        doubts = list(dict.fromkeys(doubt for leaf in leaves for doubt in self._doubts.get(leaf, ())))
        return own, substitute([form], self._forms)[0], doubts

    def _ranges(self, root: Node) -> dict[Node, Octaves]:
        held = math.log2(self._precision.underflow), math.log2(self._precision.largest)
        sizes = {leaf: math.log2(abs(x)) for leaf, x in self._arguments.items() if 0 < abs(x) < math.inf}
        anything = -math.inf, math.inf
        return {
            leaf: (held if held[0] < sizes.get(leaf, 0) < held[1] else anything)
            if leaf in self._arguments
            else self._octaves.get(leaf, held)
            for leaf in walk([root])
            if leaf.op == "var"
        }

    def _add(self, found: Node) -> None:
        leaf = node("var", value=("of the row", len(self._leaves)))
        if found is _COUNT or found.op == "column":
            self._leaves[found], self._forms[leaf], self._octaves[leaf] = abs(leaf), found, (0, LENGTH_OCTAVES)
            return
        is_reduction = found.op in ROW_REDUCTIONS
        own, form, doubts = self._stage(found.args[0] if is_reduction else found, DOUBLE.underflow)
        term = Guard(self._ranges(own), self._arguments)[own]
        (low, high), result = term.octaves, node(found.op, form) if is_reduction else form
        if found.op == "row_sum" or (is_reduction and found.args[0].args):
            if high + LENGTH_OCTAVES > -_LOST_OCTAVE:
                doubts.append(node("eq", abs(result), math.inf))
            if low < _LOST_OCTAVE:
                doubts += self._underflows(found.args[0], result)
        self._leaves[found] = abs(leaf) if term.is_positive else leaf
        self._forms[leaf], self._doubts[leaf] = result, doubts
        self._octaves[leaf] = low - 53 * (not term.is_positive), high + LENGTH_OCTAVES

    def _underflows(self, term: Node, result: Node) -> list[Node]:
        inner = {old: leaf for old, leaf in self._leaves.items() if old is not term or old.op in ROW_REDUCTIONS}
        (is_lost,) = substitute([_is_lost(folded(replaced([term], inner))[0])], self._forms)
        has_lost = node("row_sum", select(is_lost, 1, 0)) > 0
        return [] if is_lost is FALSE else [(abs(result) < 2.0**_LOST_OCTAVE) & has_lost]


def _is_lost(root: Node) -> Node:
    """Where it is tiny and may have underflowed. A true 0, as in a row of padding, has not."""
    lost: dict[Node, Node] = {}
    zero: dict[Node, Node] = {}
    for found in walk([root], lambda found: found.op in CONDITIONS):
        op, args = found.op, found.args
        if op in CONDITIONS:
            continue
        if op == "select":
            zero[found] = rounder(rounder(args[0] & zero[args[1]]) | rounder(~args[0] & zero[args[2]]))
        elif op in ("mul", "div", "pow"):
            zero[found] = rounder(zero[args[0]] | zero[args[1]]) if op == "mul" else zero[args[0]]
        elif op in FUNCTIONS and FUNCTIONS[op].decays:
            zero[found] = FALSE
        else:
            are_kept = [rounder(~lost[arg]) for arg in args]
            zero[found] = reduce(lambda a, b: rounder(a & b), are_kept, rounder(node("eq", found, 0)))
        is_tiny = rounder(rounder(abs(found)) < 2.0**_LOST_OCTAVE) if args else FALSE
        lost[found] = rounder(is_tiny & rounder(~zero[found])) if zero[found] is not TRUE else FALSE
    return lost[root]
