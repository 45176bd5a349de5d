"""How the operands of a formula line up: the rules that a schema's `shape` names."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from opreg.errors import OpregError
from opreg.schema.model import Port

Shape = tuple[int, ...]
Args = Mapping[str, Any]
Inputs = Sequence[tuple[Port, Shape]]


@dataclass(frozen=True)
class Layout:
    """The formula runs over `space`. An aligned shape has its rank, with 1 where the operand is broadcast."""

    space: Shape
    aligned_inputs: list[Shape]
    output: Shape
    aligned_output: Shape
    constants: dict[str, float] = field(default_factory=dict)


def normalize_axis(axis: int, rank: int, name: str = "axis", *, may_equal_rank: bool = False) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank + may_equal_rank:
        raise OpregError(f"{name} {axis} is out of range for a tensor of {rank} dimension(s)")
    return axis + rank if axis < 0 else axis


def normalize_axes(axes: Sequence[int], rank: int, name: str = "axes") -> list[int]:
    found = [normalize_axis(axis, rank, f"{name}: axis") for axis in axes]
    if len(set(found)) < len(found):
        raise OpregError(f"{name} {list(axes)} names an axis twice")
    return found


def channel_axis(axis: int, rank: int) -> int:
    """As `normalize_axis`, except that a vector's only axis counts as axis 1."""
    return 0 if rank == axis == 1 else normalize_axis(axis, rank)


def as_matrix(shape: Shape, axis: int, name: str = "axis") -> tuple[int, int]:
    """The axes before `axis` joined, and those from it on."""
    split = normalize_axis(axis, len(shape), name, may_equal_rank=True)
    return math.prod(shape[:split]), math.prod(shape[split:])


def broadcast_shape(operands: Sequence[tuple[str, Shape]]) -> Shape:
    """Of named shapes, as in NumPy."""
    rank = max(len(shape) for _, shape in operands)
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(shape)) + shape for _, shape in operands))]
    if any(len(column) > 1 for column in sizes):
        raise OpregError(f"shapes do not broadcast: {', '.join(f'{name} {shape}' for name, shape in operands)}")
    return tuple(min(column, default=1) for column in sizes)


def _common_shape(inputs: Inputs) -> Shape:
    (first, shape), *others = [each for each in inputs if not each[0].is_parameter]
    for port, other in others:
        if other != shape:
            raise OpregError(f"input {port.name} must have the shape of {first.name}, {shape}, found {other}")
    return shape


def _parameter(port: Port, shape: Shape, space: Shape, args: Args) -> Shape:
    if math.prod(shape) == 1:
        return (1,) * len(space)
    if port.scalar:
        raise OpregError(f"input {port.name} must have one element, found shape {shape}")
    start = max(len(space) - len(shape), min(len(space) - 1, 1)) if args["order"] == "NHWC" else 1
    if space[start : start + len(shape)] != shape:
        raise OpregError(
            f"input {port.name} must have one element, or the shape of the channel axes of {space} in "
            f"{args['order']} order, {space[start : start + len(shape)]}; found {shape}"
        )
    return (1,) * start + shape + (1,) * (len(space) - start - len(shape))


def _same(inputs: Inputs, args: Args) -> Layout:
    space = _common_shape(inputs)
    aligned = [space if not port.is_parameter else _parameter(port, shape, space, args) for port, shape in inputs]
    return Layout(space, aligned, space, space)


def _broadcast(inputs: Inputs, args: Args) -> Layout:
    if {"broadcast", "axis", "axis_str"} <= args.keys():
        if args["broadcast"] and len(inputs) == 2:
            return _legacy_broadcast(inputs, args)
        if args["axis"] != -1 or args["axis_str"]:
            raise OpregError("the arguments axis and axis_str need broadcast=1")
    space = broadcast_shape([(port.name, shape) for port, shape in inputs if not port.is_parameter])
    aligned = [
        (1,) * (len(space) - len(shape)) + shape if not port.is_parameter else _parameter(port, shape, space, args)
        for port, shape in inputs
    ]
    return Layout(space, aligned, space, space)


def _legacy_broadcast(inputs: Inputs, args: Args) -> Layout:
    """Caffe2's older rule: the second shape matches a run of the first's axes, from `axis` or at the end."""
    (first, space), (second, shape) = inputs
    axis = args["axis"]
    if args["axis_str"]:
        if axis != -1 or len(args["axis_str"]) != 1 or args["axis_str"] not in args["order"]:
            raise OpregError(f"axis_str must be one letter of {args['order']}, and cannot go with axis")
        axis = args["order"].index(args["axis_str"])
    start = len(space) - len(shape) if axis == -1 else axis
    aligned = (1,) * start + shape + (1,) * (len(space) - start - len(shape))
    if math.prod(shape) == 1:
        aligned = (1,) * len(space)
    elif start < 0 or len(aligned) != len(space) or any(size not in (1, full) for size, full in zip(aligned, space)):
        where = "its last axes" if axis == -1 else f"its axes from axis {axis} on"
        raise OpregError(f"with broadcast=1, {second.name} {shape} must match {first.name} {space} at {where}")
    return Layout(space, [space, aligned], space, space)


def _rows(inputs: Inputs, args: Args) -> Layout:
    shape = _common_shape(inputs)
    # Caffe2 would refuse a vector at the default axis. A row of its own is what anyone means by that.
    axis = 0 if len(shape) < 2 and args["axis"] in (1, 0, -1) else normalize_axis(args["axis"], len(shape))
    space = as_matrix(shape, axis)
    return Layout(space, [space] * len(inputs), shape, space)


def _last_axis(inputs: Inputs, args: Args) -> Layout:
    """Broadcasts as NumPy does. A lone number is a row of one."""
    rows = _broadcast([(port, shape or (1,)) for port, shape in inputs], {"order": args.get("order")})
    return rows if any(shape for port, shape in inputs if not port.is_parameter) else replace(rows, output=())


def _reduced(inputs: Inputs, axes: Sequence[int], keepdims: bool) -> Layout:
    space = _common_shape(inputs)
    aligned = tuple(1 if axis in axes else size for axis, size in enumerate(space))
    output = aligned if keepdims else tuple(size for axis, size in enumerate(space) if axis not in axes)
    count = max(math.prod(space[axis] for axis in axes), 1)  # The mean of nothing is 0, as in Caffe2.
    return Layout(space, [space] * len(inputs), output, aligned, {"count": count})


def _reduce_axes(inputs: Inputs, args: Args) -> Layout:
    rank = len(inputs[0][1])
    return _reduced(inputs, normalize_axes(args["axes"] or range(rank), rank), args["keepdims"])


def _reduce_span(span: slice, inputs: Inputs, args: Args) -> Layout:
    return _reduced(inputs, range(len(inputs[0][1]))[span], False)


RULES: dict[str, Callable[[Inputs, Args], Layout]] = {
    "same": _same,
    "broadcast": _broadcast,
    "rows": _rows,
    "last_axis": _last_axis,
    "reduce_axes": _reduce_axes,
    "reduce_all": partial(_reduce_span, slice(None)),
    "reduce_items": partial(_reduce_span, slice(1, None)),
    "reduce_last": partial(_reduce_span, slice(-1, None)),
}
# Under these, an output has the shape of the full-size inputs, so a gradient operator need not read one.
SHAPE_PRESERVING = ("same", "rows")
BROADCASTING = ("same", "broadcast", "last_axis")
