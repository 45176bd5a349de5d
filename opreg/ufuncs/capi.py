"""NumPy's C interface for making a ufunc. The places in its table are part of NumPy's stable ABI."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _UFUNC_API

from opreg.backends.cpu.jit import keep_forever
from opreg.base import dtypes
from opreg.ufuncs.loops import loop_address

_FROM_FUNC_AND_DATA, _REGISTER_LOOP_FOR_TYPE = 1, 2
_NO_IDENTITY = -1


def _numpy_function(place: int, result: Any, *parameters: Any) -> Any:
    get_table = ctypes.PYFUNCTYPE(ctypes.POINTER(c_void_p), py_object, c_char_p)
    table = get_table(("PyCapsule_GetPointer", ctypes.pythonapi))(_UFUNC_API, None)
    return ctypes.PYFUNCTYPE(result, *parameters)(table[place])


def make_ufunc(name: str, doc: str, inputs: int, outputs: int, loops: Mapping[str, int]) -> np.ufunc:
    """`loops` has the data of the loop for each type, from the narrowest to the widest."""
    own = {dtypes.numpy_dtype(dtype).num: data for dtype, data in loops.items() if dtype != "bfloat16"}
    functions, data = (c_void_p * len(own))(*[loop_address()] * len(own)), (c_void_p * len(own))(*own.values())
    types, texts = bytes(number for number in own for _ in range(inputs + outputs)), (name.encode(), doc.encode())
    keep_forever((functions, data, types, texts))  # NumPy copies none of them.
    create = _numpy_function(_FROM_FUNC_AND_DATA, py_object, *[c_void_p] * 3, *[c_int] * 4, c_char_p, c_char_p, c_int)
    made = create(functions, data, types, len(own), inputs, outputs, _NO_IDENTITY, *texts, 0)
    if "bfloat16" in loops:
        register = _numpy_function(_REGISTER_LOOP_FOR_TYPE, c_int, py_object, c_int, *[c_void_p] * 3)
        register(made, dtypes.numpy_dtype("bfloat16").num, loop_address(), None, loops["bfloat16"])
    return made
