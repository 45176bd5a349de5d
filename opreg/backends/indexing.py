"""What no formula over elements can say: reading and adding at places that a tensor names, and running sums.

Data is dense, with three axes, and the middle one is indexed or summed along. A negative index counts from the end.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from opreg.backends import CPU
from opreg.ir.backend import Array

# NumPy widens all indices to 64 bits before it starts, so it is given at most this many at a time.
_BLOCK = 1 << 18


def take(data: Array, indices: Array, out: Array) -> None:
    for start in range(0, len(indices), _BLOCK):
        np.take(data, indices[start : start + _BLOCK], 1, out[:, start : start + _BLOCK], "wrap")


def add_at(data: Array, indices: Array, out: Array) -> None:
    """Each sum takes its terms in the order of the indices, on every device."""
    outer, size, inner = out.shape
    count, planes = max(_BLOCK // inner, 1), max(_BLOCK // (inner * len(indices)), 1)
    out[...] = 0
    with np.errstate(all="ignore"):  # NumPy's `at` is quick on flat arrays alone.
        for first, start in itertools.product(range(0, outer, planes), range(0, len(indices), count)):
            terms = data[first : first + planes, start : start + count]
            rows = np.arange(first, first + len(terms))[:, None] * size
            rows = rows + indices[start : start + count].astype(np.int64) % size
            np.add.at(out.reshape(-1), (rows[..., None] * inner + np.arange(inner)).reshape(-1), terms.reshape(-1))


def put(data: Array, indices: Array, out: Array) -> None:
    """As `add_at`, but of several terms the last stands."""
    out[...] = 0
    out[:, indices] = data


def running_sum(data: Array, out: Array, exclusive: bool, reverse: bool) -> None:
    if reverse:
        data, out = data[:, ::-1], out[:, ::-1]
    if exclusive:
        out[:, 0] = 0
        data, out = data[:, :-1], out[:, 1:]
    with np.errstate(all="ignore"):
        np.cumsum(data, 1, out=out)


def on_device(function: Callable[..., None], device: int, **flags: bool) -> Callable[..., None]:
    """One of the functions above, for a device's arrays. None of them may be empty."""
    if device != CPU:
        from opreg.backends.cuda import indexing

        function = getattr(indexing, function.__name__)
    return partial(function, **flags) if flags else function
