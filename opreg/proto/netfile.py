"""Nets as `.pb` and `.pbtxt` files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from google.protobuf.message import DecodeError

from opreg.base.files import atomic_write, read_bytes, refuse_lfs_pointer
from opreg.errors import OpregError
from opreg.proto.caffe2_pb2 import DeviceTypeProto, NetDef
from opreg.proto.strings import damaged_field

MAX_NET_BYTES = 2**31 - 1  # protobuf's own limit
before_writing: list[Callable[[NetDef], NetDef]] = []  # The registry adds what a net's names mean.
_TEXT_SUFFIXES = (".pbtxt", ".prototxt", ".txt")
# Early Caffe2 had other names for a device's number, and wrote its type as a word.
_OLD_SPELLING = re.compile(
    r"""
      "[^"\\\n]*(?:\\.[^"\\\n]*)*"? | '[^'\\\n]*(?:\\.[^'\\\n]*)*'? | \#.*  # Strings and comments stay as they are.
    | \b(?P<number>cuda_gpu_id|hip_gpu_id)\b
    | \b(?P<field>device_type\s*:\s*)(?P<type>CPU|CUDA|MKLDNN|OPENGL)\b
    """,
    re.VERBOSE,
)


def read_net(path: str | os.PathLike[str]) -> NetDef:
    """Read a net: as text if the name ends in .pbtxt, .prototxt or .txt, else as binary."""
    data, where = read_bytes(path, MAX_NET_BYTES), os.fspath(path)
    net = _parse_text(data, where) if _is_text(where) else parse_net(data, where)
    if not net.op:
        raise OpregError(f"{where}: the net has no operators; the file is empty, cut off or not a net")
    return net


def write_net(net: NetDef, path: str | os.PathLike[str]) -> None:
    """Write a net, atomically, in the format that `read_net` expects of the name."""
    for complete in before_writing:
        net = complete(net)
    with atomic_write(path) as file:
        file.write(str(net).encode() if _is_text(os.fspath(path)) else net.SerializeToString())


def parse_net(data: bytes, where: str) -> NetDef:
    refuse_lfs_pointer(data, where)
    try:
        net = NetDef.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise OpregError(f"{where}: not a binary NetDef, or cut off") from None
    if not all(op.type for op in net.op):
        raise OpregError(f"{where}: not a binary NetDef, or damaged")
    if field := damaged_field(net):
        raise OpregError(f"{where}: not a binary NetDef, or damaged: {field} is not UTF-8 text")
    return net


def _is_text(name: str) -> bool:
    return name.lower().endswith(_TEXT_SUFFIXES)


def _respelt(match: re.Match[str]) -> str:
    if match["type"]:
        return f"{match['field']}{DeviceTypeProto.Value('PROTO_' + match['type'])}"
    return "device_id" if match["number"] else match[0]


def _parse_text(data: bytes, where: str) -> NetDef:
    from google.protobuf import text_format

    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        return text_format.Parse(_OLD_SPELLING.sub(_respelt, text), NetDef())
    except UnicodeDecodeError:
        raise OpregError(f"{where}: not UTF-8 text; save it as UTF-8. A binary net's name should end in .pb") from None
    except text_format.ParseError as error:
        raise OpregError(f"{where}: not a NetDef in text format, or cut off: {str(error)[:300]}") from None
    except RecursionError:
        raise OpregError(f"{where}: messages are nested too deeply") from None
