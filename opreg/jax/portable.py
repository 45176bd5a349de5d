"""A call in JAX's own primitives, for any device."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from opreg.backends.foreign import LAX, Dialect, python_function
from opreg.base import dtypes
from opreg.formula.nodes import node
from opreg.formula.simplify import rounded
from opreg.jax.calls import Call
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry.signatures import form_signature


def in_lax(*operands: Any, call: Call, dialect: Dialect = LAX) -> list[Any]:
    space = lax.broadcast_shapes(*(each.shape for each in (*operands, *call.results)))
    if 0 in space:
        return [jnp.zeros(*result) for result in call.results]
    compute = dtypes.compute_type(call.dtype)
    values = rounded(with_numbers(form_signature(call.computed, call.arguments), call.dtype))
    if not call.form.order:  # XLA may skip a conversion to 16 bits and back, but gradients count on a rounded output.
        values = [node("stored", value, value=call.dtype) for value in values]
    function = python_function(values, dialect, compute, [node("space"), *call.form.leaves])
    found = function(jnp.zeros(space, compute), *(x.astype(compute) for x in operands))
    return [_summed(jnp.broadcast_to(y, space), shape).astype(dtype) for y, (shape, dtype) in zip(found, call.results)]


def _summed(whole: Any, shape: tuple[int, ...]) -> Any:
    axes = [axis for axis, size in enumerate(shape) if size != whole.shape[axis]]
    return whole.sum(axes, keepdims=True) if axes else whole
