"""The sections of a schema entry that declare names: its inputs, outputs and arguments; and its example."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.formula.nodes import variables
from opreg.formula.parser import FormulaError, parse, parse_condition
from opreg.schema.arguments import NUMERIC_TYPES, TYPES, convert_argument, holds, resolve_arguments
from opreg.schema.document import PYTHON_STYLE, Item
from opreg.schema.model import ALWAYS, Arg, Condition, Example, OpSchema, Port

MAX_PORTS = 24
MAX_ARGUMENTS = 100

PORT_FLAGS = ("optional", "variadic", "per_channel", "scalar", "any_device", "on_host", "counter")
INPUT_KEYS = ("doc", *PORT_FLAGS, "dtypes", "default", "differentiable", "decides_shape", "initial")
OUTPUT_KEYS = ("doc", "optional", "variadic", "dtypes", "differentiable")
_DTYPE_GROUPS = {"float": dtypes.FLOATS, "integer": dtypes.INTEGERS, "any": dtypes.ALL}
# Keywords of CreateOperator and of `net.Op(...)`, which could never reach the operator as arguments.
_RESERVED_ARGS = (
    *("name", "engine", "arg", "device_option", "control_input", "inputs", "outputs", "debug_info"),
    *("operator_type", "random_seed"),
)


@contextmanager
def located(item: Item) -> Iterator[str]:
    """Yields the item's text, and gives errors in it their line in the file."""
    text = item.text()
    try:
        yield text
    except FormulaError as error:
        if item.style == "|":
            item.fail(str(error), item.line + error.line)
        if (
            item.style != PYTHON_STYLE
            and text.count(" = ")
            and "\n" not in text.strip()
            and "cannot read" in str(error)
        ):
            item.fail(f"{error}. To keep a formula's lines apart, start it with `|`", item.line + (item.style == ">"))
        where = f"line {error.line} of the formula: " if "\n" in text.strip() else ""
        item.fail(f"{where}{error}", item.line + (item.style == ">"))


def numeric_names(arguments: Mapping[str, Arg]) -> list[str]:
    return [name for name, arg in arguments.items() if arg.type in NUMERIC_TYPES]


def read_condition(item: Item, names: Collection[str]) -> Condition:
    with located(item) as text:
        return Condition(text.strip(), parse_condition(text, names))


def fails_by_default(check: Condition, arguments: Mapping[str, Arg]) -> bool:
    defaults = {name: arguments[name].default for name in variables([check.test])}
    return None not in defaults.values() and not holds(check, defaults)


def _named(section: Item, limit: int) -> dict[str, Item]:
    if len(entries := section.fields()) > limit:
        section.fail(f"there are {len(entries):,} entries; the limit is {limit}")
    for name, item in entries.items():
        if not name.isidentifier() or keyword.iskeyword(name) or len(name) > 100:
            item.fail(
                f"{name[:60]!r} is not a valid name; if it is part of a sentence, put that in quotes", item.key_line
            )
    return entries


def read_arguments(section: Item) -> dict[str, Arg]:
    entries = _named(section, MAX_ARGUMENTS)
    arguments = {name: _argument(name, item) for name, item in entries.items()}
    for name, item in entries.items():
        if isinstance(item.value, dict) and "check" in item.value:
            check = read_condition(item.value["check"], numeric_names(arguments))
            if arguments[name].default is not None and fails_by_default(check, arguments):
                item.value["check"].fail(f"the default of {name!r} does not satisfy {check.text}")
            arguments[name] = replace(arguments[name], check=check)
    return arguments


def _value(item: Item, kind: str) -> Any:
    """Text stays text where the type asks for it, even if it looks like a number; and the other way round."""
    if isinstance(item.value, list):
        return [_value(each, kind) for each in item.value]
    if kind.startswith("string") or not isinstance(item.value, str) or item.style == PYTHON_STYLE:
        return item.value
    return replace(item, style="").plain()


