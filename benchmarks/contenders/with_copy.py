"""The floor for one pass over memory."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from workloads import Row


def setup(threads: int) -> None:
    """A copy runs on one thread."""


def prepare(row: Row) -> Any:
    if row.kind != "forward" or len(row.ops) > 4:
        return None
    x = row.arrays()["x"]
    # A whole number of pages apart: some other distances slow the processor's copy instruction tenfold.
    source, target = np.empty((2, max(x.size, 4096)), x.dtype)[:, : x.size]
    source[:] = x.ravel()
    return partial(np.copyto, target, source), None
