"""Resampling, one axis after another. Each output element is a weighted sum of a few input elements, its taps."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.linear import linear_gradients
from opreg.ops.tensors.indexing import add_at, take
from opreg.ops.tensors.ranges import tabulated
from opreg.registry import Signature, lowering
from opreg.schema.layouts import normalize_axes

_ROUNDINGS: dict[str, Callable[[Node], Node]] = {
    "round_prefer_floor": lambda at: -node("floor", 0.5 - at),
    "round_prefer_ceil": lambda at: node("floor", at + 0.5),
    "floor": lambda at: node("floor", at),
    "ceil": lambda at: -node("floor", -at),
}
_OFFSETS = {"linear": (0, 1), "cubic": (-1, 0, 1, 2)}  # of the taps, from the element before the place
_CAFFE2: dict[str, Any] = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}

linear_gradients("Resize", "ResizeNearest")


class _Pass(NamedTuple):
    args: Mapping[str, Any]
    axis: int
    size: int
    length: int  # the new size
    scale: Any  # `None` if the length was given


def _coordinate(b: Builder, each: _Pass) -> Node:
    """Where the output element in each column lies in the input."""
    args, _, size, length, scale = each
    mode = args["coordinate_transformation_mode"]
    half, shift = 0 if mode == "asymmetric" else 0.5, 0.0
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and length == 1):
        half, factor, divisor, scale = 0, size - 1, float(max(length - 1, 1)), None
    elif scale is None:
        factor, divisor = size, max(length, 1)
    else:
        factor, divisor = 1, float(scale)
        shift = (size - length / divisor) / 2 if mode == "half_pixel_symmetric" else 0
    at = (node("column") + b.scalar(half)) * b.scalar(factor) / b.scalar(divisor)
    if scale is not None and args["mode"] == "nearest":  # In float32, 11 / 1.1 is 10, as it was meant to be.
        at = node("stored", at, value=scale.dtype.name)
    return at - b.scalar(half) + b.scalar(shift)


def _taps(b: Builder, each: _Pass, dtype: str) -> Iterator[tuple[Tensor, Tensor | None]]:
    """A tap's indices and weights, which each run works out anew. Only one tap's are in memory at a time."""
    args, at, last = each.args, _coordinate(b, each), b.scalar(max(each.size - 1, 0))
    before, index_type = node("floor", at), "int32" if each.size < 2**31 else "int64"

    def index(place: Node) -> tuple[str, Node]:
        return index_type, node("min", node("max", place, 0), last)

    if args["mode"] == "nearest":
        yield tabulated(b, each.length, index(_ROUNDINGS[args["nearest_mode"]](at)))[0], None
        return
    a, offsets = b.scalar(args["cubic_coeff_a"]), _OFFSETS[args["mode"]]

    def weight(place: Node) -> Node:
        d = abs(place - at)
        cubic = select(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * ((d - 2) * (d - 2)))
        value = 1 - d if args["mode"] == "linear" else cubic
        return select((place < 0) | (place > last), 0, value) if args["exclude_outside"] else value

    for offset in offsets:
        share = weight(place := before + b.scalar(offset))
        if args["exclude_outside"]:
            share /= reduce(operator.add, (weight(before + other) for other in offsets))
        indices, weights = tabulated(b, each.length, index(place), (dtypes.compute_type(dtype), share))
        yield indices, weights


def _passes(op: Signature, x: Tensor, given: Tensor | None) -> list[_Pass]:
    args, target = op.args, None if given is None or given.value is None else given.value.ravel()
    if "width_scale" in args:
        if x.ndim != 4:
            raise OpregError(f"X must have 4 axes, found shape {x.shape}")
        args = _CAFFE2 | {"axes": (2, 3) if args["order"] == "NCHW" else (1, 2)}
        target = np.array([op.args["height_scale"], op.args["width_scale"]], "f") if target is None else target
    assert target is not None
    if given and given.dtype in ("float16", "bfloat16"):  # They cannot count an axis.
        target = target.astype(np.float32)
    axes, are_sizes = normalize_axes(args["axes"] or range(x.ndim), x.ndim), target.dtype.kind in "iu"
    if len(target) != len(axes) or not ((target >= 0) if are_sizes else (target > 0) & (target < 2**31)).all():
        raise OpregError(f"expected a positive scale, or a size, for each of the axes {axes}; found {target.tolist()}")
    passes = []
    for axis, number in zip(axes, target):
        size = x.shape[axis]
        # A scale multiplies in its own precision, as in Caffe2 and onnxruntime.
        length, scale = (int(number), None) if are_sizes else (math.floor(number * size), number)
        if length and not size:
            raise OpregError(f"cannot resize axis {axis} from 0 to {length:,}: it has no element to take")
        if length != size or (size and scale not in (None, 1)):
            passes.append(_Pass(args, axis, size, length, scale))
    # Axes that shrink go first, so that nothing between is larger than both ends. Then the last, which is the slowest.
    return sorted(passes, key=lambda each: (each.length > each.size, -each.axis))


def _resized(shape: Shape, *passes: _Pass) -> Shape:
    lengths = {each.axis: each.length for each in passes}
    return checked_shape([lengths.get(axis, size) for axis, size in enumerate(shape)])


def _weighted(b: Builder, x: Tensor, axis: int, weights: Tensor) -> Node:
    """A tap of no weight passes on no NaN."""
    weight = b.load(weights.reshape(weights.size, *[1] * (x.ndim - 1 - axis)))
    return select(node("eq", weight, 0), 0, weight * b.load(x))


@lowering("Resize", "ResizeNearest")
def resize(b: Builder, op: Signature, x: Tensor, target: Tensor | None = None) -> Tensor:
    if op.args.get("mode", "nearest") != "nearest" and x.dtype not in dtypes.FLOATS:
        raise OpregError(f"the mode {op.args['mode']} needs floating-point data, found {x.dtype}")
    y, passes, compute = x, _passes(op, x, target), dtypes.compute_type(x.dtype)
    if 0 in (shape := _resized(x.shape, *passes)):
        return b.new(shape, x.dtype)
    for each in passes:
        source = y
        for number, (indices, weights) in enumerate(_taps(b, each, x.dtype)):
            picked = take(b, source, each.axis, indices)
            if weights is None:
                y = picked
            else:
                term = _weighted(b, picked, each.axis, weights)
                y = b.map(b.load(y) + term if number else term, compute)
    return b.converted(y, x.dtype)


@lowering("ResizeGradient", "ResizeNearestGradient")
def resize_gradient(b: Builder, op: Signature, dy: Tensor, x: Tensor, target: Tensor | None = None) -> Tensor:
    passes, dx = _passes(op, x, target), dy
    check_output_shape("dY", dy, _resized(x.shape, *passes))
    while passes:
        each, source = passes.pop(), dx
        for number, (indices, weights) in enumerate(_taps(b, each, dy.dtype)):
            terms = source if weights is None else b.map(_weighted(b, source, each.axis, weights), weights.dtype)
            share = add_at(b, terms, _resized(x.shape, *passes), each.axis, indices)
            dx = b.map(b.load(dx) + b.load(share)) if number else share
    return b.converted(dx, x.dtype)
