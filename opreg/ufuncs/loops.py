"""The kernels behind one loop of a ufunc, and the words from which `loop.ll` chooses among them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opreg.backends import CPU
from opreg.backends.cpu.entry import Entry, enter_address, load, start_threads
from opreg.backends.cpu.jit import keep_forever
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.formula.nodes import TRUE, Node, const, node, select, substitute, var
from opreg.formula.simplify import rounded
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, STRIDED
from opreg.ops.builder import Builder
from opreg.ops.formulas import specialised_values
from opreg.runtime.strided import formula_signature, is_parameter
from opreg.schema.arguments import numeric_leaves
from opreg.schema.forms import forward_form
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
    usual = [BROADCAST if is_parameter(port) else CONTIGUOUS for port in schema.inputs[: schema.min_input]]
    usual += [CONTIGUOUS] * len(schema.outputs)
    patterns = list(dict.fromkeys([(STRIDED,) * len(usual), tuple(usual), (CONTIGUOUS,) * len(usual)]))
    general, *quick = entries = _entries(operator, dtype, patterns)
    words = [len(operator.operands), len(usual), general.address]
    for entry, pattern in zip(quick, patterns[1:]):
        words += [entry.address, *(mode * width for mode in pattern)]
    data = np.array([*words, 0], np.int64)
    keep_forever((entries, data))  # NumPy holds bare pointers.
    start_threads()
    return address(data)


def _entries(operator: Operator, dtype: str, patterns: Sequence[Sequence[int]]) -> list[Entry]:
    schema, leaves = operator.schema, list(map(var, operator.operands))
    form = forward_form(schema, schema.min_input)
    op = formula_signature(form, operator.args)
    values, scalars, *_ = specialised_values(op, form, leaves, {}, dtype, contracts=True)
    # A loop cannot raise. Outside its domain it gives NaN, as NumPy's own do.
    numbers = {leaf: const(value) for leaf, value in numeric_leaves(operator.args).items()}
    (is_valid,) = rounded(substitute([reduce(Node.__and__, operator.checks, TRUE)], numbers))
    values = [value if is_valid is TRUE else select(is_valid, value, math.nan) for value in values]
    entries = []
    for pattern in patterns:
        b = Builder(CPU)
        lines = [b.new((_PLANNED_SIZE * STRIDED,), dtype).strided((_PLANNED_SIZE,), (step,)) for step in pattern]
        meanings = {node("scalar", value=i): b.scalar(x) if x == x else const(x) for i, x in enumerate(scalars)}
        meanings |= {leaf: b.load(line) for leaf, line in zip(leaves, lines)}
        b.write(*zip(lines[len(leaves) :], substitute(values, meanings)))
        (step,) = b.finish(len(leaves), []).steps
        entries.append(Entry.line(step.work.launch, (*step.reads, *step.writes)))
    return entries
