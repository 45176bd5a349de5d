"""Sums of products that a back end generates code for: matrix products and convolutions, and what follows them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opreg.ir.kernel import CONTIGUOUS, Access, Launch, Shape, reach
from opreg.ir.work import Work

MAX_AXES = 4  # of the batch, and of the rows


@dataclass(frozen=True, eq=False)
class Contraction(Work):
    """sum[batch, row, column] is the float32 sum over `depth` of left * right, in an order that `depth` alone decides.

    `left` has the axes (*batch, *rows, *depth, column), so it may be sliding windows. Its stride along the columns is
    0, or 1 where each column is a depthwise convolution. `right` has the axes (*batch, all of depth, column). If
    `panel` is set, it is packed: its columns come in panels of that many, each a dense matrix, the last one padded.

    The sums are never stored. They are the first read of `finish`, whose last axis is the columns, and whose others
    count through the batch and the rows. The operands are left, right, and the rest of `finish`'s.
    """

    batch: Shape
    rows: Shape
    depth: Shape
    left: Access
    right: Access
    finish: Launch
    panel: int = 0
    kind, is_native = "product", True

    @property
    def columns(self) -> int:
        return self.finish.shape[-1]

    @property
    def left_shape(self) -> Shape:
        return (*self.batch, *self.rows, *self.depth, self.columns)

    @property
    def right_shape(self) -> Shape:
        return (*self.batch, math.prod(self.depth), self.columns)

    @property
    def products(self) -> int:
        return self.finish.size * math.prod(self.depth)

    @property
    def flops(self) -> int:
        return 2 * self.products + self.finish.flops

    @property
    def reach(self) -> list[int]:
        right = reach(self.right_shape, self.right)
        if self.panel:
            one = -(-self.columns // self.panel) * self.panel * math.prod(self.depth)
            right = reach((*self.batch, one), Access(self.right.offset, (*self.right.strides[:-2], 1)))
        return [reach(self.left_shape, self.left), right, *self.finish.reach[1:]]

    def extent(self, operand: int) -> int:
        if operand > 1:
            return self.finish.extent(operand - 1)
        shape, access = (self.right_shape, self.right) if operand else (self.left_shape, self.left)
        return math.prod(size for size, stride in zip(shape, access.strides) if stride)

    def bind(self, backends: Callable[[int], Any], device: int, arrays: Sequence[Any]) -> Callable[[], object]:
        backend = backends(device)
        if backend.panel:
            return super().bind(backends, device, arrays)
        # What it means, for the reference back end.
        left = backend.view(arrays[0], "float32", self.left_shape, self.left)
        right = backend.view(arrays[1], "float32", self.right_shape, self.right)
        sums = backend.empty((*self.batch, *self.rows, self.columns), "float32")
        finish = self.finish.bind(backends, device, [sums, *arrays[2:]])

        def run() -> None:
            factors = right.reshape(*self.batch, *(1,) * len(self.rows), *self.depth, self.columns)
            depth = list(range(len(self.depth) + 1))
            np.einsum(left, [..., *depth], factors, [..., *depth], [..., depth[-1]], out=sums)
            finish()

        return run

    def __str__(self) -> str:
        sizes = f"{list(self.batch)} of {list(self.rows)} x {list(self.depth)} x {self.columns}"
        notes = ", depthwise" * self.left.strides[-1] + ", packed" * bool(self.panel)
        return f"{sizes}{notes}, then {self.finish}"

    def verify(self, operands: Sequence[Any], device: int) -> None:
        finish, kernel = self.finish, self.finish.kernel
        assert {(spec.dtype, spec.device) for spec in operands[:2]} == {("float32", device)}, f"wrong factors: {self}"
        assert max(len(self.batch), len(self.rows)) <= MAX_AXES and self.left.strides[-1] <= 1, f"wrong axes: {self}"
        assert math.prod(finish.shape[:-1]) == math.prod(self.batch + self.rows), f"it finishes other rows: {self}"
        assert kernel.reads[0] == ("float32", CONTIGUOUS), f"it does not finish its sums: {self}"
        assert not kernel.reduces and not kernel.by_rows, f"a tile is not enough to finish it: {self}"
        finish.verify([operands[0], *operands[2:]], device)


@dataclass(frozen=True, eq=False)
class Repair(Work):
    """A product that replaces what a quicker method has stored, for those matrices of its batch that are in doubt.

    The operands are left, right, a float32 for each matrix, and the result. A matrix is left as it is if its number
    is below `limit`, which a NaN is not. The cost is that of the usual run, which repairs nothing.
    """

    product: Contraction
    limit: float
    kind, is_native = "repair", True

    @property
    def reach(self) -> list[int]:
        left, right, out = self.product.reach
        return [left, right, math.prod(self.product.batch), out]

    def extent(self, operand: int) -> int:
        return math.prod(self.product.batch) if operand == 2 else 0

    def __str__(self) -> str:
        return f"unless below {self.limit:g}: {self.product}"

    def verify(self, operands: Sequence[Any], device: int) -> None:
        left, right, doubts, out = operands
        assert (doubts.dtype, doubts.device) == ("float32", device), f"wrong doubts: {self}"
        self.product.verify([left, right, out], device)
