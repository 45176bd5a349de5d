"""Databases of keys and values, minidb or lmdb: reading from a position, and Caffe2's `create_db`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from opreg.errors import OpregError
from opreg.formats import lmdb, minidb, minidb_appending, transactions
from opreg.formats.blob_proto import MAX_MESSAGE_BYTES
from opreg.formats.transactions import Destination, Pair, Transaction
from opreg.proto.caffe2_pb2 import DBReaderProto

TYPES = ("minidb", "lmdb")


class Record(NamedTuple):
    key: bytes
    value: bytes
    offset: int = 0  # A minidb is found by this, an lmdb by its key.


@contextmanager
def named(verb: str, path: str) -> Iterator[None]:
    """Errors inside name the database."""
    try:
        yield
    except (OSError, OpregError) as error:
        raise OpregError(f"cannot {verb} {path}: {getattr(error, 'strerror', None) or error}") from None


def read(reader: DBReaderProto, count: int, skip: int = 0, step: int = 1) -> list[Record]:
    """Up to `count` records from the reader's position. Nothing stays open, so forks and threads share nothing."""
    with named("read", reader.source):
        if reader.db_type not in TYPES or not isinstance(reader.source, str) or "\0" in reader.source:
            raise OpregError(f"expected a file's name and a db_type, {' or '.join(TYPES)}; found {reader.db_type!r}")
        opened: Any = (
            lmdb.records(reader.source, reader.key)
            if reader.db_type == "lmdb"
            else minidb.records(reader.source, reader.offset)
        )
        with opened as records:
            return [Record(*each) for each in islice(islice(records, skip, None, step), count)]


def move(reader: DBReaderProto, record: Record) -> None:
    if reader.db_type == "lmdb":
        reader.key = record.key
    else:
        reader.offset = record.offset


class Mode(IntEnum):
    read = 0
    write = 1  # adds to what is there
    new = 2


def _put(db_type: str, path: str, pairs: Sequence[Pair], replace: bool = False) -> None:
    with named("write", path):
        (lmdb.put if db_type == "lmdb" else minidb_appending.put)(path, pairs, replace=replace)


def _destination(db_type: str, path: str, replace: bool) -> Destination:
    _put(db_type, path, [], replace)
    if replace:
        transactions.discard_failed(path)
    with named("write", path):
        longest_key = lmdb.longest_key(path) if db_type == "lmdb" else MAX_MESSAGE_BYTES
    return Destination(path, partial(_put, db_type, path), longest_key)


class Cursor:
    def __init__(self, db_type: str, path: str) -> None:
        self._reader = DBReaderProto(source=path, db_type=db_type)
        self.seek_to_first()

    def seek_to_first(self) -> None:
        self._reader.key, self._reader.offset = b"", 0
        self._found = read(self._reader, 1)

    def valid(self) -> bool:
        return bool(self._found)

    def _record(self) -> Record:
        if not self._found:
            raise OpregError(f"the cursor is past the last record of {self._reader.source}")
        return self._found[0]

    def key(self) -> bytes:
        return self._record().key

    def value(self) -> bytes:
        return self._record().value

    def next(self) -> None:
        move(self._reader, self._record())
        self._found = read(self._reader, 1, skip=1)


class Database:
    """What `core.C.create_db(db_type, path, mode)` gives."""

    def __init__(self, db_type: str, path: str | os.PathLike[str], mode: Mode) -> None:
        if db_type not in TYPES or not isinstance(mode, Mode) or not isinstance(path, str | os.PathLike):
            raise OpregError(
                f"create_db takes {' or '.join(TYPES)}, a path and a Mode; found {db_type!r}, {path!r}, {mode!r}"
            )
        self._place = db_type, os.path.abspath(path)
        self._destination = None if mode == Mode.read else _destination(*self._place, replace=mode == Mode.new)
        if mode == Mode.read:
            self.new_cursor()

    def new_cursor(self) -> Cursor:
        return Cursor(*self._place)

    def new_transaction(self) -> Transaction:
        if self._destination is None:
            raise OpregError(f"{self._place[1]} is open for reading; pass Mode.write or Mode.new")
        return Transaction(self._destination)

    def close(self) -> None:
        """Commits its transactions in the order in which they were made."""
        if self._destination is not None:
            transactions.store_all(self._destination)
