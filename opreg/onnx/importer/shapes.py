"""ONNX's operators that make or rearrange tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports, known, of_sizes
from opreg.onnx.importer.symbols import Size, combined, is_never_negative, quotient
from opreg.onnx.tensors import Dims, dtype_of

MAX_LENGTH = 1 << 24  # The places that an axis is padded from are tabulated.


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
    node.shape = _reshaped(x, sizes, bool(allowzero))
    if shape.data.dtype != object:
        return n.add("Reshape", x, shape=sizes, allowzero=allowzero)
    own = x.shape or ()
    free = [i for i, size in enumerate(sizes) if isinstance(size, str)]
    # A free size that stays on its axis is a 0, and one other can be left to -1.
    listed = [(0 if own[i : i + 1] == (size,) else -1) if i in free else size for i, size in enumerate(sizes)]
    if listed.count(-1) > 1 or (allowzero and 0 in sizes):
        return n.add("Reshape", x, shape, allowzero=allowzero)
    return n.add("Reshape", x, shape=listed)


def _reshaped(x: Value, sizes: Sequence[Size], allowzero: bool) -> Dims:
    own = x.shape or ()
    shape = [size if size or allowzero else own[i] if i < len(own) else None for i, size in enumerate(sizes)]
    others = [size for size in shape if size != -1]
    rest = quotient(own, others) if x.shape is not None and None not in others else None
    return tuple(rest if size == -1 else size if size is None or is_never_negative(size) else None for size in shape)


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


@imports("Split")
def split(n: Nets, node: Node, x: Value, listed: Value | None = None) -> list[Value]:
    axis, count = node["axis"], len(node.is_read)
    if node["num_outputs"] is not None and listed is None:  # Then the last part may be shorter.
        total = x.dims[x.axis(axis)] or 0
        each = combined("div", combined("add", total, count - 1), count)
        left = (combined("sub", total, combined("mul", each, index)) for index in range(count))
        listed = of_sizes([combined("max", combined("min", each, size), 0) for size in left])
    if listed and (listed.data is None or listed.data.dtype == object):
        return n.add_many("Split", count, [x, listed], axis=axis)
    sizes = node.ints("split", listed)
    return n.add_many("Split", count, [x], axis=axis, split=sizes or None)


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
    if shape.data is not None and all(map(is_never_negative, shape.data.flat)):
        node.shape = tuple(shape.data.ravel().tolist())
    return _of_shape(n, known(value), shape)


def _padded(n: Nets, x: Value, pads: Sequence[Size], value: Value) -> Value:
    """`pads` has each axis's count before, then each one's count after. A negative count cuts."""
    for axis in reversed(range(x.ndim)):
        before, after = pads[axis], pads[axis + x.ndim]
        head, tail = (count if is_never_negative(count) else combined("max", count, 0) for count in (before, after))
        if head or tail:
            borders = [_resized(x, axis, width) if width else None for width in (head, tail)]
            first, last = (None if shape is None else _of_shape(n, value, of_sizes(shape)) for shape in borders)
            whole = n.add("Concat", *filter(None, (first, x, last)), axis=axis)
            length = combined("add", combined("add", x.dims[axis] or 0, head), tail)
            x = replace(whole, shape=n.named(whole.name, _resized(x, axis, length)))
        if (before, after) != (head, tail):
            start = combined("sub", head, before)
            stop = combined("add", x.dims[axis] or 0, combined("min", after, 0))
            length = combined("sub", stop, start)
            if isinstance(length, int) and length < 0:
                raise OpregError(f"the pads cut more than all of axis {axis}")
            part = n.add("Slice", x, of_sizes([start]), of_sizes([stop]), axes=[axis])
            x = replace(part, shape=n.named(part.name, _resized(x, axis, length)))
    return x


def _continued(n: Nets, x: Value, pads: Sequence[Size], mode: Any) -> Value:
    """Padded with its own elements."""
    for axis, counts in enumerate(zip(pads, pads[x.ndim :])):
        if any(counts):
            size, (before, after) = x.size(axis), of_sizes(counts).values.tolist()
            kept = range(max(-before, 0), size + min(after, 0))
            if not kept or max(size, before, after) > MAX_LENGTH:
                raise OpregError(f"the mode {mode!r} needs elements to repeat, and sizes and pads up to {MAX_LENGTH:,}")
            places = np.pad(np.arange(kept.start, kept.stop), (max(before, 0), max(after, 0)), mode)
            x = replace(n.add("Gather", x, known(places), axis=axis), shape=_resized(x, axis, places.size))
    return x


def _resized(x: Value, axis: int, size: Size) -> Dims:
    return (*x.dims[:axis], size, *x.dims[axis + 1 :])


@imports("Pad")
def pad(
    n: Nets, node: Node, x: Value, listed: Value | None = None, value: Value | None = None, axes: Value | None = None
) -> Value:
    if node["mode"] not in ("constant", "edge", "reflect", "wrap"):
        raise OpregError(f"the mode {node['mode']!r} is not supported")
    counts = listed.data.ravel().tolist() if listed and listed.data is not None else node.ints("pads", listed)
    given, chosen = counts or [], node.ints("axes", axes) if axes else range(x.ndim)
    if chosen is None or len(given) != 2 * len(chosen):
        raise OpregError(f"pads must have two numbers for each axis, found {given}")
    pads: list[Size] = [0] * (2 * x.ndim)
    for index, axis in enumerate(map(x.axis, chosen)):
        pads[axis], pads[axis + x.ndim] = given[index], given[index + len(chosen)]
    if node["mode"] != "constant":
        return _continued(n, x, pads, node["mode"])
    return _padded(n, x, pads, value or n.number(node["value"] or 0, x.dtype))
