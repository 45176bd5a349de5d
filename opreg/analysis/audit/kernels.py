"""Someone else's kernel, called on NumPy's numbers, whichever framework it is written for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.checks.cases import Failed, Skipped
from opreg.checks.sweep import Array
from opreg.errors import OpregError, import_extra

FRAMEWORKS = ("numpy", "torch", "jax")


class Kernel:
    """It is given a vector of `dtype` for each of the first `data` inputs, and an array without axes for each other."""

    def __init__(self, function: Callable[..., Any], data: int, dtype: str, framework: str, device: str | None) -> None:
        if not callable(function):
            raise OpregError(f"the kernel must be a function, found {type(function).__name__}")
        if framework not in FRAMEWORKS:
            raise OpregError(f"the framework must be one of {', '.join(FRAMEWORKS)}; found {framework!r:.80}")
        if device is not None and framework != "torch":
            raise OpregError("only the framework torch takes a device")
        self._function, self._data, self._dtype, self._device = function, data, dtype, device or "cpu"
        self._library = np if framework == "numpy" else import_extra(framework, framework)
        self.has_gradients = framework != "numpy"
        self._run = getattr(self, f"_in_{framework}")
        try:
            if framework == "torch":
                self._library.empty(0, device=self._device)
        except Exception as error:
            raise OpregError(f"torch cannot use the device {device!r:.80}: {error}") from None

    def results(self, order: int, columns: Sequence[Array], seed: Array | None = None) -> list[Array]:
        """In float64: the value, or the gradient of each input for the output's `seed`."""
        wide = dtypes.compute_type(self._dtype)
        types = [self._dtype] * self._data + [wide] * (len(columns) - self._data)
        return self._run(
            [np.array(x, wide) for x in columns], types, seed.astype(wide) if order and seed is not None else None
        )

    def _checked(self, y: Any, like: Array) -> Any:
        if tuple(getattr(y, "shape", [None])) != like.shape or "float" not in str(y.dtype):
            found = f"{y.dtype} of shape {tuple(y.shape)}" if hasattr(y, "shape") else type(y).__name__
            raise Failed(f"the kernel must give floats of its input's shape, {like.shape}; found {found}")
        return y

    def _held(self, y: Any) -> Array:
        return np.asarray(y).astype(dtypes.numpy_dtype(self._dtype)).astype(np.float64)

    def _in_numpy(self, columns: Sequence[Array], types: Sequence[str], seed: Array | None) -> list[Array]:
        if seed is not None:
            raise Skipped("NumPy has no gradients")
        y = self._function(*(x.astype(dtypes.numpy_dtype(own)) for x, own in zip(columns, types)))
        return [self._held(self._checked(y, columns[0]))]

    def _in_torch(self, columns: Sequence[Array], types: Sequence[str], seed: Array | None) -> list[Array]:
        torch = self._library
        leaves = [torch.from_numpy(x).to(self._device, getattr(torch, own)) for x, own in zip(columns, types)]
        if seed is None:
            with torch.no_grad():
                return [self._held(torch.as_tensor(self._checked(self._function(*leaves), columns[0])).cpu().double())]
        with torch.enable_grad():
            try:  # The copies let it work in place.
                y = self._function(*(x.requires_grad_().clone() for x in leaves))
            except RuntimeError as error:
                raise Skipped(f"it does not run on tensors that want a gradient: {error}") from None
            if not getattr(y, "requires_grad", False):
                raise Skipped("its result has no gradient")
            grads = torch.autograd.grad(y, leaves, torch.from_numpy(seed).to(y), materialize_grads=True)
        return [each.detach().cpu().double().numpy() for each in grads]

    def _in_jax(self, columns: Sequence[Array], types: Sequence[str], seed: Array | None) -> list[Array]:
        jax = self._library
        with jax.enable_x64(self._dtype == "float64" or jax.config.jax_enable_x64):
            leaves = [jax.numpy.asarray(x.astype(dtypes.numpy_dtype(own))) for x, own in zip(columns, types)]
            if seed is None:
                return [self._held(self._checked(self._function(*leaves), columns[0]))]
            try:
                y, pull_back = jax.vjp(self._function, *leaves)
            except (TypeError, ValueError, NotImplementedError) as error:
                raise Skipped(f"JAX cannot differentiate it: {str(error).splitlines()[0]}") from None
            return [np.asarray(each).astype(np.float64) for each in pull_back(jax.numpy.asarray(seed, y.dtype))]
