"""Checking that indexes are in range, on either device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU, backend_for
from opreg.errors import OpregError
from opreg.ir.backend import Array, Binder, Call
from opreg.ir.tensor import Spec, Tensor
from opreg.ops.builder import Builder


class _Range(NamedTuple):
    low: int
    high: int
    message: str

    def allows(self, lowest: int, highest: int) -> bool:
        return self.low <= lowest and highest < self.high

    def check(self, indexes: Any) -> None:
        first, last = int(indexes.argmin()), int(indexes.argmax())
        lowest, highest = indexes.item(first), indexes.item(last)
        if not self.allows(lowest, highest):
            place = tuple(map(int, np.unravel_index(first if lowest < self.low else last, indexes.shape)))
            where = f" at {place}" if len(place) > 1 else "".join(f" in row {row}" for row in place)
            raise OpregError(self.message.format(index=lowest if lowest < self.low else highest, where=where))


def check_indexes(b: Builder, indexes: Tensor, low: int, high: int, message: str) -> None:
    """On every run each int32 or int64 must be at least `low` and below `high`. `message` takes {index} and {where}.

    No later step runs otherwise. A GPU is waited for unless the host knows what the indexes are.
    """
    rule = _Range(low, high, message)
    if indexes.size and indexes.device == CPU:
        b.call(rule.check, [indexes], [], is_check=True)
    elif indexes.size:
        whole = indexes if indexes.is_dense and indexes.size == indexes.capacity else b.copy(indexes)
        b.call(partial(_check_on_gpu, indexes.device, rule), [whole], [], is_check=True)


def _check_on_gpu(device: int, rule: _Range, indexes: Array) -> None:
    backend: Any = backend_for(device)
    if not rule.allows(*backend.indexes.extremes(indexes)):
        rule.check(backend.to_host(indexes))


def may_be_gpu_indexes(spec: Spec) -> bool:
    return spec.device != CPU and spec.dtype in ("int32", "int64")


def forget_indexes(device: int, array: Array) -> None:
    """For a GPU's array that may get other values, or have got them unseen: the next check must look at it."""
    backend: Any = backend_for(device)
    backend.indexes.forget(array)


def forgetting(specs: Iterable[tuple[int, Spec]], bind: Binder) -> Binder:
    """`bind`, with calls that first forget the indexes in these slots."""
    devices = {slot: spec.device for slot, spec in specs if may_be_gpu_indexes(spec)}

    def bind_forgetting(arrays: Sequence[Array], scalars: Sequence[float] = ()) -> Call:
        stale, call = [(device, arrays[slot]) for slot, device in devices.items()], bind(arrays, scalars)

        def run() -> None:
            for each in stale:
                forget_indexes(*each)
            call()

        return run

    return bind_forgetting if devices else bind
