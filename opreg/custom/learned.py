"""An operator derived from a formula, in which some arguments have become per-channel inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opreg.errors import OpregError, suggest
from opreg.formula.nodes import variables
from opreg.registry import registry
from opreg.schema.loader import ORDER
from opreg.schema.model import ALWAYS, OpSchema, Port


def with_learned_arguments(schema: OpSchema, names: Sequence[str]) -> OpSchema:
    """Registered on first use, as `Snake_learning_a`. The new inputs come last, in the schema's order."""
    formula = schema.formula
    if formula is None or schema.shape not in ("same", "broadcast") or schema.min_input != schema.max_input:
        raise OpregError(f"{schema.name}: only a pointwise formula with no optional input can learn an argument")
    floats = [arg.name for arg in schema.args if arg.type == "float"]
    for name in names:
        if name not in floats:
            advice = suggest(str(name), floats) or f" It has: {', '.join(floats) or 'none'}."
            raise OpregError(f"{schema.name} has no float argument {name!r} to learn.{advice}")
    learned = [name for name in floats if name in names]
    name = f"{schema.name}_learning_{'_'.join(learned)}"
    if registry.is_users(name):
        return registry.schema(name)
    if formula.requires is not ALWAYS:  # Training may take an argument to where the written gradient fails.
        formula = replace(formula, gradients={}, gradient_texts={}, reads=(), requires=ALWAYS)
    arguments = {
        arg.name: replace(arg, check=None) if arg.check and variables([arg.check.test]) & {*learned} else arg
        for arg in schema.args
        if arg.name not in learned
    }
    args = [schema.arguments[each] for each in learned]
    ports = [Port(arg.name, arg.description, per_channel=True, initial=arg.default) for arg in args]
    derived = replace(
        schema,
        name=name,
        inputs=(*schema.inputs, *ports),
        arguments=arguments | {"order": ORDER},
        formula=formula,
        onnx="",
        example=None,
    )
    registry.register_schemas([derived])
    return derived
