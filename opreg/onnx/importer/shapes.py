"""ONNX's operators that make or rearrange tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.onnx.importer.folding import slices
from opreg.onnx.importer.nets import Nets, Node, Value, imports, known
from opreg.onnx.tensors import dtype_of

_MAX_GATHERED_RUNS = 16


@imports("Identity")
def identity(n: Nets, node: Node, x: Value) -> Value:
    return x


@imports("Cast", "CastLike")
def cast(n: Nets, node: Node, x: Value, like: Value | None = None) -> Value:
    node.ignore("saturate", "round_mode")  # They concern 8-bit floats alone.
    return n.cast(x, like.dtype if like else dtype_of(node["to"]))


@imports("Reshape")
def reshape(n: Nets, node: Node, x: Value, shape: Value) -> Value:
    allowzero = node["allowzero"] or None
    if shape.data is None:
        return n.add("Reshape", x, shape, allowzero=allowzero)
    sizes = shape.data.tolist()
    if shape.data.dtype != object:
        return n.add("Reshape", x, shape=sizes, allowzero=allowzero)
    own = x.shape or ()
    free = [i for i, size in enumerate(sizes) if isinstance(size, str)]
    # A free size that stays on its axis is a 0, and one other can be left to -1.
    listed = [(0 if own[i : i + 1] == (size,) else -1) if i in free else size for i, size in enumerate(sizes)]
    node.shape = tuple(
        size if size in n.origins or (i not in free and size > 0) else None for i, size in enumerate(sizes)
    )
    if listed.count(-1) > 1 or (allowzero and 0 in sizes):
        return n.add("Reshape", x, shape, allowzero=allowzero)
    return n.add("Reshape", x, shape=listed)


@imports("Flatten")
def flatten(n: Nets, node: Node, x: Value) -> Value:
    return n.add("Flatten", x, axis=node["axis"])


@imports("Transpose")
def transpose(n: Nets, node: Node, x: Value) -> Value:
    return n.add("Transpose", x, axes=node["perm"])


@imports("Squeeze")
def squeeze(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    axes = node.ints("axes", listed)
    if axes is None:
        axes = [axis for axis, size in enumerate(x.sizes()) if size == 1]
    elif not axes and 1 in x.sizes():
        raise OpregError("an empty list of axes is not supported, since runtimes disagree about its meaning")
    return n.add("Squeeze", x, dims=sorted(map(x.axis, axes))) if axes else x


@imports("Unsqueeze")
def unsqueeze(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    axes = node.ints("axes", listed) or []
    dims = sorted(axis + x.ndim + len(axes) if axis < 0 else axis for axis in axes)
    return n.add("ExpandDims", x, dims=dims) if axes else x


@imports("Concat")
def concat(n: Nets, node: Node, *inputs: Value) -> Value:
    return n.add("Concat", *inputs, axis=node["axis"])


@imports("Split")
def split(n: Nets, node: Node, x: Value, listed: Value | None = None) -> list[Value]:
    axis, count, sizes = node["axis"], len(node.is_read), node.ints("split", listed)
    if node["num_outputs"] is not None and not sizes:  # Then the last part may be shorter.
        total = x.size(axis)
        each = -(-total // count)
        sizes = [max(min(each, total - each * index), 0) for index in range(count)]
    return n.add_many("Split", count, [x], axis=axis, split=sizes or None)


def _part(n: Nets, x: Value, axis: int, start: int, length: int) -> Value:
    size = x.size(axis)
    if length == size:
        return x
    sizes = [*filter(None, [start]), length, *filter(None, [size - start - length])]
    part = n.add_many("Split", len(sizes), [x], axis=axis, split=sizes)[int(start > 0)]
    return replace(part, shape=(*x.dims[:axis], length, *x.dims[axis + 1 :]))


@imports("Slice")
def slice_(n: Nets, node: Node, x: Value, *bounds: Value | None) -> Value:
    for axis, taken in slices(node, x.dims, *bounds):
        if taken.step != 1 and len(taken) > 1:
            raise OpregError("steps other than 1 are not supported")
        x = _part(n, x, axis, taken.start if taken else 0, len(taken))
    return x


@imports("Gather")
def gather(n: Nets, node: Node, x: Value, indices: Value) -> Value:
    if not indices.is_constant or indices.data is None or indices.ndim > 1 or indices.data.size > _MAX_GATHERED_RUNS:
        raise OpregError(f"only a constant index, or a list of up to {_MAX_GATHERED_RUNS}, is supported")
    axis = x.axis(node["axis"])
    size, listed = x.size(axis), indices.data.ravel().tolist()
    if not all(-size <= index < size for index in listed):
        raise OpregError(f"the indices {listed} do not fit an axis of size {size}")
    parts = [_part(n, x, axis, index % size, 1) for index in listed] or [_part(n, x, axis, 0, 0)]
    return n.add("Concat", *parts, axis=axis) if indices.ndim else n.add("Squeeze", parts[0], dims=[axis])


def _filled(n: Nets, value: Value, *like: Value, **shape: Any) -> Value:
    """A ConstantFill's value is a float32, so any other is multiplied in."""
    if value.is_constant and value.data is not None:
        number = value.data.item()
        if value.dtype != "float64" or number in (0, 1):
            return n.fill(number, value.dtype, *like, **shape)
    return n.add("Mul", n.fill(1, value.dtype, *like, **shape), n.reshape(value, ()))


