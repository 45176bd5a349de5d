"""Convolution. Where products are generated, they read the image's windows where those lie.

Elsewhere, and for gradients, patches are gathered for the BLAS. The products of all images and groups are one call.
"""

from __future__ import annotations

import math
import operator
from dataclasses import replace

from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.contraction import MAX_AXES
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder, check_output_shape
from opreg.ops.layers import winograd
from opreg.ops.layers.patches import Convolution
from opreg.ops.layers.products import prefers_blas
from opreg.ops.layers.window_arguments import spatial_shape, window_of
from opreg.ops.layers.windows import Window, cut
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering

# From this many places on, an image's own product is as quick as its share of a larger one.
_LARGE_IMAGE = 128
_FEWEST_COLUMNS = 4
_SMALL_LAYER = 1 << 18  # in multiplications


def _layer(b: Builder, op: Signature, x: Tensor, w: Tensor) -> Convolution:
    order, groups = op.args["order"], op.args["group"]
    channel_axis = 1 if order == "NCHW" else -1
    if w.ndim != len(spatial_shape(x.shape, order)) + 2:
        raise OpregError(f"W must have as many axes as X {x.shape}, found {w.shape}")
    channels, depth = x.shape[channel_axis], w.shape[channel_axis]
    if channels != depth * groups:
        raise OpregError(
            f"X {x.shape} has {channels} channels in {order} order, but W {w.shape} with "
            f"group={groups} takes {depth * groups}"
        )
    if w.shape[0] % groups:
        raise OpregError(f"W {w.shape} has {w.shape[0]} filters, which group={groups} does not divide")
    return Convolution(b, op.args, x, w, window_of(op.args, x.shape, spatial_shape(w.shape, order)))


def _is_generated(b: Builder, layer: Convolution) -> bool:
    columns = layer.filters if layer.is_depthwise else layer.filters // layer.groups
    return layer.rank < MAX_AXES and columns >= _FEWEST_COLUMNS and b.generates(layer.compute, layer.features, columns)


