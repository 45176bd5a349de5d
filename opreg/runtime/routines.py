"""The one way to run something outside a net: from what to compute, its arguments and layouts, to a routine."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opreg.backends import CPU, backend_for
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.base.lru import LruCache
from opreg.formula.nodes import TRUE, Node, const, node, var
from opreg.formula.uniform import on_numbers
from opreg.ir.backend import Array, Binder
from opreg.ir.kernel import Shape
from opreg.ir.program import Fragment, Program
from opreg.ir.tensor import Spec
from opreg.ops.formulas.lowering import lower_formula
from opreg.ops.tensors.indexes import forgetting
from opreg.planner.plan import Plan
from opreg.planner.tracing import implementation_of, trace
from opreg.registry import Entry, Signature
from opreg.registry.signatures import form_signature, make_signature
from opreg.runtime.room import check_room
from opreg.runtime.strided import Strided, dense, result_layouts, trace_strided
from opreg.schema.arguments import numeric_leaves
from opreg.schema.forms import Form
from opreg.schema.layouts import BROADCASTING
from opreg.schema.model import OpSchema

if TYPE_CHECKING:
    from opreg.backends.cpu.entry import NativeCall

_ALIGNED_FROM_BYTES = 1 << 15  # Aligning an array takes longer than a kernel on a smaller one.
_LINE_ELEMENTS = 1 << 21  # A larger array gets a plan of its own, which may store past the cache.
_MAX_VARIANTS = 16


class Caller(NamedTuple):
    """What the one who runs a routine brings."""

    resizes: bool = True  # It tells a line's size.
    is_native: bool = False  # It needs machine code, passes no scalars, and may not align its results.
    parallel_for: int = 0  # its own threads


class Routine(NamedTuple):
    """Its operands are the inputs, and then the `buffers` that the caller allocates."""

    buffers: list[Strided]
    devices: list[int]  # of the buffers
    results: list[int]  # among the operands
    native: NativeCall | None  # If it is a line, it serves every shape that the inputs share.
    binders: Sequence[Binder]  # otherwise
    scalars_for: Callable[..., list[Any]]  # of the float arguments: the scalars, and last whether it serves them
    scalars: Sequence[float] = ()

    def __call__(self, inputs: Sequence[Array], out: Array | None = None) -> list[Array]:
        """On dense arrays. The result is `out` itself, if a kernel can write there."""
        is_line = bool(self.native and self.native.is_line)
        if out is not None and is_line and len(self.buffers) == 1 and _can_take(out, self.buffers[0].dtype, inputs):
            return self.run([*inputs, out])
        shapes = [inputs[0].shape if is_line else each.shape for each in self.buffers]
        return self.run([*inputs, *map(_empty, shapes, [each.dtype for each in self.buffers], self.devices)])

    def run(self, operands: Sequence[Array]) -> list[Array]:
        """Each array starts at its operand's first element."""
        if self.native:
            self.native(list(map(address, operands)), operands[0].size, self.scalars)
        for binder in self.binders:
            binder(operands, self.scalars)()
        return list(map(operands.__getitem__, self.results))


_routines: LruCache[list[Routine]] = LruCache(1024)


def routine_for(
    what: Form | Entry,
    args: Mapping[str, Any],
    inputs: tuple[Strided, ...],
    device: int = CPU,
    outputs: tuple[Strided, ...] | int | None = None,
    caller: Caller = Caller(),  # noqa: B008
) -> Routine:
    """Arguments that differ only in their floats share a plan, where its assumptions hold.

    A form has all its arguments, and under the `BROADCASTING` rules takes any strides; `outputs` may be their layouts.
    An operator takes dense inputs, as in a net; `outputs` may be their number.
    """
    schema = what.root if isinstance(what, Form) else what.schema
    floats = {name: float(x) for name, x in args.items() if not caller.is_native and is_float(schema, name, x)}
    others = [name if name in floats else (name, _exactly(x)) for name, x in args.items()]
    key = what, backend_for(device), outputs, caller, *others
    this_size = key, inputs
    may_be_line = caller.resizes and len({x.shape for x in inputs}) == 1 and inputs[0].reach < _LINE_ELEMENTS
    is_dense = may_be_line and not isinstance(outputs, tuple) and all(x == dense(x.shape, x.dtype) for x in inputs)
    any_size = (key, *[x.dtype for x in inputs]) if is_dense else this_size
    for found in (*(_routines.get(any_size) or ()), *(_routines.get(this_size) or ())):
        *scalars, serves = found.scalars_for(*floats.values())
        if serves:
            return found._replace(scalars=scalars)
    if isinstance(what, Form):
        op = form_signature(what, args, device)
    else:
        op = make_signature(what, args, len(inputs), outputs if isinstance(outputs, int) else None, device)
    layouts = list(outputs) if isinstance(outputs, tuple) else []
    if not layouts and isinstance(what, Form) and schema.shape in BROADCASTING:
        layouts = result_layouts(op, inputs)
    specs = [Spec(x.shape, x.dtype, device) for x in inputs]
    fragment = trace_strided(op, inputs, layouts) if layouts else trace(op, specs, [""] * len(inputs))
    # With one element, a step of 0 cannot be told from another.
    found = planned(op, fragment, floats, layouts, caller, may_be_line and inputs[0].reach > 1)
    place = any_size if found.native and found.native.is_line else this_size
    _routines.put(place, [found, *(_routines.get(place) or [])[: _MAX_VARIANTS - 1]])
    return found


