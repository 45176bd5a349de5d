"""Caffe2's minidb: records of two little-endian int32 lengths, the key `<blob>#%<chunk>` and a `BlobProto`.

The format cannot show a changed value, or a cut between two records. So each message that opreg writes ends in a
seal: a field that Caffe2 skips as unknown, holding how many records follow and a CRC-32 of the record up to there.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO

from opreg.errors import OpregError
from opreg.formats import blob_proto
from opreg.formats.blob_proto import Chunk, Value

_LENGTHS = struct.Struct("<ii")
_SEAL = struct.Struct("<8sII")
_SEAL_START = b"\xc2\x3e\x0dopreg"  # field 1000, of 13 bytes
_CHUNK_MARK = "#%"


def write(file: BinaryIO, blobs: Mapping[str, Value], chunk_size: int | None) -> None:
    following = sum(len(blob_proto.chunk_starts(value, chunk_size)) for value in blobs.values())
    for name, value in blobs.items():
        for number, message in enumerate(blob_proto.encode(name, value, chunk_size)):
            key, following = f"{name}{_CHUNK_MARK}{number}".encode(), following - 1
            if len(message) + _SEAL.size > blob_proto.MAX_MESSAGE_BYTES:
                raise OpregError(f"a record of {name!r} is larger than 2 GB; give a smaller chunk_size")
            seal = _SEAL.pack(_SEAL_START, following, _checksum(key, message, following))
            file.writelines([_LENGTHS.pack(len(key), len(message) + len(seal)), key, message, seal])


def _checksum(key: bytes, message: bytes, following: int) -> int:
    return zlib.crc32(message, zlib.crc32(key, following))


def read(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    """The wanted blobs, and the names of all."""
    chunks: dict[str, list[Chunk]] = {}
    values: dict[str, Value] = {}
    with open(path, "rb") as file:
        for key, message in _unsealed(_records(file)):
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


def _records(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    size = os.fstat(file.fileno()).st_size
    while (start := file.tell()) < size:
        head = file.read(_LENGTHS.size)
        if len(head) < _LENGTHS.size:
            raise OpregError(f"the file is cut off in the record at byte {start:,}")
        key_length, message_length = _LENGTHS.unpack(head)
        if min(key_length, message_length) <= 0 or key_length + message_length > size - file.tell():
            raise OpregError(
                f"the file is cut off, damaged or not a minidb: the record at byte {start:,} claims "
                f"{key_length:,} + {message_length:,} bytes, and {size - file.tell():,} are left"
            )
        yield file.read(key_length), file.read(message_length)


def _unsealed(records: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """Checks the seals of the records that have one; Caffe2's have none."""
    due = 0
    for key, message in records:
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
