"""Caffe2's many spellings of a window's size, stride, dilation and padding, as one `Window`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opreg.errors import OpregError
from opreg.ir.kernel import Shape
from opreg.ops.layers.windows import Axis, Window

# The values of legacy_pad.
_VALID, _SAME, _CAFFE_POOLING = 1, 2, 3
_MAX_SPATIAL_AXES = 8


def spatial_shape(shape: Shape, order: str) -> Shape:
    if not 1 <= len(shape) - 2 <= _MAX_SPATIAL_AXES:
        raise OpregError(f"X must have a batch axis, a channel axis and 1 to {_MAX_SPATIAL_AXES} others, found {shape}")
    return shape[2:] if order == "NCHW" else shape[1:-1]


def _geometry(args: Mapping[str, Any], rank: int, implied_kernel: Shape | None) -> tuple[Shape, Shape, Shape, Shape]:
    """The kernel, the strides, the dilations and the pads."""
    # As in Caffe2, global pooling pays no heed to a kernel.
    kernel = None if args.get("global_pooling") else _spelt(args, "kernel", "hw", rank)
    if implied_kernel is not None:
        if kernel and any(kernel) and kernel != implied_kernel:
            raise OpregError(f"the arguments give a kernel of {kernel}, but W's is {implied_kernel}")
        kernel = implied_kernel
    if kernel is None:
        raise OpregError("it needs the window's size: give kernel, kernels, or kernel_h and kernel_w")
    strides = _spelt(args, "stride", "hw", rank, 1) or (1,) * rank
    dilations = _spelt(args, "dilation", "hw", rank, 1) or (1,) * rank
    pads = _spelt(args, "pad", "tlbr", 2 * rank) or (0,) * 2 * rank
    for name, values, least in (
        ("kernel", kernel, 1),
        ("stride", strides, 1),
        ("dilation", dilations, 1),
        ("pad", pads, 0),
    ):
        if min(values) < least:
            raise OpregError(f"the {name} must be at least {least} on every axis, found {values}")
    if args["legacy_pad"] in (_VALID, _SAME) and any(pads):
        raise OpregError(f"legacy_pad={args['legacy_pad']} decides the padding, so it cannot go with pads of {pads}")
    return kernel, strides, dilations, pads


def window_of(args: Mapping[str, Any], shape: Shape, implied_kernel: Shape | None = None) -> Window:
    """`implied_kernel` is the size that the weights, or global pooling, give the window."""
    sizes = spatial_shape(shape, args["order"])
    kernel, strides, dilations, pads = _geometry(args, len(sizes), implied_kernel)
    axes = [
        _axis(args["legacy_pad"], *each) for each in zip(sizes, kernel, strides, dilations, pads, pads[len(sizes) :])
    ]
    if any(axis.output < 1 for axis in axes):
        spans = tuple(axis.span for axis in axes)
        raise OpregError(f"a window that spans {spans} does not fit an image of {sizes} with pads of {pads}")
    return Window(2 if args["order"] == "NCHW" else 1, tuple(axes))


def transposed_window_of(args: Mapping[str, Any], places: Shape, kernel: Shape) -> Window:
    """It slides over ConvTranspose's output."""
    kernel, strides, dilations, pads = _geometry(args, len(places), kernel)
    extras, axes = _spelt(args, "adj", "hw", len(places)) or (0,) * len(places), []
    if not all(0 <= extra < stride for extra, stride in zip(extras, strides)):
        raise OpregError(f"adj must be 0 or more, and less than the stride {strides}; found {extras}")
    for *geometry, tail, extra in zip(kernel, strides, dilations, pads, places, pads[len(places) :], extras):
        axis = Axis(0, *geometry)
        axes.append(axis._replace(size=axis.reach - axis.head - tail + extra))
    if 0 in places or any(axis.size < 1 for axis in axes):
        raise OpregError(f"an image of {places} with a kernel of {kernel} and pads of {pads} leaves no output")
    return Window(2 if args["order"] == "NCHW" else 1, tuple(axes))


def _spelt(args: Mapping[str, Any], name: str, sides: str, count: int, missing: int = 0) -> Shape | None:
    """From `name`, `names` or `name_<side>`. Where several are given they must agree."""
    found: dict[str, Sequence[int]] = {}
    if args[name] is not None:
        found[name] = [args[name]] * count
    if args[f"{name}s"]:
        found[f"{name}s"] = args[f"{name}s"]
    by_side = [args[f"{name}_{side}"] for side in sides]
    if any(value is not None for value in by_side):
        found["/".join(f"{name}_{side}" for side in sides)] = [missing if value is None else value for value in by_side]
    for spelling, values in found.items():
        if len(values) != count:
            raise OpregError(
                f"X's spatial axes need {count} value(s) for the {name}, but {spelling} gives {len(values)}"
            )
    distinct = {tuple(values) for values in found.values()}
    if len(distinct) > 1:
        raise OpregError(
            f"arguments disagree: {', '.join(f'{key} gives {tuple(each)}' for key, each in found.items())}"
        )
    return next(iter(distinct), None)


def _axis(legacy_pad: int, size: int, kernel: int, stride: int, dilation: int, head: int, tail: int) -> Axis:
    span = (kernel - 1) * dilation + 1
    if legacy_pad == _SAME:
        output = -(-size // stride)
        head = max((output - 1) * stride + span - size, 0) // 2
    elif legacy_pad == _CAFFE_POOLING:  # It rounds up, but drops a window that would start in the padding.
        output = -(-(size + 2 * head - span) // stride) + 1
        output -= head > 0 and (output - 1) * stride >= size + head
    else:
        output = (size + head + tail - span) // stride + 1
    return Axis(size, kernel, stride, dilation, head, output)
