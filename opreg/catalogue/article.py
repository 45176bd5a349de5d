"""All about one operator, as HTML: the body of its page in the site, and its display in a notebook."""

from __future__ import annotations

from opreg.catalogue.examples import example_cost, flops_per_element, transcript
from opreg.catalogue.markup import block, code, facts, fold, paragraph, plain, prose, section, table
from opreg.catalogue.mathematics import Plotted, formula_section, with_plot
from opreg.helptext.samples import copied_pairs, gradient_definitions
from opreg.helptext.text import gradient_note, written_gradients
from opreg.registry import registry
from opreg.schema import text
from opreg.schema.model import OpSchema


def article(schema: OpSchema, drawing: Plotted | str) -> str:
    """`drawing` may be the reason that there is none."""
    return "".join(
        [
            f'<article class="opreg"><h1>{plain(schema.name)}</h1>\n',
            f'<div class="lead">{"".join(map(paragraph, text.paragraphs(schema.doc)))}</div>\n',
            f'<pre class="signature">{plain(text.signature_text(schema))}</pre>\n',
            with_plot(formula_section(schema), drawing),
            _ports(schema),
            _arguments(schema),
            _other_names(schema),
            _properties(schema),
            _gradient(schema),
            _example(schema),
            "</article>\n",
        ]
    )


def _other_names(schema: OpSchema) -> str:
    rows = [[code(names), prose(note)] for names, note in text.alias_groups(schema)]
    return section("In other frameworks", table(["Name", "What differs"], rows))


def _ports(schema: OpSchema) -> str:
    rows = [
        [code(text.port_label(port)), ("optional " if port.optional else "") + side, prose(text.port_text(port))]
        for side, ports in (("input", schema.inputs), ("output", schema.outputs))
        for port in ports
    ]
    return section("Inputs and outputs", table(["Name", "Role", "Description"], rows))


def _arguments(schema: OpSchema) -> str:
    rows = []
    for arg in schema.args:
        default, rule = text.arg_default(arg), text.arg_rule(arg)
        description = prose(arg.description) + (f' <span class="rule">{plain(rule)}</span>' if rule else "")
        rows.append([code(arg.name), arg.type, default if arg.default is None else code(default), description])
    return section("Arguments", table(["Name", "Type", "Default", "Description"], rows))


def _cost_text(schema: OpSchema) -> str:
    each, cost = flops_per_element(schema), example_cost(schema)
    parts = [] if each is None else [f"{each:g} flop{'' if each == 1 else 's'} for each element."]
    if cost:
        parts.append(f"The example takes {cost.flops:,} flops, reads {cost.bytes_read:,} bytes")
        parts.append(f"and writes {cost.bytes_written:,}.")
    return " ".join(parts)


def _properties(schema: OpSchema) -> str:
    known = {
        "Types": ", ".join(schema.dtypes),
        "Devices": ", ".join(registry.entry(schema.name).devices) or "none: it has no implementation",
        "In place": text.inplace_text(schema, copied_pairs(registry.entry(schema.name))),
        "Cost": _cost_text(schema),
        "ONNX": schema.onnx,
    }
    return section("Properties", facts({name: plain(fact) for name, fact in known.items()}))


def _gradient(schema: OpSchema) -> str:
    definitions = gradient_definitions(registry.entry(schema.name))
    emitted = f"<p>For {code(definitions[0])}, the gradient maker gives:</p>" if definitions else ""
    formulas = written_gradients(registry.entry(schema.name))
    lines = [line for name, formula in formulas.items() for line in text.formula_lines(formula, name)]
    written = fold("As the gradient operator computes it", block(lines))
    return section(
        "Gradient", emitted, block(definitions[1:]), written, paragraph(gradient_note(registry.entry(schema.name)))
    )


def _example(schema: OpSchema) -> str:
    stated = block(text.example_lines(schema, schema.example)) if schema.example else ""
    try:
        steps = transcript(schema)
    except Exception as error:  # A user's implementation may raise anything, and the other pages should still come.
        return section("Example", stated, f'<p class="problem">It could not be run: {plain(str(error))}</p>')
    lines = []
    for statement, printed in steps:
        lines.append(f'<span class="prompt">&gt;&gt;&gt; </span>{plain(statement)}')
        lines += [f"<samp>{plain(line)}</samp>" for line in printed.splitlines() if line]
    return section("Example", '<pre class="session">' + "\n".join(lines) + "</pre>" if lines else stated)
