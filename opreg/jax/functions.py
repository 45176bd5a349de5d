"""An operator as a function on JAX's arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError, prefixed
from opreg.helptext.text import help_text
from opreg.ir.tensor import Spec
from opreg.jax.calls import Call, Result
from opreg.jax.primitive import apply
from opreg.ops.formulas.lowering import formula_layout
from opreg.registry import Entry, registry
from opreg.registry.signatures import form_signature
from opreg.schema.arguments import resolve_arguments
from opreg.schema.forms import forward_form
from opreg.schema.learned import learning
from opreg.schema.model import OpSchema, Port, describe_count
from opreg.schema.sliced import SLICED, Slicing, slicing

_ORDERS = {1: "NCHW", -1: "NHWC"}


def function(op_type: str, /, *, engine: str = "", **args: Any) -> Callable[..., Any]:
    """A function that takes the operator's inputs, then its arguments. Those given here are its defaults.

    A float argument may be an array, traced or not. With `engine="lax"` the CPU too runs JAX's own primitives.
    """
    if not isinstance(op_type, str):
        raise OpregError(f"an operator is named by a string, found {type(op_type).__name__}")
    if engine not in ("", "lax"):
        raise OpregError(f"{op_type}: engine must be 'lax' or left out, found {engine!r}")
    return _function(registry.entry(op_type), engine, args)


def _function(entry: Entry, engine: str, args: Mapping[str, Any]) -> Callable[..., Any]:
    schema, op_type = entry.schema, entry.schema.name
    is_gated = op_type in SLICED and not entry.is_users
    has_float_ports = not any(port.dtypes for port in (*schema.inputs, *schema.outputs))
    if not is_gated and not (schema.formula and has_float_ports and not schema.shape.startswith("reduce")):
        raise OpregError(f"{op_type} is neither an activation nor a formula on float elements or rows, as JAX needs")

    def run(*inputs: Any, **more: Any) -> Any:
        try:
            if schema.min_input == schema.max_input and len(inputs) <= schema.max_input + len(schema.args):
                inputs, listed = inputs[: schema.max_input], dict(zip(schema.arguments, inputs[schema.max_input :]))
                for name in listed.keys() & more.keys():
                    raise OpregError(f"the argument {name!r} is given twice")
                more |= listed
            results = _applied(entry, inputs, _with_order(args) | _with_order(more), engine)
        except OpregError as error:
            raise prefixed(op_type, error) from None
        return results[0] if len(results) == 1 else tuple(results)

    try:
        optional = {name: replace(arg, required=False) for name, arg in schema.arguments.items()}
        _sorted_arguments(replace(schema, arguments=optional), _with_order(args))
    except OpregError as error:
        raise prefixed(op_type, error) from None
    run.__name__ = run.__qualname__ = op_type
    run.__doc__ = help_text(entry)
    return run


def _with_order(args: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(args)
    if "channel_axis" in rest:
        axis = rest.pop("channel_axis")
        if type(axis) is not int or axis not in _ORDERS or rest.setdefault("order", _ORDERS[axis]) != _ORDERS[axis]:
            raise OpregError(f"channel_axis must be 1 or -1, and agree with `order`; found {axis!r}")
    return rest


def _sorted_arguments(schema: OpSchema, given: Mapping[str, Any]) -> tuple[OpSchema, dict[str, Any], dict[str, Any]]:
    """The schema in which the arrays are inputs; the plain values, checked; and the arrays, which cannot be."""
    arrays = {
        name: value
        for name in schema.arguments
        if isinstance(value := given.get(name), jax.Array) or (isinstance(value, np.ndarray) and value.ndim)
    }
    for name in arrays:
        if schema.arguments[name].type != "float":
            raise OpregError(f"the argument {name!r} must be a plain value, found an array; only floats can be traced")
    derived = learning(schema, tuple(arrays)) if arrays else schema
    return derived, resolve_arguments(derived, {name: given[name] for name in given if name not in arrays}), arrays


def _applied(entry: Entry, inputs: Sequence[Any], given: Mapping[str, Any], engine: str) -> list[Any]:
    schema = entry.schema
    if not schema.num_inputs_allowed(len(inputs)):
        raise OpregError(f"the number of inputs must be {describe_count(schema.inputs)}, found {len(inputs)}")
    derived, args, arrays = _sorted_arguments(schema, given)
    if arrays and len(inputs) > schema.min_input:
        raise OpregError(f"with optional inputs, the argument {next(iter(arrays))!r} must be a plain value")
    if schema.formula is None:
        (x,), dtype = _converted(schema, schema.inputs, inputs)
        return [_by_slices(x, slicing(schema.name, args, x.shape), engine)]
    form = forward_form(derived, len(inputs) + len(arrays))
    form.check_arguments(args)
    operands, dtype = _converted(schema, list(form.ports.values()), [*inputs, *arrays.values()])
    # Arguments broadcast as in NumPy, unless the caller has said where the channels are.
    ruled, count = (derived, len(operands)) if "order" in given else (schema, len(inputs))
    operands, space, output = _aligned(ruled, args, operands[:count], dict(zip(arrays, operands[count:])))
    texts = tuple((name, value, repr(value)) for name, value in args.items())
    call = Call(
        form,
        texts,
        dtype,
        (Result(space, dtype),) * len(form.outputs),
        not engine,
        has_maker=entry.is_users and bool(entry.code.maker),
        is_users=entry.is_users,
    )
    return [y.reshape(output) for y in apply(call, *operands)]


def _by_slices(x: Any, cut: Slicing, engine: str) -> Any:
    """JAX takes the slices, which is what its rules are for."""
    if cut.form is None:
        pools, axis = x.reshape(cut.pooled(x.shape)), cut.axis + 1
        pools = pools * jnp.where(jnp.isnan(pools).any(axis, keepdims=True), jnp.nan, 1)  # It spoils their slopes too.
        return jnp.take_along_axis(pools, pools.argmax(axis, keepdims=True), axis).squeeze(axis)
    parts = jnp.split(x, len(cut.form.inputs), cut.axis)
    results = (Result(parts[0].shape, x.dtype.name),) * len(cut.form.outputs)
    return jnp.concatenate(apply(Call(cut.form, (), x.dtype.name, results, not engine), *parts), cut.axis)


def _converted(schema: OpSchema, ports: Sequence[Port], values: Sequence[Any]) -> tuple[list[Any], str]:
    """The data in their common type, and the parameters in the type that it is computed in."""
    arrays = [_as_array(port, value) for port, value in zip(ports, values)]
    is_data = [not port.is_parameter for port in ports]
    common = jnp.result_type(float, *(x for x, data in zip(arrays, is_data) if data))
    if common.name not in schema.dtypes or common.name not in dtypes.FLOATS:
        allowed = [name for name in schema.dtypes if name in dtypes.FLOATS]
        raise OpregError(f"the data must be {' or '.join(allowed)}, found {common.name}")
    compute = dtypes.compute_type(common.name)
    return [lax.convert_element_type(x, common if data else compute) for x, data in zip(arrays, is_data)], common.name


def _as_array(port: Port, value: Any) -> Any:
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError, OverflowError):
        raise OpregError(f"{port.name} must be an array of numbers, found {type(value).__name__}") from None
    is_whole = jnp.issubdtype(array.dtype, jnp.integer) and (array.weak_type or port.is_parameter)
    if not is_whole and not jnp.issubdtype(array.dtype, jnp.floating):
        raise OpregError(f"{port.name} must hold floats, found {array.dtype}")
    return array


def _aligned(
    schema: OpSchema, args: Mapping[str, Any], inputs: Sequence[Any], arrays: Mapping[str, Any]
) -> tuple[list[Any], tuple[int, ...], tuple[int, ...]]:
    """The operands at one rank, the shape that they span, and that of the result."""
    form = forward_form(schema, len(inputs))
    layout = formula_layout(form, form_signature(form, args), [Spec(x.shape, "", CPU) for x in inputs])
    operands, space = [x.reshape(shape) for x, shape in zip(inputs, layout.aligned_inputs)], layout.space
    for name, array in arrays.items():
        try:
            space = lax.broadcast_shapes(space, array.shape)
        except (TypeError, ValueError):
            raise OpregError(f"the argument {name!r} has shape {array.shape}, which does not fit {space}") from None
    operands = [x.reshape((1,) * (len(space) - x.ndim) + x.shape) for x in (*operands, *arrays.values())]
    return operands, space, layout.output if space == layout.space else space
