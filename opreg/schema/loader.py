"""Schema entries to `OpSchema`s. Whatever is not understood is an error with its file and line."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opreg import dtypes
from opreg.errors import OpregError, suggest
from opreg.formula.nodes import const, substitute, var
from opreg.formula.parser import FormulaError, parse, parse_condition, parse_outputs
from opreg.schema.arguments import NUMERIC_TYPES, TYPES, convert_argument, holds
from opreg.schema.document import PYTHON_STYLE, Item
from opreg.schema.layouts import RULES
from opreg.schema.model import ALWAYS, Arg, Condition, Example, Formula, OpSchema, Port

MAX_PORTS = 24
OPERATOR_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
FAMILIES = ("activation", "math", "shape", "fill", "layer", "loss", "optimizer", "utility")

_KEYS = (
    *("doc", "family", "inputs", "outputs", "args", "dtypes", "inplace", "shape", "flops", "formula", "fold"),
    *("gradient", "instance_of", "gradient_of", "ignores", "random", "onnx", "example"),
)
_PORT_FLAGS = ("optional", "variadic", "per_channel", "scalar", "decides_shape", "any_device")
_DTYPE_GROUPS = {"float": dtypes.FLOATS, "integer": dtypes.INTEGERS, "any": dtypes.ALL}
# Keywords of CreateOperator and of `net.Op(...)`, which could never reach the operator as arguments.
_RESERVED_ARGS = ("name", "engine", "arg", "device_option", "control_input", "inputs", "outputs", "debug_info")
ORDER = Arg("order", "string", "NCHW", "Whether channels are axis 1 (NCHW) or come last.", choices=("NCHW", "NHWC"))
# Only built-in formulas may name these: the largest finite number, and how many elements a reduction joins.
INTERNAL_NAMES = ("largest", "count")

Lookup = Callable[[str], OpSchema | None]


def read_schemas(document: Item, lookup: Lookup) -> list[OpSchema]:
    """A user's file. An entry may refer to those above it."""
    found: dict[str, OpSchema] = {}
    for name, entry in document.fields().items():
        found[name] = read_schema(name, entry, lambda other: found.get(other) or lookup(other))
    return list(found.values())


def read_schema(name: str, entry: Item, lookup: Lookup, *, builtin: bool = False) -> OpSchema:
    """`lookup` finds the operators that an entry may refer to."""
    if not OPERATOR_NAME.fullmatch(name):
        entry.fail(f"{name[:60]!r} cannot name an operator: use letters, digits and _", entry.key_line)
    fields = entry.fields(_KEYS)
    if "instance_of" in fields:
        fields = entry.fields(("doc", "args", "instance_of", "onnx", "example"))
    for key in ("doc",) if "instance_of" in fields else ("doc", "inputs", "outputs"):
        if key not in fields:
            entry.fail(f"{name} lacks the key {key!r}", entry.key_line)
    arguments = _arguments(fields["args"]) if "args" in fields else {}
    described: dict[str, Any] = {
        "name": name,
        "doc": fields["doc"].text().strip(),
        "file": entry.file,
        "line": entry.key_line or entry.line,
        "onnx": fields["onnx"].text() if "onnx" in fields else "",
    }
    if "instance_of" in fields:
        schema = _instance(fields["instance_of"], arguments, lookup, described)
    else:
        schema = _declared(fields, arguments, lookup, described, builtin)
    return replace(schema, example=_example(fields["example"], schema) if "example" in fields else None)


