"""A formula on memory that another framework owns, read where it lies. It needs no registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg.backends import CPU, backend_for
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.backend import Array, Placed
from opreg.ir.kernel import Access, Shape, dense_strides, reach
from opreg.ir.program import Fragment
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec, checked_shape
from opreg.ops.builder import Builder
from opreg.ops.formulas import _one_pass, formula_layout
from opreg.planner.tracing import check_inputs, input_ports
from opreg.registry import Signature
from opreg.schema.forms import Form
from opreg.schema.layouts import BROADCASTING, RULES, Layout
from opreg.schema.model import Port

if TYPE_CHECKING:
    from opreg.backends.cpu.entry import Entry


class Strided(NamedTuple):
    shape: Shape
    strides: Shape  # in elements, and never negative
    dtype: str

    @property
    def reach(self) -> int:
        return reach(self.shape, Access(0, self.strides))


def dense(shape: Shape, dtype: str) -> Strided:
    return Strided(shape, dense_strides(shape), dtype)


@dataclass(frozen=True)
class FormulaPlan:
    buffers: list[Strided]  # the inputs, then what the caller must allocate
    fragment: Fragment
    results: list[int]

    @property
    def placed(self) -> list[Placed]:
        return [(step.work.launch, (*step.reads, *step.writes)) for step in self.fragment.steps]

    @property
    def is_native(self) -> bool:
        return runs_natively(self.fragment.steps)

    def entry(self, aligned: bool = False, parallel_for: int = 0) -> Entry:
        from opreg.backends.cpu.entry import Entry

        return Entry(self.placed, aligned, parallel_for)

    def run(self, arrays: Sequence[Array]) -> None:
        """On any back end. Each array starts at its buffer's first element."""
        for step in self.fragment.steps:
            step.work.bind(backend_for, step.device, [arrays[number] for number in (*step.reads, *step.writes)])()


def runs_natively(steps: Sequence[Step]) -> bool:
    """Whether an `Entry` can run them."""
    are_launches = bool(steps) and all(step.launch and step.device == CPU for step in steps)
    return are_launches and type(backend_for(CPU)).__name__ == "CpuBackend"


def formula_signature(form: Form, args: Mapping[str, Any], device: int = CPU) -> Signature:
    return Signature(form.root, args, len(form.inputs), len(form.outputs), device, form=form)


def is_parameter(port: Port) -> bool:
    return port.per_channel or port.scalar


def plan_formula(op: Signature, inputs: Sequence[Strided]) -> FormulaPlan:
    """Parameters may have another float type than the data.

    Under the BROADCASTING rules they broadcast as in NumPy, and pointwise results lie in memory as the data do. Other
    rules take dense inputs.
    """
    form = op.form
    assert form is not None
    for name, value in op.args.items():
        if value is None and name in form.used:
            raise OpregError(f"the argument {name!r} is required, unless an input stands in for it")
    dtype = common_type(op, [x.dtype for x in inputs])
    views, order = list(inputs), None
    if form.root.shape in BROADCASTING:
        space = _space(op, inputs)
        rank, space = len(space), space or (1,)
        views = [Strided(_padded(x.shape, space, 1), _padded(x.strides, space, 0), x.dtype) for x in inputs]
        order = memory_order(space, [x[:2] for x in inputs if form.root.is_pointwise])
        views = [Strided(_picked(x.shape, order), _picked(x.strides, order), x.dtype) for x in views]
        space, shapes = _picked(space, order), {each.role: x.shape for each, x in zip(form.inputs, views)}
        layout = Layout(space, [shapes.get(role, space) for role in form.ports], space, space)
    else:
        layout = formula_layout(form, op, [Spec(x.shape, x.dtype, op.device) for x in inputs])
    b = Builder(op.device)
    tensors = [b.new((x.reach,), x.dtype).strided(x.shape, x.strides) for x in views]
    fragment = b.finish(len(inputs), _one_pass(b, op, form, tensors, layout, dtype))
    buffers = [*inputs, *(dense(spec.shape, spec.dtype) for spec in fragment.buffers[len(inputs) :])]
    results = [number for number in fragment.outputs if number is not None]
    if order is not None:
        ranks, back = {each.role: len(x.shape) for each, x in zip(form.inputs, inputs)}, _inverse(order)
        for each, number in zip(form.outputs, results):
            axes, made = back[len(back) - ranks.get(each.role, rank) :], buffers[number]
            buffers[number] = Strided(_picked(made.shape, axes), _picked(made.strides, axes), made.dtype)
    return FormulaPlan(buffers, fragment, results)


def common_type(op: Signature, types: Sequence[str]) -> str:
    """That of the data, once all are checked."""
    ports = input_ports(op)
    dtype = min(zip(ports, types), key=lambda pair: is_parameter(pair[0]) or pair[0].dtypes is not None)[1]
    are_free = [is_parameter(port) and {own, dtype} <= {*dtypes.FLOATS} for port, own in zip(ports, types)]
    specs = [Spec((), dtype if is_free else own, op.device) for is_free, own in zip(are_free, types)]
    check_inputs(op, specs, [""] * len(specs))
    return dtype


def _space(op: Signature, inputs: Sequence[Strided]) -> Shape:
    assert op.form is not None
    ports = input_ports(op)
    if op.form.root.shape == "same" and not op.form.order:
        RULES["same"]([(port, x.shape) for port, x in zip(ports, inputs) if not is_parameter(port)], op.args)
    rank = max(len(x.shape) for x in inputs)
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(x.shape)) + x.shape for x in inputs))]
    if any(len(column) > 1 for column in sizes):
        shapes = ", ".join(f"{port.name} {x.shape}" for port, x in zip(ports, inputs))
        raise OpregError(f"shapes do not broadcast: {shapes}")
    return checked_shape([min(column, default=1) for column in sizes])


def memory_order(space: Shape, inputs: Sequence[tuple[Shape, Shape]]) -> list[int]:
    """The axes from the slowest to the fastest, in the first pair of shape and strides that steps along them all."""
    long = [axis for axis, size in enumerate(space) if size != 1]
    whole = (steps for shape, steps in inputs if shape == space and all(steps[axis] != 0 for axis in long))
    strides = None if 0 in space else next(whole, None)
    ordered = iter(long if strides is None else sorted(long, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in long else axis for axis in range(len(space))]


def _padded(values: Shape, space: Shape, filler: int) -> Shape:
    return (filler,) * (len(space) - len(values)) + values


def _picked(values: Shape, axes: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in axes)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
