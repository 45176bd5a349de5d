"""Convolution. Where products are generated, they read the image's windows where those lie.

Elsewhere, and for gradients, patches are gathered for the BLAS. The products of all images and groups are one call.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opreg.backends import CPU
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.gradients.forward_op import ForwardOp
from opreg.ir.contraction import MAX_AXES
from opreg.ir.tensor import Tensor
from opreg.ops import winograd
from opreg.ops.builder import Builder
from opreg.ops.products import prefers_blas
from opreg.ops.unfolding import Unfolding, without_border
from opreg.ops.window_arguments import spatial_shape, window_of
from opreg.ops.windows import Cut, Window, check_output_shape, cut, in_memory_order, pieces
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Signature, gradient_maker, lowering

# How many elements of patches are gathered at a time, unless that would take more parts or steps than these.
_CPU_SCRATCH, _GPU_SCRATCH = 1 << 19, 1 << 26
_MAX_PARTS, _MAX_STEPS = 128, 2048
# Each part passes over all the filters, so it should be several times their size.
_SCRATCH_PER_WEIGHT = 4
# From this many places on, an image's own product is as quick as its share of a larger one.
_LARGE_IMAGE = 128
_FEWEST_COLUMNS = 4
_SMALL_LAYER = 1 << 18  # in multiplications


class _Convolution:
    """The views of one convolution. A place is an output position of one image.

    Matrices are (group, features, places). In memory the features come first in NCHW order and last in NHWC, so that
    gathering always copies whole lines.
    """

    def __init__(self, b: Builder, op: Signature, x: Tensor, w: Tensor) -> None:
        self.b, self.groups, self.is_nchw = b, op.args["group"], op.args["order"] == "NCHW"
        self.rank = len(spatial_shape(x.shape, op.args["order"]))
        self.channel_axis = 1 if self.is_nchw else x.ndim - 1
        if w.ndim != x.ndim:
            raise OpregError(f"W must have as many axes as X {x.shape}, found {w.shape}")
        channels, depth, self.filters = x.shape[self.channel_axis], w.shape[self.channel_axis], w.shape[0]
        if channels != depth * self.groups:
            raise OpregError(
                f"X {x.shape} has {channels} channels in {op.args['order']} order, but W {w.shape} with "
                f"group={self.groups} takes {depth * self.groups}"
            )
        if self.filters % self.groups:
            raise OpregError(f"W {w.shape} has {self.filters} filters, which group={self.groups} does not divide")
        inner, self.border = without_border(window_of(op.args, x.shape, spatial_shape(w.shape, op.args["order"])))
        self.unfolding = Unfolding(inner)
        self.window = self.unfolding.window
        self.compute = dtypes.compute_type(x.dtype)
        self.factor_type = self.compute if b.device == CPU else x.dtype  # Tensor cores take 16-bit factors.
        self.output_shape = self.window.resized(self._with_channels(x.shape[0], self.filters), self.border.output)
        self.inner_shape = self.window.resized(self.output_shape, self.window.output)
        self.is_depthwise = self.groups > 1 and self.filters == channels == self.groups
        self.features, self.places = depth * self.window.taps, math.prod(self.window.output)

    @property
    def is_generated(self) -> bool:
        columns = self.filters if self.is_depthwise else self.filters // self.groups
        return (
            self.rank < MAX_AXES
            and columns >= _FEWEST_COLUMNS
            and self.b.generates(self.compute, self.features, columns)
        )

    def _with_channels(self, images: int, channels: int) -> tuple[int, ...]:
        return tuple(channels if axis == self.channel_axis else 1 if axis else images for axis in range(self.rank + 2))

    def patches(self, x: Tensor) -> Tensor:
        return self.window.patches(self.window.pad(self.b, self.unfolding.unfolded(self.b, x), 0))

    def per_channel(self, vector: Tensor) -> Tensor:
        return vector.reshape(*self._with_channels(1, self.filters))

    def filter_matrices(self, w: Tensor) -> Tensor:
        return self.b.converted(w, self.factor_type).reshape(self.groups, self.filters // self.groups, self.features)

    def per_tap(self, w: Tensor) -> Tensor:
        """Depthwise filters, lined up with patches."""
        by_tap = w.reshape(self.filters, *self.window.kernel).transpose(*range(1, self.rank + 1), 0)
        return by_tap.reshape(*self.window.kernel, *self._with_channels(1, self.filters))

    def grouped(self, view: Tensor) -> Tensor:
        """Patches, or an output, with the axes (group, *features in the filters' order, image, *spatial)."""
        taps = view.ndim - self.rank - 2
        axes, channel = list(zip(view.shape, view.strides)), taps + self.channel_axis
        size, stride = axes.pop(channel)
        depth = size // self.groups
        features = [(depth, stride), *axes[:taps]] if self.is_nchw else [*axes[:taps], (depth, stride)]
        shape, strides = zip((self.groups, depth * stride), *features, *axes[taps:])
        return view.strided(shape, strides)

    def taps_first(self, grouped: Tensor) -> Tensor:
        """Grouped patches with the axes (*kernel, group, channel, image, *spatial)."""
        taps = range(1 + self.is_nchw, 1 + self.is_nchw + self.rank)
        return grouped.transpose(*taps, *(axis for axis in range(grouped.ndim) if axis not in taps))

    def new_like(self, grouped: Tensor, dtype: str = "") -> Tensor:
        """A tensor with the axes of a grouped view, laid out so that `matrices` can join them."""
        if self.is_nchw:
            return self.b.new(grouped.shape, dtype or self.compute)
        split = grouped.ndim - self.rank - 1
        memory = self.b.new((*grouped.shape[split:], *grouped.shape[:split]), dtype or self.compute)
        return memory.transpose(*range(self.rank + 1, grouped.ndim), *range(self.rank + 1))

    def matrices(self, grouped: Tensor) -> Tensor | None:
        """`None` if the features or the places cannot be joined, or the BLAS could not take the result as it is."""
        split = grouped.ndim - self.rank - 1
        axes = list(zip(grouped.shape, grouped.strides))
        features, places = _joined(axes[1:split]), _joined(axes[split:])
        if features is None or places is None or grouped.dtype not in (self.compute, self.factor_type):
            return None
        (inner, step), (outer, leading) = (places, features) if self.is_nchw else (features, places)
        if step != 1 or (outer > 1 and leading < inner):
            return None
        shape, strides = zip(axes[0], features, places)
        return grouped.strided(shape, strides)

    def gathered(self, grouped: Tensor) -> Tensor:
        """A grouped view as matrices, by way of a copy if need be."""
        if found := self.matrices(grouped):
            return found
        copy = self.new_like(grouped, self.factor_type)
        target, source = in_memory_order([copy, grouped])
        self.b.write((target, self.b.load(source)))
        return self.gathered(copy)

    def parts(self, images: int, steps_each: int = 1) -> Iterator[Sequence[Cut]]:
        """Runs of images, or of one image's rows, whose patches fit the scratch. Axes count from a view's end."""
        rows, per_image = self.window.output[0], self.groups * self.features * self.places
        most = max(min(_MAX_PARTS, _MAX_STEPS // steps_each), 1)
        usual = _CPU_SCRATCH if self.b.device == CPU else _GPU_SCRATCH
        scratch = max(usual, _SCRATCH_PER_WEIGHT * self.filters * self.features, -(-images * per_image // most))
        run = _evenly(images, scratch // per_image)
        band = _evenly(rows, rows * scratch // per_image)
        return itertools.product(pieces(-self.rank - 1, images, run), pieces(-self.rank, rows, band))


def _evenly(size: int, longest: int) -> int:
    """The length that cuts `size` into the fewest, and nearly equal, pieces."""
    return -(-size // -(-size // max(longest, 1)))


def _joined(axes: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """The size and stride of one axis that steps through all of these."""
    moving = [(size, stride) for size, stride in axes if size != 1] or [(1, 1)]
    if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(moving)):
        return None
    return math.prod(size for size, _ in moving), moving[-1][1]


@lowering("Conv")
def conv(b: Builder, op: Signature, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    layer = _Convolution(b, op, x, w)
    if bias is not None and bias.shape != (layer.filters,):
        raise OpregError(f"b must have one element for each of W's {layer.filters} filters, found shape {bias.shape}")
    y = b.new(layer.output_shape, x.dtype)
    inner = b.new(layer.inner_shape, layer.compute) if layer.border.is_padded else y
    if not (x.size and y.size):
        total = b.scalar(0)
    elif layer.is_generated and (not prefers_blas(op) or y.size * layer.features <= _SMALL_LAYER):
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


def _contracted(b: Builder, layer: _Convolution, x: Tensor, w: Tensor) -> Tensor:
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


def _direct(b: Builder, layer: _Convolution, window: Window, x: Tensor, w: Tensor) -> Tensor:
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


def _product(b: Builder, layer: _Convolution, x: Tensor, w: Tensor, y: Tensor) -> Tensor:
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
    for cuts in [[]] if layer.matrices(patches) else layer.parts(images):
        _multiply(b, filters, layer.gathered(cut(patches, cuts)), layer.gathered(cut(product, cuts)))
    if layer.is_nchw:
        return product.reshape(layer.filters, images, *layer.window.output).transpose(1, 0, *range(2, y.ndim))
    return product.transpose(*range(2, product.ndim), 0, 1).reshape(*y.shape)


def _multiply(b: Builder, left: Tensor, right: Tensor, out: Tensor) -> None:
    if out.strides[-1] != 1:  # The BLAS writes rows.
        left, right, out = right.T, left.T, out.T
    b.matmul(left, right, out)


@lowering("ConvGradient")
def conv_gradient(b: Builder, op: Signature, x: Tensor, w: Tensor, dy: Tensor) -> list[Tensor]:
    layer = _Convolution(b, op, x, w)
    check_output_shape("dY", dy, layer.output_shape)
    db = []
    if not op.args["no_bias"] and op.output_count > 1:
        others = [axis for axis in range(dy.ndim) if axis != layer.channel_axis]
        db.append(b.reduce(b.load(dy), others).reshape(layer.filters))
    dx = layer.window.padded_zeros(b, x) if op.output_count > 1 + len(db) else None
    if not (x.size and dy.size):
        dw = b.new(w.shape, w.dtype)
        b.write((dw, b.scalar(0)))
    else:
        patches = layer.patches(x)
        gradients = _depthwise_gradients if layer.is_depthwise else _dense_gradients
        dw = b.converted(
            gradients(b, layer, patches, w, layer.border.interior(dy), dx and layer.window.patches(dx)), w.dtype
        )
    if dx is None:
        return [dw, *db]
    return [dw, *db, b.converted(layer.unfolding.added_back(b, layer.window.interior(dx)), x.dtype)]


def _depthwise_gradients(
    b: Builder, layer: _Convolution, patches: Tensor, w: Tensor, dy: Tensor, d_patches: Tensor | None
) -> Tensor:
    """Gives dW, and adds to the patches of dX."""
    if d_patches:
        layer.window.scatter(b, d_patches, operator.mul, dy, layer.per_tap(w))
    others = [axis for axis in range(layer.rank, patches.ndim) if axis != layer.rank + layer.channel_axis]
    by_tap = b.reduce(b.load(patches) * b.load(dy), others).reshape(layer.window.taps, layer.filters)
    return b.copy(by_tap.T).reshape(*w.shape)


def _dense_gradients(
    b: Builder, layer: _Convolution, patches: Tensor, w: Tensor, dy: Tensor, d_patches: Tensor | None
) -> Tensor:
    """Gives dW, and adds to the patches of dX."""
    window, dw = layer.window, None
    filters = layer.filter_matrices(w)
    for cuts in layer.parts(dy.shape[0], window.scatter_passes(patches.shape)):
        part, d_outputs = cut(layer.grouped(patches), cuts), layer.gathered(cut(layer.grouped(dy), cuts))
        share = b.matmul(d_outputs, layer.gathered(part).T)
        dw = share if dw is None else b.map(b.load(dw) + b.load(share))
        if d_patches:
            d_part = layer.new_like(part)
            _multiply(b, filters.T, d_outputs, layer.gathered(d_part))
            target, source = (layer.taps_first(view) for view in (cut(layer.grouped(d_patches), cuts), d_part))
            replace(window, first=3).scatter(b, target, lambda value: value, source)
    assert dw is not None
    return dw.reshape(*w.shape)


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
