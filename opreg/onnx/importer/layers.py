"""ONNX's convolution, pooling, normalisation and dropout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports, known


@dataclass
class _Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def arguments(self) -> dict[str, list[int] | None]:
        return {
            "kernels": self.kernel,
            "strides": self.strides,
            "pads": self.pads,
            "dilations": self.dilations if set(self.dilations) != {1} else None,
        }


def _window(node: Node, x: Value, kernel: Sequence[int]) -> _Window:
    rank, mode = len(kernel), node["auto_pad"]
    if not rank:
        raise OpregError("its window has no axes")
    strides, dilations, pads = node["strides"] or [1] * rank, node["dilations"] or [1] * rank, node["pads"]
    window = _Window(list(kernel), strides, dilations, pads or [0] * 2 * rank)
    if (len(strides), len(dilations), len(window.pads)) != (rank, rank, 2 * rank) or min(*strides, *dilations) < 1:
        raise OpregError(f"strides and dilations must have {rank} positive numbers, and pads twice as many")
    if mode not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise OpregError(f"auto_pad {mode!r} is not supported")
    if mode not in ("", "NOTSET") and any(window.pads):
        raise OpregError("auto_pad and pads cannot go together")
    for axis, stride in enumerate(strides) if mode.startswith("SAME") else ():
        last_step = (x.size(2 + axis) - 1) % stride + 1 if stride > 1 else 1
        total = max(window.span(axis) - last_step, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        window.pads[axis], window.pads[axis + rank] = before, total - before
    return window


@imports("Conv")
def conv(n: Nets, node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    window = _window(node, x, node["kernel_shape"] or w.sizes(slice(2, None)))
    group = node["group"] if node["group"] != 1 else None
    return n.add_many("Conv", 1, [x, w, *filter(None, [bias])], group=group, **window.arguments())[0]


def _overhangs(x: Value, window: _Window) -> list[int]:
    """With ceil_mode, how far the last window of each axis reaches past the padding."""
    rank, found = len(window.kernel), []
    for axis, stride in enumerate(window.strides):
        if stride == 1:
            found.append(0)
            continue
        end = x.size(2 + axis) + window.pads[axis]
        room = end + window.pads[axis + rank] - window.span(axis)
        last = -(-room // stride) * stride
        # A window that would start in the padding is left out.
        found.append(last - room if last < end else max(last - stride - room, -window.pads[axis + rank]))
    return found


@imports("MaxPool", "AveragePool")
def pool(n: Nets, node: Node, x: Value) -> Value:
    if any(node.is_read[1:]):
        raise OpregError("the output Indices is not supported")
    node.ignore("storage_order")
    window = _window(node, x, node["kernel_shape"])
    if set(window.dilations) != {1}:
        raise OpregError("the attribute dilations is not supported")
    rank, counts_pads = len(window.kernel), bool(node["count_include_pad"]) and any(window.pads)
    overhangs = [0] * rank
    if node["ceil_mode"] and not node["auto_pad"].startswith("SAME"):
        overhangs = _overhangs(x, window)
        window.pads[rank:] = [pad + more for pad, more in zip(window.pads[rank:], overhangs)]
        # ONNX's inference for older operator sets keeps the window that starts in the padding.
        node.shape = (*x.dims[:2], *(_pooled(size, window, axis) for axis, size in enumerate(x.dims[2:])))
    if counts_pads and max(overhangs) > 0:
        return _average_with_overhangs(n, x, window, overhangs)
    return n.add_many(node.type, 1, [x], count_include_pad=1 if counts_pads else None, **window.arguments())[0]


def _average_with_overhangs(n: Nets, x: Value, window: _Window, overhangs: Sequence[int]) -> Value:
    """The padding counts but the overhang does not, so the last window of an axis was divided by too much."""
    wide = n.cast(x, dtypes.compute_type(x.dtype))
    (y,) = n.add_many("AveragePool", 1, [wide], count_include_pad=1, **window.arguments())
    for axis, (kernel, overhang) in enumerate(zip(window.kernel, overhangs)):
        if overhang > 0:
            factors = np.ones(
                (_pooled(x.size(2 + axis), window, axis) or 0, *[1] * (len(overhangs) - axis - 1)), y.dtype
            )
            factors[-1:] = kernel / (kernel - overhang)
            y = n.add("Mul", y, known(factors))
    return n.cast(y, x.dtype)


def _pooled(size: int | str | None, window: _Window, axis: int) -> int | None:
    if not isinstance(size, int):
        return None
    return (size + sum(window.pads[axis :: len(window.kernel)]) - window.span(axis)) // window.strides[axis] + 1


@imports("GlobalAveragePool", "GlobalMaxPool")
def global_pool(n: Nets, node: Node, x: Value) -> Value:
    return x if x.shape and x.ndim == 2 else n.add(node.type.removeprefix("Global"), x, global_pooling=1)


@imports("BatchNormalization")
def batch_norm(n: Nets, node: Node, x: Value, *parameters: Value) -> Value:
    node.ignore("momentum")
    if node["training_mode"] or node["is_test"] == 0 or len(node.is_read) > 1:
        raise OpregError("training mode is not supported")
    if node["spatial"] == 0:
        raise OpregError("the attribute spatial=0 is not supported")
    types = {each.dtype for each in (x, *parameters)}
    dtype = x.dtype if len(types) == 1 else "float64" if "float64" in types else "float32"
    is_vector = x.shape is not None and x.ndim == 1  # A batch with one channel.
    batch = n.add("ExpandDims", x, dims=[1]) if is_vector else x
    y = n.add("SpatialBN", *(n.cast(each, dtype) for each in (batch, *parameters)), is_test=1, epsilon=node["epsilon"])
    return n.cast(n.add("Squeeze", y, dims=[1]) if is_vector else y, x.dtype)


def _standardized(n: Nets, x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """The result, the mean and the deviation, in at least float32."""
    wide = n.cast(x, dtypes.compute_type(x.dtype))
    mean = n.add("ReduceMean", wide, axes=list(axes))
    centred = n.add("Sub", wide, mean)
    variance = n.add("ReduceMean", n.add("Sqr", centred), axes=list(axes))
    deviation = n.add("Sqrt", n.add("Add", variance, n.number(epsilon, wide.dtype)))
    return n.add("Div", centred, deviation), mean, deviation


@imports("InstanceNormalization")
def instance_norm(n: Nets, node: Node, x: Value, scale: Value, bias: Value) -> Value:
    if x.ndim < 3:
        raise OpregError(f"its input must have at least 3 axes, found {x.ndim}")
    y, _, _ = _standardized(n, x, range(2, x.ndim), node["epsilon"])
    for op_type, operand in ("Mul", scale), ("Add", bias):
        y = n.add(op_type, y, n.cast(operand, y.dtype), broadcast=1, axis=1)
    return n.cast(y, x.dtype)


@imports("LayerNormalization")
def layer_norm(n: Nets, node: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    standard, mean, deviation = _standardized(n, x, range(x.axis(node["axis"]), x.ndim), node["epsilon"])
    y = n.add("Mul", n.cast(standard, x.dtype), scale)
    results = [n.add("Add", y, bias) if bias else y]
    if any(node.is_read[1:]):
        results += [n.cast(each, "float32") for each in (mean, n.add("Div", n.number(1, mean.dtype), deviation))]
    return results


@imports("LRN")
def lrn(n: Nets, node: Node, x: Value) -> Value:
    if node["size"] % 2 == 0:
        raise OpregError("an even size is not supported")
    return n.add("LRN", x, size=node["size"], alpha=node["alpha"], beta=node["beta"], bias=node["bias"])


@imports("Dropout")
def dropout(n: Nets, node: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    node.ignore("seed", "ratio")
    is_training = node["is_test"] == 0 or (training is not None and training.values.any())
    if is_training and (ratio.values.any() if ratio else node["ratio"] != 0):
        raise OpregError("training mode is not supported")
    return [x, n.fill(1, "bool" if node.version >= 10 else x.dtype, x)] if any(node.is_read[1:]) else [x]
