"""Reading users' files, and writing a file so that it is whole or not there."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from opreg.errors import OpregError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def _check_path(path: str | os.PathLike[str]) -> None:
    try:
        is_valid = b"\0" not in os.fsencode(path)
    except (TypeError, UnicodeEncodeError):
        is_valid = False
    if not is_valid:
        raise OpregError(f"expected a file's name, found {reprlib.repr(path)}")


def refuse_lfs_pointer(data: bytes, where: str = "it") -> None:
    """A clone made without Git LFS has a few lines of text in place of each large file."""
    if data.startswith(_LFS_POINTER):
        raise OpregError(f"{where} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a user's file, open at its start."""
    _check_path(path)
    try:
        with open(path, "rb") as file:
            refuse_lfs_pointer(file.peek(len(_LFS_POINTER)), os.fspath(path))
            yield file
    except OSError as error:
        raise OpregError(f"cannot read {os.fspath(path)}: {error.strerror or error}") from None


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block ends without an error."""
    _check_path(path)
    target = Path(os.path.realpath(path))
    if os.path.isdir(target) or not os.path.basename(path):
        raise OpregError(f"cannot write {os.fspath(path)}: it names a directory, not a file")
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            with open(path, "wb") as device:  # Renaming over a pipe or a device would destroy it.
                yield device
            return
        with open(draft, "xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode & 0o777)
        os.replace(draft, target)
    except OSError as error:
        raise OpregError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def read_bytes(path: str | os.PathLike[str], limit: int | None = None) -> bytes:
    """The whole file, refused if it has more than `limit` bytes."""
    with reading(path) as file:
        too_long = limit is not None and os.fstat(file.fileno()).st_size > limit
        data = b"" if too_long else file.read() if limit is None or os.path.isfile(path) else file.read(limit + 1)
    if too_long or (limit is not None and len(data) > limit):
        raise OpregError(f"{os.fspath(path)}: the file is larger than the limit of {limit:,} bytes")
    return data