def _of_shape(n: Nets, value: Value, shape: Value) -> Value:
    if shape.is_constant and shape.data is not None:
        return _filled(n, value, shape=shape.data.tolist())
    return _filled(n, value, shape, input_as_shape=1)


@imports("ConstantOfShape")
def constant_of_shape(n: Nets, node: Node, shape: Value) -> Value:
    value = np.zeros(1, np.float32) if node["value"] is None else node["value"]
    if value.size != 1:
        raise OpregError(f"the attribute value must have one element, found {value.size}")
    return _of_shape(n, known(value), shape)


@imports("Expand")
def expand(n: Nets, node: Node, x: Value, shape: Value) -> Value:
    dtype = "uint8" if x.dtype == "bool" else x.dtype
    return n.cast(n.add("Mul", n.cast(x, dtype), _of_shape(n, n.number(1, dtype), shape)), x.dtype)


def padded(n: Nets, x: Value, pads: Sequence[int], value: Value) -> Value:
    """`pads` has each axis's count before, then each one's count after. A negative count cuts."""
    for axis in reversed(range(x.ndim)):
        before, after = pads[axis], pads[axis + x.ndim]
        head, tail, size = max(before, 0), max(after, 0), x.dims[axis]
        if head or tail:
            parts = [_border(n, x, axis, head, value), x, _border(n, x, axis, tail, value)]
            shape = (*x.dims[:axis], size + head + tail if isinstance(size, int) else None, *x.dims[axis + 1 :])
            x = replace(n.add("Concat", *filter(None, parts), axis=axis), shape=shape)
        if (before, after) != (head, tail):
            length = x.size(axis) + (before - head) + (after - tail)
            if length < 0:
                raise OpregError(f"the pads cut more than all of axis {axis}")
            x = _part(n, x, axis, head - before, length)
    return x


def _border(n: Nets, x: Value, axis: int, width: int, value: Value) -> Value | None:
    if not width:
        return None
    trailing = [width, *x.sizes(slice(axis + 1, None))]
    if all(isinstance(size, int) for size in x.dims[:axis]):
        return _filled(n, value, shape=[*x.dims[:axis], *trailing])
    leading = n.add("Shape", x, dtype="int64", axes=list(range(axis)))
    return _filled(n, value, leading, input_as_shape=1, extra_shape=trailing)


@imports("Pad")
def pad(
    n: Nets, node: Node, x: Value, listed: Value | None = None, value: Value | None = None, axes: Value | None = None
) -> Value:
    if node["mode"] != "constant":
        raise OpregError(f"the mode {node['mode']!r} is not supported")
    given, chosen = node.ints("pads", listed) or [], node.ints("axes", axes) if axes else range(x.ndim)
    if chosen is None or len(given) != 2 * len(chosen):
        raise OpregError(f"pads must have two numbers for each axis, found {given}")
    pads = [0] * 2 * x.ndim
    for index, axis in enumerate(map(x.axis, chosen)):
        pads[axis], pads[axis + x.ndim] = given[index], given[index + len(chosen)]
    return padded(n, x, pads, value or n.number(node["value"] or 0, x.dtype))
