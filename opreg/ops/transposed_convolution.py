"""ConvTranspose: each input element adds a copy of the filters, times itself, to its window of the output."""

from __future__ import annotations

import math

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.ops.window_arguments import spatial_shape, transposed_window_of
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering


@lowering("ConvTranspose")
def conv_transpose(b: Builder, op: Signature, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    order, groups = op.args["order"], op.args["group"]
    places, channel = spatial_shape(x.shape, order), 1 if order == "NCHW" else x.ndim - 1
    if w.ndim != x.ndim or w.shape[0] != x.shape[channel] or w.shape[0] % groups:
        raise OpregError(
            f"W {w.shape} must have the rank of X {x.shape}, and start with its {x.shape[channel]} channels in "
            f"{order} order, which group={groups} must divide"
        )
    window = transposed_window_of(op.args, places, spatial_shape(w.shape, order))
    images, depth, each, rank = x.shape[0], w.shape[0] // groups, w.shape[channel], len(places)
    if bias is not None and bias.shape != (groups * each,):
        raise OpregError(f"b must have one element for each of {groups * each} channels, found shape {bias.shape}")
    filters, count = w.reshape(groups, depth, each * window.taps), math.prod(places)
    taps, spots = range(2 + (order == "NCHW"), 2 + (order == "NCHW") + rank), range(3 + rank, 3 + 2 * rank)
    # Shares have the axes (image, group, *a filter's, *places).
    data = x.reshape(images, groups, depth, count)
    if order == "NHWC":
        data = x.reshape(images, count, groups, depth).transpose(0, 2, 3, 1)
    shares = b.matmul(filters.T, data).reshape(images, groups, *w.shape[1:], *places)
    channels = [1, 2] if order == "NCHW" else [1, 2 + rank]
    layout = [0, *channels, *spots] if order == "NCHW" else [0, *spots, *channels]
    shares = shares.transpose(*taps, *layout)
    total = b.new(window.padded_shape(shares.shape[rank:]), dtypes.compute_type(x.dtype))
    b.write((total, b.scalar(0)))
    if shares.size:
        window.scatter(b, window.patches(total), lambda share: share, shares)
    value = b.load(window.interior(total))
    if bias is not None:
        value += b.load(bias.reshape(groups, each, *[1] * (rank if order == "NCHW" else 0)))
    sizes = [axis.size for axis in window.axes]
    shape = (images, groups * each, *sizes) if order == "NCHW" else (images, *sizes, groups * each)
    return b.map(value, x.dtype).reshape(*shape)


@gradient_maker("ConvTranspose")
def make_conv_transpose_gradient(op: ForwardOp) -> list[OperatorDef]:
    """Conv is its transpose, so that and its gradient serve here, to any order."""
    shared = [each for each in op.definition.arg if not each.name.startswith(("adj", "no_"))]
    x, w, dy = op.input("X"), op.input("W"), op.output_grad("Y")
    made = [make_op("ConvGradient", [dy, w, x], [op.input_grad("W")], no_bias=1)]
    if not op.arg("no_gradient_to_input"):
        made.append(make_op("Conv", [dy, w], [op.input_grad("X")]))
    for each in made:
        each.arg.extend(shared)
    if op.input_count == 3:
        inputs, outputs = [dy, op.output_like("Y"), op.input_like("b")], [op.temporary("unused"), op.input_grad("b")]
        made.append(make_op("AddGradient", inputs, outputs, broadcast=1, axis=1 if op.arg("order") == "NCHW" else -1))
    return made
