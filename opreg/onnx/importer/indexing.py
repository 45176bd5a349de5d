"""ONNX's operators that pick, repeat or count elements. Their bounds may follow from free sizes."""

from __future__ import annotations

from itertools import zip_longest

import numpy as np

from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports, known
from opreg.onnx.importer.symbols import combined, is_never_negative
from opreg.ops.tensors.slices import numpy_range

_TO_THE_END = 2**63 - 1
_RESIZE_ATTRIBUTES = (
    "mode",
    "coordinate_transformation_mode",
    "nearest_mode",
    "cubic_coeff_a",
    "exclude_outside",
    "axes",
)


@imports("Gather")
def gather(n: Nets, node: Node, x: Value, indices: Value) -> Value:
    axis = node["axis"]
    if indices.is_constant and indices.data is not None and x.shape is not None:
        size, places = x.dims[x.axis(axis)], indices.data
        if isinstance(size, int) and (wrong := places[(places < -size) | (places >= size)]).size:
            raise OpregError(f"index {wrong[0]} is out of range for an axis of size {size}")
    return n.add("Gather", x, indices, axis=axis or None)


@imports("Slice")
def slice_(
    n: Nets,
    node: Node,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    listed: Value | None = None,
    steps: Value | None = None,
) -> Value:
    axes, given = node.ints("axes", listed), list(filter(None, (starts, ends, steps)))
    if all(each.is_constant and each.data is not None for each in given):
        begin, end, strides = (
            node.ints("starts", starts) or [],
            node.ints("ends", ends) or [],
            node.ints("steps", steps),
        )
        if 0 in (strides or ()):
            raise OpregError("no step may be 0")
        if x.shape is not None:
            shape = list(x.shape)
            for axis, *bounds in zip(axes or range(len(begin)), begin, end, strides or [1] * len(begin)):
                size = shape[x.axis(axis)]
                if bounds != [0, _TO_THE_END, 1]:
                    shape[axis] = len(numpy_range(size, *bounds)) if isinstance(size, int) else None
            node.shape = tuple(shape)
        return n.add("Slice", x, starts=begin, ends=end, steps=strides, axes=axes, as_numpy=1)
    if x.shape is not None and axes:
        node.shape = tuple(None if axis in map(x.axis, axes) else size for axis, size in enumerate(x.shape))
    return n.add("Slice", x, *given, axes=axes, as_numpy=1)


@imports("Expand")
def expand(n: Nets, node: Node, x: Value, shape: Value) -> Value:
    if x.shape is not None and shape.data is not None:
        pairs = list(zip_longest(x.shape[::-1], shape.data.ravel().tolist()[::-1], fillvalue=1))[::-1]
        node.shape = tuple(_broadcast(own, wanted) for own, wanted in pairs)
        if node.shape == x.shape and all(wanted in (1, own) for own, wanted in pairs):
            return x
    return n.add("Expand", x, shape)


def _broadcast(own: int | str | None, wanted: int | str | None) -> int | str | None:
    if wanted in (1, -1, own):
        return own
    return wanted if own == 1 or isinstance(wanted, int) else own if isinstance(own, int) else None


@imports("Tile")
def tile(n: Nets, node: Node, x: Value, repeats: Value) -> Value:
    if x.shape is not None and repeats.data is not None:
        if repeats.data.size != x.ndim:
            raise OpregError(f"repeats must have a count for each of {x.ndim} axes, found {repeats.data.size}")
        counts = repeats.data.ravel().tolist()
        node.shape = tuple(size and combined("mul", size, count) for size, count in zip(x.shape, counts))
    return x if x.shape == () else n.add("Tile", x, repeats)


@imports("Range")
def range_(n: Nets, node: Node, *bounds: Value) -> Value:
    node.ignore("stash_type")  # The numbers are worked out in float64.
    start, stop, step = (None if each.data is None else each.data.item() for each in bounds)
    if (start, step) == (0, 1) and isinstance(stop, str) and is_never_negative(stop):
        node.shape = (stop,)
    return n.add("Range", *bounds)


@imports("CumSum")
def cumulative_sum(n: Nets, node: Node, x: Value, axis: Value) -> Value:
    if axis.values.size != 1:
        raise OpregError(f"axis must have one element, found {axis.values.size}")
    return n.add("CumSum", x, axis=axis.values.item(), exclusive=node["exclusive"], reverse=node["reverse"])


@imports("Resize", "Upsample")
def resize(n: Nets, node: Node, x: Value, *others: Value | None) -> Value:
    """Until operator set 11 the scales came second, or were an attribute. Now scales or sizes follow a region."""
    node.ignore("extrapolation_value")  # It concerns a mode that is refused.
    args = {name: node[name] for name in _RESIZE_ATTRIBUTES}
    if node.version < 11:
        args |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    targets = [each for each in others[node.version >= 11 :] if each and each.shape != (0,)]
    targets += [known(np.array(node["scales"], np.float32))] if node["scales"] else []
    if len(targets) != 1:
        raise OpregError("it needs either scales or sizes")
    if node.version < 11 and node["mode"] == "nearest" and (targets[0].values < 1).any():
        raise OpregError("shrinking with the mode nearest is not supported before operator set 11")
    if x.shape is not None and targets[0].data is not None:
        given = dict(zip(map(x.axis, args["axes"] or range(x.ndim)), targets[0].data.ravel()))
        are_sizes = targets[0].dtype == "int64"
        node.shape = tuple(
            _resized(size, given[i], are_sizes) if i in given else size for i, size in enumerate(x.shape)
        )
    return n.add("Resize", x, targets[0], **args)


def _resized(size: int | str | None, target: np.float32 | int | str, is_size: bool) -> int | str | None:
    if is_size or isinstance(target, str):
        return target if isinstance(target, str) else int(target)
    if isinstance(size, int) and 0 < target < 2**31:
        return int(target * size)
    return size if target == 1 else None
