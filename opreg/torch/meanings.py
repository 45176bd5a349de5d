"""What an operator's name meant when a function or a module was made, as a text that files and graphs can hold."""

from __future__ import annotations

import json
import os
import re
import reprlib
from dataclasses import dataclass
from typing import Any

from opreg.backends import CPU
from opreg.custom.learned import learning, split_learned, with_learned_arguments
from opreg.errors import OpregError
from opreg.registry import registry
from opreg.registry.entries import Edition
from opreg.runtime.strided import BROADCASTING
from opreg.schema.forms import SUFFIX
from opreg.schema.model import OpSchema
from opreg.torch.carried import entry_of, read_entry

MAX_TEXT_CHARACTERS = 1 << 20
_THIS_PROCESS = os.urandom(6).hex()


@dataclass(frozen=True, eq=False)
class Meaning:
    """Its text has `operator` and `learn`; for a user's operator also `formula`, or else `token`.

    PyTorch caches compiled graphs on disk by that text, so it differs whenever the meaning may.
    """

    text: str
    schema: OpSchema
    is_formula: bool  # Its formula is all there is to it. Otherwise it runs through the registry, as of `edition`.
    edition: Edition


_known: dict[str, Meaning] = {}


def meaning_now(op_type: str, learn: tuple[str, ...] = ()) -> Meaning:
    if not learn:
        op_type, learn = split_learned(op_type)
    schema = registry.schema(op_type)
    is_formula = bool(learn) or _is_formula(schema)
    if is_formula and registry.is_users(op_type) and schema.formula and (entry := entry_of(schema)):
        return meaning_of(json.dumps({"operator": op_type, "learn": learn, "formula": entry}))
    return _by_name(schema, learn, is_formula)


def meaning_by_name(op_type: str) -> Meaning:
    """To run through the registry, which is first given a learning operator that the name implies."""
    base, learn = split_learned(re.sub(f"({SUFFIX})+$", "", op_type))
    if learn:
        with_learned_arguments(registry.schema(base), learn)
    return _by_name(registry.schema(op_type), (), False)


def _by_name(schema: OpSchema, learn: tuple[str, ...], is_formula: bool) -> Meaning:
    edition, root = registry.edition_in_use, registry.formula_root(schema.name)[0] or schema
    token = {"token": f"{_THIS_PROCESS}-{id(edition):x}-{id(root):x}"} if registry.is_users(root.name) else {}
    text = json.dumps({"operator": schema.name, "learn": learn} | token)
    made = Meaning(text, learning(schema, learn) if learn else schema, is_formula, edition)
    return _known.setdefault(text, made) if token else made


def _is_formula(schema: OpSchema) -> bool:
    names = schema.name, schema.name + SUFFIX
    has_code = any(registry.maker(x) or registry.implementation(x, device, "") for x in names for device in (CPU, 0))
    return schema.formula is not None and schema.shape in (*BROADCASTING, "rows") and not has_code


def meaning_of(text: str) -> Meaning:
    """A text without a formula, from another process, means whatever has that name now."""
    if found := _known.get(text):
        return found
    facts = parsed(text, operator=str, learn=list)
    if not all(isinstance(name, str) for name in facts["learn"]):
        raise damaged(text)
    learn = tuple(facts["learn"])
    if "formula" not in facts:
        return meaning_now(facts["operator"], learn)
    try:
        schema = read_entry(facts["operator"], facts["formula"])
    except RecursionError:
        raise damaged(text) from None
    if schema.formula is None:
        raise damaged(text)
    return _known.setdefault(text, Meaning(text, learning(schema, learn) if learn else schema, True, registry.edition))


def parsed(text: str, **types: type) -> dict[str, Any]:
    """A JSON object with at least these fields."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise OpregError(f"a saved operator has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}")
    try:
        facts = json.loads(text)
    except (ValueError, RecursionError):
        raise damaged(text) from None
    if not isinstance(facts, dict) or not all(isinstance(facts.get(name), kind) for name, kind in types.items()):
        raise damaged(text)
    return facts


def damaged(text: str) -> OpregError:
    return OpregError(f"the saved operator {reprlib.repr(text)} is damaged, or from a later version of opreg")
