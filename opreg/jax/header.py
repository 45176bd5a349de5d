"""Holds what `handler.ll` takes for granted against the `c_api.h` that jaxlib ships.

Within a major version the header may rename anything and add fields at the end, so places are compared, not spellings.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from opreg.errors import OpregError

_MAJOR = 0
# The offset of each field that the handler reads or writes, and its type as `struct` writes it.
_USED = {
    "Metadata_Extension": {"extension_base.type": (8, "i"), "metadata": (24, "P")},
    "Metadata": {
        "api_version.struct_size": (8, "N"),
        "api_version.extension_start": (16, "P"),
        "api_version.major_version": (24, "i"),
        "api_version.minor_version": (28, "i"),
        "traits": (32, "i"),
    },
    "Buffer": {"data": (24, "P")},
    "CallFrame": {
        "extension_start": (8, "P"),
        "api": (16, "P"),
        "args.size": (56, "q"),
        "args.args": (72, "P"),
        "rets.size": (96, "q"),
        "rets.rets": (112, "P"),
    },
    "Error_Create_Args": {
        "struct_size": (0, "N"),
        "extension_start": (8, "P"),
        "message": (16, "P"),
        "errc": (24, "i"),
    },
    "Api": {"XLA_FFI_Error_Create": (48, "P")},
}
_INTEGERS = {"size_t": "N", "int64_t": "q", "uint64_t": "q", "int": "i", "int32_t": "i", "uint32_t": "i"}
_ALIGNED = "0P"  # Each of the header's structures that we meet starts with a size_t.


class Version(NamedTuple):
    major: int
    minor: int


def checked_version(header: str) -> Version:
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", header, flags=re.DOTALL)
    version = Version(*(_number(text, f"XLA_FFI_API_{part}") for part in ("MAJOR", "MINOR")))
    if version.major != _MAJOR:
        raise _refusal(f"version {version.major}.{version.minor}, and opreg knows {_MAJOR}.x")
    text = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\)", r"\1* \1", text)
    for name, used in _USED.items():
        found = _places(f"XLA_FFI_{name}", text)
        for field, place in used.items():
            if place not in ([found[field]] if field in found else found.values()):
                raise _refusal(f"another layout of XLA_FFI_{name}, with no {field} at byte {place[0]}")
    return version


def _number(text: str, macro: str) -> int:
    if not (found := re.search(rf"#define\s+{macro}\s+(\d+)", text)):
        raise _refusal(f"no {macro}")
    return int(found[1])


def _refusal(what: str) -> OpregError:
    return OpregError(
        f"XLA's foreign function interface in this jaxlib has {what}. "
        'Use JAX 0.10 to 0.12, or opreg.jax.function(..., engine="lax")'
    )


def _places(name: str, text: str) -> dict[str, tuple[int, str]]:
    """Up to the first field whose size is not known."""
    places, before = {}, ""
    for field, code in _flattened("", name, text):
        if code is None:
            break
        if code != _ALIGNED:
            places[field.removeprefix(".")] = struct.calcsize(f"{before}0{code}"), code
        before += code
    return places


def _flattened(field: str, kind: str, text: str) -> Iterator[tuple[str, str | None]]:
    if kind.endswith("*"):
        yield field, "P"
    elif kind in _INTEGERS:
        yield field, _INTEGERS[kind]
    elif re.search(rf"typedef\s+enum\s*\w*\s*\{{[^}}]*\}}\s*{kind};", text):
        yield field, "i"
    elif alias := re.search(rf"typedef\s+(\w+)\s+{kind};", text):
        yield from _flattened(field, alias[1], text)
    elif body := re.search(rf"struct\s+{kind}\s*\{{([^}}]*)\}}", text):
        yield field, _ALIGNED
        for declaration in body[1].split(";")[:-1]:
            if plain := re.fullmatch(r"\s*(?:(?:const|struct)\s+)*(\w+\**)\s+(\w+)\s*", declaration):
                yield from _flattened(f"{field}.{plain[2]}", plain[1], text)
            else:
                yield field, None
        yield field, _ALIGNED
    else:
        yield field, None
