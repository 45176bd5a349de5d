"""Operators that give the same elements another shape, or put the axes in another order."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.backends import CPU
from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.kernel import Shape, collapse
from opreg.ir.tensor import Tensor, checked_shape
from opreg.ops.builder import Builder
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering
from opreg.schema.layouts import as_matrix, normalize_axes, normalize_axis

_LARGE, _SHORT, _STRIP, _LONG_STRIP = 1 << 15, 16, 32, 1024  # in elements
_INVERSES = {"ExpandDims": "Squeeze", "Squeeze": "ExpandDims", "NCHW2NHWC": "NHWC2NCHW", "NHWC2NCHW": "NCHW2NHWC"}


def sizes_in(tensor: Tensor, name: str) -> list[int]:
    """The values of an input that decides a shape."""
    if tensor.value is None or tensor.ndim != 1:
        raise OpregError(f"input {name} must be a vector of sizes, found shape {tensor.shape}")
    return list(tensor.value.tolist())


def around(x: Tensor, axis: int) -> Tensor:
    """With three axes: those before `axis`, itself, and those after."""
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


def around_channels(op: Signature, x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise OpregError(f"X must have a batch axis and a channel axis, found shape {x.shape}")
    return around(x, 1 if op.args["order"] == "NCHW" else x.ndim - 1)


@lowering("Shape")
def shape_of(b: Builder, op: Signature, x: Tensor) -> Tensor:
    axes = [normalize_axis(axis, x.ndim, "axes: axis") for axis in op.args["axes"] or range(x.ndim)]
    return b.constant(np.array([x.shape[axis] for axis in axes], np.int64))


def _completed(sizes: Sequence[int], x: Tensor, keeps_zeros: bool) -> Shape | None:
    """`sizes` with each 0 and the -1 worked out; `None` if they cannot hold X."""
    if not keeps_zeros:
        if 0 in sizes[x.ndim :]:
            return None
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    # An empty batch keeps its features. In any other empty tensor the -1 is 0, as in Caffe2.
    is_empty_batch = x.ndim > 1 and x.shape[0] == 0 and 0 in sizes[:1]
    total = math.prod(filter(None, x.shape)) if is_empty_batch else x.size
    known = math.prod(size for size in sizes if size > 0)
    shape = checked_shape([total // known if size == -1 else size for size in sizes])
    return shape if math.prod(shape) == x.size else None


@lowering("Reshape")
def reshape(b: Builder, op: Signature, x: Tensor, new_shape: Tensor | None = None) -> list[Tensor]:
    if (new_shape is None) == (op.args["shape"] is None):
        raise OpregError("give either the argument shape or a second input, and not both")
    sizes = list(op.args["shape"]) if new_shape is None else sizes_in(new_shape, "new_shape")
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise OpregError(f"the shape {sizes} may hold one -1, and no other negative size")
    shape = _completed(sizes, x, op.args["allowzero"])
    if shape is None and not x.size:  # Caffe2's gradient passes an old shape, whose zeros are real.
        shape = _completed(sizes, x, True)
    if shape is None:
        raise OpregError(f"X {x.shape} has {x.size} elements, which do not fit the shape {sizes}")
    return [x.reshape(*shape), b.constant(np.array(x.shape, np.int64), CPU)]


@lowering("ResizeLike")
def resize_like(b: Builder, op: Signature, x: Tensor, like: Tensor) -> Tensor:
    if x.size != like.size:
        raise OpregError(f"X {x.shape} and Like {like.shape} must have the same number of elements")
    return x.reshape(*like.shape)


@lowering("Flatten")
def flatten(b: Builder, op: Signature, x: Tensor) -> Tensor:
    return x.reshape(*as_matrix(x.shape, op.args["axis"]))


@lowering("FlattenToVec")
def flatten_to_vec(b: Builder, op: Signature, x: Tensor) -> Tensor:
    return x.reshape(x.size)


@gradient_maker("Reshape", "ResizeLike", "Flatten", "FlattenToVec")
def make_reshape_gradient(op: ForwardOp) -> list[OperatorDef]:
    if not op.has_output_grad(0):
        return []
    if op.signature.inplace and op.output_count == 2:
        return [make_op("Reshape", [op.output_grad(0), op.output("old_shape")], [op.input_grad(0)], allowzero=True)]
    return [make_op("ResizeLike", [op.output_grad(0), op.input_like(0)], [op.input_grad(0)])]


@lowering("ExpandDims")
def expand_dims(b: Builder, op: Signature, x: Tensor) -> Tensor:
    dims = sorted(set(op.args["dims"]))  # Caffe2 lets an axis be named twice.
    rank, sizes = x.ndim + len(dims), iter(x.shape)
    added = normalize_axes(dims, rank, "dims")
    return x.reshape(*checked_shape([1 if axis in added else next(sizes) for axis in range(rank)]))


@lowering("Squeeze")
def squeeze(b: Builder, op: Signature, x: Tensor) -> Tensor:
    removed = normalize_axes(sorted(set(op.args["dims"])), x.ndim, "dims")
    for axis in removed:
        if x.shape[axis] != 1:
            raise OpregError(f"axis {axis} of X {x.shape} must have size 1 to be removed")
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in removed))


def dense_copy(b: Builder, view: Tensor) -> Tensor:
    """A large transposition goes in strips, so that each of a CPU's cache lines is used up before it is evicted."""
    shape, (access,) = collapse(view.shape, [view.access])
    last = len(shape) - 1
    if view.size < _LARGE or 1 not in access.strides[:last] or access.strides[last] <= 1:
        return b.copy(view)
    result = b.new(view.shape, view.dtype)
    source, target = view.strided(shape, access.strides), result.reshape(*shape)
    dense = source.strides.index(1)  # the axis along which the source is contiguous
    others = [axis for axis in range(last) if axis != dense]
    # Vectors run along the last axis, unless that is too short to fill one.
    across, along = (last, dense) if shape[last] < min(_SHORT, shape[dense]) else (dense, last)
    width = _STRIP if along == last else _LONG_STRIP
    count, rest = divmod(shape[along], width)
    for start, strips, length in ((0, count, width), (count * width, 1, rest)):
        if strips and length:
            sizes = [*(shape[axis] for axis in others), strips, shape[across], length]
            views = []
            for each in (source, target):
                step = each.strides[along]
                strides = [*(each.strides[axis] for axis in others), width * step, each.strides[across], step]
                views.append(each.strided(sizes, strides, start * step))
            b.write((views[1], b.load(views[0])))
    return result


