"""The text that `opreg doc` and `help()` show."""

from __future__ import annotations

import textwrap
from contextvars import ContextVar
from functools import lru_cache

from opreg.helptext.samples import copied_pairs, gradient_definitions
from opreg.registry import Entry
from opreg.schema.text import derivation_text, describe, formula_lines

_is_asking_maker = ContextVar("is_asking_maker", default=False)


def gradient_note(entry: Entry) -> str:
    if entry.schema.stops_gradient:
        return "None flows through this operator."
    if entry.code.maker:
        return ""
    if entry.has_gradient:
        return derivation_text(entry.schema) or "It has gradients of its own, to any order."
    return "It has none, so a backward pass that reaches this operator is an error."


def written_gradients(entry: Entry) -> dict[str, str]:
    """The gradient formulas that the schema states and that are in use, by the name of their result."""
    if entry.schema.formula is None or entry.code.maker:
        return {}
    return {f"d{name}": text for name, text in entry.schema.formula.gradient_texts.items()}


def help_text(entry: Entry) -> str:
    if _is_asking_maker.get():  # The maker builds a net, which asks for this text again.
        return describe(entry.schema)
    token = _is_asking_maker.set(True)
    try:
        return _help_text(entry)
    finally:
        _is_asking_maker.reset(token)


@lru_cache(maxsize=512)
def _help_text(entry: Entry) -> str:
    lines = []
    if definitions := gradient_definitions(entry):
        lines += [f"{definitions[0]} gives", *(f"  {line}" for line in definitions[1:])]
    lines += [line for name, text in written_gradients(entry).items() for line in formula_lines(text, name)]
    lines += textwrap.wrap(gradient_note(entry), 100)
    lines = lines or ["Its gradient maker decides, from the definition."]
    return describe(entry.schema, lines, copied_pairs(entry))
