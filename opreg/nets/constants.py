"""The fill operator that makes an array."""

from __future__ import annotations

from typing import Any

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formats.blob_proto import extend_floats
from opreg.proto.arguments import add_argument, make_op
from opreg.proto.caffe2_pb2 import OperatorDef

# Caffe2's fills for the types that they hold exactly. Its fill for float64 rounds to float32.
_FILLS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
}


def fill_for(name: str, value: Any) -> OperatorDef:
    if isinstance(value, bytes) or value.dtype.kind in "OSU":
        raise OpregError(
            f"{name!r} holds text, which no fill operator makes; predictor_exporter.save_to_db can store it"
        )
    dtype = value.dtype.name
    if dtype not in dtypes.DATA_TYPE:
        raise OpregError(f"the dtype {dtype} is not supported; use one of {', '.join(dtypes.ALL)}")
    op = make_op(_FILLS.get(dtype, "GivenTensorRawFill"), [], [name], shape=value.shape)
    if dtype == "float32":
        extend_floats(op.arg.add(name="values"), "floats", value)
    elif dtype in _FILLS:
        add_argument(op, "values", [value.tobytes()] if dtype == "uint8" else value.ravel().tolist())
    else:
        width = value.dtype.itemsize
        add_argument(op, "values", value.view(f"u{width}").astype(f"<u{width}").tobytes())
        add_argument(op, "dtype", dtypes.DATA_TYPE[dtype])
    return op
