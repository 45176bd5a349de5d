"""From what users pass to `function` and `module`, to an operator and its arguments."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from opreg.analysis import Activation
from opreg.analysis.layer import SEED, Layer
from opreg.analysis.reading import operator_call
from opreg.custom.declare import read_definition
from opreg.errors import OpregError
from opreg.formula.nodes import substitute, var
from opreg.formula.shorthands import written
from opreg.registry import Entry, registry
from opreg.registry.marks import Mark
from opreg.schema.carried import entry_of
from opreg.schema.model import OpSchema

UNNAMED = "Formula"
_OF_THE_BRIDGE = ("channel_axis", "order")


def entry_of_formula(facts: Mapping[str, Any]) -> Entry:
    """Of a schema's keys. No name leads to it, and a saved model carries it."""
    facts = {"doc": "", "outputs": {"Y": ""}} | dict(facts)
    return registry.marked(str(Mark(UNNAMED, formula=json.dumps(facts))))


def read_source(source: Any, given: Mapping[str, Any]) -> tuple[Entry, dict[str, Any]]:
    """In a formula or a function, the numbers among `given` declare arguments."""
    if isinstance(source, Activation | Layer):
        return _of_layer(source if isinstance(source, Layer) else source.layer), dict(given)
    if isinstance(source, OpSchema):
        return registry.entry(source.name), dict(given)
    if isinstance(source, str) and (call := (source, {}) if registry.lookup(source) else operator_call(source)):
        return registry.entry(call[0]), call[1] | dict(given)
    if not isinstance(source, str) and not callable(source):
        raise OpregError(f"expected an operator's name, a formula or a function, found {type(source).__name__}")
    # A learned argument may start from an array.
    settings = {name: 1.0 if hasattr(x, "__len__") and not isinstance(x, str) else x for name, x in given.items()}
    schema = read_definition(UNNAMED, source, {k: x for k, x in settings.items() if k not in _OF_THE_BRIDGE})
    rest = {name: x for name, x in given.items() if name in _OF_THE_BRIDGE or name in schema.arguments}
    if (facts := entry_of(schema)) is None:
        raise OpregError("this formula calls so many others that it needs a name; give it one with opreg.define")
    return entry_of_formula(facts), rest


def _of_layer(f: Layer) -> Entry:
    inputs: dict[str, Any] = {name: {"doc": "An input."} for name in f.inputs}
    inputs |= {name: {"doc": "A parameter.", "per_channel": True, "initial": x} for name, x in f.starts.items()}
    numbers = {name: float(x) for name, x in f.args.items() if isinstance(x, int | float)}
    output = "Y" if "Y" not in inputs else "Out"
    gradients = {name: written(substitute([x], {SEED: var(f"d{output}")})) for name, x in f.gradients.items()}
    facts = {"inputs": inputs, "outputs": {output: ""}, "args": numbers, "formula": written([f.value])}
    return entry_of_formula(facts | ({"gradient": gradients} if gradients else {}))
