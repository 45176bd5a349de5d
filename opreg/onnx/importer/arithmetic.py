"""ONNX's arithmetic, comparisons and matrix products."""

from __future__ import annotations

import math
from functools import partial, reduce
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


@imports("Sum")
def total(n: Nets, node: Node, *inputs: Value) -> Value:
    if inputs[0].shape is not None and all(x.shape == inputs[0].shape for x in inputs):
        return n.add("Sum", *inputs)
    # opreg's Sum does not broadcast.
    return n.cast(reduce(partial(n.add, "Add"), map(n.widened, inputs)), inputs[0].dtype)


@imports("Mean")
def mean(n: Nets, node: Node, *inputs: Value) -> Value:
    """In float64, where no sum of a narrower type overflows."""
    whole = total(n, node, *(n.cast(x, "float64") for x in inputs))
    return n.cast(n.add("Div", whole, n.number(len(inputs), "float64")), inputs[0].dtype)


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
    if c and alpha == beta == 1 and not trans_a and b.shape:
        # FC adds the bias before it rounds, which for 16-bit data is worth a transpose.
        is_narrow = a.dtype in ("float16", "bfloat16")
        if (trans_b or is_narrow) and c.shape == (b.shape[0 if trans_b else -1],):
            return n.add("FC", a, b if trans_b else n.transpose(b, [1, 0]), c, axis=None if rank == 2 else rank - 1)
    addend = c if beta else None
    factors = (a, b) if alpha == 1 and addend is None else map(n.widened, (a, b))
    result = n.add("BatchMatMul", *factors, trans_a=trans_a or None, trans_b=trans_b or None, broadcast=1)
    result = _scaled(n, result, alpha)
    return n.cast(n.add("Add", result, _scaled(n, n.widened(addend), beta)) if addend else result, a.dtype)


def _scaled(n: Nets, x: Value, factor: float) -> Value:
    return x if factor == 1 else n.add("Scale", x, scale=factor)
