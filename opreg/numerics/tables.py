"""A function of one 16-bit input as a table of its 65,536 values. Each is worked out when a lane first asks for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.base.lru import cached_property
from opreg.formula.evaluate import Computed
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import TRUE, Node, var, walk
from opreg.numerics.ladder import Ladder, operand
from opreg.numerics.truth import Truth

UNFILLED = 0x7FC0_BAD1  # a NaN that no entry is
_BLOCK = 512  # NumPy computes so many neighbours in the time of one.
_WORTH_A_TABLE = 12  # instructions; a look-up costs about as much as an exponential
_DOUBTFUL_STEPS = 2  # The ladder is within one step of float32, and rounding to that type moves it by less.
_BOUNDARY = var("the boundary")


def is_worth_a_table(root: Node) -> bool:
    return any(x.op == "pow" or (x.op in FUNCTIONS and FUNCTIONS[x.op].cost >= _WORTH_A_TABLE) for x in walk([root]))


def sides_of(truth: Truth, points: Sequence[Mapping[Node, float]], boundaries: Sequence[float]) -> Any:
    """1 where the one root at a point is above its boundary, -1 where it is below, and 0 for a tie."""
    (root,) = truth.roots
    sides = truth.of([root > _BOUNDARY, root < _BOUNDARY])
    found = [sides.at({**point, _BOUNDARY: y}) for point, y in zip(points, boundaries)]
    return np.array([(above == 1) - (below == 1) for above, below in found], np.float32)


@dataclass(frozen=True)
class Table(Computed):
    """Its entries are float32 numbers that `dtype` rounds as it would round the truth."""

    ladder: Ladder
    dtype: str

    def __repr__(self) -> str:
        return repr(self.ladder)

    def usually(self, operands: Sequence[Node]) -> Node:
        return self.ladder.usually([TRUE, *operands])

    @cached_property
    def entries(self) -> Any:
        """As bits, by the input's bits."""
        return np.full(1 << 16, UNFILLED, np.uint32)

    def fill(self, codes: Any) -> None:
        """Threads that do this at once write the same numbers."""
        for block in np.unique(codes[self.entries[codes] == UNFILLED] // _BLOCK).tolist():
            own = np.arange(block * _BLOCK, (block + 1) * _BLOCK).astype(np.uint16)
            with np.errstate(all="ignore"):
                self.entries[own] = self._at(own.view(dtypes.numpy_dtype(self.dtype)).astype(float)).view(np.uint32)

    def _at(self, inputs: Any) -> Any:
        kind = dtypes.numpy_dtype(self.dtype)
        values = self.ladder.evaluate([np.True_, inputs], inputs.shape).astype(np.float32)
        sizes = abs(values)
        below, above = ((sizes + way * _DOUBTFUL_STEPS * np.spacing(sizes)).astype(kind) for way in (-1, 1))
        is_near = below < above
        codes = below[is_near].view(np.uint16)
        low, high, before = (each.view(kind).astype(float) for each in (codes, codes + 1, codes - 1))
        middles = np.copysign(low + np.where(high < np.inf, high - low, low - before) / 2, values[is_near])
        sides = sides_of(self.ladder.truth, [{operand(0): x} for x in inputs[is_near].tolist()], middles.tolist())
        middles = middles.astype(np.float32)
        values[is_near] = np.where(sides, np.nextafter(middles, sides * np.inf), middles)
        return np.where(values == values, values, np.float32(np.nan))

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        codes = operands[0].astype(dtypes.numpy_dtype(self.dtype)).view(np.uint16)
        self.fill(codes.ravel())
        return self.entries[codes].view(np.float32)
