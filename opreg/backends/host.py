"""Host memory and the BLAS, which the reference and the compiled CPU back end share."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from contextvars import copy_context
from functools import partial
from itertools import accumulate

import numpy as np

from opreg.backends import backend_for
from opreg.backends.threads import share_limit_with_blas
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.backend import Array, Backend, Call
from opreg.ir.kernel import Access, Shape

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_pointer_at = ctypes.c_size_t.from_address
_DATA_FIELD = object.__basicsize__


def address(array: Array) -> int:
    """Of a NumPy array's data. NumPy's C ABI fixes where that pointer lies; `array.ctypes` takes five times as long."""
    return _pointer_at(id(array) + _DATA_FIELD).value


class HostBackend(Backend):
    def empty(self, shape: Shape, dtype: str) -> Array:
        size = math.prod(shape) * dtypes.ITEMSIZE[dtype]
        # NumPy asks the system for huge pages from 4 MB up; starting on one lets all of the array use them.
        alignment = _HUGE_PAGE if size >= 16 * _HUGE_PAGE else ALIGNMENT
        try:
            memory = np.empty(size + alignment, np.uint8)
            return np.ndarray(shape, dtypes.numpy_dtype(dtype), memory, -address(memory) % alignment)
        except (MemoryError, ValueError):
            raise OpregError(f"not enough memory for a {dtype} tensor of shape {shape} ({size:,} bytes)") from None

    def empties(self, specs: Sequence[tuple[Shape, str]]) -> list[Array]:
        """From one allocation, so that even small ones lie on huge pages, which take fewer faults and look-ups."""
        sizes = [-(-math.prod(shape) * dtypes.ITEMSIZE[dtype] // ALIGNMENT) * ALIGNMENT for shape, dtype in specs]
        if sum(sizes) < 2 * _HUGE_PAGE or len(specs) == 1:
            return super().empties(specs)
        memory, starts = self.empty((sum(sizes),), "uint8"), accumulate(sizes, initial=0)
        return [np.ndarray(shape, dtypes.numpy_dtype(dtype), memory, at) for (shape, dtype), at in zip(specs, starts)]

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source if isinstance(source, np.ndarray) else backend_for(source.device.id).to_host(source)

    def to_host(self, array: Array) -> Array:
        return array

    def view(self, array: Array, dtype: str, shape: Shape, access: Access) -> Array:
        if 0 in shape:
            return np.empty(shape, dtypes.numpy_dtype(dtype))
        width = dtypes.ITEMSIZE[dtype]
        memory = array.reshape(-1).view(np.uint8)
        strides = [stride * width for stride in access.strides]
        return np.ndarray(shape, dtypes.numpy_dtype(dtype), memory, access.offset * width, strides)

    def matmul(self, a: Array, b: Array, out: Array) -> Call:
        share_limit_with_blas()
        # A NaN is a result here, as in every kernel, and no cause for a warning. A context costs less than errstate.
        with np.errstate(all="ignore"):
            quietly = copy_context().run
        # The method skips matmul's dispatch, which is felt on small products.
        if out.ndim == 2 and out.flags.c_contiguous and a.flags.forc and b.flags.forc and out.size < 1 << 14:
            return partial(quietly, a.dot, b, out)
        return partial(quietly, np.matmul, a, b, out)
