"""An operator's definition and derivatives as a paper would print them, for each setting of its flags."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import chain, count, product
from typing import Any, NamedTuple

from opreg.analysis.idioms import Lines, filled, lines_text, names_in, plain_lines
from opreg.analysis.notation import Rows, mathml
from opreg.base import dtypes
from opreg.catalogue.markup import fold, paragraph, prose
from opreg.catalogue.slopes import Slopes, is_along_rows, slopes_of, slopes_text
from opreg.errors import OpregError
from opreg.formula.nodes import Node, variables
from opreg.helptext.samples import required_arguments
from opreg.registry import registry
from opreg.schema.arguments import holds
from opreg.schema.model import OpSchema
from opreg.schema.text import value_text

_MOST_FLAGS = 3  # Each doubles the cases. More stay in the equations, as conditions.
_JOINS = {"": "sum", "add": "sum", "max": "amax", "min": "row_min"}


class Printed(NamedTuple):
    """Lines of the formula language. `labels` gives some of them other names, such as dY/dX."""

    text: str
    labels: Mapping[str, str]


def typeset(text: str, result: str = "", labels: Mapping[str, str] | None = None, rows: Rows | None = None) -> str:
    return f'<div class="equations">{mathml(text, result, labels, rows)}</div>'


def with_phi(html: str) -> str:
    """Defines it, if it is used."""
    if "&Phi;" not in html:
        return html
    words = _hint("\N{GREEK CAPITAL LETTER PHI} is the standard normal distribution function:")
    return html + words + typeset("(1 + erf(x / sqrt(2))) / 2", "ndtr(x)")


def flag_cases(schema: OpSchema) -> list[dict[str, bool]]:
    """Each allowed setting of the flags that its formulas read, the default first."""
    formula = schema.formula
    assert formula is not None
    read = variables([*formula.values, *formula.gradients.values()])
    flags = [arg for arg in schema.args if arg.type == "bool" and arg.name in read]
    options = [[(arg.name, bool(arg.default)), (arg.name, not arg.default)] for arg in flags]
    cases = map(dict, product(*options) if len(flags) <= _MOST_FLAGS else [()])
    checks = [arg.check for arg in flags if arg.check]
    return [case for case in cases if all(holds(check, _arguments(schema, case)) for check in checks)] or [{}]


def _arguments(schema: OpSchema, flags: Mapping[str, bool]) -> dict[str, Any]:
    return {arg.name: arg.default for arg in schema.args} | required_arguments(schema) | dict(flags)


def _is_joined(schema: OpSchema) -> bool:
    """Whether its formula is that of one term."""
    return bool(schema.formula and schema.formula.fold) or schema.shape.startswith("reduce")


def definition_lines(schema: OpSchema, flags: Mapping[str, bool]) -> Lines:
    assert schema.formula is not None
    outputs = [port.name for port in schema.outputs]
    lines = plain_lines(schema.formula.text, outputs, flags, drops_guards=not registry.is_users(schema.name))
    terms: Lines = {}
    for name, value in lines.items() if _is_joined(schema) else ():
        lines[name] = value = filled(value, terms)  # A later line reads an output's term, and not their sum.
        if name in outputs:
            terms[name], join = value, _JOINS[schema.formula.fold]
            match value:
                case ast.BinOp(term, ast.Div(), ast.Name(id="count")) if not schema.formula.fold:
                    value, join = term, "mean"
            lines[name] = ast.Call(ast.Name(join), [value], [])
    return lines


def _names(schema: OpSchema) -> set[str]:
    assert schema.formula is not None
    ports = [port.name for port in (*schema.inputs, *schema.outputs)]
    return {*re.findall(r"\w+", schema.formula.text), *ports, *schema.arguments}


def length_name(schema: OpSchema) -> str:
    return next(name for name in chain("nN", (f"n{number}" for number in count(1))) if name not in _names(schema))


def _rows(schema: OpSchema, lines: Lines) -> Rows | None:
    """An operator that the formula calls may work along the row too, and then takes no single element."""
    calls_operator = any(registry.find(name) for value in lines.values() for name in _called(value))
    if not _is_joined(schema) and (not is_along_rows(schema) or calls_operator):
        return None
    by_row = "order" in schema.arguments and schema.arguments["order"].default == "NCHW"
    names = [port.name for port in schema.inputs if port.variadic or not (port.scalar or (port.per_channel and by_row))]
    names += [port.name for port in schema.outputs if is_along_rows(schema)]
    return Rows([*names, *(f"d{name}" for name in names)], length_name(schema))


def _called(tree: ast.expr) -> set[str]:
    return set().union(*(names_in(each.func) for each in ast.walk(tree) if isinstance(each, ast.Call)))


def printed_slopes(schema: OpSchema, slopes: Mapping[str, Node]) -> Printed:
    text, labels = slopes_text(slopes, _names(schema))
    return Printed(lines_text(plain_lines(text, list(labels), {}, not registry.is_users(schema.name))), labels)


def _why_no_derivative(schema: OpSchema) -> str:
    if schema.stops_gradient:
        return "It has no slope: no gradient flows through it."
    if set(schema.dtypes).isdisjoint(dtypes.FLOATS):
        return "It has no slope: it takes no floating-point type."
    if registry.is_users(schema.name) and registry.code(schema.name).maker:
        return "Its gradient maker decides its backward pass, so no derivative is taken from the formula."
    return ""


def _case(schema: OpSchema, flags: Mapping[str, bool]) -> tuple[str, str]:
    """The equations for these flags, and what there is to say after them."""
    lines = definition_lines(schema, flags)
    rows, definition = _rows(schema, lines), lines_text(lines)
    if reason := _why_no_derivative(schema):
        return typeset(definition, rows=rows), _hint(reason)
    args = _arguments(schema, flags)
    try:
        found = slopes_of(schema, args, flags, length_name(schema))
    except OpregError as error:
        return typeset(definition, rows=rows), _hint(f"Its derivative cannot be taken: {error}")

    def shown(slopes: Mapping[str, Node], above: str = "") -> str:
        text, labels = printed_slopes(schema, slopes) if slopes else ("", {})
        return typeset(f"{above}\n{text}", "", labels, rows) if above or text else ""

    html = shown(found.exact, definition)
    if found.at_arguments:
        read = variables(found.off_ties.values())
        numbers = {name: value for name, value in args.items() if name in read}
        html += _hint(f"At {_settings(numbers)}:" if numbers else "") + shown(found.at_arguments)
    remarks = _hint(" ".join(_remarks(schema, args, found)))
    is_all_there_is = not found.off_ties.keys() <= found.at_arguments.keys()
    return html, remarks + fold("The derivative away from ties", shown(found.off_ties), is_all_there_is)


def _remarks(schema: OpSchema, args: Mapping[str, Any], found: Slopes) -> Iterator[str]:
    for label in found.too_long:
        yield f"The formula for `{label}` is too long to print."
    for label in (label for label in found.off_ties if label not in found.at_arguments):
        yield f"What settles the ties of `{label}` is too long to print."
    if schema.formula and schema.formula.fold in ("max", "min"):
        yield "If several inputs give the result, only the first has this slope. By the others it is 0."
    for port in (port for port in schema.inputs if not holds(port.differentiable, args)):
        exception = f" unless `{port.differentiable.text}`" if port.differentiable else ""
        yield f"`{port.name}` gets no gradient{exception}."


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}={value_text(value)}`" for name, value in values.items())


def _hint(text: str) -> str:
    return f'<p class="hint">{prose(text)}</p>' if text else ""


def _legend(schema: OpSchema) -> str:
    if schema.formula and schema.formula.fold:
        return "The index runs over the inputs."
    if _is_joined(schema):
        return f"The index runs over the {length_name(schema)} elements that each result is reduced from."
    if not is_along_rows(schema):
        return ""
    words, first = f"A row has {length_name(schema)} elements, which sums and maxima run over.", schema.inputs[0].name
    if not _why_no_derivative(schema):
        words += f" `d{first}` is the gradient of a loss by `{first}`, and so on."
        if any(port.is_parameter for port in schema.inputs):
            words += " That of a parameter is added up over the elements that share it."
    return words


def equations_html(schema: OpSchema) -> str:
    html = ""
    for flags in flag_cases(schema):
        equations, remarks = _case(schema, flags)
        changed = {name: value for name, value in flags.items() if value != schema.arguments[name].default}
        heading = paragraph(f"With {_settings(changed)}:" if changed else "")
        equations = equations if "&Phi;" in html else with_phi(equations)
        html += f'<div class="case">{heading}{equations}{"" if remarks in html else remarks}</div>'
    return html + _hint(_legend(schema))
