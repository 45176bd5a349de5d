"""ONNX's activations."""

from __future__ import annotations

import math

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports


@imports("Relu")
def relu(n: Nets, node: Node, x: Value) -> Value:
    return n.add("Relu", x) if x.dtype in dtypes.FLOATS else n.add("Clip", x, min=0.0)


@imports("Gelu", "GeGLU")
def gelu(n: Nets, node: Node, *inputs: Value) -> Value:
    if node["approximate"] not in ("none", "tanh"):
        raise OpregError(f"the attribute approximate must be 'none' or 'tanh', found {node['approximate']!r}")
    return n.add(node.type.replace("GLU", "Glu"), *inputs, fast_gelu=int(node["approximate"] == "tanh") or None)


@imports("Clip")
def clip(n: Nets, node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if node.version < 11:
        return n.add("Clip", x, min=node["min"], max=node["max"])
    given = {name: bound for name, bound in (("min", low), ("max", high)) if bound}
    numbers = {name: _as_argument(bound) for name, bound in given.items()}
    if None not in numbers.values():
        return n.add("Clip", x, min=numbers.get("min"), max=numbers.get("max"))
    if high and not low:
        is_float = x.dtype in dtypes.FLOATS
        lowest = float(np.finfo(dtypes.compute_type(x.dtype)).min) if is_float else dtypes.integer_range(x.dtype)[0]
        with np.errstate(over="ignore"):
            low = n.number(lowest, x.dtype)
    return n.add("Clip", x, *filter(None, (low, high)))


def _as_argument(bound: Value) -> float | None:
    """Arguments are float32 and never NaN, so other bounds stay inputs."""
    if bound.data is None or bound.data.size != 1 or dtypes.compute_type(bound.dtype) != "float32":
        return None
    return None if math.isnan(number := float(bound.data.item())) else number


@imports("PRelu")
def prelu(n: Nets, node: Node, x: Value, slope: Value) -> Value:
    """ONNX lines the slope up with X's last axes; opreg with axis 1, or in NHWC order with the last."""
    if slope.shape is None or not all(isinstance(size, int) for size in slope.shape):  # A free size may broadcast.
        is_negative = n.add("LT", x, n.number(0, x.dtype), dtype="bool")
        return n.add("Where", is_negative, n.add("Mul", x, slope), x, dtype=x.dtype)
    sizes = slope.sizes()
    if math.prod(sizes) == 1 or (node.version < 7 and len(sizes) == 1):
        return n.add("PRelu", x, slope)
    if len(sizes) > x.ndim:
        raise OpregError(f"the slope {sizes} has more axes than X")
    axes = [axis for axis, size in enumerate(sizes, x.ndim - len(sizes)) if size != 1]
    slope = n.reshape(slope, [size for size in sizes if size != 1])
    if axes == list(range(1, 1 + len(axes))):
        return n.add("PRelu", x, slope)
    if len(axes) == x.ndim:
        return n.add("Squeeze", n.add("PRelu", n.add("ExpandDims", x, dims=[0]), slope), dims=[0])
    order = [axis for axis in range(x.ndim) if axis not in axes] + axes
    return n.transpose(n.add("PRelu", n.transpose(x, order), slope, order="NHWC"), np.argsort(order).tolist())


@imports("Softmax", "LogSoftmax", "Hardmax")
def along_rows(n: Nets, node: Node, x: Value) -> Value:
    """Before operator set 13 a row is all the axes from `axis` on, as in opreg; since then, that axis alone."""
    if node["axis"] == -1:
        return n.add(node.type, x, axis=-1)
    axis = x.axis(node["axis"])
    if node.version < 13 or all(size == 1 for size in x.dims[axis + 1 :]):
        return n.add(node.type, x, axis=axis)
    swapped = list(range(x.ndim))
    swapped[axis], swapped[-1] = swapped[-1], axis
    return n.transpose(n.add(node.type, n.transpose(x, swapped), axis=-1), swapped)
