"""Protobuf's string fields hold UTF-8, but its parser lets other bytes through and Python's strings may hold more."""

from __future__ import annotations

from google.protobuf.message import Message

from opreg.errors import OpregError


def checked_name(name: str) -> str:
    """The name, if a definition or a file can hold it."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise OpregError(f"the name {name[:200]!r} has a lone surrogate, which UTF-8 cannot hold") from None
    return name


def damaged_field(message: Message) -> str | None:
    """The path to the first string field that is not UTF-8, which protobuf hands out as bytes."""
    for field, value in message.ListFields():
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE):
            continue
        is_single = isinstance(value, str | bytes | Message)
        for index, item in enumerate([value] if is_single else value):
            inner = None if isinstance(item, str | bytes) else damaged_field(item)
            if inner or isinstance(item, bytes):
                return field.name + ("" if is_single else f"[{index}]") + (f".{inner}" if inner else "")
    return None
