"""The kernels behind one loop of a ufunc, and the words from which `loop.ll` chooses among them."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU
from opreg.backends.cpu.entry import NativeCall, enter_address, load, start_threads
from opreg.backends.cpu.jit import keep_forever
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.formula.nodes import TRUE, Node
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, STRIDED
from opreg.runtime.routines import Caller, routine_for
from opreg.runtime.strided import Strided
from opreg.schema.forms import Form, forward_form
from opreg.schema.model import OpSchema

_PLANNED_SIZE = 2
_PYTHON_API = [
    "PyGILState_Check",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
]


class Operator(NamedTuple):
    schema: OpSchema  # in which the arguments that are not fixed have become inputs
    args: Mapping[str, Any]
    checks: Sequence[Node]  # on those inputs

    @property
    def operands(self) -> list[str]:
        return [port.name for port in self.schema.inputs if not port.optional]


@cache
def loop_address() -> int:
    imports = {"enter": enter_address()} | {name: getattr(ctypes.pythonapi, name) for name in _PYTHON_API}
    return load(Path(__file__).with_name("loop.ll"), {}, ("loop",), imports).address("loop")


def loop_data(operator: Operator, dtype: str) -> int:
    """The address of: the counts of inputs and of operands, an entry for any steps, and pairs.

    Each pair is an entry and the steps that it needs. A 0 ends them.
    """
    schema, width = operator.schema, dtypes.ITEMSIZE[dtype]
    usual = [BROADCAST if port.is_parameter else CONTIGUOUS for port in schema.inputs[: schema.min_input]]
    usual += [CONTIGUOUS] * len(schema.outputs)
    patterns = list(dict.fromkeys([(STRIDED,) * len(usual), tuple(usual), (CONTIGUOUS,) * len(usual)]))
    # A loop cannot raise. Outside its domain it gives NaN, as NumPy's own do.
    form = replace(forward_form(schema, schema.min_input), domain=reduce(Node.__and__, operator.checks, TRUE))
    general, *quick = entries = [_line(form, operator.args, pattern, dtype) for pattern in patterns]
    words = [len(operator.operands), len(usual), general.address]
    for entry, pattern in zip(quick, patterns[1:]):
        words += [entry.address, *(mode * width for mode in pattern)]
    data = np.array([*words, 0], np.int64)
    keep_forever((entries, data))  # NumPy holds bare pointers.
    start_threads()
    return address(data)


def _line(form: Form, args: Mapping[str, Any], steps: Sequence[int], dtype: str) -> NativeCall:
    lines, count = tuple(Strided((_PLANNED_SIZE,), (step,), dtype) for step in steps), len(form.inputs)
    native = routine_for(form, args, lines[:count], CPU, lines[count:], Caller(is_native=True)).native
    assert native is not None and native.is_line
    return native