def _declared(
    fields: dict[str, Item], arguments: dict[str, Arg], lookup: Lookup, described: dict[str, Any], builtin: bool
) -> OpSchema:
    forward = (
        _referred(fields["gradient_of"], fields["gradient_of"].text(), lookup) if "gradient_of" in fields else None
    )
    arguments = dict(forward.arguments) | arguments if forward else arguments
    numeric = _numeric(arguments) + (list(INTERNAL_NAMES) if builtin else [])
    inputs, outputs = _ports(fields["inputs"], numeric), _ports(fields["outputs"], numeric)
    if any(port.per_channel for port in inputs):
        arguments = arguments | {"order": ORDER}
    has_formula = "formula" in fields
    family = forward.family if forward else "activation" if has_formula else "utility"
    schema = OpSchema(
        **described,
        inputs=inputs,
        outputs=outputs,
        arguments=arguments,
        family=fields["family"].choice("family", FAMILIES) if "family" in fields else family,
        dtypes=_dtypes(fields["dtypes"]) if "dtypes" in fields else forward.dtypes if forward else dtypes.FLOATS,
        inplace=_inplace(fields["inplace"], inputs, outputs) if "inplace" in fields else frozenset(),
        shape=_shape(fields["shape"], inputs, builtin) if "shape" in fields else "",
        flops=fields["flops"].number() if "flops" in fields else None,
        stops_gradient="gradient" in fields and fields["gradient"].value == "none",
        random="random" in fields and fields["random"].flag(),
        ignores=frozenset(item.text() for item in fields["ignores"].items()) if "ignores" in fields else frozenset(),
        gradient_of=forward.name if forward else "",
    )
    if forward:
        schema = replace(schema, ignores=schema.ignores | forward.ignores)
    if not has_formula:
        for key in ("fold",) if schema.stops_gradient else ("fold", "gradient"):
            if key in fields:
                fields[key].fail(f"{key!r} needs a formula", fields[key].key_line)
        return schema
    _check_formula_names(fields, schema)
    full = [port for port in inputs if not port.per_channel and not port.scalar]
    default_shape = "broadcast" if len(full) == len(inputs) > 1 else "same"
    return replace(schema, formula=_formula(fields, schema, numeric, builtin), shape=schema.shape or default_shape)


def _numeric(arguments: dict[str, Arg]) -> list[str]:
    return [name for name, arg in arguments.items() if arg.type in NUMERIC_TYPES]


def _referred(item: Item, name: str, lookup: Lookup) -> OpSchema:
    return lookup(name) or item.fail(f"there is no operator {name[:60]!r} to refer to")


@contextmanager
def _located(item: Item) -> Iterator[str]:
    """Yields the item's text, and gives errors in it their line in the file."""
    text = item.text()
    try:
        yield text
    except FormulaError as error:
        if item.style == PYTHON_STYLE:
            item.fail(f"line {error.line} of the formula: {error}" if "\n" in text.strip() else str(error))
        item.fail(str(error), item.line + error.line - (item.style not in ("|", ">")))


def _condition(item: Item, names: Collection[str]) -> Condition:
    with _located(item) as text:
        return Condition(text.strip(), parse_condition(text, names))


def _check_name(name: str, item: Item) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or len(name) > 100:
        item.fail(f"{name[:60]!r} is not a valid name; if it is part of a sentence, put that in quotes", item.key_line)


def _arguments(section: Item) -> dict[str, Arg]:
    arguments = {name: _argument(name, item) for name, item in section.fields().items()}
    defaults = {name: arg.default for name, arg in arguments.items()}
    for name, item in section.fields().items():
        if isinstance(item.value, dict) and "check" in item.value:
            check = _condition(item.value["check"], _numeric(arguments))
            if None not in defaults.values() and not holds(check, defaults):
                item.value["check"].fail(f"the default of {name!r} does not satisfy {check.text}")
            arguments[name] = replace(arguments[name], check=check)
    return arguments


def _argument(name: str, item: Item) -> Arg:
    _check_name(name, item)
    if name in _RESERVED_ARGS:
        item.fail(f"{name!r} cannot name an argument: it is a keyword of CreateOperator", item.key_line)
    keys = ("type", "default", "doc", "optional", "choices", "check")
    fields = item.fields(keys) if isinstance(item.value, dict) else {"default": item}
    default = fields["default"].plain() if "default" in fields else None
    implied = "bool" if isinstance(default, bool) else "float"
    kind = fields["type"].choice("type", TYPES) if "type" in fields else implied
    optional = "optional" in fields and fields["optional"].flag()
    arg = Arg(
        name, kind, None, fields["doc"].text().strip() if "doc" in fields else "", default is None and not optional
    )
    try:
        if "choices" in fields:
            arg = replace(arg, choices=tuple(convert_argument(arg, each.plain()) for each in fields["choices"].items()))
        given = fields["default"].value if kind == "string" and default is not None else default
        return arg if default is None else replace(arg, default=convert_argument(arg, given))
    except OpregError as error:
        fields.get("default", item).fail(str(error))


