"""Calls from a kernel into Python, from any thread.

A signal's handler may raise in the middle of one. The call is then made again, so that no result is left out, and the
exception is raised anew as soon as the thread next runs Python.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache

from opreg.backends.cpu.ir import Function, Value, i64
from opreg.backends.cpu.jit import Code, keep_forever
from opreg.backends.cpu.target import host_target

_API = [
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyLong_FromVoidPtr",
    "PyObject_CallOneArg",
    "PyErr_Occurred",
    "PyErr_Clear",
    "PyErr_WriteUnraisable",
    "PyThread_get_thread_ident",
    "PyThreadState_SetAsyncExc",
    "Py_IncRef",
    "Py_DecRef",
]
_LONG = f"i{8 * ctypes.sizeof(ctypes.c_long)}"
_NULL = Value("ptr", "null")


def call_link(f: Function, link: Value, data: Value) -> None:
    """A link is two words: a function, and its second argument."""
    function, second = (
        f.let(kind, f"load {kind}, {f.offset(link, i64(n), 'i64')}") for n, kind in enumerate(("ptr", "i64"))
    )
    f.do(f"call void {function.name}({data}, {second})")


@cache
def _code() -> Code:
    f = Function("kernel")
    state, function = f.call("i32", "PyGILState_Ensure"), f.cast("inttoptr", Value("i64", "%chunk"), "ptr")
    data = f.call("ptr", "PyLong_FromVoidPtr", Value("ptr", "%params"))

    def attempt(on_failure: Callable[[], object]) -> None:
        result = f.call("ptr", "PyObject_CallOneArg", function, data)
        f.when(f.compare("icmp eq", result, _NULL), on_failure)
        f.call("void", "Py_DecRef", result)

    def once_more() -> None:
        f.call("void", "Py_IncRef", kind := f.call("ptr", "PyErr_Occurred"))
        f.call("void", "PyErr_Clear")
        attempt(lambda: f.call("void", "PyErr_WriteUnraisable", function))
        f.call("i32", "PyThreadState_SetAsyncExc", f.call(_LONG, "PyThread_get_thread_ident"), kind)
        f.call("void", "Py_DecRef", kind)

    attempt(once_more)
    f.call("void", "Py_DecRef", data)
    f.call("void", "PyGILState_Release", state)
    imports = {name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0 for name in _API}
    keep_forever(code := Code(f.text(), host_target(), ("kernel",), imports))
    return code


class Callback:
    """`link` calls `function` with an address, for as long as this lives."""

    def __init__(self, function: Callable[[int], object]) -> None:
        self._function = function
        self.link = _code().address("kernel"), id(function)
