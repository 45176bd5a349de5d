"""Caffe2's many spellings of a window's size, stride, dilation and padding, as one `Window`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opreg.errors import OpregError
from opreg.ir.kernel import Shape
from opreg.ops.windows import Axis, Window

# The values of legacy_pad.
_VALID, _SAME, _CAFFE_POOLING = 1, 2, 3
_MAX_SPATIAL_AXES = 8


def spatial_shape(shape: Shape, order: str) -> Shape:
    if not 1 <= len(shape) - 2 <= _MAX_SPATIAL_AXES:
        raise OpregError(f"X must have a batch axis, a channel axis and 1 to {_MAX_SPATIAL_AXES} others, found {shape}")
    return shape[2:] if order == "NCHW" else shape[1:-1]


def window_of(args: Mapping[str, Any], shape: Shape, implied_kernel: Shape | None = None) -> Window:
    """`implied_kernel` is the size that the weights, or global pooling, give the window."""
    sizes = spatial_shape(shape, args["order"])
    kernel = _spelt(args, "kernel", "hw", len(sizes))
    if implied_kernel is not None:
        if kernel and any(kernel) and kernel != implied_kernel:
            source = "global_pooling makes it" if args.get("global_pooling") else "W's is"
            raise OpregError(f"the arguments give a kernel of {kernel}, but {source} {implied_kernel}")
        kernel = implied_kernel
    if kernel is None:
        raise OpregError("it needs the window's size: give kernel, kernels, or kernel_h and kernel_w")
    strides = _spelt(args, "stride", "hw", len(sizes), 1) or (1,) * len(sizes)
    dilations = _spelt(args, "dilation", "hw", len(sizes), 1) or (1,) * len(sizes)
    pads = _spelt(args, "pad", "tlbr", 2 * len(sizes)) or (0,) * 2 * len(sizes)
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
    axes = [
        _axis(args["legacy_pad"], *each) for each in zip(sizes, kernel, strides, dilations, pads, pads[len(sizes) :])
    ]
    if any(axis.output < 1 for axis in axes):
        spans = tuple(axis.span for axis in axes)
        raise OpregError(f"a window that spans {spans} does not fit an image of {sizes} with pads of {pads}")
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
