"""Caffe2's minidb: records of two little-endian int32 lengths, the key `<blob>#%<chunk>` and a `BlobProto`.

The format cannot show a changed value, or a cut between two records. So each message that opreg writes ends in a
seal: a field that Caffe2 skips as unknown, holding how many records follow and a CRC-32 of the record up to there.
"""

from __future__ import annotations

import os
import stat
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from opreg.base.files import refuse_lfs_pointer
from opreg.errors import OpregError
from opreg.formats import blob_proto
from opreg.formats.blob_proto import Chunk, Value
from opreg.formats.file_locks import turn_at

LENGTHS = struct.Struct("<ii")
_SEAL = struct.Struct("<8sII")
_SEAL_START = b"\xc2\x3e\x0dopreg"  # field 1000, of 13 bytes
_CHUNK_MARK = "#%"


def records_of(blobs: Mapping[str, Value], chunk_size: int | None) -> Iterator[tuple[bytes, bytes]]:
    for name, value in blobs.items():
        whole = blob_proto.encode_object(name, value)
        for number, message in enumerate([whole] if whole else blob_proto.encode(name, value, chunk_size)):
            if len(message) + _SEAL.size > blob_proto.MAX_MESSAGE_BYTES:
                raise OpregError(f"a record of {name!r} is larger than 2 GB; give a smaller chunk_size")
            yield f"{name}{_CHUNK_MARK}{number}".encode(), message


def write(file: BinaryIO, blobs: Mapping[str, Value], chunk_size: int | None) -> None:
    following = sum(
        1 if blob_proto.encode_object(name, value) else len(blob_proto.chunk_starts(value, chunk_size))
        for name, value in blobs.items()
    )
    for key, message in records_of(blobs, chunk_size):
        following -= 1
        seal = _SEAL.pack(_SEAL_START, following, _checksum(key, message, following))
        file.writelines([LENGTHS.pack(len(key), len(message) + len(seal)), key, message, seal])


def _checksum(key: bytes, message: bytes, following: int) -> int:
    return zlib.crc32(message, zlib.crc32(key, following))


def read(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    with records(path) as found:
        return blobs_of(_unsealed(found), wanted)


def blobs_of(pairs: Iterable[tuple[bytes, bytes]], wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    """The wanted blobs, and the names of all."""
    chunks: dict[str, list[Chunk]] = {}
    values: dict[str, Value] = {}
    for key, message in pairs:
        try:
            text = key.decode()
        except UnicodeDecodeError:
            raise OpregError(f"the key {key[:40]!r} is not UTF-8 text; the file is damaged") from None
        name = text.rpartition(_CHUNK_MARK)[0] if _CHUNK_MARK in text else text
        parts = chunks.setdefault(name, [])
        try:
            parts += [blob_proto.decode(message)] if wanted(name) else []
        except OpregError as error:
            raise OpregError(f"the record {text[:200]!r} is damaged or not supported: {error}") from None
    for name, parts in chunks.items():
        try:
            values |= {name: blob_proto.assemble(parts)} if parts else {}
        except OpregError as error:
            raise OpregError(f"the blob {name!r} is cut off or damaged: {error}") from None
        parts.clear()
    return values, list(chunks)


@contextmanager
def records(path: str, offset: int = 0) -> Iterator[Iterator[tuple[bytes, bytes, int]]]:
    """Each record's key, value and offset, from the one at `offset` on."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OpregError("it is not a regular file")
    with turn_at(path, writes=False) as file:
        refuse_lfs_pointer(file.peek())
        file.seek(offset)
        yield _records(file)


def _records(file: BinaryIO) -> Iterator[tuple[bytes, bytes, int]]:
    size = os.fstat(file.fileno()).st_size
    while (start := file.tell()) < size:
        head = file.read(LENGTHS.size)
        if len(head) < LENGTHS.size:
            raise OpregError(f"the file is cut off in the record at byte {start:,}")
        key_length, message_length = LENGTHS.unpack(head)
        if min(key_length, message_length) <= 0 or key_length + message_length > size - file.tell():
            raise OpregError(
                f"the file is cut off, damaged or not a minidb: the record at byte {start:,} claims "
                f"{key_length:,} + {message_length:,} bytes, and {size - file.tell():,} are left"
            )
        yield file.read(key_length), file.read(message_length), start


def _unsealed(found: Iterator[tuple[bytes, bytes, int]]) -> Iterator[tuple[bytes, bytes]]:
    """Checks the seals of the records that have one; Caffe2's have none."""
    due = 0
    for key, message, _ in found:
        start, following, checksum = _SEAL.unpack(message[-_SEAL.size :].rjust(_SEAL.size))
        if start == _SEAL_START:
            message = message[: -_SEAL.size]
            if checksum != _checksum(key, message, following):
                raise OpregError(f"the record {key[:200].decode(errors='replace')!r} is damaged: its checksum is wrong")
        if due and (start, following) != (_SEAL_START, due - 1):
            raise OpregError(f"the file is damaged at or just before the record {key[:200].decode(errors='replace')!r}")
        due = following if start == _SEAL_START else 0
        yield key, message
    if due:
        raise OpregError(f"the file is cut off: its last {due:,} record(s) are missing")
