"""Operators that take a regular part of a tensor, or repeat it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.errors import OpregError
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.linear import linear_gradients
from opreg.ops.tensors.indexing import take
from opreg.ops.tensors.ranges import progression
from opreg.ops.tensors.shapes import around_channels, sizes_in
from opreg.registry import Signature, lowering
from opreg.schema.layouts import normalize_axes, normalize_axis

linear_gradients("Slice", "Expand", "Tile", "ChannelShuffle")


def numpy_range(size: int, start: int, stop: int, step: int) -> range:
    """Going backwards, ONNX holds a start before the axis at 0, where Python takes nothing."""
    return range(size)[max(start, -size) : stop : step]


def _caffe2_range(size: int, start: int, stop: int, step: int) -> range:
    first, last = (min(bound + size + 1 if bound < 0 else bound, size) for bound in (start, stop))
    if step < 0 or (size and not 0 <= first <= last):
        raise OpregError(f"cannot go from {start} to {stop} in steps of {step} along an axis of size {size}")
    return range(size)[first:last:step]


def _ranges(op: Signature, x: Tensor, given: Sequence[Tensor]) -> dict[int, range]:
    """What is taken from each axis."""
    lists = {name: list(op.args[name]) for name in ("starts", "ends", "steps")}
    for name, tensor in zip(lists, given):
        if lists[name]:
            raise OpregError(f"give {name} as an argument or as an input, not both")
        lists[name] = sizes_in(tensor, name)
    starts, ends, steps = lists.values()
    axes, steps = normalize_axes(op.args["axes"] or range(len(starts)), x.ndim), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise OpregError(f"starts, ends, axes and steps must be equally long, and no step may be 0; found {lists}")
    taken = numpy_range if op.args["as_numpy"] else _caffe2_range
    return {axis: taken(x.shape[axis], *bounds) for axis, *bounds in zip(axes, starts, ends, steps)}


def _part(x: Tensor, ranges: dict[int, range]) -> Tensor:
    """A view of the elements, in their own order: no stride is negative."""
    for axis, taken in ranges.items():
        step = abs(taken.step) if len(taken) > 1 else 1
        x = x.narrow(axis, min(taken[0], taken[-1]) if taken else 0, len(taken), step)
    return x


def _flipped(b: Builder, x: Tensor, ranges: dict[int, range]) -> Tensor:
    for axis, taken in ranges.items():
        if taken.step < 0:
            x = take(b, x if x.is_dense else b.copy(x), axis, progression(b, -1, -1, len(taken), "int64"))
    return x


@lowering("Slice")
def slice_(b: Builder, op: Signature, x: Tensor, *bounds: Tensor) -> Tensor:
    ranges = _ranges(op, x, bounds)
    return _flipped(b, _part(x, ranges), ranges)


@lowering("SliceGradient")
def slice_gradient(b: Builder, op: Signature, x: Tensor, dy: Tensor, *bounds: Tensor) -> Tensor:
    ranges, dx = _ranges(op, x, bounds), b.filled(x.shape, x.dtype, 0)
    target = _part(dx, ranges)
    check_output_shape("dY", dy, target.shape)
    b.write((target, b.load(_flipped(b, dy, ranges))))
    return dx


def _expanded(x: Tensor, given: Tensor) -> Shape:
    """Caffe2's -1 keeps a size, as 1 does."""
    sizes = checked_shape([1 if size == -1 else size for size in sizes_in(given, "shape")])
    try:
        return checked_shape(np.broadcast_shapes(x.shape, sizes))
    except ValueError:
        raise OpregError(f"X {x.shape} does not broadcast with the shape {sizes}") from None


@lowering("Expand")
def expand(b: Builder, op: Signature, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(_expanded(x, shape))


@lowering("ExpandGradient")
def expand_gradient(b: Builder, op: Signature, dy: Tensor, x: Tensor, shape: Tensor) -> Tensor:
    check_output_shape("dY", dy, _expanded(x, shape))
    return b.filled(x.shape, dy.dtype, b.load(dy), reduce="sum")


def _copies(op: Signature, x: Tensor, tiles: Tensor | None = None, axis: Tensor | None = None) -> Shape:
    """How many lie along each axis."""
    counts, chosen = (
        given.value.ravel().tolist() if given and given.value is not None else [op.args[name]]
        for name, given in (("tiles", tiles), ("axis", axis))
    )
    if len(chosen) != 1 or (len(counts) != 1 and (axis or len(counts) != x.ndim)):
        raise OpregError(f"axis must have one element, and tiles one, or one for each of the {x.ndim} axes")
    if len(counts) == 1:
        counts = [counts[0] if each == normalize_axis(chosen[0], x.ndim) else 1 for each in range(x.ndim)]
    return checked_shape(counts)


def _interleaved(counts: Sequence[int], sizes: Sequence[int]) -> list[int]:
    return [number for pair in zip(counts, sizes) for number in pair]


@lowering("Tile")
def tile(b: Builder, op: Signature, x: Tensor, *given: Tensor) -> Tensor:
    counts = _copies(op, x, *given)
    copies = x.strided(_interleaved(counts, x.shape), _interleaved([0] * x.ndim, x.strides))
    return b.copy(copies).reshape(*(count * size for count, size in zip(counts, x.shape)))


@lowering("TileGradient")
def tile_gradient(b: Builder, op: Signature, dy: Tensor, *given: Tensor) -> Tensor:
    counts = _copies(op, dy, *given)
    if any(not count or size % count for count, size in zip(counts, dy.shape)):
        raise OpregError(f"dY {dy.shape} does not fall into {counts} copies, at least one along each axis")
    shape = [size // count for count, size in zip(counts, dy.shape)]
    copies = b.load(dy.reshape(*_interleaved(counts, shape)))
    return b.filled(_interleaved([1] * dy.ndim, shape), dy.dtype, copies, reduce="sum").reshape(*shape)


@lowering("ChannelShuffle", "ChannelShuffleGradient")
def channel_shuffle(b: Builder, op: Signature, x: Tensor) -> Tensor:
    groups, data = op.args["group"], around_channels(op, x)
    before, channels, after = data.shape
    if channels % groups:
        raise OpregError(f"X {x.shape} has {channels} channels, which group={groups} does not divide")
    split = (channels // groups, groups) if op.schema.gradient_of else (groups, channels // groups)
    return b.copy(data.reshape(before, *split, after).transpose(0, 2, 1, 3)).reshape(*x.shape)