def _dtypes(item: Item) -> tuple[str, ...]:
    names = [each.choice("dtype", [*_DTYPE_GROUPS, *dtypes.ALL]) for each in item.items()]
    chosen = {dtype for name in names for dtype in _DTYPE_GROUPS.get(name, (name,))}
    return tuple(dtype for dtype in dtypes.ALL if dtype in chosen) or item.fail("at least one dtype is needed")


def _ports(section: Item, numeric: Collection[str]) -> tuple[Port, ...]:
    ports: list[Port] = []
    for name, item in section.fields().items():
        _check_name(name, item)
        keys = ("doc", *_PORT_FLAGS, "dtypes", "default", "differentiable", "initial")
        fields = item.fields(keys) if isinstance(item.value, dict) else {"doc": item}
        options: dict[str, Any] = {key: fields[key].flag() for key in _PORT_FLAGS if key in fields}
        if "dtypes" in fields:
            options["dtypes"] = _dtypes(fields["dtypes"])
        if "initial" in fields:
            options["initial"] = float(fields["initial"].number())
        if "default" in fields:
            with _located(fields["default"]) as text:
                options |= {"default": parse(text, numeric), "optional": True}
        if when := fields.get("differentiable"):
            is_flag = when.text().lower() in ("true", "false")
            options["differentiable"] = (ALWAYS if when.flag() else None) if is_flag else _condition(when, numeric)
        port = Port(name, fields["doc"].text().strip() if "doc" in fields else "", **options)
        if ports and (ports[-1].optional > port.optional or ports[-1].variadic > port.variadic):
            item.fail(f"{name!r} follows an optional or variadic one, so it must be that too", item.key_line)
        ports.append(port)
    if len(ports) > MAX_PORTS:
        section.fail(f"there are {len(ports)} entries; the limit is {MAX_PORTS}")
    return tuple(ports)


def _inplace(section: Item, inputs: tuple[Port, ...], outputs: tuple[Port, ...]) -> frozenset[tuple[str, str]]:
    names = [port.name for port in inputs]
    pairs = section.fields([port.name for port in outputs]).items()
    return frozenset((output, each.choice("input", names)) for output, item in pairs for each in item.items())


def _shape(item: Item, inputs: tuple[Port, ...], builtin: bool) -> str:
    first = next((port for port in inputs if not port.per_channel and not port.scalar), None)
    spellings = {f"same_as({first.name})": "same"} if first else {}
    spellings |= {rule: rule for rule in (RULES if builtin else ["broadcast"]) if rule != "same"}
    return spellings[item.choice("shape rule", spellings)]


def _check_formula_names(fields: dict[str, Item], schema: OpSchema) -> None:
    if not schema.outputs or any(port.optional or port.variadic for port in schema.outputs):
        fields["outputs"].fail("a formula needs a fixed number of outputs, at least one")
    if not any(not (port.per_channel or port.scalar or port.optional or port.dtypes) for port in schema.inputs):
        fields["inputs"].fail("a formula needs an input that gives the result its shape and type")
    if any(port.variadic for port in schema.inputs) != ("fold" in fields):
        fields["inputs"].fail("variadic inputs and the key 'fold' go together")
    for port in schema.inputs:
        if port.optional and port.default is None:
            fields["inputs"].fail(f"the optional input {port.name!r} needs a default for the formula")
        if "fold" in fields and not port.variadic:
            fields["inputs"].fail("with 'fold', every input must be variadic")
    names = [*(port.name for port in (*schema.inputs, *schema.outputs)), *schema.arguments, "requires", "reads"]
    names += [f"d{port.name}" for port in (*schema.inputs, *schema.outputs)]
    for name in names:
        if names.count(name) > 1:
            fields["inputs"].fail(f"{name!r} has two meanings among inputs, outputs, their gradients and arguments")
    for name, arg in schema.arguments.items():
        if arg.type in NUMERIC_TYPES and arg.default is None and not arg.required and schema.shape != "broadcast":
            fields["args"].fail(f"the optional argument {name!r} needs a default for the formula")


