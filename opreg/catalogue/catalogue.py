"""The registry as plain data: what `--json` prints, and what searches look through."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from opreg.catalogue.examples import example_cost, flops_per_element
from opreg.helptext.names import name_key, operators_called, typed_name
from opreg.helptext.samples import copied_pairs, gradient_definitions
from opreg.helptext.text import gradient_note, written_gradients
from opreg.registry import registry
from opreg.schema.loader import FAMILIES
from opreg.schema.model import Arg, OpSchema, Port
from opreg.schema.text import first_sentence, signature_text

_TITLES = {
    "activation": "Activations",
    "math": "Arithmetic and reductions",
    "shape": "Copies and shapes",
    "fill": "Fills",
    "layer": "Layers",
    "loss": "Losses",
    "optimizer": "Training steps",
    "utility": "Utilities",
}


def family_title(family: str) -> str:
    return _TITLES.get(family, family.capitalize())


def by_family(schemas: Iterable[OpSchema]) -> dict[str, list[OpSchema]]:
    ordered = sorted(schemas, key=lambda schema: (FAMILIES.index(schema.family), schema.name.lower(), schema.name))
    families: dict[str, list[OpSchema]] = {}
    for schema in ordered:
        families.setdefault(schema.family, []).append(schema)
    return families


def searched_text(schema: OpSchema) -> str:
    aliases = [] if schema.gradient_of else schema.aliases
    return " ".join([schema.name, schema.family, schema.onnx, *aliases, *schema.arguments, *schema.doc.split()]).lower()


def select(words: Sequence[str] = (), families: Sequence[str] = ()) -> list[OpSchema]:
    """The operators of these families, or of any: first those that are called so, then those that mention all words."""
    schemas = [each for members in by_family(registry.schemas()).values() for each in members]
    schemas = [schema for schema in schemas if not families or schema.family in families]
    text = " ".join(words)
    called = [each.schema for each in operators_called(text) if each.schema in schemas]
    spellings = [words, typed_name(text).rpartition(".")[2].split()] if called else [words]
    return called + [
        schema
        for schema in schemas
        if schema not in called and any(all(_mentions(schema, word) for word in each) for each in spellings)
    ]


def _mentions(schema: OpSchema, word: str) -> bool:
    return word.lower() in searched_text(schema) or (name_key(word) or " ") in schema.name.lower()


def gradient_support(schema: OpSchema) -> str:
    if schema.stops_gradient:
        return "stops"
    if not registry.entry(schema.name).has_gradient:
        return "no"
    return "yes" if registry.code(schema.name).maker else "any order"


def brief_entry(schema: OpSchema) -> dict[str, Any]:
    return {
        "name": schema.name,
        "family": schema.family,
        "summary": first_sentence(schema),
        "devices": registry.entry(schema.name).devices,
        "dtypes": list(schema.dtypes),
        "inplace": [{"output": output, "input": name} for output, name in sorted(schema.inplace)],
        "differentiable": registry.entry(schema.name).has_gradient,
        "aliases": {} if schema.gradient_of else dict(schema.aliases),
        "gradient_of": schema.gradient_of or None,
    }


def full_entry(schema: OpSchema) -> dict[str, Any]:
    definitions, cost, example = gradient_definitions(registry.entry(schema.name)), example_cost(schema), schema.example
    details = {
        "doc": schema.doc,
        "signature": signature_text(schema),
        "formula": schema.formula and schema.formula.text,
        "inputs": [_port(port) for port in schema.inputs],
        "outputs": [_port(port) for port in schema.outputs],
        "args": [_argument(arg) for arg in schema.args],
        "gradient": {
            "forward": definitions[0] if definitions else None,
            "definitions": definitions[1:],
            "formulas": written_gradients(registry.entry(schema.name)),
            "note": gradient_note(registry.entry(schema.name)),
            "not_in_place": [
                {"output": output, "input": name} for output, name in sorted(copied_pairs(registry.entry(schema.name)))
            ],
        },
        "cost": {"flops_per_element": flops_per_element(schema), "example": cost and cost._asdict()},
        "onnx": schema.onnx or None,
        "example": example and {"inputs": example.inputs, "args": example.args, "outputs": example.outputs},
        "file": schema.file,
        "line": schema.line,
    }
    return brief_entry(schema) | json_safe(details)


def _port(port: Port) -> dict[str, Any]:
    return {key: getattr(port, key) for key in ("name", "doc", "optional", "variadic", "dtypes")}


def _argument(arg: Arg) -> dict[str, Any]:
    facts = {key: getattr(arg, key) for key in ("name", "type", "default", "required", "choices")}
    return facts | {"check": arg.check and arg.check.text, "doc": arg.description}


def json_safe(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become the strings that `float` reads."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: json_safe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
