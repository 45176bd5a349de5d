"""What is promised of a result, in each type that kernels compute in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Precision(NamedTuple):
    name: str
    rounding: float  # the largest relative error of one operation
    largest: float
    underflow: float  # the largest absolute error of one operation near 0
    negligible: float  # An absolute error of this much is always allowed.

    def flushing(self) -> Precision:
        """For a target that may take subnormal numbers for 0."""
        tiny = float(np.finfo(self.name).tiny)
        return self._replace(underflow=tiny, negligible=_FLUSHED_ROUNDINGS * tiny)

    def rounded(self, number: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.dtype(self.name).type(number))


_FLUSHED_ROUNDINGS = 640  # A flushed exp(-x) may be multiplied by a few x.
# 32 times `negligible`, the most that is allowed of a derivative, is the smallest normal number.
SINGLE = Precision("float32", 2.0**-24, float(np.finfo("f").max), 2.0**-149, 2.0**-131)
DOUBLE = Precision("float64", 2.0**-53, float(np.finfo("d").max), 2.0**-1074, 2.0**-1027)
PRECISIONS = {each.name: each for each in (SINGLE, DOUBLE)}


def allowed_units(order: int) -> float:
    """A unit is what one rounding of the result and of each input would cost; docs/inspecting.md defines it."""
    return 8.0 * 2 ** min(order, 2)
