"""Registering schemas: from one line of Python, or from a YAML file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from opreg.base.files import read_bytes
from opreg.errors import OpregError, SchemaError
from opreg.nets.net import Net
from opreg.nets.references import BlobReference, caller, calling_frame
from opreg.registry import registry
from opreg.schema.calls import Lookup
from opreg.schema.document import MAX_FILE_BYTES, from_python, read_document
from opreg.schema.forms import SUFFIX
from opreg.schema.loader import read_schema, read_schemas
from opreg.schema.model import OpSchema

_KNOWN = Lookup(registry.find, registry.loaded_names, registry.is_users, lambda name: bool(registry.code(name).maker))


def define(name: str, formula: str | Callable[..., Any], **defaults: float) -> OpSchema:
    """Register an operator of the input `X`, or of those that `"Gate(A, B)"` lists.

    The formula is a text, or a function of NumPy's or PyTorch's operations whose keywords are the arguments.
    Each keyword here declares an argument and gives its default. A changed definition replaces the earlier one.
    `define("Snake", "X + sin(a * X)**2 / a", a=1.0)` gives `net.Snake`, `functional.snake` and gradients of any order.
    """
    return _register([read_definition(name, formula, defaults)])[0]


def read_definition(name: str, formula: str | Callable[..., Any], defaults: Mapping[str, Any]) -> OpSchema:
    """The schema that `define` would register."""
    if not isinstance(name, str):
        fail_at_caller(f"the name must be a string, found {type(name).__name__}")
    has_inputs, (name, inputs) = "(" in name, _name_and_inputs(name)
    captured = None
    if callable(formula):
        from opreg.capture.functions import capture

        captured = capture(formula, defaults, inputs if has_inputs else ())
        inputs, formula, defaults = captured[:3]
    if not isinstance(formula, str):
        fail_at_caller(f"the formula must be a string or a function, found {type(formula).__name__}")
    for key, value in defaults.items():
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            fail_at_caller(f"the default of {key!r} must be a number, True or False, found {type(value).__name__}")
    output = "Y" if "Y" not in inputs else "Out"
    is_lone = len(inputs) == 1
    entry = {
        "doc": "Computes its formula.",
        "inputs": dict.fromkeys(inputs, "Tensor of any shape." if is_lone else "Broadcasts with the other inputs."),
        "outputs": {output: f"Same shape and type as `{inputs[0]}`." if is_lone else "Of the inputs' broadcast shape."},
        "args": dict(defaults),
        "inplace": {output: inputs},
        "formula": formula,
    }
    if captured and (gradients := captured.gradients(output)):
        entry["gradient"] = gradients
    return read_schema(name, from_python(entry, *caller()), _KNOWN)


def _name_and_inputs(head: str) -> tuple[str, list[str]]:
    if not (call := re.fullmatch(r"([^(]*)\((.*)\)\s*", head, re.DOTALL)):
        return head, ["X"]
    inputs = [each.strip() for each in call[2].split(",")]
    if not all(map(str.isidentifier, inputs)) or len(set(inputs)) < len(inputs):
        fail_at_caller(
            f"expected different names of inputs, as in 'Gate(A, B)', found {head[:80]!r}; "
            "arguments and their defaults are keywords of define"
        )
    return call[1].strip(), inputs


def declare(name: str, entry: Mapping[str, Any]) -> OpSchema:
    """Register a schema entry given as Python data. It is placed at the line that called into opreg."""
    schema = read_schema(name, from_python(entry, *caller()), _KNOWN)
    return _register([schema])[0]


def calling_package() -> str:
    return str(calling_frame().f_globals.get("__name__", "")).partition(".")[0]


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
    return _register(read_schemas(read_document(data, file), _KNOWN))


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _register(new: Sequence[OpSchema]) -> list[OpSchema]:
    by_name = {schema.name: schema for schema in new}
    taken = {_plain(name): name for name in registry.users_names()}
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
            owner = by_name.get(root) or (registry.find(root) if registry.is_users(root) else None)
            if owner and _generates_gradients(owner):
                problem = f"{name} is generated from the formula of {root}; to change it, use that entry's 'gradient'"
        if problem:
            raise SchemaError(f"{schema.file}:{schema.line}: {problem}. Choose another name")
    registry.register_schemas(new, calling_package())
    return [registry.schema(schema.name) for schema in new]


def _generates_gradients(schema: OpSchema) -> bool:
    return schema.formula is not None and not schema.stops_gradient
