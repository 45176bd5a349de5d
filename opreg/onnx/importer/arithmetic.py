"""ONNX's arithmetic, comparisons, reductions and matrix products."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.onnx.importer.nets import Nets, Node, Value, imports

_TESTS = {"Less": "LT", "LessOrEqual": "LE", "Greater": "GT", "GreaterOrEqual": "GE", "Equal": "EQ"}
_TESTS |= {"And": "And", "Or": "Or", "Xor": "NE"}


@imports("IsNaN")
def is_nan(n: Nets, node: Node, x: Value) -> Value:
    return n.add("NE", x, x, dtype="bool")


@imports("IsInf")
def is_inf(n: Nets, node: Node, x: Value) -> Value:
    # An end that is not looked for is compared with NaN, which equals nothing.
    ends = (math.inf if node["detect_positive"] else math.nan), (-math.inf if node["detect_negative"] else math.nan)
    return n.add("Or", *(n.add("EQ", x, n.number(end, x.dtype), dtype="bool") for end in ends))


@imports("Mod")
def remainder(n: Nets, node: Node, a: Value, b: Value) -> Value:
    if a.dtype in dtypes.FLOATS:
        raise OpregError(f"{a.dtype} data is not supported")
    rest, zero = n.add("Sub", a, n.add("Mul", n.add("Div", a, b), b)), n.number(0, a.dtype)
    if node["fmod"] or a.dtype.startswith("uint"):
        return rest
    signs_differ = n.add("LT", n.add("Mul", n.add("Sign", rest), n.add("Sign", b)), zero, dtype="bool")
    return n.add("Where", signs_differ, n.add("Add", rest, b), rest, dtype=a.dtype)


def _legacy(node: Node, first: Value) -> dict[str, Any]:
    """Before operator set 7, ONNX broadcast as Caffe2 did."""
    broadcast, axis = node["broadcast"], node["axis"]
    return {"broadcast": 1, "axis": axis if axis is None or axis >= 0 else first.axis(axis)} if broadcast else {}


@imports("Add", "Sub", "Mul", "Div")
def binary(n: Nets, node: Node, a: Value, b: Value) -> Value:
    return n.add(node.type, a, b, **_legacy(node, a))


@imports("Pow")
def power(n: Nets, node: Node, x: Value, exponent: Value) -> Value:
    legacy = _legacy(node, x)
    if x.dtype not in dtypes.FLOATS:
        raise OpregError(f"a base of {x.dtype} is not supported")
    if exponent.is_constant and exponent.data is not None and exponent.shape == () and exponent.data in (2, 3):
        return n.add("Sqr" if exponent.data == 2 else "Cube", x)
    dtype = x.dtype if x.dtype == exponent.dtype else "float64"
    return n.cast(n.add("Pow", n.cast(x, dtype), n.cast(exponent, dtype), **legacy), x.dtype)


@imports(*_TESTS)
def comparison(n: Nets, node: Node, a: Value, b: Value) -> Value:
    return n.add(_TESTS[node.type], a, b, dtype="bool", **_legacy(node, a))


@imports("Where")
def where(n: Nets, node: Node, condition: Value, x: Value, y: Value) -> Value:
    return n.add("Where", condition, x, y, dtype=x.dtype)


@imports("Max", "Min")
def extreme(n: Nets, node: Node, *inputs: Value) -> Value:
    return n.add(node.type, *inputs)


@imports("Sum", "Mean")
def total(n: Nets, node: Node, *inputs: Value) -> Value:
    if inputs[0].shape is not None and all(x.shape == inputs[0].shape for x in inputs):
        result = n.add("Sum", *inputs)
    else:  # opreg's Sum does not broadcast.
        result = reduce(lambda a, b: n.add("Add", a, b), inputs)
    return result if node.type == "Sum" else n.add("Div", result, n.number(len(inputs), result.dtype))


@imports("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare")
def reduction(n: Nets, node: Node, x: Value, listed: Value | None = None) -> Value:
    axes, keepdims, may_skip = node.ints("axes", listed), node["keepdims"], node["noop_with_empty_axes"]
    if not axes and may_skip:
        alone = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceSumSquare": "Sqr"}.get(node.type)
        return n.add(alone, x) if alone else x
    if node.type != "ReduceSumSquare":
        return n.add(node.type, x, axes=axes or None, keepdims=keepdims)
    squares = n.add("Sqr", n.cast(x, "float32") if x.dtype in ("float16", "bfloat16") else x)
    return n.cast(n.add("ReduceSum", squares, axes=axes or None, keepdims=keepdims), x.dtype)


@imports("MatMul")
def matmul(n: Nets, node: Node, a: Value, b: Value) -> Value:
    product = n.add("BatchMatMul", a, b, broadcast=1)
    has_matrix = any(x.shape is not None and x.ndim > 1 for x in (a, b))
    # BatchMatMul gives the product of two vectors one axis.
    return product if has_matrix or a.ndim + b.ndim > 2 else n.add("Squeeze", product, dims=[0])


@imports("Gemm")
def gemm(n: Nets, node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    node.ignore("broadcast")
    rank = a.ndim if node.version >= 29 else 2
    alpha, beta, trans_a, trans_b = node["alpha"], node["beta"], bool(node["transA"]) and rank > 1, bool(node["transB"])
    if c and alpha == beta == 1 and trans_b and not trans_a and b.shape and c.shape == b.shape[:1]:
        return n.add("FC", a, b, c, axis=None if rank == 2 else rank - 1)
    result = n.add("BatchMatMul", a, b, trans_a=trans_a or None, trans_b=trans_b or None, broadcast=1)
    result = _scaled(n, result, alpha)
    return result if c is None or beta == 0 else n.add("Add", result, _scaled(n, c, beta))


def _scaled(n: Nets, x: Value, factor: float) -> Value:
    return x if factor == 1 else n.add("Scale", x, scale=factor)
