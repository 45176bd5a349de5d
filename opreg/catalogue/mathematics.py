"""The mathematics on a page: a definition and its derivatives typeset, its plot, and its figures."""

from __future__ import annotations

from typing import NamedTuple

from opreg.analysis.figures import figures
from opreg.analysis.function import Function
from opreg.analysis.reading import full_size_inputs, is_elementwise, operator_function
from opreg.analysis.report import report_rows
from opreg.base import dtypes
from opreg.catalogue import svg_plot
from opreg.catalogue.curves import Curve, Span, curves, fitting_span
from opreg.catalogue.equations import equations_html
from opreg.catalogue.markup import block, facts, fold, paragraph, plain, prose, section
from opreg.errors import OpregError
from opreg.formula.nodes import node, printed, rewrite
from opreg.helptext.samples import required_arguments
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry import registry
from opreg.registry.signatures import make_signature
from opreg.schema import text
from opreg.schema.model import OpSchema

_MOST_KERNEL_LINES = 200


class Plotted(NamedTuple):
    function: Function
    span: Span
    curves: list[Curve]


def plotted(f: Function) -> Plotted:
    span = fitting_span([f])
    return Plotted(f, span, curves(f, span))


def typical_plot(schema: OpSchema) -> Plotted | str:
    """At the defaults, except that the example supplies those that are missing or out of sight. Else why not."""
    variables = full_size_inputs(schema)
    if not is_elementwise(schema) or len(variables) != 1:
        return ""
    example = schema.example.args if schema.example else {}
    unseen = [
        arg.name for arg in schema.args if arg.default is None or (arg.type == "float" and abs(arg.default) > 1e30)
    ]
    settings = required_arguments(schema) | {name: example[name] for name in unseen if name in example}
    others = [port for port in schema.inputs if port not in variables and not port.optional and port.initial is None]
    try:
        drawing = plotted(operator_function(Function, schema, settings | {port.name: 1 for port in others}))
    except OpregError as error:
        return f"For a plot, add an `example` with `args` to its schema. A guess failed: {error}"
    return drawing._replace(curves=drawing.curves[:1]) if schema.stops_gradient else drawing


def formula_section(schema: OpSchema) -> str:
    if schema.formula is None:
        return ""
    written = block(text.defining_lines(schema))
    return section(
        "Formula",
        equations_html(schema),
        fold("As written", written + paragraph(text.fold_text(schema))),
        fold("As the kernel computes it", block(_kernel_lines(schema))),
    )


def _kernel_lines(schema: OpSchema) -> list[str]:
    dtype = dtypes.likely(schema.dtypes)
    if not is_elementwise(schema) or dtype not in dtypes.FLOATS:
        return []
    args = {**(schema.example.args if schema.example else {}), **required_arguments(schema)}
    args = {name: value for name, value in args.items() if schema.arguments[name].default is None}
    try:
        forms = with_numbers(make_signature(registry.entry(schema.name), args, schema.min_input, 1), dtype)
    except OpregError:
        return []
    forms = rewrite(forms, lambda x: node("widely", x.value.usually(x.args)) if x.op == "ladder" else None)
    lines, (result,) = printed(forms)
    rest = [f"# and {len(lines) - _MOST_KERNEL_LINES} more lines"] if len(lines) > _MOST_KERNEL_LINES else []
    heading = f"# {text.call_text(schema.name, [], args)} in {dtype}"
    return [heading, *lines[:_MOST_KERNEL_LINES], *rest, f"{schema.outputs[0].name} = {result}"]


def with_plot(formula: str, drawing: Plotted | str) -> str:
    """The section of the formula, beside its plot and above its figures."""
    if isinstance(drawing, str):
        return formula + (drawing and section("Plot", f'<p class="hint">{prose(drawing)}</p>'))
    label = drawing.function.label
    keys = f'<span class="key function">{plain(label)}</span>'
    keys += '<span class="key derivative">its derivative</span>' if len(drawing.curves) > 1 else ""
    picture = f"<figure>{svg_plot.plot(drawing.curves, drawing.span, label)}<figcaption>{keys}</figcaption></figure>"
    rows = report_rows(figures(drawing.function))
    shown = {_with_symbols(name): plain(_with_symbols(value)) for name, value in rows.items()}
    hint = "The gain and the mean are for a standard normal input. `opreg analyse` measures errors and speed too."
    numbers = section("Figures", facts(shown, "figures"), f'<p class="hint">{prose(hint)}</p>')
    return f'<div class="pair">{formula}{section("Plot", picture)}</div>\n{numbers}'


def _with_symbols(words: str) -> str:
    return words.replace("inf", "\N{INFINITY}").replace("-", "\N{MINUS SIGN}")
