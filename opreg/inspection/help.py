"""The text that `opreg doc` and `help()` show."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from opreg.inspection.samples import forward_only_pairs, gradient_definitions
from opreg.registry import registry
from opreg.schema.model import OpSchema
from opreg.schema.text import derivation_text, describe, formula_lines

_is_asking_maker = ContextVar("is_asking_maker", default=False)


def gradient_note(schema: OpSchema) -> str:
    if schema.stops_gradient:
        return "None flows through this operator."
    if registry.maker(schema.name):
        return ""
    if registry.has_gradient(schema.name):
        return derivation_text(schema) or "It has gradients of its own, to any order."
    return "It has none, so a backward pass that reaches this operator is an error."


def written_gradients(schema: OpSchema) -> dict[str, str]:
    """The gradient formulas that the schema states and that are in use, by the name of their result."""
    if schema.formula is None or registry.maker(schema.name):
        return {}
    return {f"d{name}": text for name, text in schema.formula.gradient_texts.items()}


def help_text(schema: OpSchema) -> str:
    if _is_asking_maker.get():  # The maker builds a net, which asks for this text again.
        return describe(schema)
    token = _is_asking_maker.set(True)
    try:
        return _help_text(schema, registry.maker(schema.name))
    finally:
        _is_asking_maker.reset(token)


@lru_cache(maxsize=512)
def _help_text(schema: OpSchema, maker: Callable[..., Any] | None) -> str:
    """`maker` is part of the key, since one may be registered after the text was first asked for."""
    lines = []
    if definitions := gradient_definitions(schema):
        lines += [f"{definitions[0]} gives", *(f"  {line}" for line in definitions[1:])]
    lines += [line for name, text in written_gradients(schema).items() for line in formula_lines(text, name)]
    lines += textwrap.wrap(gradient_note(schema), 100)
    return describe(schema, lines or ["Its gradient maker decides, from the definition."], forward_only_pairs(schema))
