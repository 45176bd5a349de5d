"""Batch normalisation and local response normalisation."""

from __future__ import annotations

from opreg.base import dtypes
from opreg.errors import GradientError, OpregError
from opreg.formula.nodes import Node, node
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.layers.windows import Axis, Window
from opreg.ops.linear import gradients_by_ports
from opreg.ops.tensors.shapes import around_channels
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering

_ALL_BUT_CHANNELS = (0, 2)

gradients_by_ports("SpatialBNGradient")


def per_channel(op: Signature, x: Tensor, **vectors: Tensor) -> list[Tensor]:
    channels = around_channels(op, x).shape[1]
    for name, vector in vectors.items():
        if vector.shape != (channels,):
            raise OpregError(
                f"{name} must have one element for each of the {channels} channels of X {x.shape} in "
                f"{op.args['order']} order, found shape {vector.shape}"
            )
    return [vector.reshape(1, channels, 1) for vector in vectors.values()]


def _inverse_deviation(b: Builder, op: Signature, variance: Tensor) -> Node:
    return 1 / node("sqrt", b.load(variance) + b.scalar(op.args["epsilon"]))


@lowering("SpatialBN")
def spatial_bn(
    b: Builder, op: Signature, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, var: Tensor
) -> list[Tensor]:
    scale, bias, mean, var = per_channel(op, x, scale=scale, bias=bias, mean=mean, var=var)
    if bias.dtype != scale.dtype:
        raise OpregError(f"bias must have the type of scale, {scale.dtype}, found {bias.dtype}")
    if op.output_count != (1 if op.args["is_test"] else 5):
        raise OpregError(f"it has 1 output with is_test and 5 without, found {op.output_count}")
    data, compute, statistics = around_channels(op, x), dtypes.compute_type(x.dtype), []
    if not op.args["is_test"]:
        count, running = data.shape[0] * data.shape[2], (mean, var)
        mean = b.reduce(b.load(data), _ALL_BUT_CHANNELS, dtype=compute, divisor=max(count, 1))
        deviation = b.load(data) - b.load(mean)
        var = b.reduce(deviation * deviation, _ALL_BUT_CHANNELS, dtype=compute, divisor=max(count, 1))
        statistics = [
            _running(b, op, running[0], mean, 1, count),
            _running(b, op, running[1], var, count / max(count - 1, 1), count),
            mean,
            b.map(_inverse_deviation(b, op, var)) if count else var,  # For an empty batch, Caffe2 gives zeros.
        ]
    factor = b.map(b.load(scale) * _inverse_deviation(b, op, var), compute)
    # Folding the mean into the bias would save one subtraction, but cancel where the mean is large.
    y = b.map((b.load(data) - b.load(mean)) * b.load(factor) + b.load(bias), x.dtype)
    return [y.reshape(*x.shape), *(each.reshape(each.size) for each in statistics)]


def _running(b: Builder, op: Signature, old: Tensor, batch: Tensor, correction: float, count: int) -> Tensor:
    momentum = op.args["momentum"]
    if not count or momentum == 1:
        return old
    fresh = b.scalar((1 - momentum) * correction) * b.load(batch)
    return b.map(b.scalar(momentum) * b.load(old) + fresh if momentum else fresh, old.dtype)


@lowering("SpatialBNGradient")
def spatial_bn_gradient(
    b: Builder, op: Signature, x: Tensor, scale: Tensor, dy: Tensor, mean: Tensor, spread: Tensor
) -> list[Tensor]:
    scale, mean, spread = per_channel(op, x, scale=scale, mean=mean, spread=spread)
    check_output_shape("dY", dy, x.shape)
    data, dy, compute = around_channels(op, x), around_channels(op, dy), dtypes.compute_type(x.dtype)
    inverse = b.map(_inverse_deviation(b, op, spread), compute) if op.args["is_test"] else spread
    normalised = (b.load(data) - b.load(mean)) * b.load(inverse)
    d_scale, d_bias = b.new(scale.shape, compute), b.new(scale.shape, compute)
    b.write((d_scale, b.load(dy) * normalised), (d_bias, b.load(dy)), reduce="sum")
    slope = b.load(dy)
    if not op.args["is_test"]:  # The batch's mean and variance depend on X too.
        count = b.scalar(max(data.shape[0] * data.shape[2], 1))
        along_mean, along_spread = (b.map(b.load(total) / count) for total in (d_bias, d_scale))
        slope = slope - b.load(along_mean) - normalised * b.load(along_spread)
    dx = b.map(slope * b.load(b.map(b.load(scale) * b.load(inverse), compute)), x.dtype)
    return [dx.reshape(*x.shape), *(b.converted(each, scale.dtype).reshape(each.size) for each in (d_scale, d_bias))]


