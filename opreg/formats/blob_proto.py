"""A blob's value as Caffe2's `BlobProto` messages, each of which holds a range of its elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.tensor import checked_shape
from opreg.proto.caffe2_pb2 import BlobProto, DBReaderProto, TensorProto
from opreg.proto.strings import checked_name

Value = np.ndarray[Any, Any] | bytes  # Strings are an object array of bytes.

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's own limit
_TENSOR, _TEXT, _MUTEX = "Tensor", "std::string", "std::unique_ptr<std::mutex>"
_READER, _READER_NAME = "DBReader", "opreg reader"
_READER_START = DBReaderProto(name=_READER_NAME).SerializeToString()
_FIELDS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data", "object": "string_data"}
_STORED_AS_BITS = ("float16", "bfloat16")


class Chunk(NamedTuple):
    """The elements from `begin` on of a tensor of `shape`; or a whole string, whose shape is `None`."""

    shape: tuple[int, ...] | None
    begin: int
    elements: Any


def reader_value(reader: DBReaderProto) -> np.ndarray[Any, Any]:
    """A database's reader as a tensor, which every format can store."""
    reader.name = _READER_NAME
    return np.frombuffer(reader.SerializeToString(), np.uint8)


def reader_of(value: Value) -> DBReaderProto | None:
    if isinstance(value, bytes) or value.dtype != np.uint8 or value.ndim != 1:
        return None
    try:
        is_marked = value[: len(_READER_START)].tobytes() == _READER_START
        return DBReaderProto.FromString(value.tobytes()) if is_marked else None
    except (DecodeError, UnicodeDecodeError):
        return None


def encode_object(name: str, value: Value) -> bytes | None:
    """The one message for a mutex or a reader. They are tensors here, but Caffe2 could not resume from those."""
    if isinstance(value, np.ndarray) and value.shape == (0,) and value.dtype == np.uint8 and "mutex" in name:
        return BlobProto(name=name, type=_MUTEX, content=b"").SerializeToString()
    if (reader := reader_of(value)) and reader_value(reader).tobytes() == bytes(value):
        return BlobProto(name=name, type=_READER, content=bytes(value)).SerializeToString()
    return None


def chunk_starts(value: Value, chunk_size: int | None) -> range:
    size = 1 if isinstance(value, bytes) else max(value.size, 1)
    return range(0, size, chunk_size or size)


def encode(name: str, value: Value, chunk_size: int | None = None) -> Iterator[bytes]:
    """Serialised messages of `chunk_size` elements each; by default one for the whole value."""
    checked_name(name)
    if isinstance(value, bytes):
        _check_length(name, len(value))
        yield BlobProto(name=name, type=_TEXT, content=value).SerializeToString()
        return
    flat, starts = value.reshape(-1), chunk_starts(value, chunk_size)
    number: Any = TensorProto.STRING if value.dtype == object else dtypes.DATA_TYPE[value.dtype.name]
    for begin in starts:
        part = flat[begin : begin + starts.step]
        _check_length(name, sum(map(len, part)) if part.dtype == object else part.nbytes)
        message = BlobProto(name=name, type=_TENSOR)
        tensor = message.tensor
        tensor.MergeFrom(TensorProto(dims=value.shape, data_type=number, name=name))
        tensor.device_detail.device_type, tensor.segment.begin, tensor.segment.end = 0, begin, begin + part.size
        _put_elements(tensor, part)
        yield message.SerializeToString()


def _check_length(name: str, length: int) -> None:
    if length >= MAX_MESSAGE_BYTES:
        raise OpregError(f"{name!r} needs a message of {length:,} bytes, and the limit is 2 GB; save it in chunks")


def _put_elements(tensor: TensorProto, part: np.ndarray[Any, Any]) -> None:
    dtype = part.dtype.name
    field = _FIELDS.get(dtype, "int32_data")
    if dtype in ("float32", "float64"):
        extend_floats(tensor, field, part)
    else:
        plain = part.view(np.uint16) if dtype in _STORED_AS_BITS else part.astype(np.uint8) if dtype == "bool" else part
        getattr(tensor, field).extend(plain.tolist())


