"""ONNX's normalisations."""

from __future__ import annotations

from dataclasses import replace

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports, of_sizes
from opreg.onnx.importer.symbols import combined
from opreg.onnx.tensors import as_decimal

_MVN_EPSILON = 1e-9  # ONNX's, before operator set 29 made it an attribute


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


@imports("LayerNormalization", "RMSNormalization")
def row_norm(n: Nets, node: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    node.ignore("stash_type")  # Statistics are in float32 at least.
    op_type, axis, rows = node.type.removesuffix("alization"), node["axis"], list(filter(None, (scale, bias)))
    args = {"axis": axis, "epsilon" if op_type == "LayerNorm" else "eps": node["epsilon"]}
    fit = x.shape is not None and all((row.shape, row.dtype) == (x.shape[axis:], x.dtype) for row in rows)
    inputs = [x, *rows] if fit else [n.widened(x)]
    y, *statistics = n.add_many(op_type, 3 if any(node.is_read[1:]) else 1, inputs, **args)
    for operation, row in zip(("Mul", "Add"), () if fit else map(n.widened, rows)):  # They may broadcast in other ways.
        y = n.add(operation, n.cast(y, row.dtype), row)
    y = n.cast(y, scale.dtype)
    if not statistics:
        return [y]
    mean, deviation = (replace(each, dtype=dtypes.compute_type(x.dtype)) for each in statistics)
    dims = list(range(x.axis(axis) + 1, x.ndim))
    others = [n.add("ExpandDims", each, dims=dims) if dims else each for each in (mean, n.add("Reciprocal", deviation))]
    return [y, *(n.cast(each, "float32") for each in others)]


@imports("LRN")
def lrn(n: Nets, node: Node, x: Value) -> Value:
    if node["size"] % 2 == 0:
        raise OpregError("an even size is not supported")
    return n.add("LRN", x, size=node["size"], alpha=node["alpha"], beta=node["beta"], bias=node["bias"])


@imports("GroupNormalization")
def group_norm(n: Nets, node: Node, x: Value, scale: Value, bias: Value) -> Value:
    """In float64, which holds the mean of narrower data far from zero, and its squares."""
    node.ignore("stash_type")
    groups, channels = node["num_groups"], x.dims[x.axis(1)] or 0
    if groups < 1 or (isinstance(channels, int) and channels % groups):
        raise OpregError(f"num_groups must be positive and divide the number of channels, found {groups}")
    each, is_per_channel = combined("div", channels, groups), node.version >= 21
    length = channels if is_per_channel else groups
    if len({size for size in (length, *(scale.shape or ()), *(bias.shape or ())) if isinstance(size, int)}) > 1:
        raise OpregError(f"scale and bias must have one element for each {'channel' if is_per_channel else 'group'}")
    grouped = n.add("Reshape", n.cast(x, "float64"), of_sizes([x.dims[0], groups, each, *x.dims[2:]]), allowzero=1)
    y = n.add("LayerNorm", grouped, axis=2, epsilon=node["epsilon"])
    shape = of_sizes([groups, each if is_per_channel else 1, *[1] * (x.ndim - 2)])
    for operation, vector in ("Mul", scale), ("Add", bias):
        y = n.add(operation, y, n.add("Reshape", n.cast(vector, "float64"), shape, allowzero=1))
    return n.add("ResizeLike", n.cast(y, x.dtype), x)


@imports("MeanVarianceNormalization")
def mean_variance_norm(n: Nets, node: Node, x: Value) -> Value:
    """In float64, which holds the mean of narrower data far from zero, and its squares."""
    axes, centred = node["axes"] or None, n.cast(x, "float64")
    for _ in range(2):  # Where the data is constant, the tiny epsilon would magnify the first mean's rounding error.
        centred = n.add("Sub", centred, n.add("ReduceMean", centred, axes=axes))
    deviation = n.add("Sqrt", n.add("ReduceMean", n.add("Sqr", centred), axes=axes))
    epsilon = n.number(_MVN_EPSILON if node["epsilon"] is None else as_decimal(node["epsilon"]), "float64")
    return n.cast(n.add("Div", centred, n.add("Add", deviation, epsilon)), x.dtype)