@lowering("SpatialBNGradientGradient")
def spatial_bn_gradient_gradient(
    b: Builder, op: Signature, x: Tensor, scale: Tensor, dy: Tensor, mean: Tensor, spread: Tensor, *seeds: Tensor
) -> list[Tensor]:
    """In training the saved statistics count as functions of X, so their share is part of X's gradient."""
    vectors = per_channel(op, x, scale=scale, mean=mean, spread=spread, ddscale=seeds[1], ddbias=seeds[2])
    check_output_shape("dY", dy, x.shape)
    check_output_shape("ddX", seeds[0], x.shape)
    data, compute = around_channels(op, x), dtypes.compute_type(x.dtype)
    factor, centre, inverse, dd_scale, dd_bias = map(b.load, vectors)
    inverse = _inverse_deviation(b, op, vectors[2]) if op.args["is_test"] else inverse
    slope, seed = (b.load(around_channels(op, each)) for each in (dy, seeds[0]))
    normalised, count = (b.load(data) - centre) * inverse, max(data.shape[0] * data.shape[2], 1)

    def average(value: Node) -> Node:
        return b.load(b.reduce(value, _ALL_BUT_CHANNELS, dtype=compute, divisor=count))

    if op.args["is_test"]:
        overlap, through_x = average(seed * slope), dd_scale * slope
    else:  # Normalising passes on only what is neither constant nor along the normalised values.
        slope_along, seed_along = average(slope * normalised), average(seed * normalised)
        slope = slope - average(slope) - normalised * slope_along
        overlap = average(seed * slope)
        seed = seed - average(seed) - normalised * seed_along
        curvature = slope_along * seed + seed_along * slope + overlap * normalised
        through_x = dd_scale * slope - factor * inverse * curvature
    return [
        b.map(inverse * through_x, x.dtype).reshape(*x.shape),
        b.map(inverse * overlap * b.scalar(count), scale.dtype).reshape(scale.size),
        b.map(factor * inverse * seed + dd_scale * normalised + dd_bias, x.dtype).reshape(*x.shape),
    ]


def refuse_other_gradients(op: ForwardOp) -> None:
    for position in range(1, op.output_count):
        if op.has_output_grad(position):
            raise GradientError(f"only Y has a gradient; put a StopGradient after {op.definition.output[position]!r}")


@gradient_maker("SpatialBN")
def make_spatial_bn_gradient(op: ForwardOp) -> list[OperatorDef]:
    refuse_other_gradients(op)
    statistics = (
        map(op.input, ("mean", "var")) if op.arg("is_test") else map(op.output, ("saved_mean", "saved_inv_std"))
    )
    inputs = [op.input("X"), op.input("scale"), op.output_grad("Y"), *statistics]
    return [make_op("SpatialBNGradient", inputs, map(op.input_grad, ("X", "scale", "bias")))]


def _neighbour_sum(b: Builder, op: Signature, data: Tensor, *, squared: bool) -> Node:
    size, channels = op.args["size"], data.shape[1]
    if size % 2 == 0:
        raise OpregError(f"argument 'size' must be odd, found {size}")
    radius = max(min(size // 2, channels - 1), 0)
    window = Window(1, (Axis(channels, 2 * radius + 1, 1, 1, radius, channels),))
    return window.fold(b, "sum", lambda x: x * x if squared else x, window.patches(window.pad(b, data, 0)))


def _lrn_scale(b: Builder, op: Signature, data: Tensor) -> Node:
    squares = _neighbour_sum(b, op, data, squared=True)
    return b.scalar(op.args["bias"]) + b.scalar(op.args["alpha"] / op.args["size"]) * squares


def _damping(b: Builder, op: Signature, scale: Node) -> Node:
    if op.args["beta"] != 0.75:
        return scale ** b.scalar(-op.args["beta"])
    root = node("sqrt", scale)  # Nearly every net has this exponent, and two roots are much quicker than a power.
    return 1 / (root * node("sqrt", root))


@lowering("LRN")
def lrn(b: Builder, op: Signature, x: Tensor) -> list[Tensor]:
    data = around_channels(op, x)
    scale = _lrn_scale(b, op, data)
    values = [b.load(data) * _damping(b, op, scale), scale][: op.output_count]
    outputs = [b.new(data.shape, x.dtype) for _ in values]
    b.write(*zip(outputs, values))
    return [output.reshape(*x.shape) for output in outputs]


@lowering("LRNGradient")
def lrn_gradient(b: Builder, op: Signature, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    check_output_shape("Y", y, x.shape)
    check_output_shape("dY", dy, x.shape)
    data, dy = around_channels(op, x), around_channels(op, dy)
    scale = _lrn_scale(b, op, data)
    direct, ratio = (b.new(data.shape, dtypes.compute_type(x.dtype)) for _ in range(2))
    slope = b.load(dy) * _damping(b, op, scale)
    b.write((direct, slope), (ratio, slope * b.load(data) / scale))
    factor = b.scalar(2 * op.args["alpha"] * op.args["beta"] / op.args["size"])
    through_scale = factor * b.load(data) * _neighbour_sum(b, op, ratio, squared=False)
    return b.map(b.load(direct) - through_scale, x.dtype).reshape(*x.shape)


@gradient_maker("LRN")
def make_lrn_gradient(op: ForwardOp) -> list[OperatorDef]:
    refuse_other_gradients(op)
    return [make_op("LRNGradient", [op.input("X"), op.output_like("Y"), op.output_grad("Y")], [op.input_grad("X")])]
