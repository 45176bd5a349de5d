"""Schema entries to `OpSchema`s. Whatever is not understood is an error with its file and line."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from opreg.base import dtypes
from opreg.errors import suggest
from opreg.formula.nodes import ROW_REDUCTIONS, ZERO, Node, variables, walk
from opreg.formula.parser import parse_outputs
from opreg.schema.arguments import NUMERIC_TYPES
from opreg.schema.calls import Lookup
from opreg.schema.document import Item
from opreg.schema.instances import instance
from opreg.schema.layouts import RULES
from opreg.schema.model import ALWAYS, Arg, Formula, OpSchema, Port
from opreg.schema.sections import (
    INPUT_KEYS,
    OUTPUT_KEYS,
    located,
    numeric_names,
    read_arguments,
    read_condition,
    read_dtypes,
    read_example,
    read_ports,
)

OPERATOR_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
FAMILIES = ("activation", "math", "shape", "fill", "layer", "loss", "optimizer", "utility")

_KEYS = (
    *("doc", "family", "inputs", "outputs", "args", "dtypes", "inplace", "shape", "flops", "formula", "fold"),
    *("gradient", "instance_of", "gradient_of", "args_of", "ignores", "random", "onnx", "aliases", "example"),
)
_GRADIENT_ARGS = re.compile(
    r"forward_inputs|exact_gradient|no_(in|out)put_grads_\d+"
)  # which generated gradient operators add
_OWN_E = re.compile(r"(^|;)\s*e\s*=[^=]", re.MULTILINE)
ORDER = Arg("order", "string", "NCHW", "Whether channels are axis 1 (NCHW) or come last.", choices=("NCHW", "NHWC"))
# Only built-in formulas may name these: the largest finite number, and how many elements a reduction joins.
INTERNAL_NAMES = ("largest", "count")


def read_schemas(document: Item, lookup: Lookup) -> list[OpSchema]:
    """A user's file. An entry may refer to those above it."""
    found: dict[str, OpSchema] = {}
    for name, entry in document.fields().items():
        if name in _KEYS:  # Told first, since the entry that it fell out of would only be said to lack it.
            entry.fail(f"expected an operator's name, found the key {name!r}; indent it under one", entry.key_line)
    # Of a file that is loaded again, the entries as they were must not stand in for those further down.
    above = lookup._replace(
        find=lambda key: found.get(key) if key in document.fields() else lookup.find(key),
        is_users=lambda key: key in found or lookup.is_users(key),
    )
    for name, entry in document.fields().items():
        found[name] = read_schema(name, entry, above)
    return list(found.values()) or document.fail("the file declares no operator")


def read_schema(name: str, entry: Item, lookup: Lookup, *, builtin: bool = False) -> OpSchema:
    if not OPERATOR_NAME.fullmatch(name):
        entry.fail(
            f"{name[:60]!r} cannot name an operator: use a letter from A to Z, then letters, digits and _",
            entry.key_line,
        )
    fields, outer = entry.fields(_KEYS), lookup
    lookup = outer._replace(
        find=lambda key: None if key == name else outer.find(key),
        names=lambda: [key for key in outer.names() if key != name],
    )
    if "instance_of" in fields:
        fields = entry.fields(("doc", "args", "instance_of", "onnx", "aliases", "example"))
    for key in ("doc",) if "instance_of" in fields else ("doc", "inputs", "outputs"):
        if key not in fields:
            entry.fail(f"{name} lacks the key {key!r}", entry.key_line)
    arguments = read_arguments(fields["args"]) if "args" in fields else {}
    if "instance_of" in fields:
        schema = _instance(fields["instance_of"], arguments, lookup)
        _check_names(fields.get("args", entry), schema)
    else:
        schema = _declared(fields, arguments, lookup, builtin)
    return replace(
        schema,
        name=name,
        doc=fields["doc"].text().strip(),
        file=entry.file,
        line=entry.key_line or entry.line,
        onnx=fields["onnx"].text() if "onnx" in fields else "",
        aliases=_aliases(fields["aliases"]) if "aliases" in fields else {},
        example=read_example(fields["example"], schema, verify=not builtin) if "example" in fields else None,
    )


def _aliases(item: Item) -> dict[str, str]:
    if isinstance(item.value, dict):
        return {name: note.text().strip() for name, note in item.value.items()}
    return {name.text(): "" for name in item.items()}