def _argument(name: str, item: Item) -> Arg:
    if name in _RESERVED_ARGS:
        item.fail(f"{name!r} cannot name an argument: it is a keyword of CreateOperator", item.key_line)
    keys = ("type", "default", "doc", "optional", "choices", "check")
    fields = item.fields(keys) if isinstance(item.value, dict) else {"default": item}
    implied = "bool" if "default" in fields and isinstance(_value(fields["default"], "bool"), bool) else "float"
    kind = fields["type"].choice("type", TYPES) if "type" in fields else implied
    optional = "optional" in fields and fields["optional"].flag()
    doc = fields["doc"].text().strip() if "doc" in fields else ""
    arg = Arg(name, kind, None, doc, "default" not in fields and not optional)
    if "choices" in fields and kind.endswith("s"):
        fields["choices"].fail("'choices' is for an argument of one value, not for a list")
    choices = [_converted(arg, each) for each in fields["choices"].items()] if "choices" in fields else []
    arg = replace(arg, choices=tuple(choices))
    return replace(arg, default=_converted(arg, fields["default"])) if "default" in fields else arg


def _converted(arg: Arg, item: Item) -> Any:
    value = _value(item, arg.type)
    try:
        return convert_argument(arg, value)
    except OpregError as error:
        item.fail(str(error))


def read_dtypes(item: Item) -> tuple[str, ...]:
    names = [each.choice("dtype", [*_DTYPE_GROUPS, *dtypes.ALL]) for each in item.items()]
    chosen = {dtype for name in names for dtype in _DTYPE_GROUPS.get(name, (name,))}
    return tuple(dtype for dtype in dtypes.ALL if dtype in chosen) or item.fail("at least one dtype is needed")


def read_ports(section: Item, keys: Collection[str], numeric: Collection[str]) -> tuple[Port, ...]:
    ports: list[Port] = []
    for name, item in _named(section, MAX_PORTS).items():
        port = _port(name, item.fields(keys) if isinstance(item.value, dict) else {"doc": item}, numeric)
        if ports and (ports[-1].optional > port.optional or ports[-1].variadic > port.variadic):
            item.fail(f"{name!r} follows an optional or variadic one, so it must be that too", item.key_line)
        if port.per_channel and port.scalar:
            item.fail(f"{name!r} can be per_channel or scalar, not both", item.key_line)
        ports.append(port)
    return tuple(ports)


def _port(name: str, fields: dict[str, Item], numeric: Collection[str]) -> Port:
    options: dict[str, Any] = {key: fields[key].flag() for key in PORT_FLAGS if key in fields}
    if "dtypes" in fields:
        options["dtypes"] = read_dtypes(fields["dtypes"])
        if set(options["dtypes"]).isdisjoint(dtypes.FLOATS):
            options["differentiable"] = None
    if "initial" in fields:
        options["initial"] = float(fields["initial"].number())
    if "default" in fields:
        with located(fields["default"]) as text:
            options |= {"default": parse(text, numeric), "optional": True}
    for key in fields.keys() & {"differentiable", "decides_shape"}:
        is_flag = (when := fields[key]).text().lower() in ("true", "false")
        options[key] = (ALWAYS if when.flag() else None) if is_flag else read_condition(when, numeric)
    return Port(name, fields["doc"].text().strip() if "doc" in fields else "", **options)


def read_example(item: Item, schema: OpSchema, *, verify: bool) -> Example:
    fields = item.fields(("inputs", "args", "outputs"))

    def section(key: str, known: Collection[str]) -> dict[str, Item]:
        return fields[key].fields(known) if key in fields else {}

    inputs = section("inputs", [port.name for port in schema.inputs])
    outputs = section("outputs", [port.name for port in schema.outputs])
    args = {name: _value(x, schema.arguments[name].type) for name, x in section("args", schema.arguments).items()}
    if verify:
        for index, port in enumerate(schema.inputs):
            if port.name not in inputs and (not port.optional or any(x.name in inputs for x in schema.inputs[index:])):
                fields.get("inputs", item).fail(f"the example lacks the input {port.name!r}")
        _check_arrays(schema.inputs, inputs)
        _check_arrays(schema.outputs, outputs)
        try:
            resolve_arguments(schema, args)
        except OpregError as error:
            fields.get("args", item).fail(f"in the example, {error}")
    return Example({k: x.plain() for k, x in inputs.items()}, args, {k: x.plain() for k, x in outputs.items()})


def _check_arrays(ports: Sequence[Port], given: Mapping[str, Item]) -> None:
    for port in ports:
        if item := given.get(port.name):
            if port.variadic and not isinstance(item.value, list):
                item.fail(f"{port.name} is variadic, so its example must be a list of arrays")
            for each in item.items() if port.variadic else [item]:
                try:
                    is_array = np.array(each.plain()).dtype.kind in "biuf"
                except ValueError:
                    is_array = False
                if not is_array:
                    each.fail(f"the example of {port.name} must hold numbers only, in rows of equal length")
