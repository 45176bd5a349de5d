"""Nodes that are worked out during the conversion: constants, and the arithmetic on shapes that exporters emit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Node, Value
from opreg.onnx.tensors import Array, Dims, dtype_of
from opreg.schema.layouts import as_matrix, normalize_axis

_MAX_MADE_ELEMENTS = 4096
_COMPUTED_SIZE = "?"  # The symbol for what arithmetic makes of a free size.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: (a - np.fmod(a, b)) // b,
    "Neg": np.negative,
    "Equal": np.equal,
    "Where": np.where,
}
ONLY_FOLDED = frozenset({"Constant", "Size"})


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
    return array.astype(np.int64) if is_settled else array


def _fold(node: Node, inputs: Sequence[Value | None]) -> Any:
    if node.type == "Constant":
        return _constant(node)
    first = inputs[0]
    assert first is not None
    if node.type == "Shape":
        return np.array(first.dims[node["start"] : node["end"]], object)
    if node.type == "Size":
        return np.int64(math.prod(first.sizes()))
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
        any(x.dtype in dtypes.FLOATS for x in inputs)
        or node["broadcast"]
        or np.broadcast(*data).size > _MAX_MADE_ELEMENTS
    ):
        return None
    if node.type == "Div" and (data[1] == 0).any():
        raise OpregError("integer division by zero")
    if node.type == "Where" or all(each.dtype != object for each in data):
        return _ARITHMETIC[node.type](*data)
    if node.type == "Equal":  # Exporters look for -1 in a shape, and no free size is that.
        pairs = list(np.broadcast(*data))
        if not all(_is_comparable(a, b) and _is_comparable(b, a) for a, b in pairs):
            return None
        return np.array([a == b for a, b in pairs]).reshape(np.broadcast(*data).shape)

    def one(*sizes: Any) -> Any:
        if node.type == "Mul" and 1 in sizes:
            return sizes[1 - sizes.index(1)]
        return _COMPUTED_SIZE if any(isinstance(size, str) for size in sizes) else int(_ARITHMETIC[node.type](*sizes))

    return np.asarray(np.frompyfunc(one, len(data), 1)(*data), object)


def _is_comparable(size: Any, other: Any) -> bool:
    return not isinstance(size, str) or (size != _COMPUTED_SIZE and not isinstance(other, str) and other < 0)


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
            for axis, taken in slices(node, data.shape, second, *others):
                data = data.take(taken, axis)
            return data
        case "Cast" if data.dtype.kind in "iubO" and (dtype := dtype_of(node["to"])) in dtypes.INTEGERS:
            node.ignore("saturate", "round_mode")
            return data.astype(dtype) if data.dtype != object else data if dtype in ("int32", "int64") else None
        case "ConstantOfShape" if data.dtype != object and (value := node["value"]) is not None:
            is_shape = value.dtype == np.int64 and data.size == 1 and data.item() <= _MAX_MADE_ELEMENTS
            return np.full(data.tolist(), value.item(), value.dtype) if is_shape else None
    return None


def slices(
    node: Node,
    shape: Dims,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> list[tuple[int, range]]:
    """The indices that a Slice node takes, for each axis that it shortens."""
    begin, end = node.ints("starts", starts) or [], node.ints("ends", ends) or []
    listed, strides = node.ints("axes", axes) or range(len(begin)), node.ints("steps", steps) or [1] * len(begin)
    if not len(begin) == len(end) == len(listed) == len(strides) or 0 in strides:
        raise OpregError("starts, ends, axes and steps must be equally long, and no step may be 0")
    found = []
    for start, stop, axis, step in zip(begin, end, listed, strides):
        if (start, step) == (0, 1) and stop >= 2**63 - 1:
            continue
        size = Value("", "", shape).size(axis)
        # Going backwards, ONNX holds a start before the axis at 0, where Python takes nothing.
        found.append((normalize_axis(axis, len(shape)), range(size)[max(start, -size) : stop : step]))
    return found
