"""Locks and paused state that are right in a forked child, which has only the thread that forked."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

_renewed: WeakSet[Any] = WeakSet()
_awaited: list[threading.RLock] = []
_in_child: list[Callable[[], None]] = []
_pausers: set[int] = set()


def new_lock(*, delays_fork: bool = False) -> threading.RLock:
    """A re-entrant lock that a child finds free, unless the thread that forked holds it.

    With `delays_fork`, a fork waits for it: for state that a child could not use half changed.
    """
    lock = threading.RLock()
    (_awaited.append if delays_fork else _renewed.add)(lock)
    return lock


def in_child(repair: Callable[[], None]) -> None:
    """Call `repair` in every forked child."""
    _in_child.append(repair)


@contextmanager
def paused_collection() -> Iterator[None]:
    """Long nets make many objects and no cycles; collecting meanwhile would make the time grow faster than the net."""
    if not gc.isenabled():
        yield
        return
    try:
        _pausers.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausers.discard(threading.get_ident())


class _Held(threading.local):
    locks: tuple[threading.RLock, ...] = ()


_held = _Held()


def _before() -> None:
    # Threads nest these locks in any order, so this one waits only while it holds none.
    while busy := next((lock for lock in _awaited if not _take(lock)), None):
        _let_go()
        busy.acquire()
        _held.locks = (busy,)


def _take(lock: threading.RLock) -> bool:
    if is_free := lock.acquire(blocking=False):
        _held.locks += (lock,)
    return is_free


def _let_go() -> None:
    for lock in _held.locks:
        lock.release()
    _held.locks = ()


def _after_in_child() -> None:
    for lock in _renewed:
        if not _take(lock):
            lock._at_fork_reinit()  # What the standard library does with its own locks.
    _let_go()
    if _pausers - {threading.get_ident()}:
        _pausers.clear()
        gc.enable()
    for repair in _in_child:
        repair()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_let_go, after_in_child=_after_in_child)
