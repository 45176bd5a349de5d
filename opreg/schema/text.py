"""An operator's documentation as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import Any

from opreg.schema import forms
from opreg.schema.model import ALWAYS, Arg, Example, OpSchema, Port


def signature_text(schema: OpSchema) -> str:
    args = [arg.name if arg.required else f"{arg.name}={arg.default!r}" for arg in schema.args]
    parts = [*map(_port_label, schema.inputs), *args]
    return f"{schema.name}({', '.join(parts)}) -> {', '.join(map(_port_label, schema.outputs)) or 'nothing'}"


def _port_label(port: Port) -> str:
    label = port.name + ("..." if port.variadic else "")
    return f"[{label}]" if port.optional else label


def inplace_text(schema: OpSchema) -> str:
    return ", ".join(f"{output} may overwrite {name}" for output, name in sorted(schema.inplace)) or "no"


def gradient_lines(schema: OpSchema) -> list[str]:
    """What a formula's gradient operator takes and gives. Empty for other operators, whose makers decide."""
    if schema.stops_gradient:
        return ["None flows through this operator."]
    if schema.formula is None:
        return []
    gradient = forms.gradient_schema(schema, 1)
    names = [", ".join(port.name for port in ports) for ports in (gradient.inputs, gradient.outputs)]
    lines = [f"{gradient.name}({names[0]}) -> {names[1]}, and so on to any order"]
    for name, text in schema.formula.gradient_texts.items():
        lines += formula_lines(text, f"d{name}")
    if schema.formula.requires is not ALWAYS:
        lines.append(f"Unless {schema.formula.requires.text}, it is derived from the formula and reads the input too.")
    elif not schema.formula.gradient_texts:
        lines.append("It is derived from the formula.")
    return lines


def formula_lines(text: str, result: str) -> list[str]:
    *steps, last = textwrap.dedent(text).strip().splitlines()
    is_assignment = last.partition("=")[0].strip().isidentifier() and last.partition("=")[2][:1] not in ("", "=")
    return [*steps, last if is_assignment or last[:1] in " )" else f"{result} = {last}"]


def example_lines(schema: OpSchema, example: Example) -> list[str]:
    args = "".join(f", {name}={value!r}" for name, value in example.args.items())
    lines = [f"{name} = {value}" for name, value in example.inputs.items()]
    lines.append(f"{schema.name}({(', '.join(example.inputs) + args).removeprefix(', ')})")
    return lines + [f"  -> {name} = {value}" for name, value in example.outputs.items()]


def arg_summary(arg: Arg) -> str:
    facts: list[Any] = [arg.type, "required" if arg.required else "optional" if arg.default is None else None]
    facts.append(None if arg.default is None else f"default {arg.default!r}")
    facts.append(arg.choices and f"one of {', '.join(map(str, arg.choices))}")
    facts.append(arg.check and arg.check.text)
    return "; ".join(filter(None, facts))


def _entry(label: str, text: str) -> list[str]:
    return textwrap.wrap(f"{label}: {text}" if text else label, 100, subsequent_indent="    ")


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def describe(schema: OpSchema) -> str:
    lines = [signature_text(schema), "", *(textwrap.fill(part, 100) for part in schema.doc.splitlines())]
    if formula := schema.formula:
        folded = [f"folded over the inputs by {formula.fold}"] if formula.fold else []
        lines += _section("Formula", formula_lines(formula.text, schema.outputs[0].name) + folded)
    for title, ports in (("Inputs", schema.inputs), ("Outputs", schema.outputs)):
        lines += _section(title, (line for port in ports for line in _entry(_port_label(port), port.doc)))
    entries = (_entry(f"{arg.name} ({arg_summary(arg)})", arg.description) for arg in schema.args)
    lines += _section("Arguments", (line for entry in entries for line in entry))
    lines += ["", f"Types: {', '.join(schema.dtypes)}", f"In place: {inplace_text(schema)}"]
    lines += [f"ONNX: {schema.onnx}"] if schema.onnx else []
    lines += _section("Gradient", gradient_lines(schema))
    lines += _section("Example", example_lines(schema, schema.example) if schema.example else [])
    return "\n".join(lines)
