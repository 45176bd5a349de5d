"""A builtin function that repeats one call on NumPy arrays, whose time would otherwise be mostly Python's."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath

from opreg.backends.cpu import _BRIEF_ELEMENTS
from opreg.backends.cpu.entry import NativeCall, enter_address, load
from opreg.backends.cpu.jit import keep_forever

Shortcut = Callable[..., Any]

_MOST = 64  # arguments, or scalars
_WORD, _HEAD, _ITEMS = 8, object.__basicsize__, tuple.__basicsize__
_OBJECTS = {"TYPE": _HEAD - _WORD, "LENGTH": _HEAD, "ITEMS": _ITEMS, "BYTES": bytes.__basicsize__ - 1}
# NumPy's C ABI fixes an array's fields, its flags and the numbers of its functions.
_ARRAY = {name: _HEAD + _WORD * n for name, n in {"DATA": 0, "RANK": 1, "SHAPE": 2, "DTYPE": 5, "FLAGS": 6}.items()}
_CONTIGUOUS_AND_ALIGNED, _WRITABLE, _NEW_FROM_DESCR = 0x101, 0x400, 94
_STATE = ("MODELS", "RESULT", "SCALARS", "SETTINGS")
_SETTINGS = ("ENTRY", "IS_LINE", "LIMIT", "OUT", "WIDTH", "REPLACES_SCALARS")
_METH_FASTCALL = 0x80


def make_shortcut(
    entry: NativeCall, given: Sequence[Any], result: Any, scalars: Callable[..., list[Any]], out: int
) -> Shortcut | None:
    """A function that gives the result for arguments like `given`, and None for any others.

    The inputs come first. Arrays must be dense, and have the same types and shapes; for a line, any one shape that
    needs no threads. Floats may vary, or be ints: `scalars(*floats)` lists the kernel's scalars, then whether it
    applies. Anything else must be the same object. `out` is the position of a line's result, or -1 for a new one.
    """
    models = tuple(_model(x) if type(x) is np.ndarray else x for x in given)
    count = len(scalars(*(x for x in models if type(x) is float))) - 1
    widths = {x.itemsize for x in given if type(x) is np.ndarray}
    if max(len(models) + 1, count) > _MOST or (out >= 0 and len(widths) > 1):
        return None
    replaces = bool(count) and float in map(type, models)
    settings = [entry.address, entry.is_line, entry.serial_limit, out, result.itemsize, replaces]
    state = models, _model(result), scalars, np.array(settings, np.int64).tobytes(), entry
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return new(("PyCFunction_NewEx", ctypes.pythonapi))(_method(), state, None)


def _model(array: Any) -> Any:
    return np.ndarray(array.shape, array.dtype, bytes(array.itemsize), 0, (0,) * array.ndim)


@cache
def _method() -> int:
    """The address of a PyMethodDef."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    numpy_api = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(_multiarray_umath._ARRAY_API, None)
    fields = _OBJECTS | _ARRAY | {name: _ITEMS + _WORD * number for number, name in enumerate(_STATE)}
    fields |= {name: number for number, name in enumerate(_SETTINGS)}
    fields |= {"DENSE": _CONTIGUOUS_AND_ALIGNED, "WRITABLE": _WRITABLE, "MOST": _MOST, "BRIEF": _BRIEF_ELEMENTS}
    imports = {"None": id(None), "Float": id(float), "Int": id(int), "Array": id(np.ndarray)}
    imports |= {"enter": enter_address(), "new_array": numpy_api[_NEW_FROM_DESCR]}
    code = load(Path(__file__).with_suffix(".ll"), fields, ("shortcut",), imports)
    name = ctypes.create_string_buffer(b"shortcut")
    method = (ctypes.c_size_t * 4)(ctypes.addressof(name), code.address("shortcut"), _METH_FASTCALL, 0)
    keep_forever((name, method))
    return ctypes.addressof(method)
