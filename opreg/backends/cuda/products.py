"""Products of strided views as cuBLAS calls. A transpose or a gap between rows is an argument, and costs no copy."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from opreg.backends.cuda.driver import Gemm, Gpu, Matrices, address
from opreg.errors import OpregError
from opreg.ir.backend import Array, Call
from opreg.ir.kernel import Access, collapse, dense_strides

_LARGEST = 2**31 - 1  # cuBLAS counts in ints.
_FIRST_WITH_BFLOAT16 = 80


class Products(NamedTuple):
    gpu: Gpu
    empty: Callable[..., Array]
    convert: Callable[[Array, Array], None]  # into a view from a view

    def bind(self, a: Array, b: Array, out: Array) -> Call:
        if max(*a.shape, *b.shape) > _LARGEST:
            raise OpregError(f"cannot multiply {a.shape} by {b.shape} on a GPU: cuBLAS takes sizes below 2**31")
        is_unknown = a.dtype.name == "bfloat16" and self.gpu.capability < _FIRST_WITH_BFLOAT16
        if is_unknown or None in map(_layout, (a, b, out)):
            return partial(self._through_copies, a, b, out, "float32" if is_unknown else a.dtype.name)
        return partial(self.gpu.multiply, _calls(a, b, out), os.environ.get("CUPY_TF32", "0") not in ("", "0"))

    def _through_copies(self, a: Array, b: Array, out: Array, dtype: str) -> None:
        """The room is taken for each run, on the stream that uses it."""
        a, b = (x if _layout(x) and x.dtype.name == dtype else self._dense(x, dtype) for x in (a, b))
        result = out if _layout(out) else self.empty(out.shape, out.dtype.name)
        self.bind(a, b, result)()
        if result is not out:
            self.convert(out, result)

    def _dense(self, x: Array, dtype: str) -> Array:
        """A matrix that the batch repeats is copied once."""
        shape = (*(size if stride else 1 for size, stride in zip(x.shape[:-2], x.strides)), *x.shape[-2:])
        copy = self.empty(shape, dtype)
        self.convert(copy, self.gpu.view(x, x.dtype, shape, 0, x.strides))
        strides = [
            step * copy.itemsize * (own == size) for step, own, size in zip(dense_strides(shape), shape, x.shape)
        ]
        return self.gpu.view(copy, copy.dtype, x.shape, 0, tuple(strides))


def _layout(x: Array) -> tuple[bool, int] | None:
    """Whether the matrices are stored by columns, and the distance between rows, or columns. None if by neither."""
    sizes, strides = x.shape[-2:], [stride // x.itemsize for stride in x.strides[-2:]]
    for by_columns, order in ((False, 1), (True, -1)):
        (lines, length), (gap, step) = sizes[::order], strides[::order]
        gap = gap if lines > 1 else length
        if (step == 1 or length == 1) and length <= gap <= _LARGEST:
            return by_columns, gap
    return None


def _calls(a: Array, b: Array, out: Array) -> list[Gemm]:
    """cuBLAS stores by columns, so a result stored by rows is made as its transpose, b' a'. It batches one axis."""
    layouts = {id(x): _layout(x) or (False, 0) for x in (a, b, out)}
    by_columns = layouts[id(out)][0]
    operands, sizes = ((a, b, out), out.shape[-2:]) if by_columns else ((b, a, out), out.shape[:-3:-1])
    batch, accesses = collapse(out.shape[:-2], [Access(0, x.strides[:-2]) for x in operands])
    longest = batch.index(max(batch))
    calls = []
    for place in itertools.product(*(range(1 if axis == longest else size) for axis, size in enumerate(batch))):
        stacks = [
            Matrices(
                address(x) + sum(map(operator.mul, place, access.strides)),
                x.dtype.name,
                layouts[id(x)][0] != by_columns,
                layouts[id(x)][1],
                access.strides[longest] // x.itemsize,
            )
            for x, access in zip(operands, accesses)
        ]
        calls.append(Gemm(stacks, (*sizes, a.shape[-1]), batch[longest]))
    return calls
