"""Registering schemas: from one line of Python, or from a YAML file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from opreg.base.files import read_bytes
from opreg.errors import OpregError, SchemaError
from opreg.nets.net import Net
from opreg.nets.references import BlobReference, caller
from opreg.registry import registry
from opreg.schema.document import MAX_FILE_BYTES, decode, from_python, read_document
from opreg.schema.forms import SUFFIX
from opreg.schema.loader import Lookup, read_schema, read_schemas
from opreg.schema.model import OpSchema

_KNOWN = Lookup(registry.find, registry.loaded_names)


def define(name: str, formula: str, **defaults: float) -> OpSchema:
    """Register a pointwise operator of the input `X`. Each keyword declares an argument and gives its default.

    `define("Snake", "X + sin(a * X)**2 / a", a=1.0)` gives `net.Snake`, `functional.snake` and gradients of any order.
    """
    for what, text in (("name", name), ("formula", formula)):
        if not isinstance(text, str):
            fail_at_caller(f"the {what} must be a string, found {type(text).__name__}")
    for key, value in defaults.items():
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            fail_at_caller(f"the default of {key!r} must be a number, True or False, found {type(value).__name__}")
    entry = {
        "doc": "Applies its formula to each element.",
        "inputs": {"X": "Tensor of any shape."},
        "outputs": {"Y": "Same shape and type as `X`."},
        "args": defaults,
        "inplace": {"Y": "X"},
        "formula": formula,
    }
    return declare(name, entry)


def declare(name: str, entry: Mapping[str, Any]) -> OpSchema:
    """Register a schema entry given as Python data. It is placed at the line that called into opreg."""
    schema = read_schema(name, from_python(entry, *caller()), _KNOWN)
    _register([schema])
    return schema


def fail_at_caller(message: str) -> NoReturn:
    file, line = caller()
    raise SchemaError(f"{file}:{line}: {message}")


def load_schemas(path: str | os.PathLike[str]) -> list[OpSchema]:
    """Register every operator of a YAML file in the format of `schemas.yaml`, or, on any error, none of them."""
    if not isinstance(path, str | os.PathLike):
        raise SchemaError(f"load_schemas takes the path of a YAML file, found {type(path).__name__}")
    file = os.fsdecode(path)
    if "\n" in file:
        raise SchemaError("load_schemas takes the path of a YAML file, not its text")
    try:
        data = read_bytes(file, MAX_FILE_BYTES)
    except OpregError as error:
        raise SchemaError(str(error)) from None
    schemas = read_schemas(read_document(decode(data, file), file), _KNOWN)
    _register(schemas)
    return schemas


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _register(new: Sequence[OpSchema]) -> None:
    by_name = {schema.name: schema for schema in new}
    taken = {_plain(name): name for name in registry.loaded_names()}
    hand_written = {name.removesuffix(SUFFIX): name for name in taken.values() if name.endswith(SUFFIX)}
    for schema in new:
        name, problem = schema.name, ""
        twin = taken.setdefault(_plain(name), name)
        if name in dir(Net) or name in dir(BlobReference):
            problem = f"nets or blobs have a method {name} of their own, which would hide the operator"
        elif twin != name:
            problem = f"{name} differs from the operator {twin} only in case or underscores"
        elif _generates_gradients(schema) and name in hand_written:
            problem = f"the gradient operator of {name} would clash with the existing {hand_written[name]}"
        root = name
        while root.endswith(SUFFIX) and not problem:
            root = root.removesuffix(SUFFIX)
            owner = by_name.get(root) or (registry.find(root) if _plain(root) in taken else None)
            if owner and _generates_gradients(owner):
                problem = f"{name} is generated from the formula of {root}; to change it, use that entry's 'gradient'"
        if problem:
            raise SchemaError(f"{schema.file}:{schema.line}: {problem}. Choose another name")
    registry.register_schemas(new)


def _generates_gradients(schema: OpSchema) -> bool:
    return schema.formula is not None and not schema.stops_gradient
