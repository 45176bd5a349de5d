"""What a ladder is where there is no host to call: the definition's own steps, and a form for where those overflow."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import Node, select, walk
from opreg.numerics import search
from opreg.numerics.finish import folded
from opreg.numerics.judge import USUAL
from opreg.numerics.precision import Precision
from opreg.numerics.sides import SIDES
from opreg.numerics.truth import Truth

_SIZES = USUAL * np.array(
    [1, 1.5, 2.5, 4, 6, 10, 20, 40, 100, 1e3, 1e5, 1e8, 1e11, 1e17, 1e25, 1e37, 1e75, 1e150, 1e306]
)
_TOLERANCE = 4096  # roundings; what fails by less is not broken


def stand_in(root: Node, arguments: Mapping[Node, float], precision: Precision, is_slope: bool) -> Node:
    """A far form is proved nowhere. It is taken only beyond the last sample at which the steps hold, if it holds at all later ones."""
    tensors = [found for found in walk([root]) if found.op == "var" and found not in arguments]
    (result,) = (steps,) = folded([root])
    truth = Truth([root], arguments, precision, is_slope)
    for side in SIDES if len(tensors) == 1 else ():
        (x,), sizes = tensors, np.r_[_SIZES[precision.largest > _SIZES], math.inf].astype(precision.name)
        wanted = np.array([precision.rounded(truth.at({**arguments, x: side * size})[0]) for size in sizes.tolist()])

        def holds(form: Node) -> np.ndarray:
            (found,) = evaluate([form], {**arguments, x: side * sizes}, precision.name)  # noqa: B023
            return np.isclose(found, wanted, _TOLERANCE * precision.rounding, precision.negligible, equal_nan=True)  # noqa: B023

        if (right := holds(steps)).all() or not (far := search.far_form(root, x, arguments, side, precision)):
            continue
        (far,) = folded([far])
        first = max(int(right.argmin()), len(sizes) - int(np.r_[holds(far)[::-1], False].argmin()))
        if first < len(sizes):
            limit = float(sizes[first - 1 if first and holds(far)[first - 1] else first])
            result = select(x <= -limit if side < 0 else x >= limit, far, result)
    return result
