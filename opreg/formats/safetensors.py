"""Safetensors files. The format has no checksums, so opreg keeps its own in the metadata."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formats.blob_proto import Value
from opreg.ir.tensor import checked_shape

_CHECKSUMS = "opreg.crc32"
_DTYPES = dict(zip(("F16", "BF16", "F32", "F64", "I8", "U8", "I16", "U16", "I32", "I64", "BOOL"), dtypes.ALL))


def write(file: BinaryIO, blobs: Mapping[str, Value], chunk_size: int | None) -> None:
    tensors = {}
    for name, value in blobs.items():
        if isinstance(value, bytes) or value.dtype == object:
            raise OpregError(f"{name!r} holds text, which safetensors cannot store; use db_type='minidb'")
        if name == "__metadata__":
            raise OpregError("safetensors keeps the name '__metadata__' for itself; use blob_name_overrides")
        tensors[name] = value
    checksums = {name: _checksum(value) for name, value in tensors.items()}
    try:
        file.write(save(tensors, {_CHECKSUMS: json.dumps(checksums)}))
    except SafetensorError as error:
        raise OpregError(f"safetensors cannot store these blobs: {error}") from None


def _checksum(tensor: np.ndarray[Any, Any]) -> int:
    described = zlib.crc32(f"{tensor.dtype.name}{tensor.shape}".encode())
    return zlib.crc32(tensor.reshape(-1).view(np.uint8).data, described)


def read(path: str, wanted: Callable[[str], bool]) -> tuple[dict[str, Value], list[str]]:
    """The wanted blobs, and the names of all. The library checks the header against the file's size."""
    try:
        with safe_open(path, "numpy") as file:
            names = list(file.keys())
            checksums = _recorded_checksums(file.metadata() or {}, names)
            values = {name: _tensor(file, name) for name in names if wanted(name)}
    except SafetensorError as error:
        raise OpregError(f"the file is cut off, damaged or not safetensors: {str(error)[:300]}") from None
    for name, value in values.items():
        if checksums and checksums[name] != _checksum(value):
            raise OpregError(f"the tensor {name!r} is damaged: its checksum in the metadata {_CHECKSUMS!r} is wrong")
    return values, names


def _recorded_checksums(metadata: Mapping[str, str], names: list[str]) -> dict[str, Any]:
    if _CHECKSUMS not in metadata:
        return {}
    try:
        checksums = json.loads(metadata[_CHECKSUMS])
    except (ValueError, RecursionError):
        checksums = None
    if not isinstance(checksums, dict) or checksums.keys() != set(names):
        raise OpregError(f"the file is damaged: its tensors are not those that its metadata {_CHECKSUMS!r} lists")
    return checksums


def _tensor(file: Any, name: str) -> Any:
    entry = file.get_slice(name)
    if entry.get_dtype() not in _DTYPES:
        raise OpregError(f"the tensor {name!r} has the type {entry.get_dtype()}; expected one of {', '.join(_DTYPES)}")
    shape = checked_shape(entry.get_shape())
    dtype = dtypes.numpy_dtype(_DTYPES[entry.get_dtype()])  # This also teaches NumPy the name bfloat16.
    tensor = np.empty(shape, dtype) if 0 in shape else file.get_tensor(name)
    return tensor.view(np.uint8) != 0 if dtype == np.bool_ else tensor
