"""Registering schemas: from one line of Python, or from a YAML file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from opreg import registry
from opreg.errors import OpregError, SchemaError
from opreg.files import read_bytes
from opreg.net import Net
from opreg.references import BlobReference, caller
from opreg.schema.document import MAX_FILE_BYTES, PYTHON_STYLE, Item, decode, read_document
from opreg.schema.forms import SUFFIX
from opreg.schema.loader import read_schema, read_schemas
from opreg.schema.model import OpSchema


def define(name: str, formula: str, **defaults: float) -> OpSchema:
    """Register a pointwise operator of the input `X`. Each keyword declares an argument and gives its default.

    `define("Snake", "X + sin(a * X)**2 / a", a=1.0)` gives `net.Snake`, `functional.snake` and gradients of any order.
    """
    file, line = caller()

    def item(value: Any, style: str = "") -> Item:
        if isinstance(value, dict):
            value = {key: each if isinstance(each, Item) else item(each) for key, each in value.items()}
        return Item(value, file, line, style, line)

    for what, text in (("name", name), ("formula", formula)):
        if not isinstance(text, str):
            item("").fail(f"the {what} must be a string, found {type(text).__name__}")
    for key, value in defaults.items():
        if not isinstance(value, Real | np.bool_):
            item("").fail(f"the default of {key!r} must be a number, True or False, found {type(value).__name__}")
    entry = {
        "doc": "Applies its formula to each element.",
        "inputs": {"X": "Tensor of any shape."},
        "outputs": {"Y": "Same shape and type as `X`."},
        "args": {key: _as_text(value) for key, value in defaults.items()},
        "inplace": {"Y": "X"},
        "formula": item(formula, PYTHON_STYLE),
    }
    schema = read_schema(name, item(entry), registry.find)
    _register([schema])
    return schema


def _as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_ | np.floating):  # A float32 reads as its shortest decimal, as arguments do.
        return str(value)
    return repr(float(value)) if abs(value) < 2**1023 or isinstance(value, float) else "a number beyond float64"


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
    schemas = read_schemas(read_document(decode(data, file), file), registry.find)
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
