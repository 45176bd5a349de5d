"""The audit: a formula operator and its exact gradient operators, run as a net runs them, against the definition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.checks.cases import AsWritten, Case, Failed, Inexact, Skipped, differentiated, drawn_case, run, uses
from opreg.checks.slopes import chosen_gradients, meant_orders
from opreg.checks.sweep import Accuracy, Array, Results, Subject, sweep
from opreg.checks.truth import ORDERS, Quantity, quantities
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import const, substitute, var, walk
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import registry
from opreg.registry.signatures import signature_of
from opreg.runtime.eager import run_operator
from opreg.runtime.space import Workspace
from opreg.schema.arguments import holds, numeric_leaves, resolve_arguments
from opreg.schema.learned import can_learn
from opreg.schema.model import OpSchema
from opreg.schema.sections import MAX_PORTS

MAX_INPUTS = 8
_MAX_TWICE_DIFFERENTIATED = 3  # inputs, with the learned ones: each pair of them has a net to compile
_WIDE = ("float32", "float64")  # The narrower types compute in these.
_LARGEST = var("largest")  # Built-in formulas may name the largest number of the type that they compute in.


def audit(schema: OpSchema, args: Mapping[str, Any] = {}, types: Sequence[str] = dtypes.FLOATS) -> list[Accuracy]:
    """The largest error for each type and order."""
    case = _case(schema, args, types)
    if len(case.inputs) > MAX_INPUTS:
        raise Skipped(f"it has more than {MAX_INPUTS} inputs")
    return _swept(_subject(case), types)


def audit_learned(schema: OpSchema, names: Sequence[str], types: Sequence[str] = _WIDE) -> list[Accuracy]:
    """With these arguments as inputs, which training may take anywhere; and with the gradients by them."""
    order = 2 if schema.min_input + len(names) <= _MAX_TWICE_DIFFERENTIATED else 1
    return _swept(_learning(schema, names, types, order), types)


def audit_arrays(schema: OpSchema, names: Sequence[str], types: Sequence[str] = _WIDE) -> list[Accuracy]:
    """With these arguments as arrays, as `functional` takes them: any that pass the schema's checks."""
    subject, case = _learning(schema, names, types, 0), _case(schema, {}, types)
    count, ports = schema.min_input, list(case.ports.values())
    if any(port.scalar for port in ports):
        return []
    others = numeric_leaves(resolve_arguments(schema, case.args))

    def compute(columns: Sequence[Array]) -> Results:
        inputs = [x if port.per_channel else x[None] for port, x in zip(ports, columns)]
        arrays = {leaf.value: x for leaf, x in zip(subject.inputs[count:], columns[count:])}
        outputs = run_operator(registry.entry(schema.name), inputs, {**case.args, **arrays})
        return {Quantity(index): y.ravel() for index, y in enumerate(outputs)}

    def admits(points: Array) -> Array:
        tests = evaluate(
            [arg.check.test for arg in schema.args if arg.check], others | dict(zip(subject.inputs, points))
        )
        return reduce(np.logical_and, tests, subject.admits(points))

    return _swept(replace(subject, compute=compute, admits=admits), types)


def check_accuracy(schema: OpSchema) -> str:
    found = {"": audit(schema)}
    for arg in schema.args:
        if arg.type == "bool" and uses(schema, var(arg.name)):
            found[f"with {arg.name}={not arg.default}, "] = audit(schema, {arg.name: not arg.default})
    names = _learnable(schema)
    if names:
        found[f"with {', '.join(names)} learned, "] = audit_learned(schema, names)
        found[f"with {', '.join(names)} as {'arrays' if names[1:] else 'an array'}, "] = audit_arrays(schema, names)
    misses = [(label, each) for label, results in found.items() for each in results if not each.holds]
    lines = [f"{label}{each}" for label, each in sorted(misses, key=lambda miss: not miss[1].is_gross)]
    if misses and uses(schema, "as_written"):
        raise AsWritten("\n".join(["as_written asks for the rounding of each step", *lines]))
    if misses:
        raise (Failed if any(each.is_gross for _, each in misses) else Inexact)("\n".join(lines))
    worst: dict[str, dict[int, float]] = {}
    for each in (each for results in found.values() for each in results):
        units = worst.setdefault(each.dtype, {})
        units[each.order] = max(units.get(each.order, 0), each.units)
    rows = [f"{dtype} {', '.join(f'{each:.1f}' for each in units.values())}" for dtype, units in worst.items()]
    covered = f"; also with {', '.join(names)} learned" if names else ""
    return f"units by order: {'; '.join(rows)}{covered}"


