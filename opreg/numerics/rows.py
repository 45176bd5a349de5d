"""Formulas along rows, in float64. Either their shape shows that their steps are right, or a guard vouches for those.

The node `row_ladder(doubt, value, *leaves)` is `value`, except in a row where `doubt` holds somewhere. On the CPU that
row is computed in pairs. What is left, `Truth` computes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from opreg.base.lru import cached_property
from opreg.formula.evaluate import Computed
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, FALSE, Node, node, rewrite, walk
from opreg.formula.simplify import rounder
from opreg.numerics.exponentials import shifted
from opreg.numerics.finish import folded
from opreg.numerics.per_row import per_row, with_reciprocals
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.row_guard import Context, RowGuard, size_of_terms
from opreg.numerics.row_ranges import in_range_unless
from opreg.numerics.steady import is_stable
from opreg.numerics.tops import pinned, with_inputs_ranked
from opreg.numerics.truth import Truth

_REMEMBERED_ROWS = 8
_MAX_TERMS = 16  # of a sum that is searched for two that cancel


def _for_wider_steps(root: Node) -> Node:
    """The same function, in a spelling that neither overflows nor leaves a tie at the top to be decided."""
    (root,) = rewrite([root], lambda found: -node("row_max", -found.args[0]) if found.op == "row_min" else None)
    return pinned(with_inputs_ranked(*rewrite(shifted([root]), _cancelled)))


def _cancelled(found: Node) -> Node | None:
    """A straight-through estimator adds a term and takes it off. It still passes on a NaN."""
    terms = [(found, True)]
    while len(terms) < _MAX_TERMS and (sums := [term for term in terms if term[0].op in ("add", "sub")]):
        (total, is_added), place = sums[0], terms.index(sums[0])
        terms[place : place + 1] = (total.args[0], is_added), (total.args[1], is_added == (total.op == "add"))
    for term in (term for term, is_added in terms if is_added and (term, False) in terms and term.op != "const"):
        terms.remove((term, True))
        terms.remove((term, False))
        return reduce(lambda total, each: node("add" if each[1] else "sub", total, each[0]), terms, 0 * term)
    return None


@dataclass(frozen=True)
class RowLadder(Computed):
    """Where no digits settle a result, the steps stand."""

    root: Node = field(repr=False)
    leaves: tuple[Node, ...] = field(repr=False)
    arguments: frozenset[Node] = field(repr=False)
    precision: Precision = field(repr=False)
    seeds: frozenset[Node] = field(repr=False)
    is_wrong_in_doubt: bool  # Otherwise the doubt is only of sizes that no data has, with a wide margin.
    by: Node | None = field(default=None, repr=False)  # the input by which it is a gradient

    @cached_property
    def steps(self) -> Node:
        return _for_wider_steps(self.root)

    @cached_property
    def terms(self) -> Node | None:
        return size_of_terms(self.steps, {x: abs(x) for x in self.seeds}, lambda x: x if x.op in CONDITIONS else abs(x))

    def usually(self, operands: Sequence[Node]) -> Node:
        return operands[1]

    @cached_property
    def takes_masks(self) -> bool:
        """An infinity has a limit worth looking for where an exponential makes nothing of it."""
        return any(found.op in FUNCTIONS and FUNCTIONS[found.op].decays for found in walk([self.root]))

    def rows_to_mend(self, doubt: Any, value: Any, given: Sequence[Any]) -> Any:
        """A NaN stands beside any input that is not finite but a mask. An infinity stands at an infinite input."""
        tensors = [np.broadcast_to(x, value.shape) for leaf, x in zip(self.leaves, given) if leaf not in self.arguments]
        numbers = np.array(tensors, np.float64)
        is_finite = np.isfinite(numbers).all(0)
        may_have_limit = is_finite.any(-1) & (numbers < np.inf).all((0, -1)) if self.takes_masks else is_finite.all(-1)
        stands = np.where(np.isnan(value), ~np.expand_dims(may_have_limit, -1), np.isinf(value) & ~is_finite)
        return (doubt & ~stands).any(-1)

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        doubt, value, *given = (np.broadcast_to(each, shape) for each in operands)
        is_needed, result = self.rows_to_mend(doubt, value, given), value.copy()
        given = [x if x.strides[-1] else x[..., :1] for x in given]  # One number moves as one, in a limit.
        for row in map(tuple, np.argwhere(is_needed)):
            packed = (x[row].astype(np.float64).tobytes() for x in (doubt, value, *given))
            result[row] = _exact_row(self, *packed)
        return result


@lru_cache(maxsize=_REMEMBERED_ROWS)
def _exact_row(ladder: RowLadder, *packed: bytes) -> list[float]:
    doubts, steps, *rows = (np.frombuffer(each).tolist() for each in packed)
    truth = Truth([ladder.root], ladder.arguments, ladder.precision, bool(ladder.seeds), ladder.by)
    return truth.mended(dict(zip(ladder.leaves, rows)), steps, list(map(bool, doubts)))


def row_forms(roots: Sequence[Node], slopes_by: Sequence[Node | None], context: Context) -> list[Node]:
    conditions, seeds, precision, *_ = context
    guards, forms = cache(partial(RowGuard, context)), []
    for root, by in zip_longest(roots, slopes_by):
        leaves = tuple(found for found in walk([root]) if found.op == "var")
        arguments = frozenset(leaves).intersection(conditions.arguments)
        (value,) = folded(with_reciprocals(shifted([root]), arguments))
        shared = per_row([value], lambda leaf: leaf.op == "var" and leaf not in conditions.arguments)
        ranged = in_range_unless(value, shared, conditions, precision) if precision is not DOUBLE else None
        doubt, is_wrong_in_doubt = ranged or (FALSE, True)
        if not ranged or not is_stable(value, arguments, seeds):
            value, is_rough = guards(bool(ranged)).result(_for_wider_steps(root))
            doubt, is_wrong_in_doubt = rounder(doubt | is_rough), True
        ladder = RowLadder(root, leaves, arguments, precision, frozenset(seeds), is_wrong_in_doubt, by)
        stands = doubt is FALSE or len(arguments) == len(leaves) or not context.has_host
        forms.append(value if stands else node("row_ladder", doubt, value, *leaves, value=ladder))
    return forms
