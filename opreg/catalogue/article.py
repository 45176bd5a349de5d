"""All about one operator, as HTML: the body of its page in the site, and its display in a notebook."""

from __future__ import annotations

from typing import NamedTuple

from opreg.catalogue import svg_plot
from opreg.catalogue.curves import Curve, Span, fitting_span, is_plottable, typical_function
from opreg.catalogue.examples import example_cost, flops_per_element, transcript
from opreg.catalogue.markup import block, code, paragraph, plain, prose, section, table
from opreg.catalogue.mathml import typeset
from opreg.errors import OpregError
from opreg.inspection.help import gradient_note, written_gradients
from opreg.inspection.samples import gradient_definitions
from opreg.registry import registry
from opreg.schema import text
from opreg.schema.model import OpSchema


class Plotted(NamedTuple):
    label: str
    span: Span
    curves: list[Curve]


def plotted(schema: OpSchema) -> Plotted | None:
    if not is_plottable(schema):
        return None
    try:
        function = typical_function(schema)
        span = fitting_span([function])
        return Plotted(function.label, span, function.curves(span))
    except OpregError:  # No typical arguments suit it. The rest of its page still stands.
        return None


def article(schema: OpSchema, drawing: Plotted | None) -> str:
    formula, figure = _formula(schema), _figure(drawing) if drawing else ""
    return "".join(
        [
            f'<article class="opreg"><h1>{plain(schema.name)}</h1>\n',
            f'<div class="lead">{"".join(map(paragraph, schema.doc.splitlines()))}</div>\n',
            f'<pre class="signature">{plain(text.signature_text(schema))}</pre>\n',
            f'<div class="pair">{formula}{figure}</div>\n' if figure else formula,
            _ports(schema),
            _arguments(schema),
            _properties(schema),
            _gradient(schema),
            _example(schema),
            "</article>\n",
        ]
    )


def _equations(*html: str) -> str:
    return f'<div class="equations">{"".join(html)}</div>' if html else ""


def _formula(schema: OpSchema) -> str:
    if schema.formula is None:
        return ""
    source, result = schema.formula.text, schema.outputs[0].name
    written = f"<details><summary>As written</summary>{block(text.formula_lines(source, result))}</details>"
    return section("Formula", _equations(typeset(source, result)), paragraph(text.fold_text(schema)), written)


def _figure(drawing: Plotted) -> str:
    keys = f'<span class="key function">{plain(drawing.label)}</span>'
    keys += '<span class="key derivative">its derivative</span>' if len(drawing.curves) > 1 else ""
    picture = svg_plot.plot(drawing.curves, drawing.span, drawing.label)
    return section("Plot", f"<figure>{picture}<figcaption>{keys}</figcaption></figure>")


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
    facts = {
        "Types": ", ".join(schema.dtypes),
        "Devices": ", ".join(registry.devices(schema.name)) or "none: it has no implementation",
        "In place": text.inplace_text(schema),
        "Cost": _cost_text(schema),
        "ONNX": schema.onnx,
    }
    items = "".join(f"<dt>{name}</dt><dd>{plain(fact)}</dd>" for name, fact in facts.items() if fact)
    return section("Properties", f"<dl>{items}</dl>")


def _gradient(schema: OpSchema) -> str:
    definitions = gradient_definitions(schema)
    emitted = f"<p>For {code(definitions[0])}, the gradient maker gives:</p>" if definitions else ""
    equations = _equations(*(typeset(source, name) for name, source in written_gradients(schema).items()))
    return section("Gradient", emitted, block(definitions[1:]), equations, paragraph(gradient_note(schema)))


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