def _formula(fields: dict[str, Item], schema: OpSchema, numeric: list[str], builtin: bool) -> Formula:
    inputs, outputs = [port.name for port in schema.inputs], [port.name for port in schema.outputs]
    rows = builtin and schema.shape == "rows"
    with _located(fields["formula"]) as text:
        formula = Formula(text.strip(), tuple(parse_outputs(text, [*inputs, *numeric], outputs, rows=rows)))
    if "fold" in fields:
        formula = replace(formula, fold=fields["fold"].choice("fold", ("add", "max", "min")))
    if "gradient" not in fields or schema.stops_gradient:
        return formula
    section = fields["gradient"].fields([*([] if formula.fold else inputs), "requires", "reads"])
    readable = [*inputs, *outputs, *(f"d{name}" for name in outputs)]
    gradients = {}
    for name in inputs:
        if name in section:
            with _located(section[name]) as text:
                gradients[name] = parse(text, [*readable, *numeric], rows=rows)
    return replace(
        formula,
        gradients=gradients,
        gradient_texts={name: section[name].text().strip() for name in gradients},
        requires=_condition(section["requires"], numeric) if "requires" in section else ALWAYS,
        reads=tuple(item.choice("name", readable) for item in section["reads"].items()) if "reads" in section else (),
    )


def _instance(item: Item, arguments: dict[str, Arg], lookup: Lookup, described: dict[str, Any]) -> OpSchema:
    """`instance_of: {ClippedRelu: {z: n}}` is ClippedRelu with each argument replaced by an expression."""
    if len(item.fields()) != 1:
        item.fail("expected one operator with its arguments, as in {ClippedRelu: {z: 6}}")
    ((name, bindings),) = item.fields().items()
    base = _referred(item, name, lookup)
    if base.formula is None or base.formula.requires is not ALWAYS or base.shape != "same" or len(base.inputs) > 1:
        item.fail(f"{name} cannot have instances: it must be a formula of one input whose gradient always holds")
    leaves = {var(key): const(arg.default) for key, arg in base.arguments.items() if arg.default is not None}
    texts = {key: str(arg.default) for key, arg in base.arguments.items()}
    for key, value in bindings.fields(list(base.arguments)).items():
        with _located(value) as text:
            leaves[var(key)] = parse(text, _numeric(arguments))
            texts[key] = text if not leaves[var(key)].args else f"({text})"
    for key in base.arguments:
        if var(key) not in leaves:
            bindings.fail(f"{name} needs its argument {key!r}.{suggest(key, bindings.fields())}")

    def renamed(text: str) -> str:
        return re.sub(r"\b[^\W\d]\w*\b(?!\()", lambda word: texts.get(word[0], word[0]), text)

    old = base.formula
    formula = replace(
        old,
        text=renamed(old.text),
        values=tuple(substitute(old.values, leaves)),
        gradients=dict(zip(old.gradients, substitute(list(old.gradients.values()), leaves))),
        gradient_texts={key: renamed(text) for key, text in old.gradient_texts.items()},
    )
    return replace(base, **described, arguments=arguments, formula=formula)


def _example(item: Item, schema: OpSchema) -> Example:
    fields = item.fields(("inputs", "args", "outputs"))

    def section(key: str, known: Collection[str]) -> dict[str, Any]:
        return {name: each.plain() for name, each in fields[key].fields(known).items()} if key in fields else {}

    return Example(
        section("inputs", [port.name for port in schema.inputs]),
        section("args", schema.arguments),
        section("outputs", [port.name for port in schema.outputs]),
    )
