"""Compiled kernels on disk. A missing, damaged or unwritable entry only costs a compilation."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from opreg.base.files import atomic_write
from opreg.errors import OpregError

MAX_ENTRIES = 4096
_DIGEST_BYTES = 32


def cache_folder() -> Path | None:
    """`OPREG_CACHE_DIR` (empty turns the cache off), else `opreg` in the user's cache folder."""
    chosen = os.environ.get("OPREG_CACHE_DIR")
    if chosen is not None:
        return Path(os.path.expanduser(chosen)) if chosen else None
    base = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(base, "opreg") if os.path.isabs(base) else None


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives. `key` must hold all that it depends on: source, target, options and compiler version."""
    folder = cache_folder()
    if folder is None:
        return build()
    name = hashlib.sha256(key.encode()).hexdigest()
    path = folder / f"{name}.kernel"
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(name, entry[_DIGEST_BYTES:]):
            return entry[_DIGEST_BYTES:]
    code = build()
    with suppress(OSError, OpregError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as file:
            file.write(_digest(name, code) + code)
        if name.startswith("00"):  # One write in 256, so that listing the folder is seldom paid for.
            _prune(folder)
    return code


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _prune(folder: Path) -> None:
    entries = sorted(folder.glob("*.kernel"), key=lambda path: path.stat().st_mtime)
    for path in entries[:-MAX_ENTRIES]:
        path.unlink(missing_ok=True)
