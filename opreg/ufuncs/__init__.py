"""Pointwise operators as real `numpy.ufunc`s."""

from __future__ import annotations

import copyreg
from collections.abc import Mapping
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.base.forking import new_lock
from opreg.errors import OpregError, prefixed
from opreg.formula.nodes import variables
from opreg.helptext.text import help_text
from opreg.registry import Entry, registry
from opreg.schema.arguments import resolve_arguments
from opreg.schema.learned import learning
from opreg.schema.model import OpSchema
from opreg.ufuncs.capi import make_ufunc
from opreg.ufuncs.loops import Operator, loop_data

__all__ = ["ufunc"]

_MAX_OPERANDS = 32
_made: dict[tuple[OpSchema, str], np.ufunc] = {}
_sources: dict[np.ufunc, tuple[Entry, dict[str, Any]]] = {}
_making = new_lock()


def ufunc(op_type: str, /, **args: Any) -> np.ufunc:
    """The ufunc takes the operator's required inputs, then each float argument that is not fixed here."""
    if not isinstance(op_type, str):
        raise OpregError(f"an operator is named by a string, found {type(op_type).__name__}")
    return _ufunc(registry.entry(op_type), args)


def _ufunc(entry: Entry, args: Mapping[str, Any]) -> np.ufunc:
    schema = entry.schema
    try:
        operator = _operator(schema, args)
        key = schema, repr(operator.args)
        with _making:
            if key not in _made:
                _made[key] = made = _made_from(entry, operator)
                _sources[made] = entry, dict(args)
            return _made[key]
    except OpregError as error:
        raise prefixed(schema.name, error) from None


def _operator(schema: OpSchema, given: Mapping[str, Any]) -> Operator:
    if not schema.is_pointwise or any(port.dtypes or port.variadic for port in (*schema.inputs, *schema.outputs)):
        raise OpregError("only a pointwise formula with a fixed number of float inputs can be a ufunc")
    free = tuple(arg.name for arg in schema.args if arg.type == "float" and given.get(arg.name) is None)
    if schema.min_input + len(free) + len(schema.outputs) > _MAX_OPERANDS:
        raise OpregError(f"a ufunc has at most {_MAX_OPERANDS} inputs, arguments and outputs; fix some arguments")
    checks = [arg.check.test for arg in schema.args if arg.check and variables([arg.check.test]) & {*free}]
    derived = learning(schema, free) if free else schema
    return Operator(derived, resolve_arguments(derived, {key: given[key] for key in given if key not in free}), checks)


def _made_from(entry: Entry, operator: Operator) -> np.ufunc:
    schema, names = entry.schema, operator.operands
    loops = {dtype: loop_data(operator, dtype) for dtype in dtypes.FLOATS if dtype in schema.dtypes}
    doc = f"The operands are {', '.join(names)}.\n\n{help_text(entry)}"
    return make_ufunc(schema.name, doc, len(names), len(schema.outputs), loops)


def restored(mark: str, op_type: str, args: Mapping[str, Any]) -> np.ufunc:
    """Pickles name this function."""
    return _ufunc(registry.registered_as(mark).named(op_type) or registry.entry(op_type), args)


_by_name = copyreg.dispatch_table.get(np.ufunc, np.ufunc.__reduce__)


def _reduced(function: np.ufunc) -> Any:
    """NumPy would pickle only the name, and its ufuncs cannot be subclassed."""
    if function not in _sources:
        return _by_name(function)
    entry, args = _sources[function]
    return restored, (entry.declared.mark, entry.schema.name, args)


copyreg.pickle(np.ufunc, _reduced)


def __getattr__(name: str) -> np.ufunc:
    """The first format of pickles names the ufunc as an attribute of this module."""
    schema = registry.find(name) if name[:1].isupper() else None
    if schema is None or not schema.is_pointwise:
        raise AttributeError(f"module 'opreg.ufuncs' has no attribute {name!r}")
    return ufunc(name)
