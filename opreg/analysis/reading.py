"""From what users type, an operator's name or a bare formula, to a layer or a function of one variable."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

from opreg.analysis.function import Function, X
from opreg.analysis.layer import SEED, Layer
from opreg.base import dtypes
from opreg.custom.declare import read_definition
from opreg.errors import OpregError, prefixed, suggest
from opreg.formula.nodes import ONE, ZERO, Node, const, substitute, var, variables
from opreg.formula.simplify import simplify
from opreg.helptext.names import exact_schema
from opreg.schema.arguments import holds, resolve_arguments
from opreg.schema.builtin import builtin_schema
from opreg.schema.forms import Form, forward_form, stand_ins
from opreg.schema.learned import learning
from opreg.schema.model import OpSchema, Port
from opreg.schema.text import call_text
from opreg.schema.written import numbers_for, with_other_gradients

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


def read_layer(
    source: str | Callable[..., Any], settings: Mapping[str, Any], inputs: Sequence[str] = (), learn: Sequence[str] = ()
) -> Layer:
    """`inputs` are those of a formula, if not X alone. A learned argument that is given no value starts at 1."""
    if callable(source):
        from opreg.capture.functions import capture

        inputs, source, settings = capture(source, settings, inputs)[:3]
    elif not isinstance(source, str):
        raise OpregError(
            f"expected an operator's name or a formula, as a string or a function; found {type(source).__name__}"
        )
    elif source.strip() not in inputs and (call := operator_call(source)):
        if inputs:
            raise OpregError(f"{call[0]} names its own inputs; give inputs only with a formula")
        return operator_layer(exact_schema(call[0]), {**call[1], **settings}, learn)
    schema = read_definition(f"Formula({', '.join(inputs or ['X'])})", source, dict.fromkeys(learn, 1.0) | {**settings})
    assert schema.formula is not None
    label = "; ".join(filter(None, map(str.strip, source.splitlines())))
    label += "".join(f", {name}={value}" for name, value in settings.items())
    args, (value,) = resolve_arguments(schema, {}), schema.formula.values
    for name in (name for name in learn if name not in variables([value]) or isinstance(args[name], bool)):
        raise OpregError(f"the formula has no float argument {name!r} to learn.{suggest(name, variables([value]))}")
    starts = {name: float(args.pop(name)) for name in learn}
    return Layer(label, value, (*(port.name for port in schema.inputs), *starts), starts, args, args, {})


def is_function(layer: Layer) -> bool:
    return len(layer.inputs) == 1 and not layer.is_rows


def as_function(kind: type[Made], layer: Layer) -> Made:
    """Of X alone."""
    name, (first, *others) = layer.operator, layer.inputs
    if layer.is_rows:
        raise OpregError(f"{layer.label[:80]!r} reduces along an axis, so it is no function of one number")
    if others:
        raise OpregError(f'{name} needs a number for {others[0]}: "{name}({others[0]}=1)"')
    leaves = {var(first): X} | ({X: const(layer.args["X"])} if "X" in layer.args else {})
    value, *written = substitute([layer.value, *layer.gradients.values()], leaves)
    slope = simplify(substitute(written, {SEED: ONE}))[0] if written else None
    args, defaults = ({key: x for key, x in each.items() if key != "X"} for each in (layer.args, layer.defaults))
    gradient = written[0] if layer.bends(first) else None
    return kind(layer.label, value, args, defaults, slope, operator=name, dtypes=layer.dtypes, gradient=gradient)


def full_size_inputs(schema: OpSchema) -> list[Port]:
    return [port for port in schema.inputs if not (port.is_parameter or port.optional)]


def is_elementwise(schema: OpSchema) -> bool:
    """Whether each of its results is a function of one number from each input."""
    shaped = schema.is_pointwise and len(schema.outputs) == 1 and not any(port.variadic for port in schema.inputs)
    return shaped and not set(schema.dtypes).isdisjoint(dtypes.FLOATS)


def operator_function(kind: type[Made], schema: OpSchema, settings: Mapping[str, Any]) -> Made:
    """`settings` holds arguments, and a number for each input but one. A learned input has its initial value."""
    if not is_elementwise(schema):
        raise OpregError(f"{schema.name} is not a pointwise formula of one tensor")
    return as_function(kind, operator_layer(schema, settings))


def operator_layer(schema: OpSchema, settings: Mapping[str, Any], learn: Sequence[str] = ()) -> Layer:
    """An input that is given a number is built in. So is a learned one, where that leaves a function of one number."""
    name, ports = schema.name, {port.name: port for port in schema.inputs}
    data = [port.name for port in full_size_inputs(schema) if port.name not in settings]
    _check_is_formula(schema, settings, data)
    for key in settings.keys() - {*schema.arguments, *ports}:
        raise OpregError(f"{name} has no argument {key!r}.{suggest(key, [*schema.arguments, *list(ports)[1:]])}")
    needed = [port for port in schema.inputs if port.is_parameter and not port.optional and port.name not in settings]
    if not learn and len(data) == 1 and schema.is_pointwise and all(port.initial is not None for port in needed):
        settings, needed = {port.name: port.initial for port in needed} | dict(settings), []
    learned = [key for key in ports if key not in data and (key in learn or ports[key] in needed)]
    learned_args = tuple(key for key in learn if key not in learned)
    count = max([schema.min_input, *(index + 1 for index, key in enumerate(ports) if key in (*settings, *learned))])
    if learned_args and count > schema.min_input:
        raise OpregError(f"{name} cannot learn {learned_args[0]!r} beside an optional input")
    fixed = [key for key in list(ports)[:count] if key not in (*data, *learned)]
    for key in (*fixed, *(key for key in learned if key in settings)):
        if not isinstance(settings.get(key), Real):
            raise OpregError(f'{name} needs a number for {key}: "{name}({key}=1)"')
    try:
        args = resolve_arguments(schema, {key: value for key, value in settings.items() if key not in ports})
    except OpregError as error:
        raise prefixed(name, error) from None
    form = forward_form(learning(schema, learned_args) if learned_args else schema, count + len(learned_args))
    firsts = {key: settings.get(key, ports[key].initial) for key in learned} | {k: args.pop(k) for k in learned_args}
    starts = {key: 1.0 if first is None else float(first) for key, first in firsts.items()}
    for key in (key for key in sorted(form.used) if key in args and args[key] is None):
        raise OpregError(f'{name} needs a number for {key}: "{name}({key}=1)"')
    leaves = {} if "largest" in schema.arguments else {var("largest"): const(math.inf)}
    leaves |= {var(key): const(float(settings[key])) for key in fixed}
    gradients = _written_gradients(form, args, [*data, *starts])
    value, *written = substitute([form.values[0], *gradients.values()], leaves)
    used = {key: args[key] for key in variables([value, *written]) & args.keys()}
    defaults = {key: schema.arguments[key].default for key in used}
    floats = tuple(dtype for dtype in dtypes.FLOATS if dtype in schema.dtypes)
    label, gradients = call_text(name, [], settings) if settings else name, dict(zip(gradients, written))
    return Layer(label, value, (*data, *starts), starts, used, defaults, gradients, operator=name, dtypes=floats)


def _check_is_formula(schema: OpSchema, settings: Mapping[str, Any], data: Sequence[str]) -> None:
    """With one result, of the inputs' shape."""
    is_along_rows = schema.formula is not None and schema.shape in ("last_axis", "rows")
    if not is_elementwise(replace(schema, shape="same") if is_along_rows else schema) or not data:
        raise OpregError(f"{schema.name} is not a pointwise formula with one result, or one along the last axis")
    if schema.shape == "rows" and settings.get("axis", schema.arguments["axis"].default) != -1:
        advice = f'write "{schema.name}(axis=-1)" for the last alone'
        raise OpregError(f"{schema.name} is not a pointwise formula, and spans several axes; {advice}")
    for port in (port for port in schema.inputs if port.name in data[1:] and port.dtypes):
        raise OpregError(
            f"{schema.name}: the input {port.name} has types of its own, where all must share a float type"
        )


def _written_gradients(form: Form, args: Mapping[str, Any], names: Sequence[str]) -> dict[str, Node]:
    """Those that say something else than the formula, in terms of the inputs and `SEED`."""
    formula, (output,) = form.root.formula, form.outputs
    assert formula is not None
    found = {
        name: ZERO for name in names if form.root.stops_gradient or not holds(form.ports[name].differentiable, args)
    }
    if not formula.gradients or (form.root is builtin_schema(form.root.name) and not form.root.is_pointwise):
        return found
    if not form.root.is_pointwise:
        others = list(formula.gradients) if holds(formula.requires, args) else []
    else:
        others = with_other_gradients(form, numbers_for(args))
    leaves = {var(f"d{output.name}"): SEED, var(output.name): form.values[0]} | stand_ins(form.root, len(form.inputs))
    return {name: substitute([formula.gradients[name]], leaves)[0] for name in names if name in others} | found
