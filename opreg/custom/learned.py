"""An operator derived from a formula, in which some arguments have become per-channel inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from opreg.errors import OpregError, suggest
from opreg.formula.nodes import substitute, var, variables
from opreg.registry import registry
from opreg.runtime.strided import BROADCASTING
from opreg.schema.builtin import builtin_schema
from opreg.schema.loader import ORDER
from opreg.schema.model import ALWAYS, Formula, OpSchema, Port


@lru_cache(maxsize=512)
def learning(schema: OpSchema, names: tuple[str, ...]) -> OpSchema:
    """The new inputs come last, in the schema's order, and optional ones are left out. It is not registered."""
    formula = schema.formula
    if formula is None or formula.fold or schema.shape not in BROADCASTING:
        raise OpregError(f"{schema.name}: only a pointwise formula, or one along the last axis, can learn an argument")
    floats = [arg.name for arg in schema.args if arg.type == "float"]
    for name in names:
        if name not in floats:
            advice = suggest(str(name), floats) or f" It has: {', '.join(floats) or 'none'}."
            raise OpregError(f"{schema.name} has no float argument {name!r} to learn.{advice}")
    learned = [schema.arguments[name] for name in floats if name in names]
    # Training may take an argument to where a written gradient fails.
    if formula.requires is not ALWAYS or reads_its_output(schema):
        formula = differentiated(formula)
    arguments = {
        arg.name: replace(arg, check=None) if arg.check and variables([arg.check.test]) & {*names} else arg
        for arg in schema.args
        if arg not in learned
    }
    order = replace(ORDER, default="NHWC") if schema.shape == "last_axis" else ORDER
    ports = [Port(arg.name, arg.description, per_channel=True, initial=arg.default) for arg in learned]
    return replace(
        schema,
        name=f"{schema.name}_learning_{'_'.join(arg.name for arg in learned)}",
        inputs=(*schema.inputs[: schema.min_input], *ports),
        arguments=arguments | {"order": arguments.get("order", order)},
        formula=_without(formula, schema.inputs[schema.min_input :]),
        onnx="",
        example=None,
    )


def reads_its_output(schema: OpSchema) -> bool:
    """Whether a built-in's gradient is written in terms of the output. It is then only the formula's, put otherwise."""
    written = schema.formula.gradients.values() if schema.formula and schema is builtin_schema(schema.name) else ()
    return not variables(written).isdisjoint(port.name for port in schema.outputs)


def differentiated(formula: Formula) -> Formula:
    return replace(formula, gradients={}, gradient_texts={}, reads=(), requires=ALWAYS)


def _without(formula: Formula, optional: Sequence[Port]) -> Formula:
    defaults = {var(port.name): port.default for port in optional if port.default}
    gradients = {name: value for name, value in formula.gradients.items() if var(name) not in defaults}
    return replace(
        formula,
        values=tuple(substitute(formula.values, defaults)),
        gradients=dict(zip(gradients, substitute(list(gradients.values()), defaults))),
    )


def with_learned_arguments(schema: OpSchema, names: Sequence[str]) -> OpSchema:
    """Registers it, as `Snake_learning_a`."""
    derived = learning(schema, tuple(names))
    if not registry.is_users(derived.name):
        registry.register_schemas([derived])
    return derived
