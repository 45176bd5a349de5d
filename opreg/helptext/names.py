"""Operators by the names that people type: any case, `F.leaky_relu`, or what another framework calls them."""

from __future__ import annotations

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


def name_key(name: str) -> str:
    """`nn.LeakyReLU` and `leaky_relu` have the same. search.js does likewise."""
    return "".join(name.rpartition(".")[2].lower().replace("_", "").split())


def operators_called(name: str) -> list[Named]:
    """By its own name, by an alias, or as the forward operator of a generated gradient operator."""
    key, schemas = name_key(name), registry.schemas()
    while True:
        found = [
            Named(schema, alias)
            for schema in schemas
            for alias in [next((each for each in schema.aliases if name_key(each) == key), "")]
            if name_key(schema.name) == key or (alias and not schema.gradient_of)
        ]
        if found or not key.endswith("gradient"):
            return sorted(found, key=lambda each: name_key(each.schema.name) != key)
        key = key.removesuffix("gradient")


def near_names(name: str) -> str:
    """A sentence that offers operators whose names, or else whose aliases, are near."""
    aliases = [alias for schema in registry.schemas() for alias in schema.aliases]
    return suggest(name.rpartition(".")[2], [*aliases, *registry.names()])


def exact_schema(name: str) -> OpSchema:
    """For computing, a name must be the operator's own: its namesakes may have other defaults."""
    if schema := registry.find(name):
        return schema
    meant = " or ".join(repr(each.schema.name) for each in operators_called(name))
    raise OpregError(f"unknown operator {name!r}." + (f" Did you mean {meant}?" if meant else near_names(name)))
