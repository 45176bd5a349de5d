"""ConvTranspose: each input element adds a copy of the filters, times itself, to its window of the output."""

from __future__ import annotations

from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.tensor import Spec, Tensor
from opreg.ops.builder import Builder
from opreg.ops.layers.convolution import gradients
from opreg.ops.layers.patches import Convolution
from opreg.ops.layers.window_arguments import spatial_shape, transposed_window_of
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
    channels = groups * w.shape[channel]
    if bias is not None and bias.shape != (channels,):
        raise OpregError(f"b must have one element for each of {channels} channels, found shape {bias.shape}")
    sizes = [axis.size for axis in window.axes]
    shape = (x.shape[0], channels, *sizes) if order == "NCHW" else (x.shape[0], *sizes, channels)
    # This is the gradient of the Conv that would turn Y's shape into X's.
    _, total = gradients(b, Convolution(b, op.args, Spec(shape, x.dtype, x.device), w, window), None, w, x, True)
    assert total is not None
    if bias is None:
        return b.converted(total, x.dtype)
    return b.map(b.load(total) + b.load(bias.reshape(channels, *[1] * (x.ndim - 1 - channel))), x.dtype)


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
