"""MaxPool and AveragePool."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.layers.pooling_stages import Stage, stages_of
from opreg.ops.layers.window_arguments import spatial_shape, window_of
from opreg.ops.layers.windows import Window
from opreg.ops.linear import gradients_by_ports, linear_gradients, with_arguments_of
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering

_MAX_JOINT_TAPS = 64

gradients_by_ports("MaxPool", "MaxPoolGradient")
linear_gradients("AveragePool")


def _window(op: Signature, x: Tensor, **outputs: Tensor) -> Window:
    """`outputs` must have the output's shape."""
    whole = spatial_shape(x.shape, op.args["order"]) if op.args["global_pooling"] else None
    window = window_of(op.args, x.shape, whole)
    for axis in window.axes:
        if axis.dilation != 1:
            raise OpregError(f"pooling takes no dilation, found {axis.dilation}")
        if not axis.size or axis.head >= axis.kernel or (axis.output - 1) * axis.stride >= axis.head + axis.size:
            raise OpregError(f"a window of {window.kernel} would lie wholly in the padding around X {x.shape}")
    if whole and math.prod(window.output) > 1:
        raise OpregError("global_pooling cannot go with padding")
    for name, tensor in outputs.items():
        check_output_shape(name, tensor, window.resized(x.shape, window.output))
    return window


def _folded(b: Builder, window: Window, kind: str, x: Tensor) -> Node:
    """Axis by axis, which reads far fewer elements, and most of them along whole lines."""
    *earlier, last = stages_of(window, jointly=math.prod(window.output) == 1)
    for stage in earlier:
        x = b.map(stage.fold(b, kind, x), dtypes.compute_type(x.dtype))
    return last.fold(b, kind, x)


def _counts(b: Builder, op: Signature, window: Window, x: Tensor) -> Tensor:
    """What each window's sum is divided by."""
    if window.is_padded and not op.args["count_include_pad"]:
        return b.map(_folded(b, window, "sum", window.plane(b, x, 1)))
    return b.filled((), dtypes.compute_type(x.dtype), b.scalar(float(window.taps)))


@lowering("MaxPool")
def max_pool(b: Builder, op: Signature, x: Tensor) -> Tensor:
    return b.map(_folded(b, _window(op, x), "max", x), x.dtype)


@lowering("AveragePool")
def average_pool(b: Builder, op: Signature, x: Tensor) -> Tensor:
    window = _window(op, x)
    return b.map(_folded(b, window, "sum", x) / b.load(_counts(b, op, window, x)), x.dtype)


@lowering("AveragePoolGradient")
def average_pool_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    window = _window(op, x, Y=y, dY=dy)
    shares = b.map(b.load(dy) / b.load(_counts(b, op, window, x)), dtypes.compute_type(x.dtype))
    for stage in reversed(stages_of(window)):
        shares = stage.spread(b, shares)
    return b.converted(shares, x.dtype)


def _winners(b: Builder, window: Window, x: Tensor, y: Tensor) -> Sequence[tuple[Stage, Tensor]]:
    """The last axis goes first, so that a tie goes to the first element in row-major order."""
    jointly = window.taps <= _MAX_JOINT_TAPS or math.prod(window.output) == 1
    stages, found = stages_of(window, jointly=jointly)[::-1], []
    for stage in stages:
        best = y if stage is stages[-1] else b.map(stage.fold(b, "max", x), x.dtype)
        found.append((stage, stage.winners(b, x, best)))
        x = best
    return found


@lowering("MaxPoolGradient")
def max_pool_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    for stage, winners in reversed(_winners(b, _window(op, x, Y=y, dY=dy), x, y)):
        dy = stage.spread(b, dy, winners)
    return b.converted(dy, x.dtype)


@lowering("MaxPoolGradientGradient")
def max_pool_gradient_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, ddx: Tensor) -> Tensor:
    window = _window(op, x, Y=y)
    if ddx.shape != x.shape:
        raise OpregError(f"ddX must have the shape of X, {x.shape}, found {ddx.shape}")
    for stage, winners in _winners(b, window, x, y):
        ddx = b.map(stage.pick(b, ddx, winners), x.dtype)
    return ddx


@gradient_maker("MaxPoolGradientGradient")
def make_max_pool_transpose(op: ForwardOp) -> list[OperatorDef]:
    """It and MaxPoolGradient are linear in their last input, and each is the other's transpose."""
    inputs = [op.input("X"), op.input("Y"), op.output_grad(0)]
    return [with_arguments_of(op, make_op("MaxPoolGradient", inputs, [op.input_grad(2)]))]
