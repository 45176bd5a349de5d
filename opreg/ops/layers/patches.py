"""A convolution's patches as matrices, in parts of bounded size. Conv, its gradient and ConvTranspose share them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.ir.kernel import Access, Shape, collapse, evenly
from opreg.ir.tensor import Spec, Tensor
from opreg.ops.builder import Builder
from opreg.ops.layers.unfolding import Unfolding, without_border
from opreg.ops.layers.windows import Cut, Window, cut, in_memory_order, pieces

# How many elements of patches are gathered at a time. Where that would take more parts or steps than these, parts
# grow, up to the size of the images and the output together.
_CPU_SCRATCH, _GPU_SCRATCH = 1 << 19, 1 << 26
_MAX_PARTS, _MAX_STEPS = 128, 2048
# Each part passes over all the filters, so it should be several times their size.
_SCRATCH_PER_WEIGHT = 4

Parts = list[Sequence[Cut]]


class Convolution:
    """The views of one convolution. A place is an output position of one image.

    Matrices are (group, features, places). In memory the features come first in NCHW order and last in NHWC, so that
    gathering always copies whole lines.
    """

    def __init__(self, b: Builder, args: Mapping[str, Any], x: Spec | Tensor, w: Tensor, window: Window) -> None:
        self.b, self.groups, self.is_nchw = b, args["group"], args["order"] == "NCHW"
        self.rank, self.input_shape = len(window.axes), x.shape
        self.channel_axis = 1 if self.is_nchw else w.ndim - 1
        channels, depth, self.filters = x.shape[self.channel_axis], w.shape[self.channel_axis], w.shape[0]
        inner, self.border = without_border(window)
        self.unfolding = Unfolding(inner)
        self.window = self.unfolding.window
        self.compute = dtypes.compute_type(x.dtype)
        self.factor_type = self.compute if b.device == CPU else x.dtype  # Tensor cores take 16-bit factors.
        self.output_shape = self.window.resized(self._with_channels(x.shape[0], self.filters), self.border.output)
        self.inner_shape = self.window.resized(self.output_shape, self.window.output)
        self.is_depthwise = self.groups > 1 and self.filters == channels == self.groups
        self.features, self.places = depth * self.window.taps, math.prod(self.window.output)

    def _with_channels(self, images: int, channels: int) -> tuple[int, ...]:
        return tuple(channels if axis == self.channel_axis else 1 if axis else images for axis in range(self.rank + 2))

    def patches(self, x: Tensor) -> Tensor:
        return self.window.patches(self.window.pad(self.b, self.unfolding.unfolded(self.b, x), 0))

    def per_channel(self, vector: Tensor) -> Tensor:
        return vector.reshape(*self._with_channels(1, self.filters))

    def filter_matrices(self, w: Tensor) -> Tensor:
        dense = self.b.converted(w, self.factor_type) if w.is_dense else self.b.copy(w, self.factor_type)
        return dense.reshape(self.groups, self.filters // self.groups, w.size // self.filters)

    def at_taps(self, w: Tensor, box: Sequence[Cut]) -> Tensor:
        """The filters, cut as the taps of the patches are."""
        return cut(w, [(self.window.first + axis, start, length) for axis, start, length in box])

    def per_tap(self, w: Tensor) -> Tensor:
        """Depthwise filters, lined up with patches."""
        by_tap = w.reshape(self.filters, *self.window.kernel).transpose(*range(1, self.rank + 1), 0)
        return by_tap.reshape(*self.window.kernel, *self._with_channels(1, self.filters))

    def grouped(self, view: Tensor) -> Tensor:
        """Patches, or an output, with the axes (group, *features in the filters' order, image, *spatial)."""
        taps = view.ndim - self.rank - 2
        axes, channel = list(zip(view.shape, view.strides)), taps + self.channel_axis
        size, stride = axes.pop(channel)
        depth = size // self.groups
        features = [(depth, stride), *axes[:taps]] if self.is_nchw else [*axes[:taps], (depth, stride)]
        shape, strides = zip((self.groups, depth * stride), *features, *axes[taps:])
        return view.strided(shape, strides)

    def taps_first(self, grouped: Tensor) -> Tensor:
        """Grouped patches with the axes (*kernel, group, channel, image, *spatial)."""
        taps = range(1 + self.is_nchw, 1 + self.is_nchw + self.rank)
        return grouped.transpose(*taps, *(axis for axis in range(grouped.ndim) if axis not in taps))

    def new_like(self, grouped: Tensor, dtype: str = "") -> Tensor:
        """A tensor with the axes of a grouped view, laid out so that `matrices` can join them."""
        if self.is_nchw:
            return self.b.new(grouped.shape, dtype or self.compute)
        split = grouped.ndim - self.rank - 1
        memory = self.b.new((*grouped.shape[split:], *grouped.shape[:split]), dtype or self.compute)
        return memory.transpose(*range(self.rank + 1, grouped.ndim), *range(self.rank + 1))

    def matrices(self, grouped: Tensor) -> Tensor | None:
        """`None` if the features or the places cannot be joined, or the BLAS could not take the result as it is."""
        split = grouped.ndim - self.rank - 1
        features, places = _joined(grouped, slice(1, split)), _joined(grouped, slice(split, None))
        if features is None or places is None or grouped.dtype not in (self.compute, self.factor_type):
            return None
        (inner, step), (outer, leading) = (places, features) if self.is_nchw else (features, places)
        if step != 1 or (outer > 1 and leading < inner):
            return None
        shape, strides = zip((grouped.shape[0], grouped.strides[0]), features, places)
        return grouped.strided(shape, strides)

    def gathered(self, grouped: Tensor) -> Tensor:
        """A grouped view as matrices, by way of a copy if need be."""
        if found := self.matrices(grouped):
            return found
        copy = self.new_like(grouped, self.factor_type)
        target, source = in_memory_order([copy, grouped])
        self.b.write((target, self.b.load(source)))
        return self.gathered(copy)

    def multiply(self, left: Tensor, right: Tensor, grouped: Tensor) -> None:
        """Into a view from `new_like`, or one of its parts."""
        out = self.gathered(grouped)
        if out.strides[-1] != 1:  # The BLAS writes rows.
            left, right, out = right.T, left.T, out.T
        self.b.matmul(left, right, out)

    def parts(self, scatters: bool = False) -> tuple[Parts, Parts]:
        """Runs of places, whose axes count from a view's end, and boxes of taps. A run's patches in a box fit.

        Adding patches back takes a step for each tap of each run, so where it `scatters`, runs are best kept long.
        """
        places, kernel = (self.inner_shape[0], *self.window.output), self.window.kernel
        per_place = self.groups * self.features
        usual = _CPU_SCRATCH if self.b.device == CPU else _GPU_SCRATCH
        usual = max(usual, _SCRATCH_PER_WEIGHT * self.filters * self.features)
        largest = max(usual, math.prod(self.input_shape) + math.prod(self.inner_shape))

        def steps(run: Shape, box: Shape) -> int:
            count = math.prod(-(-size // length) for size, length in zip((*places, *kernel), (*run, *box)))
            return count * self.window.scatter_passes((*box, *self.window.resized(self.inner_shape, run[1:])))

        most = max(min(_MAX_PARTS, _MAX_STEPS // steps(places, kernel)), 1) if scatters else _MAX_PARTS
        scratch = max(usual, -(-math.prod(places) * per_place // most))
        run, box = _block(places, min(scratch, largest) // per_place), kernel
        if scatters and scratch > largest:
            longer = _block(places, scratch // per_place)
            fewer = _block(kernel, largest * self.window.taps // (per_place * math.prod(longer)))
            run, box = min((run, box), (longer, fewer), key=lambda choice: steps(*choice))
        return _tiling(-len(places), places, run), _tiling(0, kernel, box)


def _block(sizes: Shape, room: int) -> Shape:
    """Of at most `room` elements, which follow one another."""
    return tuple(evenly(size, room // math.prod(sizes[axis + 1 :])) for axis, size in enumerate(sizes))


def _tiling(first: int, sizes: Shape, block: Shape) -> Parts:
    return list(itertools.product(*map(pieces, itertools.count(first), sizes, block)))


def _joined(view: Tensor, axes: slice) -> tuple[int, int] | None:
    """The size and stride of one axis that steps through all of these."""
    sizes, (access,) = collapse(view.shape[axes], [Access(0, view.strides[axes])])
    return (sizes[0], access.strides[0]) if len(sizes) == 1 else None
