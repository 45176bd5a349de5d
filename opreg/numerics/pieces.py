"""A function of one float32 input as a cubic on each of many even pieces. It costs the same however long the text is.

The nodes `piece(x)` and `filled_piece(x)` are NaN where no cubic is proved. The pieces of a section are worked out when
a lane first asks the second for one, and until then a kernel's first may be NaN too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import islice, pairwise, product
from typing import Any

import numpy as np

from opreg.base.lru import cached_property
from opreg.formula.evaluate import Computed, evaluate
from opreg.formula.nodes import Node, substitute, var, walk
from opreg.numerics.cubics import SCALE, TERMS, cubics_of
from opreg.numerics.finish import folded
from opreg.numerics.judge import share_of_inputs
from opreg.numerics.quick import ZEROS, Quick, X
from opreg.numerics.search.polish import LANES, cost, wide_penalty
from opreg.numerics.sides import SIDES, on_side
from opreg.numerics.tables import UNFILLED
from opreg.numerics.taylor import model_of, series_at_zero

REACH = 256  # Four deviations of 60
_EDGES = [0, 1, 2, 4, 8, *range(16, REACH + 1, 16)]  # of the sections that are worked out at once
_MAX_MODELS = 128  # for a section and a spelling; each takes about a millisecond
_MAX_STEPS = 16_000  # of those models together, so a long formula gets fewer
_MAX_ORDER = 4
# In instructions: a look-up for each step. With the finer ones, the usual pieces no longer fit the first cache.
_COSTS = {2.0**-4: 32, 2.0**-5: 33, 2.0**-6: 38, 2.0**-7: 48}
_SHARED, _FORGONE = 13, 4  # with a value's look-up of the same step; and what a slope might have shared with its form
_DETOUR_COST = 1500  # for each share of inputs that is left out: the way to the other form and back
_LADDER_FACTOR = 4  # float64 has half the lanes, longer series and a guard.
_WIDE_WEIGHT = 1.45  # Pieces spare wide inputs the slope's detour too, so they are worth more than another form.
_USUAL_REACH = 16  # Up to here pieces are tried beforehand.
_WIDE_SHARE = 0.002  # of all inputs, for each unit of x
_FAR_STEP, _MANY_WIDE = 2.0**-5, 0.01  # a step that serves most tails; a share that a twelfth of all vectors meet

_model_of = lru_cache(maxsize=512)(model_of)  # The steps that are tried share them.


@dataclass(frozen=True)
class Pieces(Computed):
    """`sides` equal `root` below 0 and above it."""

    root: Node
    sides: tuple[Node, ...]
    order: int
    step: float
    allowed: float

    def __repr__(self) -> str:
        return f"{substitute([self.root], {X: var('#0')})[0]!r}, step={self.step}"

    def usually(self, operands: Sequence[Node]) -> Node:
        return substitute(folded([self.root]), {X: operands[0]})[0]

    @cached_property
    def entries(self) -> Any:
        """As bits: by piece, by the sign bit, and by power. The last piece stands for all beyond the reach."""
        entries = np.full((round(REACH / self.step) + 1, 2, 4), UNFILLED, np.uint32)
        entries[-1] = np.float32(np.nan).view(np.uint32)
        return entries

    def fill(self, places: Any) -> None:
        """Rows, counted along the first two axes. Threads that do this at once write the same numbers."""
        missing = places[(self.entries.reshape(-1, 4)[places] == UNFILLED).any(-1)]
        sections = np.searchsorted(_EDGES, missing // 2 * self.step, "right") - 1
        for section, sign in set(zip(sections.tolist(), (missing % 2).tolist())):
            first, last = (round(edge / self.step) for edge in _EDGES[section : section + 2])
            with np.errstate(all="ignore"):
                self.entries[first:last, sign] = self._rows(first, last, 1 - 2 * sign).view(np.uint32)

    def _rows(self, first: int, last: int, side: int) -> Any:
        """Balls overrate the remainder of one spelling far more than that of another, so both are tried."""
        rows, is_open = np.full((last, 4), np.nan, np.float32), np.arange(last) >= first
        for form in dict.fromkeys(on_side(each, X, side) for each in (self.sides[side > 0], self.root)):
            self._cover(form / X**self.order if self.order else form, side, first, rows, is_open)
        return rows[first:]

    def _cover(self, function: Node, side: int, first: int, rows: Any, is_open: Any) -> None:
        """Halves each stretch that needs it, the widest first."""
        stretches = [(first, len(rows))]
        open_stretches = ((low, high) for low, high in stretches if is_open[low:high].any())
        for low, high in islice(open_stretches, min(_MAX_MODELS, _MAX_STEPS // len(walk([function])))):
            if model := _model_of(function, X, side * low * self.step, side * high * self.step, TERMS):
                found = cubics_of(model, np.arange(low, high) * self.step, self.step, self.order, self.allowed)
                is_new = is_open[low:high] & found.hold
                rows[low:high][is_new] = found.rows[is_new]
                is_open[low:high] &= found.need_a_narrower_model
            middle = (low + high) // 2
            stretches += [(low, middle), (middle, high)] * (middle > low)

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        x = operands[0].astype(np.float32)
        size = np.fmin(abs(x), np.float32(REACH)) / np.float32(self.step)
        t, places = size - np.floor(size), 2 * size.astype(int) + np.signbit(x)
        self.fill(places.ravel())
        rows = np.moveaxis(self.entries.reshape(-1, 4)[places].view(np.float32), -1, 0)
        cubic = reduce(lambda total, coefficient: total * t + coefficient, rows[::-1])
        return reduce(np.multiply, [x] * self.order, cubic) / np.float32(SCALE)

    def gives_at_zero(self, value: Node) -> bool:
        """The proofs hold beside 0, where a function may have a tie or a jump."""
        zeros = np.array(ZEROS)
        return bool((self.evaluate([zeros], ()) == evaluate([value], {X: zeros}, "float32")[0]).all())


@lru_cache(maxsize=64)
def _order(root: Node) -> int:
    """With that power of x set apart, the cubics keep their digits down to 0."""
    series = [series_at_zero(root, X, side, 2 * _MAX_ORDER) or [] for side in SIDES]
    return min(min((n for terms in series for n, term in enumerate(terms) if term), default=0), _MAX_ORDER)


def _left_out(pieces: Pieces, too_many: float) -> float:
    """The share of inputs. It looks no further once that is too many."""
    share, edges = 0.0, [2 * round(edge / pieces.step) for edge in _EDGES if edge <= _USUAL_REACH]
    for (first, last), sign in product(pairwise(edges), (1, 0)):
        pieces.fill(places := np.arange(first + sign, last, 2))
        starts = places[np.isnan(pieces.entries.reshape(-1, 4)[places, 0].view(np.float32))] // 2 * pieces.step
        share += sum(share_of_inputs(start, start + pieces.step) + _WIDE_SHARE * pieces.step for start in starts)
        if share >= too_many:
            break
    return share


@lru_cache(maxsize=64)
def cheaper_pieces(root: Node, quick: Quick | None, allowed: float, beside: tuple[Node, ...]) -> Pieces | None:
    """Unless the quick form costs less, or the ladder if there is none. A value's pieces lend a slope their places."""
    lent = [found.value.step for found in walk(beside) if found.op == "piece"]
    if quick:
        least = cost(quick.form, beside) + _WIDE_WEIGHT * wide_penalty(quick.wide_share)
    else:
        least = _LADDER_FACTOR * cost(root)
    best, detour = None, _DETOUR_COST + LANES * least
    costs = {step: each + (-_SHARED if step in lent else _FORGONE * (not beside)) for step, each in _COSTS.items()}
    for step in sorted(costs, key=costs.__getitem__):
        if costs[step] < least:
            pieces = _pieces(root, quick.sides if quick else (root, root), _order(root), step, allowed)
            if (price := costs[step] + detour * _left_out(pieces, (least - costs[step]) / detour)) < least:
                best, least = pieces, price
    return best


def may_cost_more(form: Node) -> bool:
    return cost(form) > min(_COSTS.values()) - _SHARED


def far_pieces(root: Node, quick: Quick, allowed: float) -> Pieces | None:
    """For a quick form that fails on many wide inputs, which would take the ladder many times as long."""
    return _pieces(root, quick.sides, 0, _FAR_STEP, allowed) if quick.wide_share > _MANY_WIDE else None


@lru_cache(maxsize=64)  # Equal pieces should be one object, which holds their entries.
def _pieces(root: Node, sides: tuple[Node, ...], order: int, step: float, allowed: float) -> Pieces:
    """They get only about half of what is allowed, as other forms are usually that good."""
    return Pieces(root, sides, order, step, min(allowed, allowed / 2 + order))
