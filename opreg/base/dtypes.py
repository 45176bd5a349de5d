"""Element types, by name. Names keep ml_dtypes out of start-up and are quicker to compare than NumPy's dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from opreg.errors import OpregError

NARROW_FLOATS = ("float16", "bfloat16")
FLOATS = (*NARROW_FLOATS, "float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "int64")
ALL = (*FLOATS, *INTEGERS, "bool")

ITEMSIZE = dict(zip(ALL, (2, 2, 4, 8, 1, 1, 2, 2, 4, 8, 1)))
# TensorProto.DataType. Caffe2 has no number for bfloat16; 16 is ONNX's.
DATA_TYPE = dict(zip(ALL, (12, 16, 1, 13, 7, 6, 9, 8, 2, 10, 5)))
_BY_DATA_TYPE = {number: name for name, number in DATA_TYPE.items()}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name


def from_data_type(number: int) -> str:
    if number not in _BY_DATA_TYPE:
        known = ", ".join(f"{code} ({name})" for code, name in sorted(_BY_DATA_TYPE.items()))
        raise OpregError(f"data type {number} is not supported; expected one of {known}")
    return _BY_DATA_TYPE[number]


def compute_type(name: str) -> str:
    """The type in which kernels calculate on data of this type."""
    if name in FLOATS:
        return "float64" if name == "float64" else "float32"
    return "int64"


def likely(allowed: Sequence[str], wanted: str = "float32") -> str:
    """The type to assume for an input that states none."""
    return next((name for name in (wanted, "float32", "int32", "int64") if name in allowed), allowed[0])


def integer_range(name: str) -> tuple[int, int]:
    return (0, 1) if name == "bool" else (int(np.iinfo(name).min), int(np.iinfo(name).max))
