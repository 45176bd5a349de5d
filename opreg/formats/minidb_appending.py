"""Adding records to a minidb, also to one whose last writer was killed within a record."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from opreg.base.files import atomic_write, refuse_lfs_pointer
from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.formats.file_locks import turn_at
from opreg.formats.minidb import LENGTHS

# A key's length from 1 to 65,535, and a value's that is not negative. Text and most binary files do not start so.
_HEADER = re.compile(rb"(?=(?!\0\0)..\0\0...[\0-\x7f])", re.DOTALL)
_CONTROL_BYTE = re.compile(rb"[\0-\x1f]")


class _Walk(NamedTuple):
    """What is known of a file's whole records."""

    last: int  # where the last one starts
    end: int
    key_lengths: set[int]
    has_text_keys: bool


# By file: when this process last left it whole, and its size then. So a commit's cost does not grow with the file.
_left_whole: LruCache[tuple[int, int]] = LruCache(256)


def put(path: str, pairs: Sequence[tuple[bytes, bytes]], *, replace: bool = False) -> None:
    """Adds plain records, all or none. With `replace`, the earlier ones go."""
    with turn_at(path, writes=True) as held:
        start = 0 if replace else _end_of_records(path, os.fstat(held.fileno()))
        if os.fstat(held.fileno()).st_size > start:
            held.truncate(start)
        try:
            with open(path, "ab") as file:  # One of its own: a full disk may show only when it is closed.
                for key, value in pairs:
                    file.writelines([LENGTHS.pack(len(key), len(value)), key, value])
        except BaseException:
            with suppress(OSError):
                held.truncate(start)
            raise
        status = os.fstat(held.fileno())
        _left_whole.put((status.st_dev, status.st_ino), (status.st_mtime_ns, status.st_size))


def _end_of_records(path: str, status: os.stat_result) -> int:
    """Where new records belong. The start of a record that was cut off is first copied to a file beside this one."""
    size = status.st_size
    modified, known_size = _left_whole.get((status.st_dev, status.st_ino)) or (0, 0)
    if not size or (modified, known_size) == (status.st_mtime_ns, size):
        return size
    with open(path, "rb") as file:
        refuse_lfs_pointer(file.peek())
        if 0 < known_size < size and _walk(file, known_size, size).end == size:  # Another process has added to it.
            return size
        walk = _walk(file, 0, size)
        if walk.end == size:
            return size
        file.seek(walk.end)
        head = file.read(LENGTHS.size)
        if _starts_like_a_record(head) and _keys_are_alike(walk, head):
            file.seek(walk.last)
            rest, cut = file.read(), walk.end - walk.last
            if _is_only_cut(rest, cut, walk.has_text_keys):
                # A wrong length in the very last record looks the same as a cut, so its bytes are not thrown away.
                with atomic_write(f"{path}.cut-at-{walk.end}") as aside:
                    aside.write(memoryview(rest)[cut:])
                return walk.end
    raise OpregError(
        f"it is damaged at or before byte {walk.end:,}, or not a minidb, so records added to it could not be read"
    )


def _walk(file: BinaryIO, start: int, size: int) -> _Walk:
    last, key_lengths, has_text_keys = start, set(), True
    file.seek(start)
    while len(head := file.read(LENGTHS.size)) == LENGTHS.size:
        key_length, value_length = LENGTHS.unpack(head)
        end = start + LENGTHS.size + key_length + value_length
        if min(key_length, value_length) <= 0 or end > size:
            break
        has_text_keys = has_text_keys and not _CONTROL_BYTE.search(file.read(key_length))
        key_lengths.add(key_length)
        last, start = start, file.seek(end)
    return _Walk(last, start, key_lengths, has_text_keys)


def _keys_are_alike(walk: _Walk, head: bytes) -> bool:
    """Keys are text, or else of one size. Others suggest that a wrong length has led the walk into a value."""
    return walk.has_text_keys or len(walk.key_lengths | {int.from_bytes(head[:4], "little")}) == 1


def _starts_like_a_record(head: bytes) -> bool:
    """`head` may stop short of a whole header."""
    whole = head + LENGTHS.pack(0x101, 0x1010101)[len(head) :]
    return bool(_HEADER.match(whole)) and LENGTHS.unpack(whole)[1] > 0


def _is_only_cut(rest: bytes, cut: int, has_text_keys: bool) -> bool:
    """`rest` is the last whole record, and from `cut` on what follows it.

    A damaged length also leads past the file's end, but it passes over records on the way. So look for one.
    """

    def may_start_at(start: int) -> bool:
        head, key = rest[start : start + LENGTHS.size], start + LENGTHS.size
        key_end = key + int.from_bytes(head[:4], "little")
        return _starts_like_a_record(head) and not (has_text_keys and _CONTROL_BYTE.search(rest, key, key_end))

    for header in _HEADER.finditer(rest, 1):
        end = header.start() + LENGTHS.size + sum(LENGTHS.unpack_from(rest, header.start()))
        if cut < end <= len(rest) and may_start_at(header.start()) and may_start_at(end):
            return False
    return may_start_at(cut)
