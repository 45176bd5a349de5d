"""Models as `.onnx` files."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from opreg.base.files import read_bytes, reading, refuse_lfs_pointer
from opreg.errors import OpregError
from opreg.proto.netfile import MAX_NET_BYTES

Model = Any  # onnx.ModelProto
_LARGE_BYTES = 1 << 20


def as_model(model: Model | bytes | str | os.PathLike[str]) -> Model:
    if isinstance(model, str | os.PathLike):
        return read_model(model)
    if isinstance(model, bytes):
        return _parse(model, "the bytes given")
    if not isinstance(model, onnx.ModelProto):
        raise OpregError(f"expected an onnx.ModelProto, its bytes or a path, found {type(model).__name__}")
    return model


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model, with the tensors that it keeps in files beside it."""
    model = _parse(_contents(path), os.fspath(path))
    for tensor in _tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            try:
                tensor.raw_data = _external_data(tensor, Path(path))
            except OpregError as error:
                raise OpregError(f"{os.fspath(path)}: the external data of {tensor.name!r}: {error}") from None
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model


def _contents(path: str | os.PathLike[str]) -> bytes | memoryview:
    """A large file is mapped, since reading it would take as long as parsing it."""
    if not (os.path.isfile(path) and _LARGE_BYTES < os.path.getsize(path) <= MAX_NET_BYTES):
        return read_bytes(path, MAX_NET_BYTES)
    with reading(path) as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _parse(data: bytes | memoryview, where: str) -> Model:
    refuse_lfs_pointer(bytes(data[:_LARGE_BYTES]), where)
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise OpregError(f"{where}: not an ONNX model, or cut off") from None
    # The operator sets follow the graph in a file, so a cut between fields loses them.
    if not model.graph.output or not model.opset_import:
        raise OpregError(f"{where}: not an ONNX model, or cut off: it has no outputs or no operator set")
    return model


def _tensors(model: Model) -> Iterator[Any]:
    yield from model.graph.initializer
    for holder in (model.graph, *model.functions):
        yield from (each.t for node in holder.node for each in node.attribute if each.HasField("t"))


def _data_file(model: Path, location: str) -> Path:
    """A model must not make us read the user's other files. In a download cache, though, all its files are links."""
    named, folder = model.parent / location, _real(model.parent)
    path = _real(named)
    is_cached = _real(named.parent).is_relative_to(folder) and any(_holds(each, path) for each in _link_folders(model))
    if os.path.isabs(location) or not (path.is_relative_to(folder) or is_cached):
        raise OpregError(f"{location!r} leads outside the model's folder")
    if not path.is_file():
        raise OpregError(f"there is no file {location!r} beside the model")
    return path


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _link_folders(path: Path) -> Iterator[Path]:
    """The folder that each link leads to, on the way to a file."""
    while path.is_symlink():
        path = path.parent / path.readlink()
        yield _real(path.parent)


def _holds(blobs: Path, path: Path) -> bool:
    """Hugging Face keeps a file in `<cache>/<repository>/blobs`, or shares it in `<cache>/blobs/<prefix>`."""
    shared = blobs.parent.parent / "blobs"
    return path.parent == blobs or (path.parent.parent == shared and (shared / ".huggingface-shared-blobs").is_file())


def _external_data(tensor: Any, model: Path) -> bytes:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location, numbers = fields.get("location", ""), [fields.get(key, "0") for key in ("offset", "length")]
    if (
        not isinstance(location, str)
        or "\0" in location
        or not all(str(n).isdecimal() and len(n) < 20 for n in numbers)
    ):
        raise OpregError("its location, offset or length is damaged")
    path = _data_file(model, location)
    try:
        with open(path, "rb") as file:
            refuse_lfs_pointer(file.peek(), repr(location))
            size, offset = os.fstat(file.fileno()).st_size, int(numbers[0])
            length = int(numbers[1]) if "length" in fields else max(size - offset, 0)
            if offset + length > size:
                raise OpregError(f"{location!r} is cut off: it has {size:,} bytes, not {offset + length:,}")
            if length > MAX_NET_BYTES:
                raise OpregError(f"it has {length:,} bytes; the limit for one tensor is {MAX_NET_BYTES:,}")
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise OpregError(f"cannot read {location!r}: {error.strerror}") from None