def is_float(schema: OpSchema, name: str, value: Any) -> bool:
    number = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if type(number) is not int or abs(number) > 2**53:
        return type(number) is float
    arg = schema.arguments.get(name)
    return arg is not None and arg.type == "float"


def _exactly(value: Any) -> Hashable:
    """As a key that tells apart what == does not, such as (2,) and (2.0,)."""
    if isinstance(value, np.generic | np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return tuple(map(_exactly, value)) if isinstance(value, list | tuple) else repr(value)


def _empty(shape: Shape, dtype: str, device: int) -> Array:
    if device == CPU and math.prod(shape) * dtypes.ITEMSIZE[dtype] < _ALIGNED_FROM_BYTES:
        return np.empty(shape, dtypes.numpy_dtype(dtype))
    return backend_for(device).empty(shape, dtype)


def _can_take(out: Array, dtype: str, inputs: Sequence[Array]) -> bool:
    """A line may write over an input, element for element."""
    if type(out) is not np.ndarray or not out.flags.carray:
        return False
    is_alike = (out.shape, out.dtype) == (inputs[0].shape, dtypes.numpy_dtype(dtype))
    return is_alike and all(x is out or not np.may_share_memory(x, out) for x in inputs)


def planned(
    op: Signature,
    fragment: Fragment,
    floats: Mapping[str, float] = {},
    layouts: Sequence[Strided] = (),
    caller: Caller = Caller(),  # noqa: B008
    may_be_line: bool = False,
) -> Routine:
    """Without the cache. `layouts` are those of the outputs, if they are not dense."""
    count, program = op.input_count, Program(list(fragment.buffers), list(fragment.steps))
    program.inputs = {f"in{index}": index for index in range(count)}
    program.outputs = {f"out{index}": buffer for index, buffer in enumerate(fragment.outputs) if buffer is not None}
    plan = Plan(program, None, budget=1)
    slots, results = plan.storage.slots[count:], list(plan.storage.outputs.values())
    check_room(plan, slots)
    buffers = [*layouts, *(dense(spec.shape, spec.dtype) for spec in slots[len(layouts) :])]
    made = Routine(buffers, [spec.device for spec in slots], results, None, (), _scalars_for(op, fragment, floats))
    are_launches = bool(plan.steps) and all(step.launch and step.device == CPU for step in plan.steps)
    if not are_launches or not (caller.is_native or backend_for(CPU).makes_machine_code):
        # The caller may have written to its arrays since they were last checked.
        first = [forgetting(enumerate(program.buffers[:count]), bind) for bind in plan.binders[:1]]
        return made._replace(binders=first + plan.binders[1:])
    from opreg.backends.cpu.entry import NativeCall

    placed = [(step.work.launch, [plan.storage.slot_of[n] for n in (*step.reads, *step.writes)]) for step in plan.steps]
    if may_be_line and _is_elementwise(op) and len(placed) == len(placed[0][0].shape) == 1:
        return made._replace(native=NativeCall.line(*placed[0]))
    return made._replace(native=NativeCall(placed, not caller.is_native, caller.parallel_for))


def _is_elementwise(op: Signature) -> bool:
    """Whether its steps for inputs of one shape are those for any other."""
    if op.form is None or not op.form.root.is_pointwise or implementation_of(op) is not lower_formula:
        return False
    return op.entry is None or not (op.args.get("broadcast") or any(x.is_parameter for x in op.form.ports.values()))


def _scalars_for(op: Signature, fragment: Fragment, floats: Mapping[str, float]) -> Callable[..., list[Any]]:
    launch = fragment.steps[0].launch if len(fragment.steps) == 1 else None
    if fragment.assumptions is None or launch is None or not floats:
        same = repr(tuple(floats.values()))
        return lambda *given: [not given or repr(given) == same]
    leaves, sources = list(map(var, floats)), [getattr(each, "source", const(each)) for each in launch.scalars]
    are_numbers = [node("eq", each, each) for each in dict.fromkeys([*leaves, *sources])]
    holds = reduce(Node.__and__, [*fragment.assumptions, *are_numbers], TRUE)
    return on_numbers([*sources, holds], leaves, numeric_leaves(op.args))
