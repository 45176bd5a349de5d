"""Records on their way to a database. They leave memory only once they are stored."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple

from opreg.base.forking import in_child, new_lock
from opreg.errors import OpregError
from opreg.formats import file_locks
from opreg.formats.blob_proto import MAX_MESSAGE_BYTES

Pair = tuple[bytes, bytes]


class Destination(NamedTuple):
    path: str
    put: Callable[[Sequence[Pair]], object]  # stores all or none
    longest_key: int


class _Batch:
    def __init__(self, destination: Destination) -> None:
        self.destination, self.number = destination, next(_numbers)
        self.pairs: list[Pair] = []
        self.has_failed = False

    def store(self) -> None:
        with _storing:
            if pairs := self.pairs[:]:
                self.has_failed = True
                self.destination.put(pairs)
                self.has_failed = False
                del self.pairs[: len(pairs)]
            _unstored.discard(self)
            if self.pairs:  # Another thread has put some meanwhile.
                _unstored.add(self)

    def discard(self) -> None:
        self.pairs.clear()
        _unstored.discard(self)


_numbers = count()
_unstored: set[_Batch] = set()
_storing = new_lock(delays_fork=True)  # A child must not inherit a file's buffer with records in it.


def _oldest_first() -> list[_Batch]:
    return sorted(_unstored, key=lambda batch: batch.number)


def store_all(destination: Destination) -> None:
    """Stops at a failure, so that a second call keeps the order."""
    for batch in _oldest_first():
        if batch.destination is destination:
            batch.store()


def discard_failed(path: str) -> None:
    """For a database that is begun afresh: what failed to reach the old one must not turn up in it."""
    for batch in _oldest_first():
        if batch.has_failed and batch.destination.path == path:
            batch.discard()


@atexit.register
def _store_at_exit() -> None:
    with ExitStack() as stack:  # It calls the last first, and goes on after a failure.
        for batch in reversed(_oldest_first()):
            stack.callback(batch.store)


@in_child
def _leave_to_the_parent() -> None:
    for batch in _oldest_first():
        batch.discard()


def _as_bytes(text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes):
        raise OpregError(f"keys and values are bytes or strings, found {type(text).__name__}")
    return text.encode() if isinstance(text, str) else text


class Transaction:
    """Its records are stored by `commit`, when it is deleted, or when its database is closed."""

    def __init__(self, destination: Destination) -> None:
        self._batch = _Batch(destination)

    def put(self, key: str | bytes, value: str | bytes) -> None:
        """A record that could never be stored is refused here, where it holds up no other."""
        key, value, longest_key = _as_bytes(key), _as_bytes(value), self._batch.destination.longest_key
        if not key or not value:
            raise OpregError("a record's key and value must not be empty")
        if len(key) > longest_key:
            raise OpregError(f"a key must have 1 to {longest_key} bytes, found {key[:60]!r}")
        if len(value) > MAX_MESSAGE_BYTES:
            raise OpregError("a record is larger than 2 GB")
        self._batch.pairs.append((key, value))
        _unstored.add(self._batch)

    def commit(self) -> None:
        """If it fails, nothing is stored, and the records wait for the next try."""
        self._batch.store()

    def __del__(self) -> None:
        # The collector may come while this thread is in a database. Then `close`, or the exit, stores the records.
        if self._batch.pairs and not file_locks.this_thread.has_turn:
            self.commit()
