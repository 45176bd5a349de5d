"""Joining tensors along an axis, and cutting them apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from opreg.backends import CPU
from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.tensors.shapes import sizes_in
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import normalize_axis


def _axis(op: Signature) -> int:
    return int(op.args["order"].index("C") if op.args["axis"] is None else op.args["axis"])


def _joined(op: Signature, parts: Sequence[Tensor]) -> tuple[Shape, int, list[int]]:
    """The whole's shape, the axis, and each part's size on it."""
    first, is_new = parts[0].shape, op.args["add_axis"]
    axis = normalize_axis(_axis(op), len(first) + is_new)
    before, after = first[:axis], first[axis + (not is_new) :]
    for index, part in enumerate(parts):
        if part.ndim != len(first) or (part.shape[:axis], part.shape[axis + (not is_new) :]) != (before, after):
            leeway = "" if is_new else f" on all axes but {axis}"
            raise OpregError(f"input {index} must have the shape of input 0, {first},{leeway}; found {part.shape}")
    sizes = [1 if is_new else part.shape[axis] for part in parts]
    return (*before, sum(sizes), *after), axis, sizes


def _cut(op: Signature, whole: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    parts = [whole.narrow(axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]
    if op.args["add_axis"]:
        return [part.reshape(*whole.shape[:axis], *whole.shape[axis + 1 :]) for part in parts]
    return parts


@lowering("Concat")
def concat(b: Builder, op: Signature, *parts: Tensor) -> list[Tensor]:
    shape, axis, sizes = _joined(op, parts)
    whole = b.new(shape, parts[0].dtype)
    for target, part in zip(_cut(op, whole, axis, sizes), parts):
        b.write((target, b.load(part)))
    if op.output_count == 1:
        return [whole]
    if max(sizes) >= 2**31:
        raise OpregError(f"split_info is int32, which cannot hold the size {max(sizes):,}; leave that output out")
    return [whole, b.constant(np.array(sizes, np.int32), CPU)]


@lowering("ConcatGradient")
def concat_gradient(b: Builder, op: Signature, dy: Tensor, *parts: Tensor) -> list[Tensor]:
    shape, axis, sizes = _joined(op, parts)
    check_output_shape("dY", dy, shape)
    if op.output_count != len(parts):
        raise OpregError(f"the number of outputs must be {len(parts)}, one for each X, found {op.output_count}")
    return _cut(op, dy, axis, sizes)


@lowering("Split")
def split(b: Builder, op: Signature, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = normalize_axis(_axis(op), x.ndim), op.output_count
    if given is not None and op.args["split"]:
        raise OpregError("give either the argument split or a second input, not both")
    sizes = list(op.args["split"]) if given is None else sizes_in(given, "sizes")
    if given is None and not sizes:
        if x.shape[axis] % count:
            raise OpregError(f"axis {axis} of X {x.shape} does not split into {count} equal parts")
        sizes = [x.shape[axis] // count] * count
    if len(sizes) != count or min(sizes) < 0 or sum(sizes) != x.shape[axis]:
        raise OpregError(f"expected {count} sizes that add up to axis {axis} of X {x.shape}, found {sizes}")
    if op.args["add_axis"] and set(sizes) != {1}:
        raise OpregError(f"with add_axis each part must have size 1 on axis {axis} of X {x.shape}, found {sizes}")
    return _cut(op, x, axis, sizes)


@gradient_maker("Concat")
def make_concat_gradient(op: ForwardOp) -> list[OperatorDef]:
    if not op.has_output_grad("Y"):
        return []
    positions = range(op.input_count)
    grads = [op.input_grad(position) for position in positions]
    if op.output_count == 1:
        return [make_op("ConcatGradient", [op.output_grad("Y"), *map(op.input_like, positions)], grads)]
    inputs = [op.output_grad("Y"), op.output("split_info")]
    return [make_op("Split", inputs, grads, axis=_axis(op.signature), add_axis=op.arg("add_axis") or None)]


@gradient_maker("Split", "ConcatGradient")
def make_split_gradient(op: ForwardOp) -> list[OperatorDef]:
    grads = [op.output_grad(position) for position in range(op.output_count)]
    return [make_op("Concat", grads, [op.input_grad(0)], axis=_axis(op.signature), add_axis=op.arg("add_axis") or None)]
