"""One operator on arrays, with no workspace: arrays in, new arrays out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opreg.backends import CPU, device_of
from opreg.base import dtypes
from opreg.errors import OpregError, prefixed
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.ir.backend import Array
from opreg.ops.formulas.lowering import formula_layout
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry import Direct, Entry, Signature, registry
from opreg.registry.signatures import form_signature, make_signature
from opreg.runtime.arrays import as_array, as_dense, copy_to, spec_of, to_host
from opreg.runtime.blobs import BlobStore
from opreg.runtime.routines import Routine, planned, routine_for
from opreg.runtime.strided import Strided, dense
from opreg.schema.arguments import numeric_leaves, resolve_arguments
from opreg.schema.forms import forward_form
from opreg.schema.learned import learning
from opreg.schema.model import OpSchema


def run_operator(
    operator: Entry | str,
    inputs: Sequence[Any],
    args: Mapping[str, Any],
    output_count: int | None = None,
    out: Array | None = None,
    used: list[Routine] | None = None,
) -> list[Array]:
    """Runs on the device of the inputs. Arguments keep double precision. By default, gives the required outputs.

    A pointwise formula's float arguments may be arrays that broadcast. Otherwise the routine is appended to `used`.
    A name means the built-in.
    """
    entry = registry.own(operator) if isinstance(operator, str) else operator
    try:
        arrays, schema = list(map(as_dense, inputs)), entry.schema
        if schema.is_pointwise and any(_is_array(schema, *each) for each in args.items()):
            return _with_array_arguments(schema, arrays, args)
        devices = set(map(device_of, arrays))
        made = entry.implementation(device := max(devices, default=CPU))
        reads_values = any(port.decides_shape for port in schema.inputs[: len(arrays)])
        if isinstance(made, Direct) or reads_values or len(devices) > 1:
            return _run_once(make_signature(entry, args, len(arrays), output_count, device), arrays)
        routine = routine_for(entry, args, layouts_of(arrays), device, output_count)
        if used is not None:
            used.append(routine)
        return routine(arrays, out)
    except OpregError as error:
        raise prefixed(entry.schema.name, error) from None


def layouts_of(arrays: Sequence[Array]) -> tuple[Strided, ...]:
    return tuple([dense(*spec_of(array)[:2]) for array in arrays])


def _run_once(op: Signature, arrays: Sequence[Array]) -> list[Array]:
    """For what depends on more than its inputs' layouts."""
    if not isinstance(direct := implementation_of(op), Direct):
        values = {index: to_host(arrays[index]).copy() for index in shape_inputs(op)}
        return planned(op, trace(op, list(map(spec_of, arrays)), [""] * len(arrays), values))(arrays)
    store = BlobStore()
    inputs, outputs = [f"in{i}" for i in range(len(arrays))], [f"out{i}" for i in range(op.output_count)]
    for name, array in zip(inputs, arrays):
        store.feed(name, array, device_of(array))
    direct.run(op, inputs, outputs, store)
    return [store.read(name) for name in outputs]


def _is_array(schema: OpSchema, name: str, value: Any) -> bool:
    is_many = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_many and name in schema.arguments and schema.arguments[name].type == "float"


def _with_array_arguments(schema: OpSchema, inputs: list[Array], args: Mapping[str, Any]) -> list[Array]:
    if len(inputs) != schema.min_input:
        raise OpregError("an array as an argument cannot go with optional inputs")
    arrays = {name: as_array(args[name]) for name in schema.arguments if _is_array(schema, name, args.get(name))}
    derived, device = learning(schema, tuple(arrays)), device_of(inputs[0])
    plain = resolve_arguments(derived, {name: value for name, value in args.items() if name not in arrays})
    _check(schema, plain, {name: to_host(array) for name, array in arrays.items()})
    own = forward_form(schema, len(inputs))
    shapes = formula_layout(own, form_signature(own, plain), list(map(spec_of, inputs))).aligned_inputs
    is_float = dtypes.name_of(inputs[0].dtype) in dtypes.FLOATS
    operands = [x.reshape(shape) for x, shape in zip(inputs, shapes)]
    operands += [copy_to(array.astype(np.float64) if is_float else array, device) for array in arrays.values()]
    return routine_for(forward_form(derived, len(operands)), plain, layouts_of(operands), device)(operands)


def _check(schema: OpSchema, plain: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if dtypes.name_of(array.dtype) not in dtypes.ALL or (array != array).any():
            raise OpregError(f"argument {name!r} must hold numbers, and no NaN")
    leaves = numeric_leaves(plain) | {var(name): array for name, array in arrays.items()}
    for arg in schema.args:
        if arg.check and not evaluate([arg.check.test], leaves)[0].all():
            raise OpregError(f"argument {arg.name!r} must satisfy {arg.check.text} in every element")
