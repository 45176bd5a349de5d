"""A formula on memory that the caller owns, read where it lies. Its operands broadcast as in NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opreg.base import dtypes
from opreg.ir.kernel import Access, Shape, dense_strides, reach
from opreg.ir.program import Fragment
from opreg.ir.tensor import Spec, checked_shape
from opreg.ops.builder import Builder
from opreg.ops.formulas.lowering import write_formula
from opreg.planner.tracing import check_inputs, input_ports
from opreg.registry import Signature
from opreg.schema.forms import Form
from opreg.schema.layouts import RULES, broadcast_shape


class Strided(NamedTuple):
    shape: Shape
    strides: Shape  # in elements, and never negative
    dtype: str

    @property
    def reach(self) -> int:
        return reach(self.shape, Access(0, self.strides))

    def along(self, axes: Sequence[int]) -> Strided:
        """With these axes, in this order, of as many as are named. Those that it lacks are in front."""
        missing = len(axes) - len(self.shape)
        shape, strides = (1,) * missing + self.shape, (0,) * missing + self.strides
        return Strided(tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes), self.dtype)


def dense(shape: Shape, dtype: str) -> Strided:
    return Strided(shape, dense_strides(shape), dtype)


def trace_strided(op: Signature, inputs: Sequence[Strided], outputs: Sequence[Strided]) -> Fragment:
    """Parameters may have another float type than the data. An output is summed along its axes of size 1."""
    form, operands = op.form, (*inputs, *outputs)
    assert form is not None
    space = broadcast_shape([("", x.shape) for x in operands]) or (1,)
    order = memory_order(form, space, [x[:2] for x in inputs])
    b = Builder(op.device)
    tensors = [b.new((x.reach,), x.dtype) for x in operands]
    views = [tensor.strided(*x.along(order)[:2]) for tensor, x in zip(tensors, operands)]
    dtype = form.data_type([x.dtype for x in operands])
    write_formula(b, op, views[: len(inputs)], views[len(inputs) :], tuple(space[axis] for axis in order), dtype)
    return b.finish(len(inputs), tensors[len(inputs) :])


def result_layouts(op: Signature, inputs: Sequence[Strided]) -> list[Strided]:
    """Checks the inputs. Pointwise results lie in memory as the data do."""
    form, ports = op.form, input_ports(op)
    assert form is not None
    dtype = common_type(op, [x.dtype for x in inputs])
    if form.root.shape == "same" and not form.order:
        RULES["same"]([(port, x.shape) for port, x in zip(ports, inputs) if not port.is_parameter], op.args)
    space = checked_shape(broadcast_shape([(port.name, x.shape) for port, x in zip(ports, inputs)]))
    order, layouts = memory_order(form, space, [x[:2] for x in inputs]), []
    for shape, axes, own in results_like(form, [(x.shape, x.dtype) for x in inputs], (space, dtype), order):
        back = sorted(range(len(axes)), key=axes.__getitem__)
        layouts.append(dense(tuple(shape[axis] for axis in axes), own).along(back))
    return layouts


def results_like(
    form: Form, inputs: Sequence[tuple[Any, Any]], whole: tuple[Any, Any], order: Sequence[int]
) -> Iterator[tuple[Any, list[int], Any]]:
    """From shapes and types: each result's shape, its axes from the slowest to the fastest, and its type."""
    likes = {operand.role: x for operand, x in zip(form.inputs, inputs)}
    for shape, dtype in (likes.get(operand.role, whole) for operand in form.outputs):
        missing = len(order) - len(shape)
        yield shape, [axis - missing for axis in order if axis >= missing], dtype


def common_type(op: Signature, types: Sequence[str]) -> str:
    """That of the data, once all are checked."""
    assert op.form is not None
    dtype = op.form.data_type(types)
    are_free = [port.is_parameter and {own, dtype} <= {*dtypes.FLOATS} for port, own in zip(input_ports(op), types)]
    specs = [Spec((), dtype if is_free else own, op.device) for is_free, own in zip(are_free, types)]
    check_inputs(op, specs, [""] * len(specs))
    return dtype


def memory_order(form: Form, space: Shape, inputs: Sequence[tuple[Shape, Shape]]) -> list[int]:
    """The axes from the slowest to the fastest, in the first pair of shape and strides that steps along them all."""
    long = [axis for axis, size in enumerate(space) if size != 1]
    whole = (steps for shape, steps in inputs if shape == space and all(steps[axis] != 0 for axis in long))
    strides = None if 0 in space or not form.root.is_pointwise else next(whole, None)
    ordered = iter(long if strides is None else sorted(long, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in long else axis for axis in range(len(space))]
