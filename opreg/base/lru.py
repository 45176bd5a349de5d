"""Caches that take no lock, which a forked child could inherit from a thread that it does not have."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class LruCache(Generic[Value]):
    """Forgets the least recently used entry. Threads may share it: a race costs at most a miss."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        try:
            value = self._entries[key]  # First, since an empty cache's move_to_end accepts an unhashable key.
            self._entries.move_to_end(key)
            return value
        except KeyError:
            return None

    def put(self, key: Hashable, value: Value) -> Value:
        self._entries[key] = value
        if len(self._entries) > self._capacity:
            with suppress(KeyError):
                self._entries.popitem(last=False)
        return value

    def clear(self) -> None:
        self._entries.clear()

    def __len__(self) -> int:
        return len(self._entries)


class cached_property(Generic[Value]):
    """As in functools, where Python 3.11 holds one lock for all instances while a value is made."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._make.__name__, self._make(instance))
