"""LMDB databases, which are folders: their records, and blobs kept in them as in a minidb."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from opreg.base.forking import new_lock
from opreg.errors import OpregError, import_extra
from opreg.formats import minidb
from opreg.formats.blob_proto import Value

_MAP_BYTES = 1 << 40  # Address space, not memory or disk.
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
def _opened(path: str, **options: Any) -> Iterator[Any]:
    lmdb = import_extra("lmdb", "lmdb")
    try:
        with _opening, lmdb.open(path, **options) as database:
            data = path if os.path.isfile(path) else os.path.join(path, _DATA)
            status, needed = os.stat(data), (database.info()["last_pgno"] + 1) * database.stat()["psize"]
            if status.st_size < needed:  # Pages are mapped, so reading one that the file lacks would kill the process.
                raise OpregError(f"it is cut off: it has {status.st_size:,} of {needed:,} bytes")
            if options.get("readonly"):
                _check_tree(data, database.stat()["psize"], status.st_mtime_ns)
            yield database
    except lmdb.Error as error:
        raise OpregError(f"it is damaged, in use or not an lmdb: {error}") from None


@contextmanager
def records(path: str, start: bytes = b"") -> Iterator[Iterator[tuple[bytes, bytes]]]:
    """Keys and values in the keys' order, from the key `start` on."""
    data = os.path.join(path, _DATA)
    if os.path.exists(path) and not (os.path.isfile(data) and os.path.getsize(data)):
        raise OpregError("it is not an lmdb, which is a folder with a data.mdb that is not empty")
    os.stat(path)
    # With no lock file, a database on a read-only disk opens too.
    with _opened(data, subdir=False, readonly=True, lock=False) as database, database.begin() as transaction:
        cursor = transaction.cursor()
        yield iter(cursor) if cursor.set_range(start) else iter(())


def put(path: str, pairs: Iterable[tuple[bytes, bytes]], *, replace: bool = False) -> None:
    """One transaction, so all are stored or none. With `replace`, the earlier records go."""
    with _opened(path, map_size=_MAP_BYTES) as database, database.begin(write=True) as transaction:
        if replace:
            transaction.drop(database.open_db(txn=transaction), delete=False)
        for key, value in pairs:
            if not 0 < len(key) <= database.max_key_size():
                raise OpregError(f"a key must have 1 to {database.max_key_size()} bytes, found {key[:60]!r}")
            transaction.put(key, value)


def write(path: str, blobs: Mapping[str, Value], chunk_size: int | None) -> None:
    put(path, minidb.records_of(blobs, chunk_size), replace=True)


def read(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    with records(path) as pairs:
        return minidb.blobs_of(pairs, wanted)
