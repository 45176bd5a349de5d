"""An operator's example as arrays, as a run, and as a cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg import dtypes, registry
from opreg.backends import CPU
from opreg.errors import OpregError
from opreg.inspection.samples import blob_names, in_order
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.runtime.arrays import spec_of
from opreg.runtime.eager import run_operator
from opreg.runtime.inference import Cost, Inference
from opreg.runtime.operations import Operations
from opreg.schema.model import Example, OpSchema, ports_for
from opreg.schema.text import call_text

_SAMPLE = [-2, -0.5, 0, 1, 3]
_IMPORTS = ["import numpy as np", "from opreg import core, workspace"]


class _Case(NamedTuple):
    op: OperatorDef
    example: Example
    arrays: dict[str, Any]


def is_pointwise(schema: OpSchema) -> bool:
    return schema.formula is not None and schema.shape in ("same", "broadcast")


def _invented(schema: OpSchema) -> Example | None:
    """Any numbers will do for a pointwise formula, so users' operators get an example without writing one."""
    if not is_pointwise(schema) or "float32" not in schema.dtypes or schema.formula is None or schema.formula.fold:
        return None
    inputs = {
        port.name: [1 if port.initial is None else port.initial] if port.per_channel or port.scalar else _SAMPLE
        for port in schema.inputs
        if not port.optional
    }
    return Example(inputs, {arg.name: (*arg.choices, 1)[0] for arg in schema.args if arg.required}, {})


def _array(value: Any, allowed: Sequence[str]) -> Any:
    dtype = next((name for name in ("float32", "int32", "int64") if name in allowed), allowed[0])
    return np.array(value, dtypes.numpy_dtype(dtype))


def _case(schema: OpSchema) -> _Case | None:
    example = schema.example or _invented(schema)
    if example is None:
        return None
    try:
        values = in_order(schema.inputs, example.inputs)
        ports, names = ports_for(schema.inputs, len(values)), blob_names(schema.inputs, len(values))
        arrays = {name: _array(value, port.dtypes or schema.dtypes) for name, value, port in zip(names, values, ports)}
        outputs = blob_names(schema.outputs, max(len(in_order(schema.outputs, example.outputs)), schema.min_output))
    except (TypeError, ValueError, OverflowError) as error:
        raise OpregError(f"the example of {schema.name} does not hold arrays: {error}") from None
    return _Case(make_op(schema.name, names, outputs, **example.args), example, arrays)


def _cost(case: _Case, arrays: dict[str, Any]) -> tuple[Cost, int] | None:
    """With the size of the first output. `None` if only a run can tell."""
    inference = Inference({}, {}, lambda name: (spec_of(arrays[name]), arrays[name].copy))
    inferred = next(inference.follow(Operations([case.op], on_cpu=True)))
    first = next(filter(None, inferred.outputs), None)
    return first and (inferred.cost, first.size)


def example_cost(schema: OpSchema) -> Cost | None:
    try:
        case = _case(schema)
        found = case and _cost(case, case.arrays)
    except OpregError:
        return None
    return found[0] if found else None


def flops_per_element(schema: OpSchema) -> float | None:
    """For each element of the first output, where the schema states it or a pointwise formula fixes it."""
    if schema.flops is not None or not is_pointwise(schema) or (schema.formula and schema.formula.fold):
        return schema.flops
    try:
        case = _case(schema)
        found = case and _cost(case, case.arrays)
    except OpregError:
        return None
    return found[0].flops / found[1] if found and found[1] else None


def transcript(schema: OpSchema) -> list[tuple[str, str]]:
    """Lines of Python that run the example, each with what it prints. Empty if there is nothing to run."""
    case = _case(schema)
    is_direct = isinstance(registry.implementation(schema.name, CPU, ""), registry.Direct)
    # Built-in direct operators touch files, the terminal or other machines, which making a catalogue must not.
    if case is None or (is_direct and not registry.is_users(schema.name)):
        return []
    op, values = case.op, in_order(schema.inputs, case.example.inputs)
    results = run_operator(schema.name, list(case.arrays.values()), case.example.args, len(op.output))
    lines = list(_IMPORTS)
    if any(not np.isfinite(array).all() for array in case.arrays.values()):
        lines.append("from math import inf, nan")
    for (name, array), value in zip(case.arrays.items(), values):
        lines.append(f"_ = workspace.FeedBlob({name!r}, np.array({value}, {array.dtype.name!r}))")
    names = [repr(schema.name), repr(list(op.input)), repr(list(op.output))]
    lines += [f"op = core.{call_text('CreateOperator', names, case.example.args)}"]
    fetches = [(f"workspace.FetchBlob({name!r})", repr(result)) for name, result in zip(op.output, results)]
    return [*((line, "") for line in lines), ("workspace.RunOperatorOnce(op)", "True"), *fetches]