def _instance(item: Item, arguments: dict[str, Arg], lookup: Lookup) -> OpSchema:
    if len(item.fields()) != 1:
        item.fail("expected one operator with its arguments, as in {ClippedRelu: {z: 6}}")
    ((name, bindings),) = item.fields().items()
    return instance(_referred(item, name, lookup), bindings, arguments)


def _declared(fields: dict[str, Item], arguments: dict[str, Arg], lookup: Lookup, builtin: bool) -> OpSchema:
    forward = (
        _referred(fields["gradient_of"], fields["gradient_of"].text(), lookup) if "gradient_of" in fields else None
    )
    arguments = dict(forward.arguments) | arguments if forward else arguments
    if lender := fields.get("args_of"):
        arguments |= {
            k: arg for k, arg in _referred(lender, lender.text(), lookup).arguments.items() if k not in arguments
        }
    numeric = numeric_names(arguments) + (list(INTERNAL_NAMES) if builtin else [])
    has_formula = "formula" in fields
    # A formula's outputs all have its inputs' type, and a gradient.
    output_keys = INPUT_KEYS if builtin else ("doc",) if has_formula else OUTPUT_KEYS
    inputs = read_ports(fields["inputs"], INPUT_KEYS, numeric)
    outputs = read_ports(fields["outputs"], output_keys, numeric)
    has_own_order = "order" in arguments
    if any(port.per_channel for port in inputs):
        order = arguments.get("order", ORDER)
        if order.default not in ORDER.choices:
            fields["args"].fail("with a per_channel input, 'order' is a string whose default is NCHW or NHWC")
        arguments = arguments | {"order": replace(ORDER, default=order.default)}
    family = forward.family if forward else "activation" if has_formula else "utility"
    schema = OpSchema(
        name="",
        doc="",
        inputs=inputs,
        outputs=outputs,
        arguments=arguments,
        family=fields["family"].choice("family", FAMILIES) if "family" in fields else family,
        dtypes=read_dtypes(fields["dtypes"]) if "dtypes" in fields else forward.dtypes if forward else dtypes.FLOATS,
        inplace=_inplace(fields["inplace"], inputs, outputs) if "inplace" in fields else frozenset(),
        shape=_shape(fields["shape"], inputs, builtin) if "shape" in fields else "",
        flops=fields["flops"].number() if "flops" in fields else None,
        stops_gradient="gradient" in fields and fields["gradient"].value == "none",
        random="random" in fields and fields["random"].flag(),
        ignores=frozenset(item.text() for item in fields["ignores"].items()) if "ignores" in fields else frozenset(),
        gradient_of=forward.name if forward else "",
    )
    if schema.flops is not None and not 0 <= schema.flops < 1e15:
        fields["flops"].fail("flops must be a finite number, 0 or more")
    if forward:
        schema = replace(schema, ignores=schema.ignores | forward.ignores)
    if not has_formula:
        for key in ("fold",) if schema.stops_gradient else ("fold", "gradient"):
            if key in fields:
                fields[key].fail(f"{key!r} needs a formula", fields[key].key_line)
        return schema
    _check_formula_names(fields, schema)
    full = [port for port in inputs if not port.is_parameter]
    default_shape = "broadcast" if len(full) == len(inputs) > 1 else "same"
    formula = _formula(fields, schema, numeric, lookup, builtin)
    used = variables([*formula.values, *formula.gradients.values()])
    for port in inputs[1:]:
        if not port.doc and port.name not in used:  # `{X: Data, NCHW}` would otherwise declare two inputs.
            fields["inputs"].fail(f"the input {port.name!r} is never used; if it is part of a sentence, quote that")
    if schema.shape != "rows" and _reduces(formula.values):
        if formula.fold:
            fields["fold"].fail("a formula with 'fold' cannot use mean, sum or amax")
        if "order" in arguments and not has_own_order:
            arguments = arguments | {"order": replace(ORDER, default="NHWC")}
        return replace(schema, formula=formula, shape="last_axis", arguments=arguments)
    return replace(schema, formula=formula, shape=schema.shape or default_shape)


def _reduces(values: Iterable[Node]) -> bool:
    return any(found.op in ROW_REDUCTIONS for found in walk(values))


def _referred(item: Item, name: str, lookup: Lookup) -> OpSchema:
    return lookup.find(name) or item.fail(
        f"there is no operator {name[:60]!r} built in, loaded or above this one.{suggest(name, lookup.names())}"
    )


