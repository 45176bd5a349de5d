"""Any formula operator, and its gradient operators of any order, as ONNX primitives."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.backends import CPU
from opreg.backends.foreign import ONNX, lower
from opreg.backends.widths import number_in
from opreg.base import dtypes
from opreg.formula.nodes import ROW_REDUCTIONS, Node, var, walk
from opreg.ir.tensor import Spec
from opreg.onnx.exporter.writer import Op, Value, Writer
from opreg.ops.formulas.lowering import formula_layout, with_numbers
from opreg.schema.layouts import Shape, normalize_axis

_REDUCTIONS = {"row_sum": "ReduceSum", "row_max": "ReduceMax", "row_min": "ReduceMin"}


def aligned_shapes(op: Op) -> tuple[dict[str, list[Shape]], list[Shape], list[Shape]]:
    """For each trial: the shape in which each forward input meets the others, that of an output, and the whole."""
    form = op.signature.form
    assert form is not None
    specs = ([Spec(shape, "", CPU) for shape in shapes] for shapes in zip(*(x.trials for x in op.inputs)))
    layouts = [formula_layout(form, op.signature, each) for each in specs]
    by_role = {role: [each.aligned_inputs[index] for each in layouts] for index, role in enumerate(form.ports)}
    return by_role, [each.aligned_output for each in layouts], [each.space for each in layouts]


def align(g: Writer, x: Value, shapes: Sequence[Shape]) -> Value:
    """Axes of size 1 are not added in front, where broadcasting implies them."""
    extra = 0
    while len(shapes[0]) - extra > x.ndim and all(shape[extra] == 1 for shape in shapes):
        extra += 1
    return g.reshape(x, [shape[extra:] for shape in shapes])


def row_axis(op: Op) -> int:
    if op.signature.form and op.signature.form.root.shape == "last_axis":
        return max(1, *(x.ndim for x in op.inputs)) - 1
    return normalize_axis(op["axis"], op.inputs[0].ndim) if op.inputs[0].ndim > 1 else 0


def export_formula(g: Writer, op: Op) -> list[Value | str]:
    form = op.signature.form
    assert form is not None
    dtype = form.data_type([x.dtype for x in op.inputs])
    by_role, aligned_output, space = aligned_shapes(op)
    if form.root.shape == "rows":  # Rows stay as they are, and are reduced over all their axes.
        by_role, aligned_output = {}, list(op.inputs[0].trials)
        space = aligned_output
    views = {
        var(each.name): align(g, x, by_role.get(each.role, aligned_output)) for each, x in zip(form.inputs, op.inputs)
    }
    values, emitter = with_numbers(op.signature, dtype), _Emitter(g, op, dtype, views, space, aligned_output)
    results: list[Value | str] = []
    for each, value, output in zip(form.outputs, lower(values, ONNX, emitter.compute), op.outputs):
        if output is None:
            results.append("")
        else:
            summed = emitter.total(value, by_role.get(each.role, aligned_output))
            results.append(g.cast(g.reshape(summed, output.trials), output.dtype))
    return results


class _Emitter:
    """Turns nodes into values of the compute type, each once, and follows their broadcast shapes."""

    def __init__(
        self,
        g: Writer,
        op: Op,
        dtype: str,
        views: dict[Node, Value],
        space: Sequence[Shape],
        aligned_output: Sequence[Shape],
    ) -> None:
        self.g, self.op, self.views = g, op, views
        self.compute = dtypes.compute_type(dtype)
        self.space = Value("", "", tuple(space))
        self._reduced = self._summed_axes(aligned_output)
        self._done: dict[Node, Value] = {}

    def _summed_axes(self, target: Sequence[Shape]) -> list[int]:
        return [axis for axis, sizes in enumerate(zip(*self.space.trials)) if sizes != tuple(s[axis] for s in target)]

    def total(self, root: Node, target: Sequence[Shape]) -> Value:
        """The value over the whole space, summed over the axes that `target` lacks."""
        for current in walk([root], self._done.__contains__):
            if current not in self._done:
                self._done[current] = self._emit(current)
        whole = self._spread(self._done[root])
        return Value(self.g.reduce("ReduceSum", whole, self._summed_axes(target)), self.compute, tuple(target))

    def _spread(self, x: Value) -> Value:
        if None not in self.space.shape and x.trials != self.space.trials:
            return Value(self.g.add("Expand", x, self.g.constant(self.space.shape)), x.dtype, self.space.trials)
        for view in self.views.values():
            if (trials := _broadcast([x, view])) != x.trials:
                x = Value(self.g.add("Expand", x, self.g.add("Shape", view)), x.dtype, trials)
        return self.g.reshape(x, self.space.trials)

    def _number(self, value: float, dtype: str = "") -> Value:
        dtype = dtype or self.compute
        return Value(self.g.constant(value, dtype), dtype, ((),) * len(self.space.trials))

    def _emit(self, current: Node) -> Value:
        g, op, args = self.g, current.op, [self._done[arg] for arg in current.args]
        if op == "var":
            return g.cast(self.views[current], self.compute) if current in self.views else self._count()
        if op in ("const", "truth"):
            return self._number(current.value, "bool" if op == "truth" else "")
        if op == "wide" and (number := number_in(current)) is not None:
            return self._number(number, "float64")
        if op in ("widened", "narrowed"):
            return g.cast(args[0], "float64" if op == "widened" else self.compute)
        if op == "stored":
            return g.cast(g.cast(args[0], current.value), self.compute)
        if op == "column":
            row = self.space.fixed(slice(row_axis(self.op), None))
            name = g.constant(np.arange(math.prod(row)).reshape(row), self.compute)
            return Value(name, self.compute, (row,) * len(self.space.trials))
        if op in ROW_REDUCTIONS:
            first, rank = row_axis(self.op), self.space.ndim
            trials = tuple(shape[:first] + (1,) * (rank - first) for shape in self.space.trials)
            reduce = g.reduce if op == "row_sum" else g.extreme
            return Value(reduce(_REDUCTIONS[op], self._spread(args[0]), range(first, rank)), self.compute, trials)
        return Value(g.add(ONNX.names[op], *args), args[-1].dtype, _broadcast(args))

    def _count(self) -> Value:
        """How many elements each sum has; 1 where it has none."""
        sizes = [self.space.shape[axis] for axis in self._reduced]
        if None not in sizes:
            return self._number(max(math.prod(size or 0 for size in sizes), 1))
        g, one = self.g, self._number(1, "int64")
        dims = g.add("Gather", g.add("Shape", self._spread(one)), g.constant(self._reduced))
        count = g.add("Max", g.reduce("ReduceProd", dims, [0], keepdims=False), one)
        return g.cast(Value(count, "int64", one.trials), self.compute)


def _broadcast(values: Sequence[Value]) -> tuple[Shape, ...]:
    return tuple(np.broadcast_shapes(*shapes) for shapes in zip(*(value.trials for value in values)))
