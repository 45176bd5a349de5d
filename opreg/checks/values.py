"""Checks of an operator's results."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opreg.checks.cases import (
    Arrays,
    Case,
    Failed,
    Skipped,
    drawn_case,
    example_case,
    is_direct,
    is_float,
    run,
    run_on_reference,
    typical_cases,
    with_other_arguments,
)
from opreg.custom.decorators import engines
from opreg.planner.inference import infer_operator
from opreg.registry import registry
from opreg.registry.signatures import make_signature
from opreg.runtime.arrays import spec_of
from opreg.schema.model import OpSchema, in_order, ports_for

SIZES = (0, 1, 7, 16, 31, 32, 33, 1027)  # below, at and past the vector widths, and a long run with a tail
_TOLERANCE = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 5e-5, "float64": 1e-11}
_EXAMPLE_TOLERANCE = 1e-4


def _differs(found: Any, expected: Any, tolerance: float, slack: Any = 0) -> Any:
    if not tolerance and not is_float(expected):
        return found != expected
    return ~np.isclose(
        found.astype(np.float64), expected.astype(np.float64), tolerance, tolerance + slack, equal_nan=True
    )


def _compare(
    case: Case,
    found: Arrays,
    expected: Arrays,
    source: str,
    tolerance: float | None = None,
    slack: Arrays | None = None,
) -> None:
    for name, want in expected.items():
        got = found[name]
        if got.shape != want.shape:
            raise Failed(f"{name} has shape {got.shape}, but {source} {want.shape} ({case})")
        allowed = _TOLERANCE.get(got.dtype.name, 0) if tolerance is None else tolerance
        wrong = np.argwhere(_differs(got, want, allowed, (slack or {}).get(name, 0)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            given = [f"{key}={x[at]}" for key, x in case.inputs.items() if x.shape == got.shape]
            where = f" where {', '.join(given)}" if given and case.schema.is_pointwise else ""
            raise Failed(f"{name}{list(at)} is {got[at]!s}{where}, but {source} {want[at]!s} ({case})")


def check_example(schema: OpSchema) -> str:
    case = example_case(schema)
    assert schema.example is not None
    found = case.run()
    stated = dict(zip(case.outputs, map(np.array, in_order(schema.outputs, schema.example.outputs))))
    if not stated:
        raise Skipped("the example runs, but states no outputs")
    _compare(case, found, stated, "the example states", _EXAMPLE_TOLERANCE)
    return ""


def _inferred(case: Case) -> list[Any]:
    return infer_operator(case.definition(), lambda name: (spec_of(case.inputs[name]), case.inputs[name].copy)).outputs


def check_shapes(schema: OpSchema) -> str:
    cases = typical_cases(schema)
    if is_direct(schema):
        raise Skipped("it has no shape rule")
    others = [other for case in cases for other in with_other_arguments(case)] if registry.is_users(schema.name) else []
    for case in cases + others:
        found = case.run()
        for name, spec in zip(case.outputs, _inferred(case)):
            actual = spec_of(found[name]) if name in found else None
            if spec != actual:
                raise Failed(f"{name} is inferred as {spec and spec[:2]}, but is {actual and actual[:2]} ({case})")
    return ""


def _sensitivity(case: Case, expected: Arrays) -> Arrays:
    """How far the results move if the inputs are off by a few roundings. Sound kernels may differ by as much."""
    slack = dict.fromkeys(expected, 0.0)
    for steps in (-3, -2, -1, 1, 2, 3):
        nudged = {
            name: (x * (1 + steps * _TOLERANCE[x.dtype.name] / 4)).astype(x.dtype) if is_float(x) else x
            for name, x in case.inputs.items()
        }
        for name, moved in run_on_reference(case.definition(), nudged).items():
            slack[name] = np.fmax(slack[name], 2 * np.abs(moved.astype(np.float64) - expected[name].astype(np.float64)))
    return slack


def _check_against_reference(case: Case) -> None:
    op = case.definition()
    expected = run_on_reference(op, case.inputs)
    # The run reuses these arrays, so an element that it does not write stays wrong.
    stale = {name: np.full_like(x, np.nan) if is_float(x) else ~x for name, x in expected.items()}
    found = run([op], case.inputs | stale, case.outputs)
    try:
        _compare(case, found, expected, "the NumPy back end gives")
    except Failed:
        if not registry.is_users(case.schema.name):
            raise
        _compare(case, found, expected, "the NumPy back end gives", slack=_sensitivity(case, expected))


def check_kernels(schema: OpSchema) -> str:
    """An implementation in Python has no kernels. It must run in each of its types, and repeat its results."""
    for dtype in schema.dtypes:
        if schema.is_pointwise:
            cases = [drawn_case(schema, dtype, (1, size), special=True) for size in SIZES]
        else:
            cases = typical_cases(schema, dtype)
        for case in cases:
            if is_direct(schema) or schema.random:
                case.run()
            else:
                _check_against_reference(case)
    return ", ".join(schema.dtypes)


def check_engines(schema: OpSchema) -> str:
    if not engines(schema.name):
        raise Skipped("it has no other engine")
    for engine in engines(schema.name):
        for typical in typical_cases(schema):
            for case in (typical, *with_other_arguments(typical)):
                try:
                    _compare(case, case.run(engine), case.run(), "the default engine gives")
                except Failed as failure:
                    raise Failed(f"with engine {engine}, {failure}") from None
    return ", ".join(engines(schema.name))


def check_in_place(schema: OpSchema) -> str:
    if not schema.inplace:
        raise Skipped("it never runs in place")
    case, tried = typical_cases(schema)[0], []
    expected = case.run()
    for position, port in enumerate(ports_for(schema.outputs, case.output_count)):
        output = case.outputs[position]
        for name, given in case.ports.items():
            if (port.name, given.name) not in schema.inplace or output not in expected:
                continue
            if spec_of(case.inputs[name]) == spec_of(expected[output]):
                op = case.definition()
                op.output[position] = name
                found = run([op], case.inputs, op.output)
                _compare(case, found | {output: found[name]}, expected, f"not written over {name} it is", 0)
                tried.append(f"{output} over {name}")
    if not tried:
        raise Skipped("no output has its input's shape and type here")
    return ", ".join(tried)


def check_nan(schema: OpSchema) -> str:
    if schema.family != "activation" or schema.gradient_of:
        raise Skipped("it is no activation")
    case = typical_cases(schema)[0]
    form = make_signature(registry.entry(schema.name), case.args, len(case.inputs), case.output_count).form
    name = next((name for name, port in case.ports.items() if not port.is_parameter), "")
    if (form and not form.nan_sources) or not name or not is_float(case.inputs[name]):
        raise Skipped("its formula decides what NaN gives")
    spoilt = case.inputs[name].copy()
    spoilt.flat[0] = np.nan
    for output, values in replace(case, inputs=case.inputs | {name: spoilt}).run().items():
        if is_float(values) and not np.isnan(values.flat[0]):
            raise Failed(f"{output} is {values.flat[0]} where {name} is NaN ({case})")
    return ""