def _learnable(schema: OpSchema) -> list[str]:
    """As many as an entry has room for."""
    names = [arg.name for arg in schema.args if arg.type == "float" and uses(schema, var(arg.name))]
    return names[: MAX_PORTS - schema.min_input] if can_learn(schema) and {*_WIDE} & {*schema.dtypes} else []


def _case(schema: OpSchema, args: Mapping[str, Any], types: Sequence[str]) -> Case:
    if not schema.is_pointwise:
        raise Skipped("it is no pointwise formula")
    case = drawn_case(schema, "float32", (1, 1))
    if not set(types) & set(schema.dtypes) or any(port.dtypes for port in case.ports.values()):
        raise Skipped("its inputs do not share a float type")
    return replace(case, args={**case.args, **args})


def _learning(schema: OpSchema, names: Sequence[str], types: Sequence[str], order: int) -> Subject:
    values = resolve_arguments(schema, _case(schema, {}, types).args)
    subject = _subject(_case(registry.entry(schema.name).learning(names).schema, {}, types), order)
    return replace(subject, starts={var(name): 1.0 if values[name] is None else values[name] for name in names})


def _swept(subject: Subject, types: Sequence[str]) -> list[Accuracy]:
    if _LARGEST not in set(walk(subject.values)).difference(subject.inputs):
        return sweep(subject, types)
    found = []
    for dtype in types:
        values = substitute(subject.values, {_LARGEST: const(float(np.finfo(dtypes.compute_type(dtype)).max))})
        found += sweep(replace(subject, values=values), [dtype])
    return found


def _subject(case: Case, order: int = ORDERS[-1]) -> Subject:
    op, schema = case.definition(), case.schema
    signature = signature_of(op, list(op.input), list(op.output))
    form = signature.form
    assert form is not None
    # A gradient that somebody chose is not the definition's to judge.
    is_derived = registry.entry(schema.name).has_gradient and not registry.code(schema.name).maker
    chosen = chosen_gradients(schema, signature.args)
    varying = [
        index
        for index, port in enumerate(case.ports.values())
        if is_derived and holds(port.differentiable, signature.args) and port.name not in chosen
    ]
    inputs = [var(operand.name) for operand in form.inputs]
    known = {leaf: const(x) for leaf, x in numeric_leaves(signature.args).items() if leaf not in inputs}
    wanted = [key for key in quantities(len(form.outputs), varying) if len(key.by) <= min(order, meant_orders(schema))]
    nets = _Nets(case, wanted)
    is_vectorised = not any(port.scalar for port in case.ports.values())
    compute = nets.compute if is_vectorised else nets.compute_singly
    values = substitute(form.values, known)
    return Subject(values, inputs, [each.name for each in form.outputs], wanted, schema.dtypes, compute, is_vectorised)


class _Nets:
    """Each quantity's operators and its blob, which is None where no gradient arrives."""

    def __init__(self, case: Case, wanted: Sequence[Quantity]) -> None:
        self._ports, self._space = case.ports, Workspace()
        self._nets: dict[Quantity, tuple[list[OperatorDef], str | None]] = {}
        for key in wanted:
            if not key.by:
                self._nets[key] = [case.definition()], case.outputs[key.output]
                continue
            ops, blob = self._nets[key._replace(by=key.by[:-1])]
            ops, grads = differentiated(ops, {blob: None}, case.inputs, exact=True) if blob else ([], {})
            self._nets[key] = ops, grads.get(list(case.inputs)[key.by[-1]])

    def compute(self, columns: Sequence[Array]) -> Results:
        """Each point is a channel of its own, so that the gradient of a learned input sums nothing."""
        feeds = {name: x if port.is_parameter else x[None] for (name, port), x in zip(self._ports.items(), columns)}
        return {
            key: run(ops, feeds, [blob], self._space)[blob].ravel() if blob else np.zeros_like(columns[0])
            for key, (ops, blob) in self._nets.items()
        }

    def compute_singly(self, columns: Sequence[Array]) -> Results:
        each = [self.compute([x[index : index + 1] for x in columns]) for index in range(columns[0].size)]
        return {key: np.concatenate([results[key] for results in each]) for key in self._nets}