@lowering("NCHW2NHWC", "NHWC2NCHW")
def switch_order(b: Builder, op: Signature, x: Tensor) -> Tensor:
    if x.ndim < 3:
        raise OpregError(f"X must have at least 3 dimensions, found shape {x.shape}")
    if op.schema.name == "NCHW2NHWC":
        return x.transpose(0, *range(2, x.ndim), 1)
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


@gradient_maker(*_INVERSES)
def make_inverse(op: ForwardOp) -> list[OperatorDef]:
    return [make_op(_INVERSES[op.definition.type], [op.output_grad(0)], [op.input_grad(0)], **op.signature.args)]


@lowering("Transpose")
def transpose(b: Builder, op: Signature, x: Tensor) -> Tensor:
    axes = op.args["axes"] or range(x.ndim)[::-1]
    if len(axes) != x.ndim:
        raise OpregError(f"axes {list(axes)} must name each axis of X {x.shape} once")
    return x.transpose(*normalize_axes(axes, x.ndim))


@gradient_maker("Transpose")
def make_transpose_gradient(op: ForwardOp) -> list[OperatorDef]:
    axes = normalize_axes(op.arg("axes"), len(op.arg("axes")))
    inverse = [axes.index(axis) for axis in range(len(axes))]
    return [make_op("Transpose", [op.output_grad(0)], [op.input_grad(0)], axes=inverse or None)]
