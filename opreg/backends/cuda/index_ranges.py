"""The lowest and highest of a GPU array of indexes, without waiting for the GPU where the host knows them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opreg.backends.cuda.driver import Gpu, address
from opreg.base.lru import LruCache
from opreg.formula.nodes import node
from opreg.ir.backend import Array, Binder
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, Access, Kernel, Launch, Read, Write


class _Known(NamedTuple):
    dtype: Any
    size: int
    extremes: tuple[int, int]


class IndexRanges:
    """What an upload or a measurement has shown, by address. Whoever may have changed an array calls `forget`."""

    def __init__(self, gpu: Gpu, prepare: Callable[..., Binder]) -> None:
        self._gpu, self._prepare = gpu, prepare
        self._known: LruCache[_Known | None] = LruCache(4096)  # An entry that falls out costs one wait.
        self._binders: LruCache[Binder] = LruCache(256)

    def note_upload(self, target: Array, values: Any) -> None:
        if values.dtype in (np.int32, np.int64):
            self._learn(target, int(values.min()), int(values.max()))

    def forget(self, array: Array) -> None:
        if self._known.get(address(array)):
            self._known.put(address(array), None)

    def extremes(self, indexes: Array) -> tuple[int, int]:
        """`indexes` is a whole array, and not empty."""
        known = self._known.get(address(indexes))
        if known and (known.dtype, known.size) == (indexes.dtype, indexes.size):
            return known.extremes
        key, found = (indexes.dtype.name, indexes.size), self._gpu.empty((2,), np.dtype(np.int64))
        bind = self._binders.get(key) or self._binders.put(key, self._prepare([(_measurement(*key), [0, 1, 1])]))
        bind([indexes, found])()
        return self._learn(indexes, *self._gpu.download(found).tolist())

    def _learn(self, array: Array, lowest: int, highest: int) -> tuple[int, int]:
        self._known.put(address(array), _Known(array.dtype, array.size, (lowest, highest)))
        return lowest, highest


def _measurement(dtype: str, size: int) -> Launch:
    writes = tuple(Write("int64", BROADCAST, node("load", value=0), kind) for kind in ("min", "max"))
    accesses = Access(0, (1,)), Access(0, (0,)), Access(1, (0,))
    return Launch(Kernel("int64", (Read(dtype, CONTIGUOUS),), writes, 0), (size,), accesses, ())
