"""Pointwise operators as real `numpy.ufunc`s."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.base.forking import new_lock
from opreg.custom.learned import learning
from opreg.errors import OpregError, prefixed
from opreg.formula.nodes import variables
from opreg.inspection.help import help_text
from opreg.registry import registry
from opreg.schema.arguments import resolve_arguments
from opreg.schema.model import OpSchema
from opreg.ufuncs.capi import make_ufunc
from opreg.ufuncs.loops import Operator, loop_data

__all__ = ["ufunc"]

_MAX_OPERANDS = 32
_made: dict[tuple[OpSchema, str], np.ufunc] = {}
_making = new_lock()


def ufunc(op_type: str, /, **args: Any) -> np.ufunc:
    """The ufunc takes the operator's required inputs, then each float argument that is not fixed here."""
    if not isinstance(op_type, str):
        raise OpregError(f"an operator is named by a string, found {type(op_type).__name__}")
    schema = registry.schema(op_type)
    try:
        operator = _operator(schema, args)
        key = schema, repr(operator.args)
        with _making:
            if key not in _made:
                _made[key] = _made_from(schema, operator)
            return _made[key]
    except OpregError as error:
        raise prefixed(op_type, error) from None


def _operator(schema: OpSchema, given: Mapping[str, Any]) -> Operator:
    if not schema.is_pointwise or any(port.dtypes or port.variadic for port in (*schema.inputs, *schema.outputs)):
        raise OpregError("only a pointwise formula with a fixed number of float inputs can be a ufunc")
    free = tuple(arg.name for arg in schema.args if arg.type == "float" and given.get(arg.name) is None)
    if schema.min_input + len(free) + len(schema.outputs) > _MAX_OPERANDS:
        raise OpregError(f"a ufunc has at most {_MAX_OPERANDS} inputs, arguments and outputs; fix some arguments")
    checks = [arg.check.test for arg in schema.args if arg.check and variables([arg.check.test]) & {*free}]
    derived = learning(schema, free) if free else schema
    return Operator(derived, resolve_arguments(derived, {key: given[key] for key in given if key not in free}), checks)


def _made_from(schema: OpSchema, operator: Operator) -> np.ufunc:
    names = operator.operands
    loops = {dtype: loop_data(operator, dtype) for dtype in dtypes.FLOATS if dtype in schema.dtypes}
    doc = f"The operands are {', '.join(names)}.\n\n{help_text(schema)}"
    return make_ufunc(schema.name, doc, len(names), len(schema.outputs), loops)


def __getattr__(name: str) -> np.ufunc:
    """NumPy pickles a ufunc as its name, and pickle looks for a module that has it."""
    schema = registry.find(name) if name[:1].isupper() else None
    if schema is None or not schema.is_pointwise:
        raise AttributeError(f"module 'opreg.ufuncs' has no attribute {name!r}")
    return ufunc(name)
