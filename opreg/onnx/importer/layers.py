"""ONNX's convolution, pooling and dropout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports, known
from opreg.onnx.importer.symbols import combined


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


def _window(node: Node, x: Value, kernel: Sequence[int], pads_to_fit: bool = True) -> _Window:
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
    for axis, stride in enumerate(strides) if mode.startswith("SAME") and pads_to_fit else ():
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


@imports("ConvTranspose")
def conv_transpose(n: Nets, node: Node, x: Value, w: Value, bias: Value | None = None) -> Value:
    kernel, mode, wanted = node["kernel_shape"] or w.sizes(slice(2, None)), node["auto_pad"], node["output_shape"]
    window, rank = _window(node, x, kernel, pads_to_fit=False), len(kernel)
    extras = node["output_padding"] or [0] * rank
    if len(extras) != rank or len(wanted or kernel) < rank:
        raise OpregError(f"output_padding and output_shape must have {rank} numbers")
    for axis, stride in enumerate(window.strides):
        if wanted or mode.startswith("SAME"):
            gain = wanted[axis - rank] - x.size(2 + axis) * stride if wanted else 0
            total = window.span(axis) + extras[axis] - stride - gain
            total = total if wanted else max(total, 0)  # SAME never grows the output, as in ONNX's inference.
            before = max(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            window.pads[axis], window.pads[axis + rank] = before, total - before
        overhang = extras[axis] - window.pads[axis + rank]
        window.pads[axis + rank], extras[axis] = max(-overhang, 0), max(overhang, 0)
        if overhang >= stride:
            raise OpregError("an output that reaches a stride or more past the last window is not supported")
    group = node["group"] if node["group"] != 1 else None
    inputs, adjs = [x, w, *filter(None, [bias])], extras if any(extras) else None
    if x.shape is not None:
        channels = combined("mul", w.shape[1], node["group"]) if w.shape and w.shape[1] is not None else None
        node.shape = (x.dims[0], channels, *(_spread(x, window, extras, axis) for axis in range(rank)))
    return n.add_many("ConvTranspose", 1, inputs, group=group, adjs=adjs, **window.arguments())[0]


def _spread(x: Value, window: _Window, extras: Sequence[int], axis: int) -> int | None:
    size, cut = x.dims[2 + axis], sum(window.pads[axis :: len(extras)])
    return (size - 1) * window.strides[axis] + window.span(axis) + extras[axis] - cut if isinstance(size, int) else None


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
    (y,) = n.add_many("AveragePool", 1, [n.widened(x)], count_include_pad=1, **window.arguments())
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


@imports("Dropout")
def dropout(n: Nets, node: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    node.ignore("seed", "ratio")
    is_training = node["is_test"] == 0 or (training is not None and training.values.any())
    if is_training and (ratio.values.any() if ratio else node["ratio"] != 0):
        raise OpregError("training mode is not supported")
    return [x, n.fill(1, "bool" if node.version >= 10 else x.dtype, x)] if any(node.is_read[1:]) else [x]
