"""A user's function on arrays as an implementation: planned if its results' shapes are known, else direct."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from opreg.backends import backend_for
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.tensor import Spec, Tensor, checked_shape
from opreg.ops.builder import Builder
from opreg.planner.tracing import check_inputs, trace
from opreg.registry import Blobs, Direct, Lowering, Signature
from opreg.runtime.arrays import as_array, copy_to, spec_of
from opreg.schema.layouts import RULES
from opreg.schema.model import Port, ports_for

# Gives an operator's results' shapes and types from its inputs'.
Rule = Callable[[Signature, Sequence[Tensor]], list[Spec]]


@dataclass(frozen=True)
class ArrayInfo:
    """An input as a shape rule sees it. `value` is set only for an input that `decides_shape`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    value: np.ndarray[Any, Any] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)


class UserFunction:
    """Called with an operator's inputs by position, and by keyword with the arguments that it names."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self.function, self.role = function, role
        try:
            self.parameters = dict(inspect.signature(function).parameters)
        except ValueError:  # Some functions written in C do not tell.
            self.parameters = {}
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in self.parameters.values())

    def takes(self, name: str) -> bool:
        return self._takes_all or name in self.parameters

    def __call__(self, op: Signature, inputs: Sequence[Any]) -> Any:
        try:
            return self.function(*inputs, **{name: value for name, value in op.args.items() if self.takes(name)})
        except Exception as error:
            error.add_note(f"in the {self.role} of the operator {op.schema.name}")
            raise


def _check_arguments_are_taken(function: UserFunction, op: Signature) -> None:
    for name, arg in () if op.schema.gradient_of else op.schema.arguments.items():
        if not function.takes(name) and not np.array_equal(op.args[name], arg.default):
            raise OpregError(f"its implementation has no parameter {name!r}, so it would ignore that argument")


def _per_output(returned: Any, op: Signature, role: str) -> list[Any]:
    """An operator that can have several outputs returns a tuple or list of them. Spare ones are dropped."""
    if op.schema.max_output == 1:
        return [returned]
    values = list(returned) if isinstance(returned, tuple | list) else [] if returned is None else [returned]
    if not op.output_count <= len(values) <= op.schema.max_output:
        raise OpregError(f"its {role} must return a tuple of {op.output_count} results, found {len(values)}")
    return values[: op.output_count]


def _results(function: UserFunction, op: Signature, inputs: Sequence[Any]) -> list[Any]:
    guarded = [array.view() if isinstance(array, np.ndarray) else array for array in inputs]
    for array in guarded:
        if isinstance(array, np.ndarray):
            array.flags.writeable = False  # Other operators may read the same memory later.
    with backend_for(op.device).activate():
        values = _per_output(function(op, guarded), op, function.role)
    for value in values:
        if not hasattr(value, "shape") and not isinstance(value, int | float):
            raise OpregError(f"its implementation must return an array for each output, found {reprlib.repr(value)}")
    return [as_array(value) for value in values]


def direct(function: UserFunction) -> Direct:
    def run(op: Signature, inputs: Sequence[str], outputs: Sequence[str], blobs: Blobs) -> None:
        _check_arguments_are_taken(function, op)
        arrays = [blobs.read(name) for name in inputs[: op.input_count]]
        for name, array in zip(inputs, arrays):
            if isinstance(array, bytes):
                raise OpregError(f"the blob {name!r} holds text, not numbers")
        check_inputs(op, [spec_of(array) for array in arrays], inputs)
        # All are copied before any is stored: one may be a view of an input that another overwrites.
        results = [copy_to(result, op.device) for result in _results(function, op, arrays)]
        for name, result in zip(outputs, results):
            blobs.feed(name, result, op.device)

    return Direct(run)


def planned(function: UserFunction, rule: Rule) -> Lowering:
    def lower(b: Builder, op: Signature, *inputs: Tensor) -> list[Tensor]:
        _check_arguments_are_taken(function, op)
        specs = rule(op, inputs)
        ports = ports_for(op.schema.outputs, len(specs))

        def run(*arrays: Any) -> None:
            results = _results(function, op, arrays[: len(inputs)])
            for port, spec, result in zip(ports, specs, results):
                _check_result(port, spec, spec_of(result))
            for target, result in zip(arrays[len(inputs) :], results):
                rounded = result if result.dtype == target.dtype else result.astype(target.dtype)
                backend_for(op.device).assign(target, rounded)

        outputs = [b.new(spec.shape, spec.dtype) for spec in specs]
        b.call(run, inputs, outputs)
        return outputs

    return lower


def _check_result(port: Port, expected: Spec, found: Spec) -> None:
    # NumPy widens floats readily, so those are rounded back. Any other conversion could change a value.
    type_fits = found.dtype == expected.dtype or {found.dtype, expected.dtype} <= {*dtypes.FLOATS}
    if found.shape != expected.shape or not type_fits:
        raise OpregError(
            f"its implementation returned {found.dtype} of shape {found.shape} for output {port.name}, "
            f"but its shape rule says {expected.dtype} of shape {expected.shape}"
        )


def rule_of_default_engine(op: Signature, inputs: Sequence[Tensor]) -> list[Spec]:
    specs = [Spec(x.shape, x.dtype, x.device) for x in inputs]
    values = {index: x.value for index, x in enumerate(inputs) if x.value is not None}
    fragment = trace(replace(op, engine="", counted=False), specs, [""] * len(specs), values)
    return [fragment.buffers[number] for number in fragment.outputs if number is not None]


def rule_of_schema(op: Signature, inputs: Sequence[Tensor]) -> list[Spec]:
    """The rule that the schema's `shape` names. Each output gets it."""
    ports = ports_for(op.schema.inputs, len(inputs))
    shape = RULES[op.schema.shape]([(port, x.shape) for port, x in zip(ports, inputs)], op.args).output
    return [
        _spec(shape, port, _usual_dtype(op, inputs), op.device)
        for port in ports_for(op.schema.outputs, op.output_count)
    ]


def _usual_dtype(op: Signature, inputs: Sequence[Tensor]) -> str:
    shared = [x for port, x in zip(ports_for(op.schema.inputs, len(inputs)), inputs) if port.dtypes is None]
    return (shared or inputs)[0].dtype if inputs else "float32"


def users_rule(function: UserFunction) -> Rule:
    def rule(op: Signature, inputs: Sequence[Tensor]) -> list[Spec]:
        infos = [ArrayInfo(x.shape, dtypes.numpy_dtype(x.dtype), x.value) for x in inputs]
        returned = function(op, infos)
        values = [returned] if op.output_count == 1 and _is_shape(returned) else _per_output(returned, op, "shape rule")
        ports = ports_for(op.schema.outputs, op.output_count)
        return [_spec(value, port, _usual_dtype(op, inputs), op.device) for value, port in zip(values, ports)]

    return rule


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(size, Integral) for size in value)


def _spec(value: Any, port: Port, usual: str, device: int) -> Spec:
    match value:
        case ArrayInfo(shape=shape, dtype=dtype):
            pass
        case _ if _is_shape(value):
            shape, dtype = value, port.dtypes[0] if port.dtypes and usual not in port.dtypes else usual
        case [shape, str() | type() | np.dtype() as dtype] if _is_shape(shape):
            pass
        case _:
            raise OpregError(
                f"for output {port.name} its shape rule must return a shape, a (shape, dtype) pair or an input; "
                f"found {reprlib.repr(value)}"
            )
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name not in dtypes.ALL:
        raise OpregError(f"its shape rule gives the dtype {name!r}; use one of {', '.join(dtypes.ALL)}")
    return Spec(checked_shape(shape), name, device)
