"""Taking turns at a database's file, among threads and processes."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

if sys.platform != "win32":
    import fcntl


class _ThisThread(threading.local):
    has_turn = False


this_thread = _ThisThread()


def _flock(file: IO[Any], how: str) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(file, getattr(fcntl, how))


@contextmanager
def turn_at(path: str, *, writes: bool) -> Iterator[Any]:
    """The open file, which nobody else writes meanwhile. A writer creates it, and keeps readers out too."""
    with open(path, "ab" if writes else "rb") as file:
        outer, this_thread.has_turn = this_thread.has_turn, True
        try:
            _flock(file, "LOCK_EX" if writes else "LOCK_SH")
            yield file
        finally:
            _flock(file, "LOCK_UN")  # Closing would not do, once a forked child shares the file.
            this_thread.has_turn = outer
