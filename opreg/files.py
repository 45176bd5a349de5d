"""Reading users' files, and writing a file so that it is whole or not there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from opreg.errors import OpregError


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block ends without an error."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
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
    try:
        with open(path, "rb") as file:
            too_long = limit is not None and os.fstat(file.fileno()).st_size > limit
            data = b"" if too_long else file.read() if limit is None or os.path.isfile(path) else file.read(limit + 1)
    except OSError as error:
        raise OpregError(f"cannot read {os.fspath(path)}: {error.strerror or error}") from None
    if too_long or (limit is not None and len(data) > limit):
        raise OpregError(f"{os.fspath(path)}: the file is larger than the limit of {limit:,} bytes")
    return data


def decode_text(data: bytes) -> str:
    """UTF-8, or UTF-16 if a byte-order mark says so. The mark is dropped."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
