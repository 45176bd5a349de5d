"""One operator on arrays, with no workspace: arrays in, new arrays out."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from opreg.backends import CPU, backend_for, device_of
from opreg.backends.host import address
from opreg.base import dtypes
from opreg.base.lru import LruCache
from opreg.errors import OpregError, prefixed
from opreg.formula.nodes import TRUE, Node, const, node, var
from opreg.formula.uniform import python_function
from opreg.ir.backend import Array, Binder
from opreg.ir.kernel import Shape
from opreg.ir.program import Fragment, Program
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.formulas import lower_formula
from opreg.ops.indexes import forgetting
from opreg.planner.plan import Plan
from opreg.planner.tracing import implementation_of, shape_inputs, trace
from opreg.registry import Direct, Signature, registry
from opreg.registry import Entry as Operator
from opreg.registry.signatures import make_signature
from opreg.runtime.arrays import as_dense, spec_of, to_host
from opreg.runtime.blobs import BlobStore
from opreg.runtime.room import check_room
from opreg.runtime.strided import is_parameter, runs_natively
from opreg.schema.arguments import numeric_leaves
from opreg.schema.model import OpSchema

if TYPE_CHECKING:
    from opreg.backends.cpu.entry import Entry
    from opreg.backends.cpu.shortcut import Shortcut

_ALIGNED_FROM_BYTES = 1 << 15  # Aligning an array takes longer than a kernel on a smaller one.
_LINE_ELEMENTS = 1 << 21  # A larger array gets a plan of its own, which may store past the cache.
_MAX_VARIANTS = 16


@dataclass(frozen=True, eq=False)
class Prepared:
    scalars: Callable[..., list[Any]]  # see `scalars_function`
    binders: Sequence[Binder]
    slots: list[Spec]  # those after the inputs
    results: list[int]
    entry: Entry | None = None  # If it is a line, the plan serves every shape that the inputs share.

    def run(self, arrays: list[Array], scalars: Sequence[float], out: Array | None) -> list[Array]:
        """Appends the other slots to the inputs."""
        entry = self.entry
        line = arrays[0] if entry and entry.is_line else None
        if out is not None and line is not None and len(self.slots) == 1 and _can_take(out, self.slots[0], arrays):
            arrays.append(out)
        else:
            for shape, dtype, device in self.slots:
                arrays.append(_empty(shape if line is None else line.shape, dtype, device))
        if entry:
            entry(list(map(address, arrays)), 0 if line is None else line.size, scalars)
        for binder in self.binders:
            binder(arrays, scalars)()
        return list(map(arrays.__getitem__, self.results))

    def has_shortcut(self, results: Sequence[Array]) -> bool:
        entry = self.entry
        return entry is not None and len(self.slots) == len(results) == 1 and results[0].size < entry.serial_limit

    def shortcut(self, given: Sequence[Any], result: Array, out: int) -> Shortcut | None:
        from opreg.backends.cpu.shortcut import make_shortcut

        return self.entry and make_shortcut(self.entry, given, result, self.scalars, out)


_plans: LruCache[list[Prepared]] = LruCache(256)


def run_operator(
    operator: Operator | str,
    inputs: Sequence[Any],
    args: Mapping[str, Any],
    output_count: int | None = None,
    out: Array | None = None,
    used: list[Prepared] | None = None,
) -> list[Array]:
    """Runs on the device of the inputs. Arguments keep double precision. By default, gives the required outputs.

    The result is `out` itself, if a kernel can write there. The plan is appended to `used`. A name means the built-in.
    """
    operator = registry.own(operator) if isinstance(operator, str) else operator
    try:
        # Plain loops, since this is much of a small call's time.
        arrays: list[Array] = []
        parts: list[object] = [operator, output_count]
        floats: list[float] = []
        shapes: list[Shape] = []
        for value in inputs:
            is_ready = type(value) is np.ndarray and value.flags.carray and value.dtype.isnative
            array = value if is_ready else as_dense(value)
            arrays.append(array)
            shapes.append(array.shape)
            parts += array.dtype, CPU if is_ready else device_of(array)
        for name, value in args.items():
            if type(value) is float or is_float(operator.schema, name, value):
                floats.append(float(value))
                parts.append(name)
            else:
                parts += name, _exactly(value)
        any_size, this_size = tuple(parts), (*parts, *shapes)
        may_be_line = len(set(shapes)) == 1 and arrays[0].size < _LINE_ELEMENTS
        for found in (*((may_be_line and _plans.get(any_size)) or ()), *(_plans.get(this_size) or ())):
            scalars = found.scalars(*floats)
            if scalars.pop():
                break
        else:
            signature = make_signature(
                operator, args, len(arrays), output_count, max(map(device_of, arrays), default=CPU)
            )
            if isinstance(direct := implementation_of(signature), Direct):
                return _run_direct(direct, signature, arrays)
            found, scalars = _plan(signature, arrays, args, may_be_line), []
            if not shape_inputs(signature):
                key = any_size if found.entry and found.entry.is_line else this_size
                _plans.put(key, [found, *(_plans.get(key) or [])[: _MAX_VARIANTS - 1]])
        if used is not None:
            used.append(found)
        return found.run(arrays, scalars, out)
    except OpregError as error:
        raise prefixed(operator.schema.name, error) from None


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


def _can_take(out: Array, result: Spec, inputs: Sequence[Array]) -> bool:
    """A line may write over an input, element for element."""
    if type(out) is not np.ndarray or not out.flags.carray:
        return False
    is_alike = (out.shape, out.dtype) == (inputs[0].shape, dtypes.numpy_dtype(result.dtype))
    return is_alike and all(x is out or not np.may_share_memory(x, out) for x in inputs)


def _plan(signature: Signature, arrays: Sequence[Array], args: Mapping[str, Any], may_be_line: bool) -> Prepared:
    values = {index: to_host(arrays[index]).copy() for index in shape_inputs(signature)}
    fragment = trace(signature, [spec_of(array) for array in arrays], [""] * len(arrays), values)
    program = Program(list(fragment.buffers), list(fragment.steps))
    program.inputs = {f"in{index}": index for index in range(len(arrays))}
    program.outputs = {f"out{index}": buffer for index, buffer in enumerate(fragment.outputs) if buffer is not None}
    plan = Plan(program, None, budget=1)
    slots, results = plan.storage.slots[len(arrays) :], list(plan.storage.outputs.values())
    check_room(plan, slots)
    floats = {name: float(value) for name, value in args.items() if is_float(signature.schema, name, value)}
    scalars = scalars_function(signature, fragment, floats)
    if values or not runs_natively(plan.steps):
        # The caller may have written to its arrays since they were last checked.
        first = [forgetting(enumerate(program.buffers[: len(arrays)]), bind) for bind in plan.binders[:1]]
        return Prepared(scalars, first + plan.binders[1:], slots, results)
    from opreg.backends.cpu.entry import Entry

    slot_of = plan.storage.slot_of
    placed = [(step.work.launch, [slot_of[n] for n in (*step.reads, *step.writes)]) for step in plan.steps]
    if may_be_line and _is_line(signature, plan.steps):
        return Prepared(scalars, (), slots, results, Entry.line(*placed[0]))
    are_aligned = all(spec.nbytes >= _ALIGNED_FROM_BYTES for spec in slots)
    return Prepared(scalars, (), slots, results, Entry(placed, are_aligned))


def _is_line(op: Signature, steps: Sequence[Step]) -> bool:
    """Whether these steps, for inputs of one shape, are those for any other."""
    if op.form is None or not op.form.root.is_pointwise or implementation_of(op) is not lower_formula:
        return False
    is_plain = not op.args.get("broadcast") and not any(map(is_parameter, op.form.ports.values()))
    return is_plain and len(steps) == 1 and len(steps[0].work.launch.shape) == 1


def scalars_function(op: Signature, fragment: Fragment, floats: Mapping[str, float]) -> Callable[..., list[Any]]:
    """From new values of `floats`: the scalars of the fragment's kernel, then whether the fragment holds for them."""
    launch = fragment.steps[0].launch if len(fragment.steps) == 1 else None
    if fragment.assumptions is None or launch is None or not floats:
        same = repr(tuple(floats.values()))
        return lambda *given: [not given or repr(given) == same]
    leaves, sources = list(map(var, floats)), [getattr(each, "source", const(each)) for each in launch.scalars]
    are_numbers = [node("eq", each, each) for each in dict.fromkeys([*leaves, *sources])]
    holds = reduce(Node.__and__, [*fragment.assumptions, *are_numbers], TRUE)
    return python_function([*sources, holds], leaves, numeric_leaves(op.args))


def _run_direct(direct: Direct, signature: Signature, arrays: Sequence[Array]) -> list[Array]:
    store = BlobStore()
    inputs, outputs = [f"in{i}" for i in range(len(arrays))], [f"out{i}" for i in range(signature.output_count)]
    for name, array in zip(inputs, arrays):
        store.feed(name, array, device_of(array))
    direct.run(signature, inputs, outputs, store)
    return [store.read(name) for name in outputs]
