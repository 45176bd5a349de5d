"""The catalogue as one Markdown page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from opreg.catalogue.catalogue import by_family, family_title
from opreg.helptext.samples import copied_pairs, gradient_definitions
from opreg.helptext.text import gradient_note
from opreg.registry import registry
from opreg.schema import text
from opreg.schema.model import OpSchema

_INTRODUCTION = """# Operators

Generated from schemas.yaml by `python tools/generate.py`. `opreg doc NAME` shows one entry, and `opreg docs -o site/`
writes them all with plots and search; see [Inspecting operators and nets](inspecting.md).

`[X]` is optional and `X...` repeats. The type "float" stands for float16, bfloat16, float32 and float64.
"""


def catalogue_markdown(schemas: Sequence[OpSchema]) -> str:
    """Gradient operators get a line under the operator that they belong to."""
    families = by_family(schema for schema in schemas if not schema.gradient_of)
    links = {
        family: [f"[{each.name}](#{each.name.lower()})" for each in members] for family, members in families.items()
    }
    parts = [_INTRODUCTION.strip()]
    parts.append(_table(["Family", "Operators"], ([family_title(key), ", ".join(row)] for key, row in links.items())))
    for family, members in families.items():
        parts.append(f"## {family_title(family)}")
        for schema in members:
            parts += _entry(schema, _gradient_operators(schema, schemas))
    return "\n\n".join(filter(None, parts)) + "\n"


def _gradient_operators(schema: OpSchema, schemas: Sequence[OpSchema]) -> list[OpSchema]:
    direct = [each for each in schemas if each.gradient_of == schema.name]
    return [found for each in direct for found in (each, *_gradient_operators(each, schemas))]


def _prose(words: str) -> str:
    """Outside backquotes, what Markdown would act on is escaped."""
    pieces = re.split(r"(`[^`]+`)", " ".join(words.split()))
    return "".join(piece if index % 2 else re.sub(r"([*<\\])", r"\\\1", piece) for index, piece in enumerate(pieces))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|" + "---|" * len(headings), *lines]) if lines else ""


def _fenced(lines: Iterable[str]) -> str:
    return "\n".join(["```text", *lines, "```"])


def _entry(schema: OpSchema, gradient_operators: Sequence[OpSchema]) -> list[str]:
    formula = text.defining_lines(schema)
    rows = [
        [f"`{text.port_label(port)}`", side, _prose(text.port_text(port))]
        for side, ports in (("input", schema.inputs), ("output", schema.outputs))
        for port in ports
    ]
    rows += [[f"`{arg.name}`", _prose(text.arg_summary(arg)), _prose(arg.description)] for arg in schema.args]
    gradient = "; ".join(f"`{line}`" for line in gradient_definitions(registry.entry(schema.name))[1:]) or _prose(
        gradient_note(registry.entry(schema.name))
    )
    facts = [
        f"Types: {text.dtypes_text(schema.dtypes)}",
        f"In place: {text.inplace_text(schema, copied_pairs(registry.entry(schema.name)))}",
    ]
    facts += [f"ONNX: {schema.onnx}"] if schema.onnx else []
    facts += [f"Other names: `{names}`" + (note and f". {_prose(note)}") for names, note in text.alias_groups(schema)]
    facts += [f"Gradient: {gradient}"] if gradient else []
    facts += [f"`{text.signature_text(each)}`: {_prose(each.doc)}" for each in gradient_operators]
    return [
        f"### {schema.name}",
        _prose(schema.doc),
        _fenced([text.signature_text(schema), *(f"    {line}" for line in formula)]),
        text.fold_text(schema),
        _table(["Name", "Kind", "Description"], rows),
        "\n".join(f"- {fact}" for fact in facts),
        _fenced(text.example_lines(schema, schema.example)) if schema.example else "",
    ]