def _inplace(section: Item, inputs: tuple[Port, ...], outputs: tuple[Port, ...]) -> frozenset[tuple[str, str]]:
    names = [port.name for port in inputs]
    pairs = section.fields([port.name for port in outputs]).items()
    return frozenset((output, each.choice("input", names)) for output, item in pairs for each in item.items())


def _shape(item: Item, inputs: tuple[Port, ...], builtin: bool) -> str:
    first = next((port for port in inputs if not port.is_parameter), None)
    spellings = {f"same_as({first.name})": "same"} if first else {}
    spellings |= {rule: rule for rule in (RULES if builtin else ["broadcast"]) if rule != "same"}
    return spellings[item.choice("shape rule", spellings)]


def _check_formula_names(fields: dict[str, Item], schema: OpSchema) -> None:
    if not schema.outputs or any(port.optional or port.variadic for port in schema.outputs):
        fields["outputs"].fail("a formula needs a fixed number of outputs, at least one")
    if not any(not (port.is_parameter or port.optional or port.dtypes) for port in schema.inputs):
        fields["inputs"].fail("a formula needs an input that gives the result its shape and type")
    if any(port.variadic for port in schema.inputs) != ("fold" in fields):
        fields["inputs"].fail("variadic inputs and the key 'fold' go together")
    for port in schema.inputs:
        if port.optional and port.default is None:
            fields["inputs"].fail(f"the optional input {port.name!r} needs a default for the formula")
        if "fold" in fields and not port.variadic:
            fields["inputs"].fail("with 'fold', every input must be variadic")
    if schema.random:
        fields["random"].fail("a formula cannot be random")
    _check_names(fields["inputs"], schema)
    for name, arg in schema.arguments.items():
        if arg.type in NUMERIC_TYPES and arg.default is None and not arg.required and schema.shape != "broadcast":
            fields["args"].fail(f"the optional argument {name!r} needs a default for the formula")


def _check_names(item: Item, schema: OpSchema) -> None:
    ports = [port.name for port in (*schema.inputs, *schema.outputs)]
    names = [*ports, *schema.arguments, *(f"d{name}" for name in ports)]
    numbered = {port.name for port in schema.inputs if port.variadic}
    for name in names:
        is_generated = _GRADIENT_ARGS.fullmatch(name) or (name[-1].isdigit() and name.rstrip("0123456789") in numbered)
        if names.count(name) > 1 or is_generated or (name in ports and name in ("requires", "reads")):
            item.fail(f"{name!r} has two meanings among inputs, outputs, their gradients and arguments")


def _formula(fields: dict[str, Item], schema: OpSchema, numeric: list[str], lookup: Lookup, builtin: bool) -> Formula:
    inputs, outputs = [port.name for port in schema.inputs], [port.name for port in schema.outputs]
    read = partial(parse_outputs, rows=builtin and schema.shape == "rows", operators=lookup)
    with located(fields["formula"]) as text:
        formula = Formula(text.strip(), tuple(read(text, [*inputs, *numeric], outputs)))
    if "fold" in fields:
        formula = replace(formula, fold=fields["fold"].choice("fold", ("add", "max", "min")))
    if "gradient" not in fields or schema.stops_gradient:
        return formula
    section = fields["gradient"].fields([*([] if formula.fold else inputs), "requires", "reads"])
    seeds = [f"d{name}" for name in outputs]
    readable = [*inputs, *outputs, *seeds]
    gradients = {}
    for name in inputs:
        if name in section:
            with located(section[name]) as text:
                (gradients[name],) = read(text, [*readable, *numeric], [f"d{name}"])
            if _OWN_E.search(formula.text) and re.search(r"\be\b", text) and not _OWN_E.search(text):
                section[name].fail("a gradient does not see the formula's lines, so 'e' would be Euler's number here")
            if _reduces([gradients[name]]) and not _reduces(formula.values):
                section[name].fail("a gradient can use mean, sum or amax only if the formula does")
            if gradients[name] is not ZERO and variables([gradients[name]]).isdisjoint(seeds):
                section[name].fail(
                    f"the gradient of {name} does not use {' or '.join(seeds)}, so it would ignore all later "
                    f"operators. Multiply the slope by {seeds[0]}"
                )
    return replace(
        formula,
        gradients=gradients,
        gradient_texts={name: section[name].text().strip() for name in gradients},
        requires=read_condition(section["requires"], numeric) if "requires" in section else ALWAYS,
        reads=tuple(item.choice("name", readable) for item in section["reads"].items()) if "reads" in section else (),
    )
