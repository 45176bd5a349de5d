"""Checking indexes on a GPU without waiting for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np

from opreg.backends.cuda.driver import Gpu, address
from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.formula.nodes import node
from opreg.ir.backend import Array, Binder, Call
from opreg.ir.kernel import BROADCAST, Access, Kernel, Launch, Read, Write, collapse, inner_mode

_NONE_SEEN = np.array([2**63 - 1, -(2**63)])  # the lowest and the highest


class Rule(Hashable, Protocol):
    def allows(self, lowest: int, highest: int) -> bool: ...

    def check(self, indexes: Any) -> None: ...

    def error(self, lowest: int, highest: int) -> str: ...


class IndexWatch:
    """A kernel keeps the lowest and highest index that each rule has met, and the next download looks at them."""

    def __init__(self, gpu: Gpu, prepare: Callable[..., Binder]) -> None:
        self._gpu, self._prepare = gpu, prepare
        self._fed: LruCache[tuple[int, int] | None] = LruCache(256)
        self._extremes: LruCache[Array] = LruCache(256)
        self._calls: LruCache[tuple[Call, Array]] = LruCache(256)
        self._unread: dict[int, tuple[Rule, Array]] = {}

    def note_upload(self, target: Array, values: Any) -> None:
        if values.dtype in (np.int32, np.int64):
            self._fed.put(address(target), (int(values.min()), int(values.max())))

    def check(self, rule: Rule, indexes: Array) -> None:
        """What was uploaded is only a hint, for a kernel may have overwritten it: the array itself decides."""
        if (fed := self._fed.get(address(indexes))) and not rule.allows(*fed):
            rule.check(self._gpu.download(indexes))
            self._fed.put(address(indexes), None)
        key = rule, address(indexes), indexes.dtype, indexes.shape, indexes.strides
        call, extremes = self._calls.get(key) or self._calls.put(key, self._bind(rule, indexes))
        call()
        self._unread[id(extremes)] = rule, extremes

    def _bind(self, rule: Rule, indexes: Array) -> tuple[Call, Array]:
        if (extremes := self._extremes.get(rule)) is None:
            extremes = self._gpu.empty((2,), _NONE_SEEN.dtype)
            self._gpu.upload(extremes, _NONE_SEEN)
            self._extremes.put(rule, extremes)
        shape, (given,) = collapse(indexes.shape, [Access(0, tuple(s // indexes.itemsize for s in indexes.strides))])
        ends = [Access(end, (0,) * len(shape)) for end in range(2)]
        index, *seen = (node("load", value=number) for number in range(3))
        reads = Read(indexes.dtype.name, inner_mode(given)), *[Read("int64", BROADCAST)] * 2
        writes = [Write("int64", BROADCAST, node(kind, index, old), kind) for kind, old in zip(("min", "max"), seen)]
        launch = Launch(Kernel("int64", reads, tuple(writes), 0), shape, (given, *ends, *ends), ())
        return self._prepare([(launch, [0, 1, 1, 1, 1])])([indexes, extremes]), extremes

    def report(self) -> None:
        """Raises, once, if a bad index has been met. This waits for the GPU only if there is something to look at."""
        faults = []
        for key in list(self._unread):
            if found := self._unread.pop(key, None):
                rule, extremes = found
                lowest, highest = self._gpu.download(extremes).tolist()
                if not rule.allows(lowest, highest):
                    self._gpu.upload(extremes, _NONE_SEEN)
                    faults.append(rule.error(lowest, highest))
        if faults:
            raise OpregError(
                f"{faults[0]}. A kernel on CUDA device {self._gpu.device.id} met it after the last fetch, so what "
                "was computed since then may be wrong"
            )
