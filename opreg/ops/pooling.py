"""MaxPool and AveragePool."""

from __future__ import annotations

import math

from opreg import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import Node, node, select
from opreg.forward_op import ForwardOp
from opreg.ops.window_arguments import spatial_shape, window_of
from opreg.ops.windows import Window, check_output_shape
from opreg.program.builder import Builder
from opreg.program.tensor import Tensor
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering

_EXACT_IN_FLOAT32 = 2**24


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


def _folded(b: Builder, window: Window, kind: str, padded: Tensor) -> Node:
    """Axis by axis, which reads far fewer elements, and most of them along whole lines."""
    *earlier, last = [window] if math.prod(window.output) == 1 else window.one_axis_at_a_time()
    for part in earlier:
        padded = b.map(part.fold(b, kind, lambda x: x, part.patches(padded)), dtypes.compute_type(padded.dtype))
    return last.fold(b, kind, lambda x: x, last.patches(padded))


def _padded_plane(b: Builder, window: Window, x: Tensor, inside: float, outside: float) -> Tensor:
    """One channel of one image, which tells its elements from its padding."""
    plane = b.new(window.resized((1,) * x.ndim, [axis.size for axis in window.axes]), dtypes.compute_type(x.dtype))
    b.write((plane, b.scalar(inside)))
    return window.pad(b, plane, outside)


def _counts(b: Builder, op: Signature, window: Window, x: Tensor) -> Tensor:
    """What each window's sum is divided by."""
    if window.is_padded and not op.args["count_include_pad"]:
        return b.map(_folded(b, window, "sum", _padded_plane(b, window, x, 1, 0)))
    counts = b.new((), dtypes.compute_type(x.dtype))
    b.write((counts, b.scalar(window.taps)))
    return counts


@lowering("MaxPool")
def max_pool(b: Builder, op: Signature, x: Tensor) -> Tensor:
    window = _window(op, x)
    return b.map(_folded(b, window, "max", window.pad(b, x, -math.inf)), x.dtype)


@lowering("AveragePool")
def average_pool(b: Builder, op: Signature, x: Tensor) -> Tensor:
    window = _window(op, x)
    total = _folded(b, window, "sum", window.pad(b, x, 0))
    return b.map(total / b.load(_counts(b, op, window, x)), x.dtype)


@lowering("AveragePoolGradient")
def average_pool_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    window = _window(op, x, Y=y, dY=dy)
    shares = b.map(b.load(dy) / b.load(_counts(b, op, window, x)), dtypes.compute_type(x.dtype))
    for part in reversed(window.one_axis_at_a_time()):
        total = part.padded_zeros(b, shares)
        part.scatter(b, part.patches(total), lambda share: share, shares)
        shares = total
    return b.converted(window.interior(shares), x.dtype)


def _winners(b: Builder, window: Window, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The number of every tap, and that of each window's first tap that holds its maximum, or a NaN."""
    dtype = "float64" if window.taps > _EXACT_IN_FLOAT32 else dtypes.compute_type(x.dtype)
    numbers = b.new((1, window.taps), dtype)
    b.write((numbers, node("column")))
    numbers = numbers.reshape(*window.kernel, *(1,) * x.ndim)
    # The padding may equal a maximum of -inf, and must not win.
    penalties = [window.patches(_padded_plane(b, window, x, 0, math.inf))] if window.is_padded else []

    def candidate(value: Node, best: Node, number: Node, *penalty: Node) -> Node:
        return select(node("eq", value, best) | node("ne", value, value), sum(penalty, number), math.inf)

    patches = window.patches(window.pad(b, x, -math.inf))
    return numbers, b.map(window.fold(b, "min", candidate, patches, y, numbers, *penalties), dtype)


def _where_won(value: Node, number: Node, winner: Node) -> Node:
    return select(node("eq", number, winner), value, 0)


@lowering("MaxPoolGradient")
def max_pool_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    window = _window(op, x, Y=y, dY=dy)
    numbers, winners = _winners(b, window, x, y)
    total = window.padded_zeros(b, x)
    window.scatter(b, window.patches(total), _where_won, dy, numbers, winners)
    return b.converted(window.interior(total), x.dtype)


@lowering("MaxPoolGradientGradient")
def max_pool_gradient_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, ddx: Tensor) -> Tensor:
    window = _window(op, x, Y=y)
    if ddx.shape != x.shape:
        raise OpregError(f"ddX must have the shape of X, {x.shape}, found {ddx.shape}")
    numbers, winners = _winners(b, window, x, y)
    patches = window.patches(window.pad(b, ddx, 0))
    return b.map(window.fold(b, "sum", _where_won, patches, numbers, winners), x.dtype)


@gradient_maker("MaxPool")
def make_max_pool_gradient(op: ForwardOp) -> list[OperatorDef]:
    return [make_op("MaxPoolGradient", [op.input("X"), op.output("Y"), op.output_grad("Y")], [op.input_grad("X")])]


@gradient_maker("AveragePool")
def make_average_pool_gradient(op: ForwardOp) -> list[OperatorDef]:
    inputs = [op.input_like("X"), op.output_like("Y"), op.output_grad("Y")]
    return [make_op("AveragePoolGradient", inputs, [op.input_grad("X")])]


@gradient_maker("MaxPoolGradient", "MaxPoolGradientGradient")
def make_max_pool_transpose(op: ForwardOp) -> list[OperatorDef]:
    """Both are linear in their last input, and each is the other's transpose."""
    other = "MaxPoolGradientGradient" if op.definition.type == "MaxPoolGradient" else "MaxPoolGradient"
    made = make_op(other, [op.input("X"), op.input("Y"), op.output_grad(0)], [op.input_grad(2)])
    made.arg.extend(op.definition.arg)
    return [made]


@gradient_maker("AveragePoolGradient")
def make_average_pool_transpose(op: ForwardOp) -> list[OperatorDef]:
    made = make_op("AveragePool", [op.output_grad("dX")], [op.input_grad("dY")])
    made.arg.extend(op.definition.arg)
    return [made]
