"""Comparisons, reductions and matrix products. Other arithmetic has formulas, which come out as single nodes."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.base import dtypes
from opreg.onnx.exporter.formulas import align
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.schema.layouts import RULES, Shape, as_matrix, normalize_axes


@exports("Add", "Sub", "Mul", "Div", "LT", "LE", "GT", "GE", "EQ", "NE", "And", "Or")
def binary(g: Writer, op: Op, a: Value, b: Value) -> str | None:
    if op.signature.form and a.dtype not in dtypes.FLOATS:  # The formula gives small integers a type that all take.
        return None
    ports = op.signature.schema.inputs
    layouts = [RULES["broadcast"](list(zip(ports, shapes)), op.signature.args) for shapes in zip(a.trials, b.trials)]
    b = align(g, b, [each.aligned_inputs[1] for each in layouts])
    if op.type == "NE":
        return g.add("Not", g.add("Equal", a, b))
    if a.dtype == "bool" and op.type in ("LT", "LE", "GT", "GE"):
        a, b = g.cast(a, "int32"), g.cast(b, "int32")
    return g.add(op.signature.schema.onnx, a, b)


@exports("Where")
def where(g: Writer, op: Op, condition: Value, x: Value, y: Value) -> Value:
    dtype = x.dtype if x.dtype in dtypes.FLOATS else "int64"
    chosen = g.add("Where", condition, g.cast(x, dtype), g.cast(y, dtype))
    return g.cast(Value(chosen, dtype, op.output.trials), x.dtype)


@exports("Sum")
def total(g: Writer, op: Op, *inputs: Value) -> str | None:
    return g.add("Sum", *inputs) if inputs[0].dtype == "float32" else None


def _axes(op: Op, x: Value) -> Sequence[int]:
    return normalize_axes(op["axes"] or range(x.ndim), x.ndim)


@exports("ReduceSum", "ReduceMean")
def reduction(g: Writer, op: Op, x: Value) -> str | None:
    is_plain = x.dtype in ("float32", "float64") and 0 not in x.shape
    return g.reduce(op.type, x, _axes(op, x), op["keepdims"]) if is_plain else None


@exports("ReduceL2")
def length(g: Writer, op: Op, x: Value) -> Value:
    wide = g.cast(x, "float64")
    root = g.add("Sqrt", g.reduce("ReduceSum", g.add("Mul", wide, wide), _axes(op, x), op["keepdims"]))
    return g.cast(Value(root, "float64", op.output.trials), x.dtype)


@exports("ReduceMax", "ReduceMin")
def extreme(g: Writer, op: Op, x: Value) -> Value:
    wide = g.cast(x, dtypes.compute_type(x.dtype))
    return g.cast(Value(g.extreme(op.type, wide, _axes(op, x), op["keepdims"]), wide.dtype, op.output.trials), x.dtype)


def _matrix(g: Writer, x: Value, axis: int) -> Value:
    return g.reshape(x, lambda shape: as_matrix(shape, axis))


def _product(name: str, op: Op, rows: Sequence[Shape], columns: Sequence[Shape], axes: tuple[int, int]) -> Value:
    return Value(name, op.output.dtype, tuple((a[axes[0]], b[axes[1]]) for a, b in zip(rows, columns)))


@exports("FC")
def fully_connected(g: Writer, op: Op, x: Value, w: Value, bias: Value) -> Value:
    rows, weights = _matrix(g, x, op["axis"]), _matrix(g, w, op["axis_w"])
    name = g.add("Gemm", rows, weights, g.reshape(bias, [shape[:1] for shape in weights.trials]), transB=1)
    return g.reshape(_product(name, op, rows.trials, weights.trials, (0, 0)), op.output.trials, like=x)


@exports("MatMul")
def matmul(g: Writer, op: Op, a: Value, b: Value, like: Value | None = None) -> Value:
    a, b, flips = _matrix(g, a, op["axis_a"]), _matrix(g, b, op["axis_b"]), (int(op["trans_a"]), int(op["trans_b"]))
    name = g.add("Gemm", a, b, transA=flips[0], transB=flips[1])
    return g.reshape(_product(name, op, a.trials, b.trials, (flips[0], 1 - flips[1])), op.output.trials)


@exports("BatchMatMul")
def batch_matmul(g: Writer, op: Op, *factors: Value) -> str:
    a, b = (
        g.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]) if op[flag] and x.ndim > 1 else x
        for x, flag in zip(factors, ("trans_a", "trans_b"))
    )
    product = g.add("MatMul", a, b)
    return g.add("Unsqueeze", product, g.constant([0])) if a.ndim == b.ndim == 1 else product
