"""LMDB databases, which are folders: their records, and blobs kept in them as in a minidb."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from opreg.base.forking import new_lock
from opreg.errors import OpregError, import_extra
from opreg.formats import minidb
from opreg.formats.blob_proto import Value
from opreg.formats.file_locks import turn_at

# The map is as large as the database, plus room for one transaction. It takes address space, and on Windows disk.
_LEAST_ROOM = 1 << 20
_MAP_UNIT = 1 << 16  # a multiple of every system's page
_DATA = "data.mdb"
_FORMAT = struct.pack("=II", 0xBEEFC0DE, 1)  # LMDB 0.9, which Caffe2 wrote. Later ones lay pages out otherwise.
_META = struct.Struct("=94xH32xQQQ")  # the tree's depth and root, the last page, and the transaction
_PAGE = struct.Struct("=Q2xHH2x")  # its number, its kind, and where its list of nodes ends
_opening = new_lock(delays_fork=True)  # The library lets a process open a database only once at a time.


@lru_cache(maxsize=64)
def _check_tree(data: str, page_size: int, modified: int) -> None:
    """The library aborts the process where a leaf page is none, as after a download with gaps. So look first."""
    with open(data, "rb") as file:

        def page(number: int) -> bytes:
            file.seek(number * page_size)
            return file.read(page_size)

        if page(0)[_PAGE.size :][: len(_FORMAT)] != _FORMAT:
            return
        depth, root, last, _ = max((_META.unpack_from(page(number)) for number in (0, 1)), key=lambda x: x[-1])
        level, seen = [root], set()
        for height in reversed(range(depth)):
            below = []
            for number in level:
                content = page(number) if number <= last and number not in seen else bytes(page_size)
                own, flags, end = _PAGE.unpack_from(content)
                if (own, flags & 3) != (number, 1 if height else 2) or not _PAGE.size < end <= page_size:
                    raise OpregError(f"it is damaged at page {number:,}")
                seen.add(number)
                starts = struct.unpack_from(f"={(end - _PAGE.size) // 2}H", content, _PAGE.size) if height else ()
                below += [int.from_bytes(content[start : start + 6], "little") for start in starts]
            level = below


@contextmanager
def _transaction(path: str, room: int | None = None) -> Iterator[tuple[Any, Any]]:
    """The database and a transaction, which writes if it is given `room`: bytes by which the database may grow."""
    lmdb, data, writes = import_extra("lmdb", "lmdb"), os.path.join(path, _DATA), room is not None
    # With no lock file, a database on a read-only disk opens too.
    place, options = (path, {}) if writes else (data, {"subdir": False, "readonly": True, "lock": False})
    try:
        # The library raises a size that is too small to what the database uses.
        with turn_at(data, writes=writes), _opening, lmdb.open(place, map_size=_MAP_UNIT, **options) as database:
            page_size = database.stat()["psize"]
            while True:
                used, status = (database.info()["last_pgno"] + 1) * page_size, os.stat(data)
                if status.st_size < used:  # Pages are mapped, so reading one that the file lacks would kill us.
                    raise OpregError(f"it is cut off: it has {status.st_size:,} of {used:,} bytes")
                if (size := used + (room or 0)) > database.info()["map_size"]:
                    database.set_mapsize(size + -size % _MAP_UNIT)
                with suppress(lmdb.MapResizedError):  # Another program has just made it larger.
                    transaction = database.begin(write=writes)
                    break
            with transaction:
                if not writes:
                    _check_tree(data, page_size, status.st_mtime_ns)
                yield database, transaction
    except lmdb.MapFullError:
        raise
    except lmdb.MemoryError:
        raise OpregError("there is not enough memory or address space for it; an lmdb is mapped whole") from None
    except lmdb.Error as error:
        causes = "the disk is full, or it is" if writes else "it is"
        raise OpregError(f"{causes} damaged, in use or not an lmdb: {error}") from None


@contextmanager
def records(path: str, start: bytes = b"") -> Iterator[Iterator[tuple[bytes, bytes]]]:
    """Keys and values in the keys' order, from the key `start` on."""
    data = os.path.join(path, _DATA)
    if os.path.exists(path) and not (os.path.isfile(data) and os.path.getsize(data)):
        raise OpregError("it is not an lmdb, which is a folder with a data.mdb that is not empty")
    with _transaction(path) as (_, transaction):
        cursor = transaction.cursor()
        yield iter(cursor) if cursor.set_range(start) else iter(())


def longest_key(path: str) -> int:
    with _transaction(path, room=0) as (database, _):
        return database.max_key_size()


def _store(path: str, pairs: Callable[[], Iterable[tuple[bytes, bytes]]], size: int, replace: bool) -> None:
    """One transaction, so all are stored or none. If it outgrows its room, it starts again with twice as much."""
    lmdb, room = import_extra("lmdb", "lmdb"), _LEAST_ROOM + 2 * size  # A page that has split is half empty.
    with suppress(FileExistsError):
        os.mkdir(path, 0o755)
    while True:
        with suppress(lmdb.MapFullError), _transaction(path, room) as (database, transaction):
            if replace:
                transaction.drop(database.open_db(txn=transaction), delete=False)
            for key, value in pairs():
                if not 0 < len(key) <= database.max_key_size():
                    raise OpregError(f"a key must have 1 to {database.max_key_size()} bytes, found {key[:60]!r}")
                transaction.put(key, value)
            return
        room *= 2


def put(path: str, pairs: Sequence[tuple[bytes, bytes]], *, replace: bool = False) -> None:
    """With `replace`, the earlier records go."""
    _store(path, lambda: pairs, sum(len(key) + len(value) for key, value in pairs), replace)


def write(path: str, blobs: Mapping[str, Value], chunk_size: int | None) -> None:
    size = sum(len(value) if isinstance(value, bytes) else value.nbytes for value in blobs.values())
    _store(path, lambda: minidb.records_of(blobs, chunk_size), size, replace=True)


def read(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    with records(path) as pairs:
        return minidb.blobs_of(pairs, wanted)
