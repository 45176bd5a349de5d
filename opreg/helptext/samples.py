"""A typical definition of an operator, and the definitions that its gradient maker emits for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice, product
from typing import Any

from opreg.errors import OpregError
from opreg.gradients.single import gradient_for_op
from opreg.proto.arguments import arguments_of, make_op
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry import Entry
from opreg.registry.definitions import holding
from opreg.schema.arguments import resolve_arguments
from opreg.schema.model import OpSchema, Port, blob_names, in_order, ports_for
from opreg.schema.text import call_text

_GUESSES = (1, 2, -1, 0.5, -0.5)


def definition_text(op: OperatorDef) -> str:
    return f"{call_text(op.type, op.input, arguments_of(op))} -> {', '.join(op.output)}"


def required_arguments(schema: OpSchema) -> dict[str, Any]:
    """The example's values, or else a guess that meets their checks, if one is found."""
    stated = schema.example.args if schema.example else {}
    options = {
        arg.name: [stated[arg.name]]
        if arg.name in stated
        else arg.choices or _GUESSES[: 5 if arg.type == "float" else 3]
        for arg in schema.args
        if arg.required
    }
    guesses = [dict(zip(options, values)) for values in islice(product(*options.values()), 125)]
    for guess in guesses:
        with suppress(OpregError):
            resolve_arguments(schema, guess)
            return guess
    return guesses[0]


def _typical_count(ports: Sequence[Port]) -> int:
    return sum(2 if port.variadic else 1 for port in ports if not port.optional)


def _candidates(entry: Entry) -> list[OperatorDef]:
    """The plainest definition, then the example's and one with every port, for makers that need more."""
    schema, example = entry.schema, entry.schema.example
    choices = [(_typical_count(schema.inputs), _typical_count(schema.outputs), required_arguments(schema))]
    if example:
        outputs = max(len(in_order(schema.outputs, example.outputs)), schema.min_output)
        choices.append((len(in_order(schema.inputs, example.inputs)), outputs, dict(example.args)))
    choices.append((len(schema.inputs), len(schema.outputs), required_arguments(schema)))
    made = [
        make_op(schema.name, blob_names(schema.inputs, inputs), blob_names(schema.outputs, outputs), **given)
        for inputs, outputs, given in choices
    ]
    return [holding(op, entry) for op in made]


def gradient_definitions(entry: Entry) -> list[str]:
    """A forward definition, then what the maker gives for it. Empty without a maker, or if it takes no sample."""
    if not entry.has_gradient:
        return []
    try:
        candidates = _candidates(entry)
    except Exception:
        return []
    for op in candidates:
        everything = range(len(op.output))
        for wanted in (everything, everything[:1], everything[-1:]):
            seeds = [f"{name}_grad" if index in wanted else None for index, name in enumerate(op.output)]
            try:
                made, grads = gradient_for_op(op, seeds)
            except Exception:  # A user's maker may fail in any way, and that must not cost them the documentation.
                continue
            passed_on = [f"{name}_grad is {grad}" for name, grad in zip(op.input, grads) if grad and grad in seeds]
            if made or passed_on:
                return [*map(definition_text, [op, *made]), *passed_on]
    return []


def copied_pairs(entry: Entry) -> set[tuple[str, str]]:
    """The outputs and inputs that may share a blob, but whose gradient then needs a copy of the input."""
    schema = entry.schema
    if not schema.inplace or not gradient_definitions(entry):
        return set()
    found = set()
    for op in filter(_has_gradient, _candidates(entry)[:1]):
        outputs, inputs = (
            [port.name for port in ports_for(ports, len(blobs))]
            for ports, blobs in ((schema.outputs, op.output), (schema.inputs, op.input))
        )
        for output, name in (pair for pair in schema.inplace if pair[0] in outputs and pair[1] in inputs):
            shared = deepcopy(op)
            shared.output[outputs.index(output)] = op.input[inputs.index(name)]
            found |= set() if _has_gradient(shared) else {(output, name)}
    return found


def _has_gradient(op: OperatorDef) -> bool:
    try:
        gradient_for_op(op, [f"{op.output[0]}_grad", *[None] * (len(op.output) - 1)], exact=True)
    except Exception:  # A user's maker may fail in any way.
        return False
    return True
