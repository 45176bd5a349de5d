"""A formula whose float arguments are arrays, which broadcast against its inputs as in NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from opreg.backends import backend_for, device_of
from opreg.base import dtypes
from opreg.errors import OpregError, prefixed
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.ir.backend import Array
from opreg.ops.formulas import formula_layout
from opreg.runtime.arrays import as_array, as_dense, copy_to, spec_of, to_host
from opreg.runtime.strided import FormulaPlan, Strided, dense, formula_signature, plan_formula
from opreg.schema.arguments import numeric_leaves, resolve_arguments
from opreg.schema.forms import forward_form
from opreg.schema.learned import learning
from opreg.schema.model import OpSchema


def _is_array(schema: OpSchema, name: str, value: Any) -> bool:
    is_many = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_many and name in schema.arguments and schema.arguments[name].type == "float"


def has_array_arguments(schema: OpSchema, args: Mapping[str, Any]) -> bool:
    for name, value in args.items():
        if type(value) is not float and _is_array(schema, name, value):
            return schema.is_pointwise
    return False


def run_with_array_arguments(schema: OpSchema, inputs: Sequence[Any], args: Mapping[str, Any]) -> list[Array]:
    try:
        return _run(schema, list(map(as_dense, inputs)), args)
    except OpregError as error:
        raise prefixed(schema.name, error) from None


def _run(schema: OpSchema, inputs: list[Array], args: Mapping[str, Any]) -> list[Array]:
    if len(inputs) != schema.min_input:
        raise OpregError("an array as an argument cannot go with optional inputs")
    arrays = {name: as_array(args[name]) for name in schema.arguments if _is_array(schema, name, args.get(name))}
    derived, device = learning(schema, tuple(arrays)), device_of(inputs[0])
    plain = resolve_arguments(derived, {name: value for name, value in args.items() if name not in arrays})
    _check(schema, plain, {name: to_host(array) for name, array in arrays.items()})
    own = forward_form(schema, len(inputs))
    shapes = formula_layout(own, formula_signature(own, plain), list(map(spec_of, inputs))).aligned_inputs
    is_float = dtypes.name_of(inputs[0].dtype) in dtypes.FLOATS
    operands = [x.reshape(shape) for x, shape in zip(inputs, shapes)]
    operands += [copy_to(array.astype(np.float64) if is_float else array, device) for array in arrays.values()]
    specs = tuple(dense(spec.shape, spec.dtype) for spec in map(spec_of, operands))
    plan = _plan(derived, tuple(plain.items()), repr(plain), specs, device)
    operands += [backend_for(device).empty(each.shape, each.dtype) for each in plan.buffers[len(operands) :]]
    plan.run(operands)
    return [operands[number] for number in plan.results]


def _check(schema: OpSchema, plain: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if dtypes.name_of(array.dtype) not in dtypes.ALL or (array != array).any():
            raise OpregError(f"argument {name!r} must hold numbers, and no NaN")
    leaves = numeric_leaves(plain) | {var(name): array for name, array in arrays.items()}
    for arg in schema.args:
        if arg.check and not evaluate([arg.check.test], leaves)[0].all():
            raise OpregError(f"argument {arg.name!r} must satisfy {arg.check.text} in every element")


@lru_cache(maxsize=256)
def _plan(
    schema: OpSchema, args: tuple[tuple[str, Any], ...], exactly: str, inputs: tuple[Strided, ...], device: int
) -> FormulaPlan:
    """`exactly` tells apart arguments that are equal, such as the two zeros."""
    return plan_formula(formula_signature(forward_form(schema, len(inputs)), dict(args), device), inputs)
