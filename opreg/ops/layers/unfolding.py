"""Convolutions whose pads, strides or dilations are so large that no tap would read most of a padded copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.layers.windows import Axis, Window

Line = tuple[int, int, int]  # start, length, step


class Unfolding:
    """A sparse axis is laid out anew, tap by tap, with an element for each output. `window` slides over the result."""

    def __init__(self, given: Window) -> None:
        sparse = [(index, axis) for index, axis in enumerate(given.axes, given.first) if _is_sparse(axis)]
        # Those that shrink go first, so that nothing between is larger than both ends.
        self._sparse = sorted(sparse, key=lambda each: _unfolded(each[1]).size > each[1].size)
        self.window = replace(given, axes=tuple(_unfolded(axis) if _is_sparse(axis) else axis for axis in given.axes))

    def unfolded(self, b: Builder, x: Tensor) -> Tensor:
        for index, axis in self._sparse:
            result = _zeros(b, x, index, _unfolded(axis).size)
            for in_image, in_unfolded in _lines(axis):
                b.write((result.narrow(index, *in_unfolded), b.load(x.narrow(index, *in_image))))
            x = result
        return x

    def added_back(self, b: Builder, dx: Tensor) -> Tensor:
        """The transpose of `unfolded`."""
        for index, axis in reversed(self._sparse):
            total = _zeros(b, dx, index, axis.size)
            for in_image, in_unfolded in _lines(axis):
                target = total.narrow(index, *in_image)
                b.write((target, b.load(target) + b.load(dx.narrow(index, *in_unfolded))))
            dx = total
        return dx


def without_border(given: Window) -> tuple[Window, Window]:
    """The windows that come near the image, and one that pads their outputs to all. A thin border stays."""
    inner, border = [], []
    for axis in given.axes:
        first = min(max(axis.head - axis.span + axis.stride, 0), axis.head) // axis.stride
        first = min(first, axis.output - 1)
        count = max(min(-(-(axis.head + axis.size) // axis.stride), axis.output) - first, 1)
        if 2 * count >= axis.output:
            first, count = 0, axis.output
        inner.append(axis._replace(head=axis.head - first * axis.stride, output=count))
        border.append(Axis(count, 1, 1, 1, first, axis.output))
    return replace(given, axes=tuple(inner)), replace(given, axes=tuple(border))


def _is_sparse(axis: Axis) -> bool:
    return axis.padded > 2 * max(axis.size, axis.kernel * axis.output)


def _unfolded(axis: Axis) -> Axis:
    return Axis(axis.kernel * axis.output, axis.kernel, 1, axis.output, 0, axis.output)


def _zeros(b: Builder, like: Tensor, index: int, size: int) -> Tensor:
    return b.filled((*like.shape[:index], size, *like.shape[index + 1 :]), like.dtype, b.scalar(0))


def _lines(axis: Axis) -> Iterator[tuple[Line, Line]]:
    """What each tap reads of the image, and where that goes; or each window, if there are fewer of those."""
    taps, windows = (axis.kernel, axis.dilation, axis.output), (axis.output, axis.stride, 1)
    (count, gap, unfolded_gap), (length, step, unfolded_step) = sorted([taps, windows])
    for number in range(count):
        origin = number * gap - axis.head
        first, stop = max(-(origin // step), 0), min(-((origin - axis.size) // step), length)
        if first < stop:
            start = number * unfolded_gap + first * unfolded_step
            yield (origin + first * step, stop - first, step), (start, stop - first, unfolded_step)
