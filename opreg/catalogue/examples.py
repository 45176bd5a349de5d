"""An operator's example as a run, and as a cost."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.checks.cases import SEED, Case, Skipped, example_case
from opreg.errors import OpregError
from opreg.helptext.samples import required_arguments
from opreg.planner.inference import Cost, infer_operator
from opreg.runtime.arrays import spec_of
from opreg.schema.model import Example, OpSchema, in_order
from opreg.schema.text import call_text

_SAMPLE = [-2, -0.5, 0, 1, 3]


def _has_fixed_cost(schema: OpSchema) -> bool:
    return schema.is_pointwise and not schema.inputs[0].variadic


def _example(schema: OpSchema) -> Example | None:
    """Any numbers will do for a formula, so users' operators get an example without writing one."""
    if schema.example or schema.formula is None:
        return schema.example
    sample = [1, 2, 3] if set(schema.dtypes).isdisjoint(dtypes.FLOATS) else _SAMPLE
    inputs: dict[str, list[Any]] = {
        port.name: [1 if port.initial is None else port.initial] if port.per_channel or port.scalar else sample
        for port in schema.inputs
        if not port.optional
    }
    for port in (port for port in schema.inputs if port.variadic and port.name in inputs):
        inputs[port.name] = [inputs[port.name], inputs[port.name][::-1]]
    return Example(inputs, required_arguments(schema), {})


def _case(schema: OpSchema) -> Case | None:
    try:
        return example_case(replace(schema, example=_example(schema)))
    except Skipped:
        return None
    except (TypeError, ValueError, OverflowError) as error:
        raise OpregError(f"the example of {schema.name} does not hold arrays: {error}") from None


def _measured(schema: OpSchema) -> tuple[Cost, int] | None:
    """The example's cost, and the size of its first output. `None` if only a run can tell."""
    try:
        if (case := _case(schema)) is None:
            return None
        inferred = infer_operator(case.definition(), lambda name: (spec_of(case.inputs[name]), case.inputs[name].copy))
    except Exception:  # A user's shape rule may raise anything. Running the example reports it.
        return None
    first = next(filter(None, inferred.outputs), None)
    return first and (inferred.cost, first.size)


def example_cost(schema: OpSchema) -> Cost | None:
    found = _measured(schema)
    return found[0] if found else None


def flops_per_element(schema: OpSchema) -> float | None:
    """For each element of the first output, where the schema states it or a pointwise formula fixes it."""
    found = _measured(schema) if schema.flops is None and _has_fixed_cost(schema) else None
    return found[0].flops / found[1] if found and found[1] else schema.flops


def transcript(schema: OpSchema) -> list[tuple[str, str]]:
    """Lines of Python that run the example, each with what it prints. Empty if there is nothing to run."""
    case, example = _case(schema), _example(schema)
    if case is None or example is None:
        return []
    lines = ["import numpy as np", "from opreg import core, workspace"]
    numbers = [*case.inputs.values(), *(value for value in case.args.values() if isinstance(value, float))]
    if not all(np.isfinite(each).all() for each in numbers):
        lines.insert(0, "from math import inf, nan")
    for (name, array), value in zip(case.inputs.items(), in_order(schema.inputs, example.inputs)):
        lines.append(f"_ = workspace.FeedBlob({name!r}, np.array({value}, {array.dtype.name!r}))")
    names = [repr(schema.name), repr(list(case.inputs)), repr(case.outputs)]
    args = {**case.args, "random_seed": SEED} if schema.random else case.args
    lines += [f"op = core.{call_text('CreateOperator', names, args)}", "_ = workspace.RunOperatorOnce(op)"]
    fetches = [(f"workspace.FetchBlob({name!r})", repr(result)) for name, result in case.run().items()]
    return [*((line, "") for line in lines), *fetches]
