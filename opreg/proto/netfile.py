"""Nets as `.pb` and `.pbtxt` files."""

from __future__ import annotations

import os

from google.protobuf.message import DecodeError

from opreg.errors import OpregError
from opreg.files import atomic_write, decode_text, read_bytes
from opreg.proto.caffe2_pb2 import NetDef

MAX_NET_BYTES = 2**31 - 1  # protobuf's own limit
_TEXT_SUFFIXES = (".pbtxt", ".prototxt", ".txt")


def read_net(path: str | os.PathLike[str]) -> NetDef:
    """Read a net: as text if the name ends in .pbtxt, .prototxt or .txt, else as binary."""
    data, where = read_bytes(path, MAX_NET_BYTES), os.fspath(path)
    net = _parse_text(data, where) if _is_text(where) else parse_net(data, where)
    if not net.op:
        raise OpregError(f"{where}: the net has no operators; the file is empty, cut off or not a net")
    return net


def write_net(net: NetDef, path: str | os.PathLike[str]) -> None:
    """Write a net, atomically, in the format that `read_net` expects of the name."""
    data = str(net).encode() if _is_text(os.fspath(path)) else net.SerializeToString()
    with atomic_write(path) as file:
        file.write(data)


def parse_net(data: bytes, where: str) -> NetDef:
    try:
        net = NetDef.FromString(data)
    except DecodeError:
        raise OpregError(f"{where}: not a binary NetDef, or cut off") from None
    names = (name for op in net.op for name in (op.type, *op.input, *op.output))
    if not all(op.type for op in net.op) or not all(isinstance(name, str) for name in names):
        raise OpregError(f"{where}: not a binary NetDef, or damaged")
    return net


def _is_text(name: str) -> bool:
    return name.lower().endswith(_TEXT_SUFFIXES)


def _parse_text(data: bytes, where: str) -> NetDef:
    from google.protobuf import text_format

    try:
        text = decode_text(data)
        return text_format.Parse(text.replace("\r\n", "\n").replace("\r", "\n"), NetDef())
    except UnicodeDecodeError:
        raise OpregError(f"{where}: not UTF-8 text; a binary net's name should end in .pb") from None
    except text_format.ParseError as error:
        raise OpregError(f"{where}: not a NetDef in text format, or cut off: {str(error)[:300]}") from None
    except RecursionError:
        raise OpregError(f"{where}: messages are nested too deeply") from None
