"""Checking that indexes are in range, on either device."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU, backend_for
from opreg.errors import OpregError
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder


class _Range(NamedTuple):
    low: int
    high: int
    message: str

    def allows(self, lowest: int, highest: int) -> bool:
        return self.low <= lowest and highest < self.high

    def error(self, lowest: int, highest: int, where: str = "") -> str:
        return self.message.format(index=lowest if lowest < self.low else highest, where=where)

    def check(self, indexes: Any) -> None:
        first, last = int(indexes.argmin()), int(indexes.argmax())
        lowest, highest = indexes.item(first), indexes.item(last)
        if not self.allows(lowest, highest):
            place = tuple(map(int, np.unravel_index(first if lowest < self.low else last, indexes.shape)))
            where = f" at {place}" if len(place) > 1 else "".join(f" in row {row}" for row in place)
            raise OpregError(self.error(lowest, highest, where))


def check_indexes(b: Builder, indexes: Tensor, low: int, high: int, message: str) -> None:
    """On every run each int32 or int64 must be at least `low` and below `high`. `message` takes {index} and {where}.

    A GPU is not waited for. It refuses indexes that were fed from the host, and reports others at the next fetch. So
    a kernel that follows must stay inside its arrays whatever they are.
    """
    rule = _Range(low, high, message)
    if indexes.size:
        function = rule.check if indexes.device == CPU else partial(_watch, indexes.device, rule)
        b.call(function, [indexes], [], is_check=True)


def _watch(device: int, rule: _Range, indexes: Any) -> None:
    backend: Any = backend_for(device)
    backend.indexes.check(rule, indexes)
