"""Checking an operator's arguments against its schema."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from opreg.errors import OpregError, suggest
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import TRUE, Node, var
from opreg.proto.caffe2_pb2 import TensorProto
from opreg.schema.model import Arg, Condition, OpSchema

# Caffe2's helpers write these onto operators that ignore them.
ALWAYS_IGNORED = frozenset({"order", "use_cudnn", "cudnn_exhaustive_search", "exhaustive_search", "ws_nbytes_limit"})

TYPES = {
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "string": "a string",
    "number": "a number",  # stays an int or a float, and may be NaN
    "data_type": "a core.DataType or its name",  # becomes the number
    "floats": "a list of numbers",
    "ints": "a list of whole numbers",
    "strings": "a list of strings",
}
NUMERIC_TYPES = ("float", "int", "bool")


def unknown_arguments(schema: OpSchema, given: Iterable[str]) -> dict[str, str]:
    """Those that the schema neither declares nor ignores, each with what to say about it."""
    problems = {}
    for name in given:
        if name not in schema.arguments and name not in ALWAYS_IGNORED and name not in schema.ignores:
            known = f" It takes: {', '.join(schema.arguments)}." if schema.arguments else " It takes no arguments."
            problems[name] = f"unknown argument {name!r}.{suggest(name, schema.arguments) or known}"
    return problems


def resolve_arguments(schema: OpSchema, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every declared argument, checked and converted; `None` for one that is absent and has no default."""
    for problem in unknown_arguments(schema, given).values():
        raise OpregError(problem)
    values = {}
    for name, arg in schema.arguments.items():
        if arg.required and given.get(name) is None:
            raise OpregError(f"the argument {name!r} is required ({TYPES[arg.type]})")
        values[name] = arg.default if given.get(name) is None else convert_argument(arg, given[name])
    for name, arg in schema.arguments.items():
        if arg.check and values[name] is not None and not holds(arg.check, values):
            raise OpregError(f"argument {name!r} must satisfy {arg.check.text}, found {values[name]!r}")
    return values


def convert_argument(arg: Arg, value: Any) -> Any:
    converted = _convert(arg.type, value)
    if converted is None:
        raise OpregError(f"argument {arg.name!r} must be {TYPES[arg.type]}, found {reprlib.repr(value)}")
    if arg.choices and converted not in arg.choices:
        raise OpregError(
            f"argument {arg.name!r} must be one of {', '.join(map(str, arg.choices))}, found {reprlib.repr(value)}."
            + suggest(str(value), map(str, arg.choices))
        )
    return converted


def _convert(kind: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if kind == "floats" and isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return value.ravel()
    if kind.endswith("s"):
        listed = value if isinstance(value, tuple | list | np.ndarray) else [value]
        items = tuple(_convert("number" if kind == "floats" else kind[:-1], item) for item in listed)
        return None if None in items else np.array(items, np.float64) if kind == "floats" else items
    if kind == "data_type" and isinstance(value, str):
        return dict(TensorProto.DataType.items()).get(value.upper())
    if kind == "string":
        return value if isinstance(value, str) else None
    if isinstance(value, Integral) and -(2**63) <= int(value) < 2**63:
        is_float = kind == "float" and abs(int(value)) <= 2**53  # Larger ones stay exact, for int64 data.
        return float(value) if is_float else bool(value) if kind == "bool" else int(value)
    if isinstance(value, Integral) and kind == "float" and abs(int(value)) < 2**1023:
        return float(value)
    if isinstance(value, Real) and not isinstance(value, Integral):
        return float(value) if kind == "number" or (kind == "float" and not math.isnan(value)) else None
    return None


def numeric_leaves(args: Mapping[str, Any]) -> dict[Node, float]:
    """The arguments that a formula can name."""
    return {var(name): value for name, value in args.items() if isinstance(value, int | float)}


def holds(condition: Condition | None, args: Mapping[str, Any]) -> bool:
    if condition is None or condition.test is TRUE:
        return condition is not None
    absent = {var(name): math.nan for name, value in args.items() if value is None}
    return bool(evaluate([condition.test], numeric_leaves(args) | absent)[0])
