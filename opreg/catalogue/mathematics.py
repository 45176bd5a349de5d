"""The mathematics on a page: a definition and its derivatives typeset, its plot, and its figures."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from opreg.analysis.collecting import collected
from opreg.analysis.figures import figures
from opreg.analysis.function import Function
from opreg.analysis.notation import mathml
from opreg.analysis.reading import full_size_inputs, is_elementwise, operator_function
from opreg.analysis.report import report_rows
from opreg.analysis.text import formula_text
from opreg.base import dtypes
from opreg.catalogue import svg_plot
from opreg.catalogue.curves import Curve, Span, curves, fitting_span
from opreg.catalogue.markup import block, facts, fold, paragraph, plain, prose, section
from opreg.errors import OpregError
from opreg.formula.derivative import derivative
from opreg.formula.nodes import node, printed, rewrite, var
from opreg.helptext.samples import required_arguments
from opreg.ops.formulas.lowering import with_numbers
from opreg.registry import registry
from opreg.registry.signatures import make_signature
from opreg.schema import text
from opreg.schema.forms import forward_form
from opreg.schema.model import OpSchema
from opreg.schema.written import first_derivatives

_LONGEST_DERIVATIVE, _MOST_KERNEL_LINES = 1500, 200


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
        return plotted(operator_function(Function, schema, settings | {port.name: 1 for port in others}))
    except OpregError as error:
        return f"For a plot, add an `example` with `args` to its schema. A guess failed: {error}"


def equations(texts: Mapping[str, str]) -> str:
    """Formulas, by the names of their results."""
    html = "".join(mathml(source, name) for name, source in texts.items())
    return f'<div class="equations">{html}</div>' if html else ""


def formula_section(schema: OpSchema) -> str:
    if schema.formula is None:
        return ""
    source, result = schema.formula.text, schema.outputs[0].name
    return section(
        "Formula",
        equations({result: source, **_derivatives(schema)}),
        paragraph(text.fold_text(schema)),
        fold("As written", block(text.formula_lines(source, result))),
        fold("As the kernel computes it", block(_kernel_lines(schema))),
    )


def _derivatives(schema: OpSchema) -> dict[str, str]:
    if not is_elementwise(schema) or not registry.entry(schema.name).has_gradient or registry.code(schema.name).maker:
        return {}
    form, texts = forward_form(schema, len(schema.inputs)), {}
    with suppress(OpregError):
        args = make_signature(registry.entry(schema.name), required_arguments(schema), len(schema.inputs), 1).args
        for name, slope in first_derivatives(form, args).items():
            full, brief = (formula_text(collected(each)) for each in (slope, derivative(form.values[0], var(name))))
            # Settling every tie that some value of an argument could bring about would bury the mathematics.
            texts[f"d{schema.outputs[0].name}/d{name}"] = brief if brief != "0" and len(full) > 3 * len(brief) else full
    return {name: each for name, each in texts.items() if len(each) <= _LONGEST_DERIVATIVE}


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
    keys = f'<span class="key function">{plain(label)}</span><span class="key derivative">its derivative</span>'
    picture = f"<figure>{svg_plot.plot(drawing.curves, drawing.span, label)}<figcaption>{keys}</figcaption></figure>"
    rows = report_rows(figures(drawing.function))
    shown = {_with_symbols(name): plain(_with_symbols(value)) for name, value in rows.items()}
    hint = "The gain and the mean are for a standard normal input. `opreg analyse` measures errors and speed too."
    numbers = section("Figures", facts(shown, "figures"), f'<p class="hint">{prose(hint)}</p>')
    return f'<div class="pair">{formula}{section("Plot", picture)}</div>\n{numbers}'


def _with_symbols(words: str) -> str:
    return words.replace("inf", "\N{INFINITY}").replace("-", "\N{MINUS SIGN}")
