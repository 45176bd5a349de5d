"""Nodes that are worked out during the conversion: constants, and the arithmetic on shapes that exporters emit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Node, NotKnownYet, Value
from opreg.onnx.importer.symbols import combined, fits, is_never_negative, product
from opreg.onnx.tensors import Array, dtype_of
from opreg.ops.tensors.slices import numpy_range
from opreg.schema.layouts import as_matrix, normalize_axis

_MAX_MADE_ELEMENTS = 4096
# Each is exact or correctly rounded, so NumPy gives the bits that a kernel would.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Mod": np.mod,
    "Min": np.minimum,
    "Max": np.maximum,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "Where": np.where,
}
ALWAYS_FOLDED = frozenset({"Constant", "Shape", "Size"})
ONLY_FOLDED = ALWAYS_FOLDED | {"ReduceProd"}


def fold(node: Node, inputs: Sequence[Value | None]) -> Array | None:
    """The node's value, if it follows from what is known."""
    try:
        with np.errstate(all="ignore"):
            result = _fold(node, inputs)
    except (ValueError, IndexError, TypeError, OverflowError) as error:
        raise OpregError(f"its constant inputs do not fit together: {error}") from None
    if result is None:
        return None
    array = np.asarray(result, object if isinstance(result, str) else None)
    is_settled = array.dtype == object and not any(isinstance(size, str) for size in array.flat)
    if is_settled and not all(-(2**63) <= size < 2**63 for size in array.flat):
        raise OpregError("its result does not fit int64")
    if array.dtype == object and not all(map(fits, array.flat)):
        if node.type in ONLY_FOLDED:
            raise NotKnownYet("it multiplies too many sizes that the model leaves free; give the shapes of its inputs")
        return None
    return array.astype(np.int64) if is_settled else array


def _fold(node: Node, inputs: Sequence[Value | None]) -> Any:
    if node.type == "Constant":
        return _constant(node)
    first = inputs[0]
    assert first is not None
    if node.type == "Shape":
        return np.array(first.dims[node["start"] : node["end"]], object)
    if node.type == "Size":
        return product(first.dims)
    if any(x is not None and x.data is None for x in inputs):
        return None
    data = [None if x is None else x.data for x in inputs]
    if node.type in _ARITHMETIC:
        return _arithmetic(node, [x for x in inputs if x])
    if node.type == "Concat":
        return np.concatenate([x.data for x in inputs if x and x.data is not None], node["axis"])
    if any(each is not None and each.dtype == object for each in data[1:]):
        return None
    assert first.data is not None
    return _rearranged(node, first.data, *inputs[1:])


def _constant(node: Node) -> Array:
    kinds = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}
    for name, dtype in {"value": None, **kinds}.items():
        if (value := node[name]) is not None:
            return np.asarray(value, dtype)
    raise OpregError("only dense tensors of numbers are supported")


def _arithmetic(node: Node, inputs: Sequence[Value]) -> Array | None:
    data = [x.data for x in inputs if x.data is not None]
    if (
        any(x.dtype in ("float16", "bfloat16") for x in inputs)
        or node["broadcast"]
        or node["fmod"]
        or (node.type in ("Min", "Max", "Mod") and (len(data) != 2 or inputs[0].dtype in dtypes.FLOATS))
        or np.broadcast(*data).size > _MAX_MADE_ELEMENTS
    ):
        return None
    if node.type in ("Div", "Mod") and inputs[1].dtype not in dtypes.FLOATS and (data[1] == 0).any():
        raise OpregError("integer division by zero")
    if node.type == "Where" or all(each.dtype != object for each in data):
        return _ARITHMETIC[node.type](*data)
    if node.type == "Equal":  # Exporters look for -1 in a shape, and no free size is that.
        pairs = list(np.broadcast(*data))
        if not all(a == b or (_is_comparable(a, b) and _is_comparable(b, a)) for a, b in pairs):
            return None
        return np.array([a == b for a, b in pairs]).reshape(np.broadcast(*data).shape)
    if node.type in ("Less", "Greater", "GreaterOrEqual"):
        return None
    function, operands = ("sub", [0, *data]) if node.type == "Neg" else (node.type.lower(), data)
    return np.asarray(np.frompyfunc(partial(combined, function), 2, 1)(*operands), object)


def _is_comparable(size: Any, other: Any) -> bool:
    return not isinstance(size, str) or (is_never_negative(size) and not isinstance(other, str) and other < 0)


def _rearranged(node: Node, data: Array, second: Value | None = None, *others: Value | None) -> Any:
    match node.type:
        case "Identity":
            return data
        case "Transpose":
            return data.transpose(node["perm"])
        case "Flatten":
            return data.reshape(as_matrix(data.shape, node["axis"]))
        case "Unsqueeze":
            return np.expand_dims(data, tuple(node.ints("axes", second) or ()))
        case "Squeeze":
            axes = node.ints("axes", second)
            return data.squeeze(tuple(axes) if axes else None)
        case "Reshape" if second:
            sizes, allowzero = second.values.tolist(), node["allowzero"]
            return data.reshape([data.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(sizes)])
        case "Gather" if second and second.values.size * data.size <= _MAX_MADE_ELEMENTS**2:
            return np.asarray(data.take(second.values, node["axis"]), data.dtype)
        case "Slice":
            return _sliced(node, data, second, *others)
        case "Cast":
            return _cast(node, data)
        case "ReduceProd" if data.dtype.kind in "iO" and data.ndim == 1 and node.ints("axes", second) in (None, [0]):
            return np.array(product(data.tolist()), object).reshape([1] * node["keepdims"])
        case "ConstantOfShape" if data.dtype != object and (value := node["value"]) is not None:
            is_shape = value.dtype == np.int64 and data.size == 1 and data.item() <= _MAX_MADE_ELEMENTS
            return np.full(data.tolist(), value.item(), value.dtype) if is_shape else None
    return None


def _cast(node: Node, data: Array) -> Array | None:
    dtype = dtype_of(node["to"])
    node.ignore("saturate", "round_mode")
    if data.dtype == object:
        return data if dtype in ("int32", "int64") else None
    if data.dtype.kind in "iub" and dtype in dtypes.INTEGERS:
        return data.astype(dtype)
    is_plain = data.size <= _MAX_MADE_ELEMENTS and dtype in ("float32", "float64", "int32", "int64", "bool")
    return data.astype(dtype) if is_plain and data.dtype.kind in "iubf" and (abs(data) < 2**31).all() else None


def _sliced(
    node: Node,
    data: Array,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Array:
    begin, end = node.ints("starts", starts) or [], node.ints("ends", ends) or []
    listed, strides = node.ints("axes", axes) or range(len(begin)), node.ints("steps", steps) or [1] * len(begin)
    if not len(begin) == len(end) == len(listed) == len(strides) or 0 in strides:
        raise OpregError("starts, ends, axes and steps must be equally long, and no step may be 0")
    for axis, *bounds in zip(listed, begin, end, strides):
        data = data.take(numpy_range(data.shape[normalize_axis(axis, data.ndim)], *bounds), axis)
    return data
