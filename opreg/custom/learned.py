"""An operator derived from a formula, in which some arguments have become per-channel inputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from opreg.errors import OpregError, suggest
from opreg.formula.nodes import CONDITIONS, rewrite, substitute, var, variables, walk
from opreg.registry import registry
from opreg.runtime.strided import BROADCASTING
from opreg.schema.builtin import builtin_schema
from opreg.schema.loader import ORDER
from opreg.schema.model import ALWAYS, Formula, OpSchema, Port

_LEARNING = "_learning_"
_registered: dict[str, tuple[OpSchema, tuple[str, ...]]] = {}  # what each was derived from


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
        name=schema.name + _LEARNING + "_".join(arg.name for arg in learned),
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


def with_learned_arguments(schema: OpSchema, names: Sequence[str]) -> OpSchema:
    """Registers it, as `Snake_learning_a`. That follows when `Snake` is replaced."""
    derived = learning(schema, tuple(names))
    _registered[derived.name] = schema, tuple(names)
    registry.register_schemas([derived])
    return derived


def split_learned(name: str) -> tuple[str, tuple[str, ...]]:
    """The operator and the arguments that a name such as `Snake_learning_a` stands for. Other names are their own."""
    base, _, rest = name.rpartition(_LEARNING)
    schema = registry.find(base) if base and (name in _registered or not registry.find(name)) else None
    floats = [arg.name for arg in schema.args if arg.type == "float"] if schema else []
    match = re.fullmatch("".join(f"(?:({re.escape(each)})_)?" for each in floats), f"{rest}_")
    return (base, tuple(filter(None, match.groups()))) if match else (name, ())


@registry.on_change.append
def _follow_replacements() -> None:
    for name, (old, names) in list(_registered.items()):
        current = registry.entries.get(old.name)
        if name in registry.entries and current and current.schema and current.schema is not old:
            try:
                with_learned_arguments(current.schema, names)
            except OpregError:  # It has no such argument any more.
                registry.retire([name])
                del registry.entries[name]
