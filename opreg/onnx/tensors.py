"""ONNX's element types and tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.tensor import checked_shape

Array = np.ndarray[Any, Any]
Dims = tuple[int | str | None, ...]  # A name or None stands for a size that is free.

ELEMENT_TYPE = {
    name: getattr(TensorProto, {"float32": "FLOAT", "float64": "DOUBLE"}.get(name, name.upper())) for name in dtypes.ALL
}
_DTYPE = {number: name for name, number in ELEMENT_TYPE.items()}


class Declared(NamedTuple):
    dtype: str
    shape: Dims | None  # None: not even the rank is known


def dtype_of(element_type: int) -> str:
    if element_type not in _DTYPE:
        known = element_type in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(element_type).lower() if known else element_type
        raise OpregError(f"the element type {name} is not supported")
    return _DTYPE[element_type]


def declared(type_proto: Any) -> Declared:
    kind = type_proto.WhichOneof("value")
    if kind != "tensor_type":
        raise OpregError(f"only tensors are supported, found {(kind or 'no_type').replace('_', ' ')}")
    tensor = type_proto.tensor_type
    dims = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None for d in tensor.shape.dim
    )
    return Declared(dtype_of(tensor.elem_type), tuple(dims) if tensor.HasField("shape") else None)


def to_array(tensor: Any) -> Array:
    dtype, shape = dtype_of(tensor.data_type), checked_shape(tensor.dims)
    if tensor.data_location == TensorProto.EXTERNAL:
        raise OpregError("its data lies in another file; pass the model's path, so that the file can be found")
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        raise OpregError(f"its data does not fit {dtype}{list(shape)}; the model is damaged") from None


def as_decimal(number: float) -> float:
    """The shortest decimal that gives this float32, which is what opreg's float arguments mean too."""
    return float(str(np.float32(number)))


def to_tensor(array: Array, name: str = "") -> Any:
    data = array.astype(array.dtype.newbyteorder("<"), copy=False) if array.dtype.kind in "fiu" else array
    return TensorProto(name=name, dims=array.shape, data_type=ELEMENT_TYPE[array.dtype.name], raw_data=data.tobytes())
