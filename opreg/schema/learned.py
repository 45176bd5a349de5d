"""A formula in which some arguments have become per-channel inputs of its forms. No registry holds it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from opreg.errors import OpregError, suggest
from opreg.formula.nodes import CONDITIONS, rewrite, substitute, var, variables, walk
from opreg.schema.builtin import builtin_schema
from opreg.schema.layouts import BROADCASTING
from opreg.schema.loader import ORDER
from opreg.schema.model import ALWAYS, Formula, OpSchema, Port

LEARNING = "_learning_"


@lru_cache(maxsize=512)
def learning(schema: OpSchema, names: tuple[str, ...]) -> OpSchema:
    """The new inputs come last, in the schema's order, and optional ones are left out."""
    formula = schema.formula
    if formula is None or not can_learn(schema):
        raise OpregError(f"{schema.name}: only a pointwise formula, or one along the last axis, can learn an argument")
    floats = [arg.name for arg in schema.args if arg.type == "float"]
    for name in names:
        if name not in floats:
            advice = suggest(str(name), floats) or f" It has: {', '.join(floats) or 'none'}."
            raise OpregError(f"{schema.name} has no float argument {name!r} to learn.{advice}")
    learned = [schema.arguments[name] for name in floats if name in names]
    # Training may take an argument to where a written gradient fails.
    formula = reading_inputs(schema) if formula.requires is ALWAYS else _differentiated(formula)
    arguments = {
        arg.name: replace(arg, check=None) if arg.check and variables([arg.check.test]) & {*names} else arg
        for arg in schema.args
        if arg not in learned
    }
    order = replace(ORDER, default="NHWC") if schema.shape == "last_axis" else ORDER
    ports = [Port(arg.name, arg.description, per_channel=True, initial=arg.default) for arg in learned]
    return replace(
        schema,
        name=schema.name + LEARNING + "_".join(arg.name for arg in learned),
        inputs=(*schema.inputs[: schema.min_input], *ports),
        arguments=arguments | {"order": arguments.get("order", order)},
        formula=_without(formula, schema.inputs[schema.min_input :]),
        onnx="",
        example=None,
    )


def reading_inputs(schema: OpSchema) -> Formula:
    """A built-in's gradient is the formula's own, put in terms of the output. This one does without the output."""
    formula = schema.formula
    assert formula is not None
    outputs, written = dict(zip((var(port.name) for port in schema.outputs), formula.values)), formula.gradients
    if schema is not builtin_schema(schema.name) or outputs.keys().isdisjoint(walk(written.values())):
        return formula
    numbers = walk(written.values(), lambda found: found.op in CONDITIONS)
    if formula.requires is not ALWAYS or not outputs.keys().isdisjoint(numbers):
        return _differentiated(formula)
    # It only compares the output, which settles the kinks. Nothing is stored, so no bound is rounded.
    values = rewrite(
        list(written.values()), lambda found: found.args[0] if found.op == "stored" else outputs.get(found)
    )
    return replace(formula, gradients=dict(zip(written, values)), reads=())


def _differentiated(formula: Formula) -> Formula:
    return replace(formula, gradients={}, gradient_texts={}, reads=(), requires=ALWAYS)


def _without(formula: Formula, optional: Sequence[Port]) -> Formula:
    defaults = {var(port.name): port.default for port in optional if port.default}
    gradients = {name: value for name, value in formula.gradients.items() if var(name) not in defaults}
    return replace(
        formula,
        values=tuple(substitute(formula.values, defaults)),
        gradients=dict(zip(gradients, substitute(list(gradients.values()), defaults))),
    )


def can_learn(schema: OpSchema) -> bool:
    return schema.formula is not None and not schema.formula.fold and schema.shape in BROADCASTING


def learned_in(schema: OpSchema, name: str) -> tuple[str, ...] | None:
    """A saved net has only a name, such as `Snake_learning_a`. These are its arguments; None for any other name."""
    floats = "".join(f"(?:({re.escape(arg.name)})_)?" for arg in schema.args if arg.type == "float")
    match = can_learn(schema) and re.fullmatch(f"{schema.name}{LEARNING}{floats}", f"{name}_")
    return (tuple(filter(None, match.groups())) or None) if match else None
