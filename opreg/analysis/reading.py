"""From what users type, an operator's name or a bare formula, to a function of one variable."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeVar

from opreg.analysis.function import Function, X
from opreg.base import dtypes
from opreg.custom.declare import read_definition
from opreg.errors import OpregError, prefixed, suggest
from opreg.formula.nodes import const, substitute, var, variables
from opreg.helptext.names import exact_schema
from opreg.schema.arguments import resolve_arguments
from opreg.schema.forms import forward_form
from opreg.schema.model import OpSchema, Port
from opreg.schema.text import call_text
from opreg.schema.written import first_derivatives

Made = TypeVar("Made", bound=Function)


def operator_call(text: str) -> tuple[str, dict[str, Any]] | None:
    """The name and the settings in `Gelu` or `LeakyRelu(alpha=0.2)`; None for a formula. Nothing is executed."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match tree:
        case ast.Name(id=name) if name != "X":
            return name, {}
        case ast.Call(func=ast.Name(id=name), args=args) if not any(
            isinstance(n, ast.Name) for a in args for n in ast.walk(a)
        ):
            try:
                if args:
                    raise ValueError(text)
                return name, {keyword.arg or "**": ast.literal_eval(keyword.value) for keyword in tree.keywords}
            except (ValueError, TypeError):
                advice = 'write a name, a call like "LeakyRelu(alpha=0.2)", or a formula of X'
                raise OpregError(f"cannot read {text[:80]!r}; {advice}") from None
    return None


def read_function(kind: type[Made], text: str | Callable[..., Any], settings: Mapping[str, Any]) -> Made:
    if callable(text):
        from opreg.capture.functions import capture

        _, text, settings = capture(text, settings, ["X"])[:3]
    if not isinstance(text, str):
        raise OpregError(
            f"expected an operator's name or a formula, as a string or a function; found {type(text).__name__}"
        )
    if call := operator_call(text):
        return operator_function(kind, exact_schema(call[0]), {**call[1], **settings})
    schema = read_definition("Formula", text, settings)
    if not schema.is_pointwise:
        raise OpregError(f"{text[:80]!r} reduces along an axis, so it is no function of one number")
    assert schema.formula is not None
    label = "; ".join(filter(None, map(str.strip, text.splitlines())))
    label += "".join(f", {name}={value}" for name, value in settings.items())
    args = resolve_arguments(schema, {})
    return kind(label, schema.formula.values[0], args, args)


def full_size_inputs(schema: OpSchema) -> list[Port]:
    return [port for port in schema.inputs if not (port.is_parameter or port.optional)]


def is_elementwise(schema: OpSchema) -> bool:
    """Whether each of its results is a function of one number from each input."""
    shaped = schema.is_pointwise and len(schema.outputs) == 1 and not any(port.variadic for port in schema.inputs)
    return shaped and not set(schema.dtypes).isdisjoint(dtypes.FLOATS)


def operator_function(kind: type[Made], schema: OpSchema, settings: Mapping[str, Any]) -> Made:
    """`settings` holds arguments, and a number for each input but one. A learned input has its initial value."""
    name, ports = schema.name, [port.name for port in schema.inputs]
    free = [port for port in full_size_inputs(schema) if port.name not in settings]
    if not is_elementwise(schema) or not free:
        raise OpregError(f"{name} is not a pointwise formula of one tensor")
    for key in settings.keys() - {*schema.arguments, *ports}:
        raise OpregError(f"{name} has no argument {key!r}.{suggest(key, [*schema.arguments, *ports[1:]])}")
    initial = {port.name: port.initial for port in schema.inputs if port.initial is not None and not port.optional}
    settings = initial | dict(settings)
    count = max([schema.min_input, *(index + 1 for index, port in enumerate(ports) if port in settings)])
    leaves = {} if "largest" in schema.arguments else {var("largest"): const(math.inf)}
    leaves[var(free[0].name)] = X
    for port in (port for port in ports[:count] if port != free[0].name):
        if not isinstance(settings.get(port), Real):
            raise OpregError(f'{name} needs a number for {port}: "{name}({port}=1)"')
        leaves[var(port)] = const(float(settings[port]))
    try:
        args = resolve_arguments(schema, {key: value for key, value in settings.items() if key not in ports})
    except OpregError as error:
        raise prefixed(name, error) from None
    form = forward_form(schema, count)
    for key in (key for key in sorted(form.used) if key in args and args[key] is None):
        raise OpregError(f'{name} needs a number for {key}: "{name}({key}=1)"')
    leaves |= {X: const(args["X"])} if "X" in form.used & args.keys() else {}
    assert schema.formula is not None
    slope = first_derivatives(form, args).get(free[0].name) if free[0].name in schema.formula.gradients else None
    value, *slopes = substitute([form.values[0], *filter(None, [slope])], leaves)
    used = {key: args[key] for key in variables([value, *slopes]) & args.keys() - {"X"}}
    label = call_text(name, [], settings) if settings else name
    floats = tuple(dtype for dtype in dtypes.FLOATS if dtype in schema.dtypes)
    defaults = {key: schema.arguments[key].default for key in used}
    return kind(label, value, used, defaults, next(iter(slopes), None), operator=name, dtypes=floats)
