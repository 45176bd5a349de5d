"""A schema's `onnx` key: `Selu(gamma=scale)` names an ONNX operator, and where its attributes come from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from onnx import defs

from opreg.errors import SchemaError
from opreg.registry import Entry, registry
from opreg.schema.builtin import builtin_names
from opreg.schema.model import OpSchema

_KEY = re.compile(r"(?:([\w.]+)\.)?(\w+)(?:\((.*)\))?", re.ASCII)
_PAIR = re.compile(r"\s*(\w+)\s*=\s*(?:([A-Za-z_]\w*)|(-?\d+)|(-?\d+\.\d*(?:e[-+]?\d+)?))\s*", re.ASCII)


class Counterpart(NamedTuple):
    entry: Entry
    domain: str
    op_type: str
    pairs: dict[str, str | float]  # by attribute: an argument's name, or a number

    @property
    def schema(self) -> OpSchema:
        return self.entry.schema

    def sources(self, onnx_schema: Any) -> dict[str, str | float]:
        """With the attributes that have their argument's name. Outside ONNX's own domain, all arguments are such."""
        shared = onnx_schema.attributes if onnx_schema else self.schema.arguments.keys() - self.pairs.values()
        return {name: name for name in self.schema.arguments if name in shared} | self.pairs


@lru_cache(maxsize=1024)
def schema_in(op_type: str, opset: int) -> Any:
    try:
        return defs.get_schema(op_type, opset)
    except defs.SchemaError:
        return None


def counterpart_of(entry: Entry | None) -> Counterpart | None:
    if entry is None or not (schema := entry.schema).onnx:
        return None
    key = _KEY.fullmatch(schema.onnx.strip())
    pairs = [_PAIR.fullmatch(text) for text in key[3].split(",")] if key and key[3] else []
    if not key or not all(pair and (not pair[2] or pair[2] in schema.arguments) for pair in pairs):
        raise SchemaError(
            f"{schema.file}:{schema.line}: the onnx key of {schema.name} must be an operator's name, then any pairs "
            f"of an attribute with an argument or a number, as in Selu(gamma=scale); found {schema.onnx[:80]!r}"
        )
    sources = {pair[1]: pair[2] or (int(pair[3]) if pair[3] else float(pair[4])) for pair in pairs if pair}
    return Counterpart(entry, "" if key[1] == "ai.onnx" else key[1] or "", key[2], sources)


def _users_entries() -> Iterator[Entry]:
    yield from map(registry.entry, filter(registry.is_users, registry.names()))


def counterpart_for(domain: str, op_type: str, onnx_schema: Any) -> Counterpart | None:
    """The operator that is all of this ONNX one, and not a special case of it."""
    # Schemas are read when first asked for, so the likely ones come first.
    own = sorted(builtin_names(), key=lambda name: (name != op_type, not name.startswith(op_type[:3])))
    for entry in chain(map(registry.own, own), _users_entries()):
        found = counterpart_of(entry) if entry.schema.onnx.partition("(")[0].split(".")[-1] == op_type else None
        if found and found.domain == domain:
            sources = [*found.sources(onnx_schema).values()]
            if len(set(sources)) == len(sources) and all(isinstance(source, str) for source in sources):
                return found
    return None
