"""Resampling, one axis after another. Each output element is a weighted sum of a few input elements, its taps."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import node, select
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder
from opreg.ops.indexing import add_at, take
from opreg.ops.linear import linear_gradients
from opreg.ops.ranges import around
from opreg.ops.windows import check_output_shape
from opreg.registry import Signature, lowering
from opreg.schema.layouts import normalize_axes

Array = np.ndarray[Any, Any]
MAX_LENGTH = 1 << 24  # An axis's taps are tabulated while planning.
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_CAFFE2: dict[str, Any] = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}

linear_gradients("Resize", "ResizeNearest")


class _Taps(NamedTuple):
    axis: int
    indices: Array  # (taps, outputs)
    weights: Array | None


def _coordinates(args: Mapping[str, Any], size: int, length: int, scale: Any) -> Array:
    """Where each output element lies in the input. `scale` is `None` if the length was given."""
    mode, places = args["coordinate_transformation_mode"], np.arange(length, dtype=np.float64)
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and length == 1):
        return places * (size - 1) / max(length - 1, 1)
    half = 0 if mode == "asymmetric" else 0.5
    if scale is None:
        return (places + half) * size / max(length, 1) - half
    at = (places + half) / float(scale)
    if args["mode"] == "nearest":  # In float32, 11 / 1.1 is 10, as it was meant to be.
        at = at.astype(scale.dtype).astype(np.float64)
    return at - half + ((size - length / float(scale)) / 2 if mode == "half_pixel_symmetric" else 0)


def _taps(args: Mapping[str, Any], axis: int, size: int, length: int, scale: Any) -> _Taps:
    if length > MAX_LENGTH or (length and not size):
        raise OpregError(f"cannot resize axis {axis} from {size:,} to {length:,}; the limit is {MAX_LENGTH:,}")
    at, last = _coordinates(args, size, length, scale), max(size - 1, 0)
    if args["mode"] == "nearest":
        return _Taps(axis, _ROUNDINGS[args["nearest_mode"]](at).clip(0, last)[None].astype(np.int64), None)
    places = np.floor(at) + np.array([0, 1] if args["mode"] == "linear" else [-1, 0, 1, 2])[:, None]
    d, a = abs(places - at), args["cubic_coeff_a"]
    cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
    weights = 1 - d if args["mode"] == "linear" else cubic
    if args["exclude_outside"]:
        weights[(places < 0) | (places > last)] = 0
        weights /= weights.sum(0)
    return _Taps(axis, places.clip(0, last).astype(np.int64), weights)


def _passes(op: Signature, x: Tensor, given: Tensor | None) -> list[_Taps]:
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
    for axis, number in sorted(zip(axes, target), reverse=True):  # The last axis is the slowest, so it goes first.
        size = x.shape[axis]
        # A scale multiplies in its own precision, as in Caffe2 and onnxruntime.
        length, scale = (int(number), None) if are_sizes else (math.floor(number * size), number)
        if length != size or (size and scale not in (None, 1)):
            passes.append(_taps(args, axis, size, length, scale))
    return passes


def _resized(shape: Shape, *passes: _Taps) -> Shape:
    lengths = {taps.axis: taps.indices.shape[1] for taps in passes}
    return checked_shape([lengths.get(axis, size) for axis, size in enumerate(shape)])


def _weighted(b: Builder, x: Tensor, weights: Array) -> Tensor:
    """Of a tensor with the axes (before, taps, outputs, after). A tap of no weight passes on no NaN."""
    weight = b.load(b.constant(weights[..., None].astype(dtypes.compute_type(x.dtype))))
    return b.map(select(node("eq", weight, 0), 0, weight * b.load(x)), dtypes.compute_type(x.dtype))


@lowering("Resize", "ResizeNearest")
def resize(b: Builder, op: Signature, x: Tensor, target: Tensor | None = None) -> Tensor:
    if op.args.get("mode", "nearest") != "nearest" and x.dtype not in dtypes.FLOATS:
        raise OpregError(f"the mode {op.args['mode']} needs floating-point data, found {x.dtype}")
    y = x
    for taps in _passes(op, x, target):
        picked = take(b, around(y, taps.axis), 1, b.constant(taps.indices))
        if taps.weights is not None:
            terms = _weighted(b, picked, taps.weights)
            picked = b.map(reduce(operator.add, (b.load(terms.narrow(1, tap, 1)) for tap in range(terms.shape[1]))))
        y = picked.reshape(*_resized(y.shape, taps))
    return b.converted(y, x.dtype)


@lowering("ResizeGradient", "ResizeNearestGradient")
def resize_gradient(b: Builder, op: Signature, dy: Tensor, x: Tensor, target: Tensor | None = None) -> Tensor:
    passes = _passes(op, x, target)
    check_output_shape("dY", dy, _resized(x.shape, *passes))
    while passes:
        taps = passes.pop()
        if taps.weights is not None:
            before, length, after = around(dy, taps.axis).shape
            dy = _weighted(b, dy.reshape(before, 1, length, after), taps.weights)
        dy = add_at(b, dy, _resized(x.shape, *passes), taps.axis, b.constant(taps.indices))
    return b.converted(dy, x.dtype)
