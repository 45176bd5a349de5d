"""What users hand in, as arrays that kernels can read."""

from __future__ import annotations

import ctypes
import reprlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.backends import CPU, backend_for, device_of
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.backend import Array
from opreg.ir.tensor import Spec, checked_shape
from opreg.schema.model import OpSchema

_UNTYPED = {float, int, list, tuple}
_DLPACK_HOST_DEVICES = (1, 3)  # CPU, and pinned memory
_DLPACK_TYPE_OFFSET, _DLPACK_UINT, _DLPACK_BFLOAT = 20, 1, 4


def as_array(value: Any) -> Array:
    """A NumPy or CuPy array, without a copy where that is possible. It may be strided."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise OpregError("a masked array would lose its mask; pass array.filled(value)")
    try:
        if not isinstance(value, np.ndarray):
            if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
                value = materialised(value)
            has_dlpack = hasattr(value, "__dlpack_device__")
            if has_dlpack and value.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
                return _from_host_dlpack(value)
            if has_dlpack or hasattr(value, "__cuda_array_interface__"):
                from opreg.backends.cuda import from_foreign

                return from_foreign(value)
        return np.asarray(value)
    except OpregError:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise OpregError(f"cannot read {reprlib.repr(value)} as an array: {error}") from None


def materialised(tensor: Any) -> Any:
    """A torch tensor whose memory holds its values.

    PyTorch may leave a negation, or the memory of zeros, for later. Its `data_ptr` and DLPack tell of neither.
    """
    if tensor._is_zerotensor():
        return tensor.new_zeros(tensor.shape)
    if tensor.numel() and tensor.data_ptr() in (0, tensor.storage_offset() * tensor.element_size()):
        raise OpregError(f"this {type(tensor).__name__} has no memory of its own: it was freed, or is only a stand-in")
    return tensor.resolve_neg()


def _from_host_dlpack(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        bits = _Bfloat16AsBits(value)
        return np.from_dlpack(bits).view(dtypes.numpy_dtype("bfloat16")) if bits.applies else np.asarray(value)


class _Bfloat16AsBits:
    """NumPy's DLPack lacks bfloat16, so this relabels such a tensor as uint16."""

    def __init__(self, producer: Any) -> None:
        self._capsule, self.__dlpack_device__ = producer.__dlpack__(), producer.__dlpack_device__
        unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(self._capsule, b"dltensor")
        code_and_bits = (ctypes.c_uint8 * 2).from_address(tensor + _DLPACK_TYPE_OFFSET)
        self.applies = tuple(code_and_bits) == (_DLPACK_BFLOAT, 16)
        if self.applies:
            code_and_bits[0] = _DLPACK_UINT

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def typed_inputs(inputs: Sequence[Any], schema: OpSchema) -> Sequence[Any]:
    """Plain numbers and lists have no type of their own. The first input gets one that fits, and the others its."""
    if _UNTYPED.isdisjoint(map(type, inputs)):
        return inputs
    first = as_array(inputs[0])
    allowed = schema.inputs[0].dtypes or schema.dtypes
    if type(inputs[0]) in _UNTYPED and first.dtype.kind in "iu" and first.dtype.name not in allowed:
        first = first.astype(dtypes.numpy_dtype(dtypes.likely(allowed, "float64")))
    return [first, *(_like(value, first) if type(value) in _UNTYPED else value for value in inputs[1:])]


def _like(value: Any, first: Array) -> Array:
    array = as_array(value)
    if array.dtype.kind not in ("iu" if first.dtype.kind in "iu" else "fiu"):
        return array
    converted = array.astype(first.dtype)
    if first.dtype.kind in "iu" and (converted != array).any():
        raise OpregError(f"{array[converted != array][0]} does not fit {first.dtype}, the type of the first input")
    return copy_to(converted, device_of(first))


def write_to(out: Any, results: Sequence[Array]) -> Any:
    """`out` is an array, or a tuple with one for each result. Nothing is written unless all fit."""
    given = out if isinstance(out, tuple) else (out,)
    if len(given) != len(results):
        raise OpregError(f"out must hold {len(results)} array(s), found {len(given)}")
    for target, result in zip(given, results):
        if not isinstance(target, type(result)) or not getattr(target.flags, "writeable", True):
            raise OpregError(f"out must be a writable {type(result).__module__} array, found {reprlib.repr(target)}")
        if (target.shape, target.dtype) != (result.shape, result.dtype):
            raise OpregError(f"out must be {result.dtype}{result.shape}, found {target.dtype}{target.shape}")
    for target, result in zip(given, results):
        if target is not result:
            target[...] = result
    return given[0] if len(given) == 1 else given


def spec_of(array: Array) -> Spec:
    dtype = dtypes.name_of(array.dtype)
    if dtype not in dtypes.ITEMSIZE:
        raise OpregError(f"the dtype {dtype} is not supported; use one of {', '.join(dtypes.ALL)}")
    return Spec(checked_shape(array.shape), dtype, device_of(array))


def is_dense(array: Array) -> bool:
    """Whether kernels can use the array's memory as it is."""
    if isinstance(array, np.ndarray):
        flags = array.flags
        return flags.c_contiguous and flags.aligned and array.dtype.isnative
    from opreg.backends import cuda

    return cuda.is_dense(array)


def as_dense(value: Any) -> Array:
    array = as_array(value)
    return array if is_dense(array) else copy_to(array, device_of(array))


def copy_to(array: Array, device: int) -> Array:
    spec, backend = spec_of(array), backend_for(device)
    result = backend.empty(spec.shape, spec.dtype)
    backend.assign(result, array)
    return result


def to_host(array: Array) -> Array:
    return array if (device := device_of(array)) == CPU else backend_for(device).to_host(array)


def as_text(array: Array) -> Array | None:
    """An array of strings as an object array of bytes; `None` for any other array."""
    if array.dtype.kind not in "USTO":
        return None
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise OpregError(f"cannot read {reprlib.repr(array.tolist())} as an array of numbers or of strings")
    return np.array(list(map(as_bytes, items)), dtype=object).reshape(array.shape)


def as_bytes(text: str | bytes) -> bytes:
    try:
        return text.encode() if isinstance(text, str) else bytes(text)
    except UnicodeEncodeError:
        raise OpregError(f"{reprlib.repr(text)} holds a lone surrogate, which is not text; pass bytes") from None
