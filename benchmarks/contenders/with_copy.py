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
    return partial(np.copyto, x.copy(), x), None
