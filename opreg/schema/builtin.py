"""The entries of schemas.yaml. Each is read when first asked for, which keeps start-up short."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from opreg.schema.model import OpSchema

_PACKAGE = Path(__file__).resolve().parent.parent


@cache
def _entries() -> dict[str, tuple[bytes, str, int]]:
    packaged = _PACKAGE / "schemas.yaml"
    path = packaged if packaged.exists() else _PACKAGE.parent / "schemas.yaml"  # An editable install has no copy.
    entries: dict[str, tuple[bytes, str, int]] = {}
    line = 1
    for text in re.split(r"^(?=[A-Za-z]\w*:)", path.read_text("utf-8"), flags=re.MULTILINE):
        if text[:1].isalpha():
            entries[text.partition(":")[0]] = text.encode(), str(path), line
        line += text.count("\n")
    return entries


def builtin_names() -> list[str]:
    return list(_entries())


def builtin_schema(name: str) -> OpSchema | None:
    return _read(name) if name in _entries() else None


@cache
def _read(name: str) -> OpSchema:
    from opreg.schema.document import read_document
    from opreg.schema.loader import Lookup, read_schema

    entry = read_document(*_entries()[name]).fields()[name]
    return read_schema(name, entry, Lookup(builtin_schema, builtin_names), builtin=True)
