"""A definition's value over the reals at one point, to the last digit. It knows nothing of any search.

Digits are added until the result is settled. Where it is 0 / 0 or the like, or an input is infinite, it is the limit.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache

from opreg.formula.nodes import CONDITIONS, Node
from opreg.numerics.balls import Number, binary, sign, working_with
from opreg.numerics.poles import Poles
from opreg.numerics.precision import DOUBLE, Precision
from opreg.numerics.settling import BITS, Row

_BESIDE = (2.0**-60, 2.0**-80, 2.0**-100)  # Less than a rounding, and far more than a limit's own steps.


class Truth:
    """Of `roots`. A leaf among `arguments` means its shortest decimal.

    A slope that is 0 / 0 at a kink is 0 if either side is flat, and otherwise the mean of the two.
    At a pole it is that from above. Where its limit depends on the direction, it is the one along the input `by`.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        arguments: Collection[Node] = (),
        precision: Precision = DOUBLE,
        is_slope: bool = False,
        by: Node | None = None,
    ) -> None:
        self.roots, self.arguments, self.precision, self.is_slope = tuple(roots), arguments, precision, is_slope
        self.by = by

    def of(self, roots: Sequence[Node]) -> Truth:
        """Other roots, of the same leaves."""
        return Truth(roots, self.arguments, self.precision, self.is_slope, self.by)

    def at(self, leaves: Mapping[Node, float], wanted: Sequence[int] | None = None) -> list[float]:
        """The roots at these positions; by default all."""
        roots = self.roots if wanted is None else tuple(self.roots[index] for index in wanted)
        return [row[0] for row in self._run({leaf: [x] for leaf, x in leaves.items()}).results(roots)]

    def without_limits(self, leaves: Mapping[Node, float]) -> list[float]:
        """NaN for 0 / 0, which is much quicker."""
        run = self._run({leaf: [x] for leaf, x in leaves.items()})
        return [math.nan if row[0] is None else float(row[0]) for row in run.settled(self.roots)[0]]

    def mended(
        self, leaves: Mapping[Node, Sequence[float]], steps: Sequence[float], doubts: Sequence[bool]
    ) -> list[float]:
        """The one root along a row, in the columns in doubt. Each leaf has a number for each column, or one for all."""
        (found,) = self._run(leaves, doubts).results(self.roots, steps)
        return [new if is_wanted else old for old, new, is_wanted in zip(steps, found, doubts)]

    def _run(self, leaves: Mapping[Node, Sequence[float]], wanted: Sequence[bool] = (True,)) -> _Run:
        return _Run(leaves, wanted, self.arguments, self.precision, self.is_slope, self.by)


def exact_value(root: Node, arguments: Mapping[Node, float] | None = None) -> float:
    """Of an expression of constants and arguments."""
    return _exact_value(root, tuple((arguments or {}).items()))


@lru_cache(maxsize=4096)
def _exact_value(root: Node, arguments: tuple[tuple[Node, float], ...]) -> float:
    return Truth([root], dict(arguments)).at(dict(arguments))[0]


class _Run(Poles):
    def results(self, roots: tuple[Node, ...], steps: Sequence[float] = ()) -> list[list[float]]:
        """`steps` stand where no digits settle a result."""
        with working_with(BITS[0]):
            found, values = self.settled(roots)
            for root, row in zip(roots, found):
                unsettled = {column: x for column, x in enumerate(steps) if row[column] is None}
                for column in (column for column, x in unsettled.items() if math.isfinite(x) and not self.has_infinity):
                    row[column] = binary(unsettled[column])
                row[:] = self.with_limits(root, self.without_false_poles(root, row, values), values)
                for column in (column for column in unsettled if row[column] is None):
                    row[column] = binary(unsettled[column])
                if row[0] is None and self.may_be_at_a_kink and not self.has_nan:
                    row[0] = self._from_beside(root)
            return [self._floats(root, row) for root, row in zip(roots, found)]

    def _from_beside(self, root: Node) -> Number:
        """A slope at 0 from those next to it, which are limits themselves, as in `t * softplus(X / t)` where t is 0."""
        if len(self.own) != 1 or self.leaves[leaf := next(iter(self.own))][0] or len(self.leaves) == 1:
            return None
        ends = []
        for side in (-1, 1):
            points = ({**self.leaves, leaf: [side * step]} for step in _BESIDE)
            runs = (_Run(point, (True,), self.arguments, self.precision, True, self.by) for point in points)
            ends.append(self._end_of([binary(run.results((root,))[0][0]) for run in runs], ()))
        return None if any(map(self._is_lost, ends)) else self._between(*ends)

    def _floats(self, root: Node, row: Row) -> list[float]:
        found = [math.nan if value is None else float(value) for value in row]
        steps = cache(lambda: self._stepwise(root))
        for column, value in enumerate(row):
            if found[column] == 0 and root.op not in CONDITIONS:
                side = sign(value) or (steps()[column] if value.is_zero() else 1)
                found[column] = math.copysign(0, side if side == side and (sign(value) or not side) else 1)
        return found
