"""Operators by the names that people type: any case, `F.leaky_relu`, or what another framework calls them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opreg.errors import OpregError, suggest
from opreg.registry import registry
from opreg.schema.model import OpSchema


class Named(NamedTuple):
    """`alias` is the other framework's name that matched, if one did."""

    schema: OpSchema
    alias: str = ""

    @property
    def remark(self) -> str:
        return (
            f"{self.alias} is {self.schema.name} here. {self.schema.aliases[self.alias]}".strip() if self.alias else ""
        )


def typed_name(text: str) -> str:
    """`F.relu` of `F.relu(x)`. search.js does likewise, as it does for the next two."""
    return text.partition("(")[0].strip()


def name_key(text: str) -> str:
    """`nn.LeakyReLU()` and `leaky_relu` have the same."""
    return "".join(typed_name(text).rpartition(".")[2].lower().replace("_", "").split())


def operators_called(text: str) -> list[Named]:
    """By its own name, by an alias, or as the forward operator of a generated gradient operator.

    The best comes first. An alias such as `torch.gather` beats the operator Gather only if it is typed in full.
    """
    key, name, schemas = name_key(text), typed_name(text), registry.schemas()

    def rank(each: Named) -> tuple[bool, bool]:
        return not ("." in name and each.alias == name), name_key(each.schema.name) != key

    while True:
        found = [
            Named(schema, name if name in aliases else next(iter(aliases), ""))
            for schema in schemas
            for aliases in [[each for each in schema.aliases if name_key(each) == key and not schema.gradient_of]]
            if name_key(schema.name) == key or aliases
        ]
        if found or not key.endswith("gradient"):
            return sorted(found, key=rank)
        key = key.removesuffix("gradient")


def remarks(called: Sequence[Named]) -> list[str]:
    """On how the aliases differ. Conv2D and Conv have the same to say, and say it once."""
    notes = {(each.alias, each.schema.aliases[each.alias]): each for each in reversed(called) if each.alias}
    return [each.remark for each in called if each in notes.values()]


def near_names(name: str) -> str:
    """A sentence that offers operators whose names, or else whose aliases, are near."""
    aliases = [alias for schema in registry.schemas() for alias in schema.aliases]
    return suggest(typed_name(name).rpartition(".")[2], [*aliases, *registry.names()])


def exact_schema(name: str) -> OpSchema:
    """For computing, a name must be the operator's own: its namesakes may have other defaults."""
    if schema := registry.find(name):
        return schema
    meant = " or ".join(repr(each.schema.name) for each in operators_called(name))
    raise OpregError(f"unknown operator {name!r}." + (f" Did you mean {meant}?" if meant else near_names(name)))
