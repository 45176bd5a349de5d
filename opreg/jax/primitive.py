"""One JAX primitive for every form, with its rules for shapes, derivatives and batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opreg.backends.foreign import WIDE_LAX
from opreg.errors import GradientError
from opreg.jax.calls import Call, Result, gradient_of, is_product
from opreg.jax.native import in_kernels
from opreg.jax.portable import in_lax
from opreg.schema.forms import Form, Operand
from opreg.schema.wanted import transposed

_formula = Primitive("opreg")
_formula.multiple_results = True


def apply(call: Call, *operands: Any) -> list[Any]:
    # Under shard_map a parameter must vary as the data does, so that its gradient is summed over the devices.
    varying = [jax.typeof(x).manual_axis_type.varying for x in operands]
    missing = [tuple(frozenset().union(*varying) - own) for own in varying]
    return _formula.bind(
        *(lax.pcast(x, axes, to="varying") if axes else x for x, axes in zip(operands, missing)), call=call
    )


@partial(jax.jit, static_argnames="call")
def _compiled(*operands: Any, call: Call) -> list[Any]:
    return _formula.bind(*operands, call=call)


@_formula.def_impl
def _run(*operands: Any, call: Call) -> list[Any]:
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):  # Each would call this again.
        return _compiled(*operands, call=call)


@_formula.def_abstract_eval
def _types(*operands: Any, call: Call) -> list[Any]:
    def typed(shape: tuple[int, ...], dtype: str) -> Any:
        """Each axis is sharded as it is in an operand that has it whole."""
        spec = [
            next((x.sharding.spec[axis] for x in operands if x.shape[axis] == size and x.sharding.spec[axis]), None)
            for axis, size in enumerate(shape)
        ]
        like = max(operands, key=lambda x: not x.sharding.mesh.empty)
        return like.update(shape, jnp.dtype(dtype), False, sharding=like.sharding.update(spec=jax.P(*spec)))

    return [typed(*result) for result in call.results]


def _results_like(types: Sequence[Any]) -> tuple[Result, ...]:
    return tuple(Result(each.shape, each.dtype.name) for each in types)


def _named(operands: Sequence[Operand], values: Sequence[Any]) -> dict[str, Any]:
    return {operand.name: value for operand, value in zip(operands, values)}


def _zero_like(x: Any) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> tuple[list[Any], list[Any]]:
    """The transpose of the gradient: both modes then agree at kinks, and reverse mode runs the gradient itself."""
    form = call.form
    if call.has_maker:
        raise GradientError(f"{form.root.name} has a gradient maker in Python, which JAX cannot use")
    if call.slope:
        return _jvp_with_slope(operands, tangents, call, call.slope)
    moving = tuple(index for index, each in enumerate(tangents) if not isinstance(each, ad.Zero))
    if moving and not form.root.stops_gradient:
        gradient, moving = gradient_of(call, moving)
    if not moving or form.root.stops_gradient:
        results = apply(call, *operands)
        return results, list(map(_zero_like, results))
    tangents = [tangents[index] for index in moving]
    if is_product(form, gradient) and _results_like(tangents) == call.results and tangents[0].dtype.itemsize > 2:
        # One kernel gives value and slope, which share most of their work. XLA fuses the product with what follows.
        y, slope = apply(replace(call, slope=gradient, results=call.results * 2), *operands)
        return [y], [slope * tangents[0]]
    results, count = apply(call, *operands), len(gradient.inputs) - len(call.results)
    known = _named((*form.inputs, *form.outputs), (*operands, *results))
    linear = replace(call, form=transposed(gradient, tuple(range(count, len(gradient.inputs)))), transpose=gradient)
    return results, apply(linear, *(known[each.name] for each in gradient.inputs[:count]), *tangents)


def _jvp_with_slope(
    operands: Sequence[Any], tangents: Sequence[Any], call: Call, gradient: Form
) -> tuple[list[Any], list[Any]]:
    forward = replace(call, slope=None, results=call.results[:1])
    one = jnp.ones((1,) * operands[0].ndim, call.dtype)
    pairs = _named(call.form.inputs, list(zip(operands, tangents)))
    reads, moves = zip(*(pairs[each.name] for each in gradient.inputs[:-1]), (one, _zero_like(one)))
    (y,), (dy,) = _jvp(operands, tangents, call=forward)
    (slope,), (d_slope,) = _jvp(reads, moves, call=replace(forward, form=gradient))
    return [y, slope], [dy, d_slope]


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Any]:
    linear = tuple(index for index, x in enumerate(operands) if ad.is_undefined_primal(x))
    absent = tuple(index for index, each in enumerate(cotangents) if isinstance(each, ad.Zero))
    if len(absent) == len(cotangents):
        return [None] * len(operands)
    given = [x for x in (*operands, *cotangents) if not ad.is_undefined_primal(x) and not isinstance(x, ad.Zero)]
    form = call.transpose
    if form is None or absent or linear != tuple(range(len(operands) - len(form.outputs), len(operands))):
        form = transposed(call.form, linear, absent)
    results = _results_like([operands[index].aval for index in linear])
    found = dict(zip(linear, apply(replace(call, form=form, results=results, transpose=None), *given)))
    return [_sharded_as(found[index], x.aval) if index in found else None for index, x in enumerate(operands)]


def _sharded_as(cotangent: Any, primal: Any) -> Any:
    """On an explicit mesh, a replicated parameter may stand beside sharded data."""
    sharding = primal.to_ct_aval().sharding
    return cotangent if jax.typeof(cotangent).sharding.spec == sharding.spec else jax.reshard(cotangent, sharding)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> tuple[list[Any], list[int]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    operands = [jnp.expand_dims(x, 0) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]
    results = tuple(Result((size, *shape), dtype) for shape, dtype in call.results)
    return apply(replace(call, results=results), *operands), [0] * len(results)


def _lower_with_float64(context: Any, *operands: Any, call: Call) -> Any:
    """For devices that have it. Only inner steps use it, so no result changes its type."""
    if context.module_context.shape_poly_state.dim_vars and not jax.enable_x64.value:
        return mlir.lower_fun(in_lax)(context, *operands, call=call)  # Sizes and a platform's index would widen too.
    with jax.enable_x64(True):
        return mlir.lower_fun(partial(in_lax, dialect=WIDE_LAX))(context, *operands, call=call)


def _lower_on_cpu(context: Any, *operands: Any, call: Call) -> Any:
    # What jax.export writes must run where opreg is not.
    is_native = call.is_native and not context.module_context.lowering_parameters.for_export
    return (mlir.lower_fun(in_kernels) if is_native else _lower_with_float64)(context, *operands, call=call)


ad.primitive_jvps[_formula] = _jvp
ad.primitive_transposes[_formula] = _transpose
batching.primitive_batchers[_formula] = _batch
mlir.register_lowering(_formula, mlir.lower_fun(in_lax))
mlir.register_lowering(_formula, _lower_on_cpu, platform="cpu")
mlir.register_lowering(_formula, _lower_with_float64, platform="gpu")
