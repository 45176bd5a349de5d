"""An operator's documentation as plain text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from opreg.base import dtypes
from opreg.formula.parser import unindented
from opreg.schema.model import ALWAYS, Arg, Example, OpSchema, Port, blob_names, in_order

_WIDTH = 100
_ABBREVIATION = re.compile(r"\(?(e\.g|i\.e|a\.k\.a|w\.r\.t|al|vs|cf|approx|resp|eqs?|fig|sec)\.", re.IGNORECASE)


def printable(text: str) -> str:
    """Users' text on one line, with whatever a terminal or a parser would act on spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def value_text(value: Any) -> str:
    """An argument's value as it would be typed."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return repr(list(value) if isinstance(value, tuple) else value)


def call_text(name: str, inputs: Iterable[str], args: Mapping[str, Any]) -> str:
    return f"{name}({', '.join([*inputs, *(f'{key}={value_text(value)}' for key, value in args.items())])})"


def signature_text(schema: OpSchema) -> str:
    args = [arg.name if arg.required else f"{arg.name}={value_text(arg.default)}" for arg in schema.args]
    parts = [*map(port_label, schema.inputs), *args]
    return f"{schema.name}({', '.join(parts)}) -> {', '.join(map(port_label, schema.outputs)) or 'nothing'}"


def paragraphs(doc: str) -> list[str]:
    """A blank line parts them. So does the one line break that YAML's `>` leaves of it, after a long line."""
    parts = re.split(r"\n\s*\n|\n(?=\s*[-*] )", re.sub(r"(?m)^(.{120,}[.:!?])$", r"\1\n", doc))
    return [" ".join(part.split()) for part in parts if part.strip()]


def first_sentence(schema: OpSchema) -> str:
    text = next(iter(paragraphs(schema.doc)), "")
    ends = (end for end in re.finditer(r"(\S*[^.]\.) (?![a-z])", text) if not _ABBREVIATION.fullmatch(end[1]))
    return next((text[: end.end(1)] for end in ends), text)


def port_label(port: Port) -> str:
    label = port.name + ("..." if port.variadic else "")
    return f"[{label}]" if port.optional else label


def port_text(port: Port) -> str:
    return f"{port.doc} Types: {dtypes_text(port.dtypes)}.".strip() if port.dtypes else port.doc


def dtypes_text(names: Sequence[str]) -> str:
    """Whole groups go by the words that schemas use for them."""
    left, words = list(names), list[str]()
    for word, group in (("any", dtypes.ALL), ("float", dtypes.FLOATS), ("integer", dtypes.INTEGERS)):
        if set(group) <= set(left):
            left, words = [name for name in left if name not in group], [*words, word]
    return ", ".join(words + left)


def inplace_text(schema: OpSchema, copied: Container[tuple[str, str]] = ()) -> str:
    """`copied` holds the pairs whose input the gradient reads."""
    note = ", though a backward pass then saves a copy of {}"
    return (
        "; ".join(
            f"{output} may overwrite {name}" + (note.format(name) if (output, name) in copied else "")
            for output, name in sorted(schema.inplace)
        )
        or "no"
    )


def alias_groups(schema: OpSchema) -> list[tuple[str, str]]:
    """Other frameworks' names, joined where they share a note on how their meaning differs."""
    groups: dict[str, list[str]] = {}
    for alias, note in () if schema.gradient_of else schema.aliases.items():
        groups.setdefault(note, []).append(alias)
    return [(", ".join(names), note) for note, names in groups.items()]


def fold_text(schema: OpSchema) -> str:
    joined = {"add": "sum", "max": "maximum", "min": "minimum"}
    if schema.formula and schema.formula.fold:
        return f"The result is the {joined[schema.formula.fold]} of the terms, one for each input."
    return "The result is the sum of the terms along the reduced axes." if schema.shape.startswith("reduce") else ""


def derivation_text(schema: OpSchema) -> str:
    """Where a formula's gradient comes from."""
    if schema.formula is None:
        return ""
    higher = "It has gradients of its own, to any order."
    if schema.formula.requires is not ALWAYS:
        return f"Unless {schema.formula.requires.text}, it is derived from the formula and reads the input. {higher}"
    return higher if schema.formula.gradient_texts else f"It is derived from the formula. {higher}"


def formula_lines(text: str, result: str) -> list[str]:
    """The formula as it was written, with the result named."""
    import ast

    text = unindented(text).strip()
    lines, last = text.split("\n"), ast.parse(text).body[-1]
    if isinstance(last, ast.Expr):
        line = lines[last.lineno - 1].encode()
        lines[last.lineno - 1] = f"{line[: last.col_offset].decode()}{result} = {line[last.col_offset :].decode()}"
    return lines


def defining_lines(schema: OpSchema) -> list[str]:
    """Of a fold or a reduction, the formula gives one term and not the result."""
    if schema.formula is None:
        return []
    return formula_lines(schema.formula.text, "term" if fold_text(schema) else schema.outputs[0].name)


def example_lines(schema: OpSchema, example: Example) -> list[str]:
    values = in_order(schema.inputs, example.inputs)
    inputs = dict(zip(blob_names(schema.inputs, len(values)), values))
    lines = [f"{name} = {value}" for name, value in inputs.items()]
    lines.append(call_text(schema.name, inputs, example.args))
    return lines + [f"  -> {name} = {value}" for name, value in example.outputs.items()]


def arg_default(arg: Arg) -> str:
    return "required" if arg.required else "optional" if arg.default is None else value_text(arg.default)


def arg_rule(arg: Arg) -> str:
    rules = [arg.choices and f"one of {', '.join(map(str, arg.choices))}", arg.check and arg.check.text]
    return "; ".join(rule for rule in rules if isinstance(rule, str))


def arg_summary(arg: Arg) -> str:
    default = ("" if arg.default is None else "default ") + arg_default(arg)
    return "; ".join(filter(None, [arg.type, default, arg_rule(arg)]))


def _entry(label: str, text: str) -> list[str]:
    return textwrap.wrap(f"{label}: {text}" if text else label, _WIDTH, subsequent_indent="    ")


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def describe(schema: OpSchema, gradient: Sequence[str] = (), copied: Container[tuple[str, str]] = ()) -> str:
    """`gradient` holds the lines of that section. Only a gradient maker can tell those, and `copied`."""
    lines = textwrap.wrap(signature_text(schema), _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    lines += [line for part in paragraphs(schema.doc) for line in ["", *textwrap.wrap(part, _WIDTH)]]
    if schema.formula:
        lines += _section("Formula", defining_lines(schema) + textwrap.wrap(fold_text(schema), _WIDTH))
    for title, ports in (("Inputs", schema.inputs), ("Outputs", schema.outputs)):
        lines += _section(title, (line for port in ports for line in _entry(port_label(port), port_text(port))))
    entries = [_entry(f"{arg.name} ({arg_summary(arg)})", arg.description) for arg in schema.args]
    lines += _section("Arguments", (line for entry in entries for line in entry))
    lines += ["", f"Types: {', '.join(schema.dtypes)}", f"In place: {inplace_text(schema, copied)}"]
    lines += [f"ONNX: {schema.onnx}"] if schema.onnx else []
    lines += _section("Other names", (line for pair in alias_groups(schema) for line in _entry(*pair)))
    lines += _section("Gradient", gradient)
    lines += _section("Example", example_lines(schema, schema.example) if schema.example else [])
    return "\n".join(map(printable, lines))
