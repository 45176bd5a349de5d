"""The activations that combine slices of one axis. JAX takes the slices, which is what its rules are for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.schema.layouts import channel_axis, normalize_axis

Operators = Callable[[str], Callable[..., Any]]


def _glu(x: Any, operators: Operators, dim: int) -> Any:
    axis = normalize_axis(dim, x.ndim, "dim")
    if x.shape[axis] % 2:
        raise OpregError(f"X must have an even size along dim {dim}, found shape {x.shape}")
    value, gate = jnp.split(x.astype(dtypes.compute_type(x.dtype.name)), 2, axis)
    return (value * operators("Sigmoid")(gate)).astype(x.dtype)


def _crelu(x: Any, operators: Operators, axis: int) -> Any:
    return operators("Relu")(jnp.concatenate([x, -x], channel_axis(axis, x.ndim)))


def _maxout(x: Any, operators: Operators, pool_size: int, axis: int) -> Any:
    """The first of a pool's largest gets all the gradient."""
    axis = channel_axis(axis, x.ndim)
    if x.shape[axis] % pool_size:
        raise OpregError(
            f"the size of X along axis {axis} must be a multiple of pool_size {pool_size}, found {x.shape}"
        )
    pools = x.reshape(*x.shape[:axis], x.shape[axis] // pool_size, pool_size, *x.shape[axis + 1 :])
    return jnp.take_along_axis(pools, pools.argmax(axis + 1, keepdims=True), axis + 1).squeeze(axis + 1)


GATED: dict[str, Callable[..., Any]] = {"Glu": _glu, "CRelu": _crelu, "Maxout": _maxout}
