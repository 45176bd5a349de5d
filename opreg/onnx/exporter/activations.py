"""Activations that differ from their ONNX counterparts in more than names, and those that combine slices of an axis."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opreg.onnx.exporter.counterparts import export_counterpart, onnx_schema_for
from opreg.onnx.exporter.formulas import align, aligned_shapes, export_formula, row_axis
from opreg.onnx.exporter.writer import Op, Value, Writer, exports
from opreg.registry.signatures import form_signature
from opreg.schema.layouts import as_matrix
from opreg.schema.sliced import SLICED, slicing


def _has_counterpart(g: Writer, op: Op) -> bool:
    return onnx_schema_for(g, op, op.signature.schema.onnx) is not None


@exports("Celu", "Selu")
def exponential(g: Writer, op: Op, x: Value) -> list[str] | None:
    """Runtimes differ from the formulas, and from each other, where alpha is not positive."""
    return export_counterpart(g, op, x) if op["alpha"] > 0 else None


@exports("Gelu", "GeGlu")
def gelu(g: Writer, op: Op, *inputs: Value) -> str | None:
    approximate = "tanh" if op["fast_gelu"] else None
    return g.add(op.signature.schema.onnx, *inputs, approximate=approximate) if _has_counterpart(g, op) else None


@exports("Clip", "ClippedRelu", "ReluN", "Relu6")
def clip(g: Writer, op: Op, x: Value, *bounds: Value) -> str | None:
    if x.dtype not in ("float32", "float64") or len(bounds) == 1:
        return None
    if bounds:
        return g.add("Clip", x, *(g.reshape(bound, lambda _: ()) for bound in bounds))
    if op.type != "Clip":
        cap = {"ClippedRelu": "z", "ReluN": "n"}.get(op.type)
        return g.add("Clip", x, g.constant(0, x.dtype), g.constant(op[cap] if cap else 6, x.dtype))
    defaults, largest = op.signature.schema.arguments, np.finfo(x.dtype).max
    low, high = (sign * largest if op[n] == defaults[n].default else op[n] for n, sign in (("min", -1), ("max", 1)))
    return g.add("Clip", x, g.constant(low, x.dtype), g.constant(high, x.dtype))


@exports("PRelu")
def prelu(g: Writer, op: Op, x: Value, slope: Value) -> str | None:
    """ONNX lines the slope up with X's last axes, so it gets axes of size 1 after its own."""
    return g.add("PRelu", x, align(g, slope, aligned_shapes(op)[0]["Slope"])) if _has_counterpart(g, op) else None


@exports("Softmax", "LogSoftmax", "Hardmax")
def along_rows(g: Writer, op: Op, x: Value) -> Value | None:
    """ONNX's row is one axis, so several are joined first."""
    if not _has_counterpart(g, op):
        return None
    axis = row_axis(op)
    rows = x if axis == x.ndim - 1 else g.reshape(x, lambda shape: as_matrix(shape, axis))
    return g.reshape(replace(rows, name=g.add(op.type, rows, axis=-1)), x.trials, like=x)


@exports(*SLICED)
def by_slices(g: Writer, op: Op, x: Value) -> Value | str:
    cut = slicing(op.type, op.signature.args, x.trials[0])
    if cut.form is None:
        return g.extreme("ReduceMax", g.reshape(x, cut.pooled), [cut.axis + 1], keepdims=False)
    parts = [x]
    if (count := len(cut.form.inputs)) > 1:
        names = g.add_many("Split", count, x, axis=cut.axis, num_outputs=count if g.opset >= 18 else None)
        parts = [replace(op.output, name=name) for name in names]
    results = export_formula(g, Op(form_signature(cut.form, {}), parts, [parts[0]] * len(cut.form.outputs)))
    return g.add("Concat", *results, axis=cut.axis) if results[1:] else results[0]