@lowering("Conv")
def conv(b: Builder, op: Signature, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    layer = _layer(b, op, x, w)
    if bias is not None and bias.shape != (layer.filters,):
        raise OpregError(f"b must have one element for each of W's {layer.filters} filters, found shape {bias.shape}")
    y = b.new(layer.output_shape, x.dtype)
    inner = b.new(layer.inner_shape, layer.compute) if layer.border.is_padded else y
    if not (x.size and y.size):
        total = b.scalar(0)
    elif _is_generated(b, layer) and (not prefers_blas(op) or y.size * layer.features <= _SMALL_LAYER):
        total = b.load(_contracted(b, layer, x, w))
    elif layer.is_depthwise:
        total = layer.window.fold(b, "sum", operator.mul, layer.patches(x), layer.per_tap(w))
    else:
        product = _product(b, layer, x, w, inner)
        if bias is None and product.is_dense and inner is y:
            return b.converted(product, x.dtype)
        total = b.load(product)
    if inner is not y:
        b.write((inner, total))
        total = b.load(layer.border.pad(b, inner, 0))
    b.write((y, total if bias is None else total + b.load(layer.per_channel(bias))))
    return y


def _contracted(b: Builder, layer: Convolution, x: Tensor, w: Tensor) -> Tensor:
    """As `_product`, but straight from the image, with its channels last. The planner drops the needless copies."""
    rank, window = layer.rank, replace(layer.window, first=1)
    x = layer.unfolding.unfolded(b, x)
    if layer.is_nchw:
        x, w = (each.transpose(0, *range(2, rank + 2), 1) for each in (x, w))
    side = winograd.tile_side(window, x.shape[-1], layer.filters) if (layer.groups, x.dtype) == (1, "float32") else 0
    if side:
        with b.standing_for(2 * math.prod(layer.inner_shape) * layer.features):
            y = winograd.convolved(b, window, side, x, w)
    else:
        y = _direct(b, layer, window, x, w)
    return b.copy(y.transpose(0, rank + 1, *range(1, rank + 1)) if layer.is_nchw else y)


def _direct(b: Builder, layer: Convolution, window: Window, x: Tensor, w: Tensor) -> Tensor:
    rank, x = layer.rank, window.pad(b, x, 0) if window.is_padded or x.is_dense else b.copy(x)
    x, w = b.converted(x, "float32"), b.copy(w, "float32")
    y = b.new((x.shape[0], *window.output, layer.filters), "float32")
    # Its axes are (image, *places, *taps, channel).
    patches = window.patches(x).transpose(*range(rank, 2 * rank + 1), *range(rank), 2 * rank + 1)
    if layer.is_depthwise:
        b.contract(patches, w.reshape(layer.filters, layer.features).T, y, 0, rank)
    else:
        depth, columns = w.shape[-1], layer.filters // layer.groups
        left = patches.strided((layer.groups, *patches.shape[:-1], depth, 1), (depth, *patches.strides[:-1], 1, 0))
        out = y.strided((layer.groups, *y.shape[:-1], columns), (columns, *y.strides))
        b.contract(left, w.reshape(layer.groups, columns, layer.features).T, out, 1, rank + 1)
    return y


def _product(b: Builder, layer: Convolution, x: Tensor, w: Tensor, y: Tensor) -> Tensor:
    """A view of the output's shape, not yet rounded."""
    patches = layer.grouped(layer.patches(x))
    filters, images = layer.filter_matrices(w), x.shape[0]
    if (
        layer.is_nchw
        and layer.places >= _LARGE_IMAGE
        and (one := layer.matrices(cut(patches, [(-layer.rank - 1, 0, 1)])))
    ):
        each = one.strided((images, *one.shape), (patches.strides[-layer.rank - 1], *one.strides))
        return b.matmul(filters, each).reshape(*y.shape)
    product = layer.new_like(layer.grouped(y))
    for cuts in [[]] if layer.matrices(patches) else layer.parts()[0]:
        layer.multiply(filters, layer.gathered(cut(patches, cuts)), cut(product, cuts))
    if layer.is_nchw:
        return product.reshape(layer.filters, images, *layer.window.output).transpose(1, 0, *range(2, y.ndim))
    return product.transpose(*range(2, product.ndim), 0, 1).reshape(*y.shape)


@lowering("ConvGradient")
def conv_gradient(b: Builder, op: Signature, x: Tensor, w: Tensor, dy: Tensor) -> list[Tensor]:
    layer = _layer(b, op, x, w)
    check_output_shape("dY", dy, layer.output_shape)
    db = []
    if not op.args["no_bias"] and op.output_count > 1:
        others = [axis for axis in range(dy.ndim) if axis != layer.channel_axis]
        db.append(b.reduce(b.load(dy), others).reshape(layer.filters))
    dw, dx = gradients(b, layer, x, w, dy, op.output_count > 1 + len(db))
    assert dw is not None
    return [b.converted(dw, w.dtype), *db, *([b.converted(dx, x.dtype)] if dx else [])]


def gradients(
    b: Builder, layer: Convolution, x: Tensor | None, w: Tensor, dy: Tensor, wants_dx: bool
) -> tuple[Tensor | None, Tensor | None]:
    """dW if there is an X, and dX if it is wanted. They may be views, not yet rounded."""
    window = layer.window
    dx = b.filled(window.padded_shape(layer.input_shape), layer.compute, b.scalar(0)) if wants_dx else None
    if 0 in layer.input_shape or not dy.size:
        dw = x and b.filled(w.shape, w.dtype, b.scalar(0))
    else:
        method = _depthwise_gradients if layer.is_depthwise else _dense_gradients
        dw = method(b, layer, x and layer.patches(x), w, layer.border.interior(dy), dx and window.patches(dx))
    return dw, dx and layer.unfolding.added_back(b, window.interior(dx))


def _depthwise_gradients(
    b: Builder, layer: Convolution, patches: Tensor | None, w: Tensor, dy: Tensor, d_patches: Tensor | None
) -> Tensor | None:
    """Gives dW, and adds to the patches of dX."""
    if d_patches:
        layer.window.scatter(b, d_patches, operator.mul, dy, layer.per_tap(w))
    if patches is None:
        return None
    others = [axis for axis in range(layer.rank, patches.ndim) if axis != layer.rank + layer.channel_axis]
    by_tap = b.reduce(b.load(patches) * b.load(dy), others).reshape(layer.window.taps, layer.filters)
    return b.copy(by_tap.T).reshape(*w.shape)


def _dense_gradients(
    b: Builder, layer: Convolution, patches: Tensor | None, w: Tensor, dy: Tensor, d_patches: Tensor | None
) -> Tensor | None:
    """Gives dW, and adds to the patches of dX."""
    if d_patches:
        layer.window.check_overlap(d_patches.shape)
    runs, boxes = layer.parts(scatters=d_patches is not None)
    filters = [layer.filter_matrices(layer.at_taps(w, box)) for box in boxes] if d_patches else []
    totals: dict[int, Tensor] = {}  # of dW, by box
    for run in runs:
        d_outputs = layer.gathered(cut(layer.grouped(dy), run))
        for number, box in enumerate(boxes):
            if patches:
                share = b.matmul(d_outputs, layer.gathered(cut(layer.grouped(cut(patches, box)), run)).T)
                totals[number] = b.map(b.load(totals[number]) + b.load(share)) if number in totals else share
            if d_patches:
                target = cut(layer.grouped(cut(d_patches, box)), run)
                layer.multiply(filters[number].T, d_outputs, source := layer.new_like(target))
                window = replace(layer.window, first=3)
                window.scatter(b, layer.taps_first(target), lambda value: value, layer.taps_first(source))
    if patches is None:
        return None
    if len(boxes) == 1:
        return totals[0].reshape(*w.shape)
    dw = b.new(w.shape, layer.compute)
    for box, total in zip(boxes, totals.values()):
        target = layer.at_taps(dw, box)
        b.write((target, b.load(total.reshape(*target.shape))))
    return dw


@gradient_maker("Conv")
def make_conv_gradient(op: ForwardOp) -> list[OperatorDef]:
    has_bias = op.input_count == 3
    wanted = ["W", *["b"] * has_bias, *["X"] * (not op.arg("no_gradient_to_input"))]
    # A bias outweighs a no_bias that the gradient would inherit.
    says_no_bias = any(argument.name == "no_bias" for argument in op.definition.arg)
    no_bias = None if has_bias and not says_no_bias else not has_bias
    inputs = [op.input("X"), op.input("W"), op.output_grad("Y")]
    return [make_op("ConvGradient", inputs, map(op.input_grad, wanted), no_bias=no_bias)]


@gradient_maker("ConvGradient")
def make_conv_gradient_gradient(op: ForwardOp) -> list[OperatorDef]:
    """Convolution is linear in X and in W, so its second derivatives are convolutions and their gradients."""
    names = ["W", "X"] if op.arg("no_bias") else ["W", "b", "X"]
    seeds = {name: op.output_grad(i) for i, name in enumerate(names[: op.output_count]) if op.has_output_grad(i)}
    made: list[OperatorDef] = []

    def add(op_type: str, inputs: list[str], outputs: list[str], **args: int) -> str:
        made.append(make_op(op_type, inputs, outputs, **args))
        made[-1].arg.extend(each for each in op.definition.arg if each.name not in ("no_bias", "no_gradient_to_input"))
        return outputs[0]

    terms = []
    if "W" in seeds or "b" in seeds:
        inputs = [op.input("X"), seeds.get("W") or op.output_grad(0), *([seeds["b"]] if "b" in seeds else [])]
        terms.append(add("Conv", inputs, [op.temporary("through_filters")]))
    if "W" in seeds:
        outputs = [op.temporary("unused"), op.input_grad("X")]
        add("ConvGradient", [op.input("X"), seeds["W"], op.input("dY")], outputs, no_bias=1)
    if "X" in seeds:
        terms.append(add("Conv", [seeds["X"], op.input("W")], [op.temporary("through_input")]))
        add("ConvGradient", [seeds["X"], op.input("W"), op.input("dY")], [op.input_grad("W")], no_bias=1)
    return [*made, make_op("Sum", terms, [op.input_grad("dY")])] if terms else []
