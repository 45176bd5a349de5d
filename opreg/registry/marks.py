"""A mark is the text by which definitions, graphs and pickles say which operator they mean. Its format is frozen."""

from __future__ import annotations

import json
import reprlib
from functools import lru_cache
from typing import Any, NamedTuple

from opreg.errors import OpregError

MAX_TEXT_CHARACTERS = 1 << 20  # Far above what the limits on a formula allow.


class Mark(NamedTuple):
    """With neither `formula` nor `token` it means a built-in operator.

    PyTorch caches compiled graphs on disk by the text, so that differs whenever the meaning may.
    """

    operator: str
    learn: tuple[str, ...] = ()  # the arguments that have become inputs
    formula: str = ""  # a schema entry, as JSON
    token: str = ""  # stands for what no text can carry, and is known only in the process that made it
    python: str = ""  # what that is, if nothing else may stand in for it: "values" or "gradient"
    suffix: str = ""  # of a generated gradient operator's name

    def __str__(self) -> str:
        facts = self._asdict() | {"formula": self.formula and json.loads(self.formula)}
        return json.dumps({name: value for name, value in facts.items() if value != ""})


@lru_cache(maxsize=1024)
def read_mark(text: str) -> Mark:
    facts = parsed(text, operator=str, learn=list)
    if facts.keys() - Mark._fields or not isinstance(facts.get("formula", {}), dict):
        raise damaged(text)
    formula = json.dumps(facts["formula"]) if "formula" in facts else ""
    facts.update(learn=tuple(facts["learn"]), formula=formula)
    mark = Mark(**facts)
    if not all(isinstance(word, str) for word in (*mark.learn, mark.token, mark.python, mark.suffix)):
        raise damaged(text)
    return mark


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