def extend_floats(message: Message, field: str, values: np.ndarray[Any, Any]) -> None:
    """Packed floats lie on the wire as in memory. Going through Python floats is slow, and changes NaNs' bits."""
    data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    tag = message.DESCRIPTOR.fields_by_name[field].number << 3 | 2
    message.MergeFromString(b"".join([_varint(tag), _varint(len(data)), data]))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def decode(data: bytes) -> Chunk:
    """Allocates only for the elements that `data` holds, whatever shape it claims."""
    try:
        message = BlobProto.FromString(data)
        if message.type == _READER:
            state = reader_value(DBReaderProto.FromString(message.content))
            return Chunk(state.shape, 0, state)
    except (DecodeError, UnicodeDecodeError):
        raise OpregError("it is not a BlobProto") from None
    if message.type == _TEXT:
        return Chunk(None, 0, message.content)
    if message.type == _MUTEX:
        return Chunk((0,), 0, np.empty(0, np.uint8))
    if not message.HasField("tensor"):
        raise OpregError(
            f"it has the type {message.type[:80]!r}; only tensors, strings, mutexes and readers can be read"
        )
    return decode_tensor(message.tensor)


def decode_tensor(tensor: TensorProto) -> Chunk:
    """Clears the other fields of `tensor` on the way."""
    shape = checked_shape(tensor.dims)
    size = math.prod(shape)
    begin, end = (tensor.segment.begin, tensor.segment.end) if tensor.HasField("segment") else (0, size)
    elements = _take_elements(tensor)
    if not 0 <= begin <= end <= size or len(elements) != end - begin:
        raise OpregError(f"it claims the elements {begin:,} to {end:,} of shape {shape}, but holds {len(elements):,}")
    return Chunk(shape, begin, elements)


def array_of(tensor: TensorProto) -> Any:
    """The value of a whole tensor, which is left as it is."""
    try:
        return assemble([decode_tensor(TensorProto.FromString(tensor.SerializeToString()))])
    except OpregError as error:
        raise OpregError(f"cannot read the tensor {tensor.name!r}: {error}") from None


def _take_elements(tensor: TensorProto) -> np.ndarray[Any, Any]:
    if tensor.data_type == TensorProto.STRING:
        return np.array(list(tensor.string_data), object)
    dtype = "uint8" if tensor.data_type == TensorProto.BYTE else dtypes.from_data_type(tensor.data_type)
    if tensor.data_format == TensorProto.FMT_BFLOAT16 and dtype == "float32":
        return from_bytes(tensor.raw_data, "bfloat16").astype(np.float32)
    if tensor.data_format:
        raise OpregError(f"its data format, {tensor.data_format}, is not known")
    if tensor.byte_data or tensor.raw_data:
        return from_bytes(tensor.byte_data or tensor.raw_data, dtype)
    field = _FIELDS.get(dtype, "int32_data")
    count = len(getattr(tensor, field))
    if dtype in ("float32", "float64"):
        tensor.DiscardUnknownFields()
        for other in {each.name for each, _ in tensor.ListFields()} - {field}:
            tensor.ClearField(other)
        packed = memoryview(tensor.SerializeToString())
        return from_bytes(packed[len(packed) - count * dtypes.ITEMSIZE[dtype] :], dtype)
    wide = np.array(getattr(tensor, field), np.int64)
    narrow = wide.astype("uint16" if dtype in _STORED_AS_BITS else dtype)
    if (narrow != wide).any():
        raise OpregError(f"it holds numbers beyond the range of {dtype}")
    return narrow.view(dtypes.numpy_dtype(dtype))


def from_bytes(data: bytes | memoryview, dtype: str) -> np.ndarray[Any, Any]:
    """Little-endian elements as a vector."""
    width = dtypes.ITEMSIZE[dtype]
    if len(data) % width:
        raise OpregError(f"its {len(data):,} bytes are not a whole number of {dtype} elements")
    bits = np.frombuffer(data, f"<u{width}").astype(f"=u{width}", copy=False)
    return bits != 0 if dtype == "bool" else bits.view(dtypes.numpy_dtype(dtype))


def assemble(chunks: Sequence[Chunk]) -> Value:
    """The value whose elements the chunks cover exactly once."""
    shape, _, first = chunks[0]
    if any(chunk.shape != shape for chunk in chunks) or (shape is None and len(chunks) > 1):
        raise OpregError("its records disagree about its shape, or it is stored twice")
    if shape is None:
        return bytes(first)
    ordered, covered = sorted(chunks, key=lambda chunk: chunk.begin), 0
    for _, begin, elements in ordered:
        if elements.dtype != first.dtype:
            raise OpregError("its records disagree about its type")
        if begin < covered:
            raise OpregError(f"its elements from {begin:,} on are stored twice")
        if begin > covered:
            break
        covered += len(elements)
    if covered != math.prod(shape):
        raise OpregError(f"it has the shape {shape}, but its elements from {covered:,} on are missing")
    try:
        return (first if len(chunks) == 1 else np.concatenate([chunk.elements for chunk in ordered])).reshape(shape)
    except ValueError:
        raise OpregError(f"its shape, {shape}, is too large") from None
