"""Symbolic tensors: strided views of buffers that do not exist yet."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.kernel import Access, Shape, dense_strides, reach

MAX_RANK = 32
MAX_ELEMENTS = 2**48


class Spec(NamedTuple):
    shape: Shape
    dtype: str
    device: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * dtypes.ITEMSIZE[self.dtype]


def checked_shape(sizes: Sequence[int]) -> Shape:
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise OpregError(f"the shape {shape} has a negative size")
    if len(shape) > MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise OpregError(f"the shape {shape[:40]} is too large; the limits are {MAX_RANK} axes and 2**48 elements")
    return shape


@dataclass(frozen=True, eq=False)
class Tensor:
    """A view of buffer number `buffer`, which has `capacity` elements. No view reaches outside its buffer.

    `value` is set where the contents are known while planning, as for inputs that decide a shape.
    """

    buffer: int
    capacity: int
    dtype: str
    device: int
    shape: Shape
    strides: Shape
    offset: int = 0
    value: np.ndarray[Any, Any] | None = None

    def __post_init__(self) -> None:
        # Generated code trusts its strides, so this check is what keeps it inside its arrays.
        assert len(self.shape) == len(self.strides)
        if min((self.offset, *self.shape, *self.strides)) < 0 or reach(self.shape, self.access) > self.capacity:
            raise OpregError(f"a view of shape {self.shape} does not fit a tensor of {self.capacity} elements")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def access(self) -> Access:
        return Access(self.offset, self.strides)

    @property
    def is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, dense_strides(self.shape))
        return not self.size or all(size == 1 or stride == dense for size, stride, dense in steps)

    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Tensor:
        """Any view of the same buffer, such as sliding windows. `offset` is from this view's first element."""
        return Tensor(
            self.buffer, self.capacity, self.dtype, self.device, tuple(shape), tuple(strides), self.offset + offset
        )

    def reshape(self, *shape: int) -> Tensor:
        """Of a dense view, or of any view if only axes of size 1 come and go."""
        if math.prod(shape) != self.size:
            raise OpregError(f"cannot view shape {self.shape} as {shape}")
        if self.is_dense:
            return self.strided(shape, dense_strides(shape))
        if [size for size in shape if size != 1] != [size for size in self.shape if size != 1]:
            raise OpregError(f"cannot view the strided shape {self.shape} as {shape}")
        strides = (stride for size, stride in zip(self.shape, self.strides) if size != 1)
        return self.strided(shape, [1 if size == 1 else next(strides) for size in shape])

    def transpose(self, *axes: int) -> Tensor:
        return self.strided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    @property
    def T(self) -> Tensor:
        """With the last two axes swapped."""
        return self.transpose(*range(self.ndim - 2), self.ndim - 1, self.ndim - 2)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> Tensor:
        if length and not 0 <= start <= start + (length - 1) * step < self.shape[axis]:
            raise OpregError(f"{length} elements from {start} do not fit axis {axis} of shape {self.shape}")
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        return self.strided(shape, strides, start * self.strides[axis])

    def broadcast_to(self, shape: Shape) -> Tensor:
        if shape == self.shape:
            return self
        padding = len(shape) - self.ndim
        own = list(zip((1,) * padding + self.shape, (0,) * padding + self.strides))
        if padding < 0 or any(size not in (1, full) for (size, _), full in zip(own, shape)):
            raise OpregError(f"cannot broadcast shape {self.shape} to {shape}")
        return self.strided(shape, [stride if size == full else 0 for (size, stride), full in zip(own, shape)])
