"""A pointwise operator and its derivatives as curves, from its own kernels. A jump breaks a curve in two."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opreg.errors import OpregError, suggest
from opreg.gradients.single import gradient_for_op
from opreg.inspection.samples import required_arguments
from opreg.proto.arguments import arguments_of, make_op
from opreg.registry import registry
from opreg.runtime.eager import run_operator
from opreg.schema.model import OpSchema, Port
from opreg.schema.text import call_text

Array = np.ndarray[Any, Any]
Span = tuple[float, float]

_SAMPLES = 480
_HALVINGS = 40
_USUAL_REACH, _FARTHEST_KINK = 4.0, 32.0
_MOST_MARKED = 12


class Jump(NamedTuple):
    x: float
    left: float
    right: float
    value: float


@dataclass(frozen=True)
class Curve:
    """`y` is NaN where the curve breaks."""

    x: Array
    y: Array
    jumps: list[Jump]

    def dots(self) -> list[tuple[float, float, bool]]:
        """An open dot at each limit that is not reached, and a closed one at the value."""
        dots = []
        for jump in self.jumps if len(self.jumps) <= _MOST_MARKED else ():
            near = 1e-4 * max(abs(jump.left - jump.right), abs(jump.left - jump.value))
            limits = dict.fromkeys(y for y in (jump.left, jump.right) if not abs(y - jump.value) <= near)
            dots += [*((jump.x, y, False) for y in limits), (jump.x, jump.value, True)]
        return [dot for dot in dots if math.isfinite(dot[1])]


def _variable(schema: OpSchema) -> list[Port]:
    return [port for port in schema.inputs if not (port.per_channel or port.scalar or port.optional)]


def is_plottable(schema: OpSchema) -> bool:
    shaped = schema.is_pointwise and len(_variable(schema)) == len(schema.outputs) == 1
    return shaped and not schema.inputs[0].variadic and "float32" in schema.dtypes


@dataclass(frozen=True)
class Function:
    """An operator of one variable. `settings` holds arguments, and numbers for its other inputs."""

    schema: OpSchema
    settings: Mapping[str, Any]

    @property
    def label(self) -> str:
        return call_text(self.schema.name, [], self.settings) if self.settings else self.schema.name

    def evaluate(self, x: Array, order: int = 0) -> Array:
        """The function for order 0, and for 1 its derivative, where the function is defined."""
        schema, variable = self.schema, _variable(self.schema)[0].name
        dtype = "float64" if "float64" in schema.dtypes else "float32"
        blobs = self._inputs(x.astype(dtype))
        args = {name: value for name, value in self.settings.items() if name not in blobs}
        result = run_operator(schema.name, list(blobs.values()), args)[0]
        if order:
            forward = make_op(schema.name, blobs, ["the result"], **args)
            made, grads = gradient_for_op(forward, ["its gradient"])
            wanted = grads[list(blobs).index(variable)]
            blobs |= {"the result": result, "its gradient": np.ones_like(result)}
            for op in made:
                # The definition holds float32, which would move a kink away from the function's own.
                given = {name: args.get(name, value) for name, value in arguments_of(op).items()}
                blobs.update(zip(op.output, run_operator(op.type, [blobs[n] for n in op.input], given, len(op.output))))
            result = np.where(np.isnan(result), np.nan, blobs[wanted] if wanted else 0)
        return np.asarray(result, np.float64)

    def _inputs(self, x: Array) -> dict[str, Array]:
        inputs, variable = {}, _variable(self.schema)[0]
        for index, port in enumerate(self.schema.inputs):
            value = self.settings.get(port.name)
            if port is variable:
                inputs[port.name] = x
            elif port.optional and not any(later.name in self.settings for later in self.schema.inputs[index:]):
                break
            elif not isinstance(value, int | float):
                raise OpregError(
                    f'{self.schema.name} needs a number for {port.name}: "{self.schema.name}({port.name}=1)"'
                )
            else:
                inputs[port.name] = np.full(1, value, x.dtype)
        return inputs

    def curves(self, span: Span) -> list[Curve]:
        """The function, and its derivative if it has one."""
        orders = range(1 + registry.has_gradient(self.schema.name))
        return [_trace(partial(self.evaluate, order=order), span) for order in orders]


def function_of(schema: OpSchema, settings: Mapping[str, Any]) -> Function:
    if not is_plottable(schema):
        raise OpregError(f"{schema.name} is not a pointwise formula of one tensor, so it has no curve to draw")
    known = [*schema.arguments, *(port.name for port in schema.inputs if port not in _variable(schema))]
    for name in settings:
        if name not in known:
            raise OpregError(f"{schema.name} has no argument {name!r}.{suggest(name, known)}")
    initial = {port.name: port.initial for port in schema.inputs if port.initial is not None and not port.optional}
    return Function(schema, initial | dict(settings))


def typical_function(schema: OpSchema) -> Function:
    """At its defaults, except that the example supplies those that are missing or out of sight."""
    example = schema.example.args if schema.example else {}
    remote = [arg.name for arg in schema.args if isinstance(arg.default, float) and abs(arg.default) > 1e30]
    settings = required_arguments(schema) | {name: example[name] for name in remote if name in example}
    others = [port for port in schema.inputs if port not in _variable(schema) and not port.optional]
    return function_of(schema, settings | {port.name: 1 for port in others if port.initial is None})


def parse_function(text: str) -> Function:
    """`Gelu` or `LeakyRelu(alpha=0.2)`. The text is parsed, never executed."""
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name(id=name):
                settings = {}
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                settings = {keyword.arg or "**": ast.literal_eval(keyword.value) for keyword in keywords}
            case _:
                raise ValueError(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise OpregError(f'cannot read {text[:80]!r}; write a name, or a call like "LeakyRelu(alpha=0.2)"') from None
    return function_of(registry.schema(name), settings)


def _jumps(function: Callable[[Array], Array], x: Array, y: Array) -> list[Jump]:
    """Every interval is halved toward its larger change. A slope vanishes that way, and a jump does not."""
    low, high, left, right = x[:-1], x[1:], y[:-1], y[1:]
    for _ in range(_HALVINGS):
        middle = low / 2 + high / 2
        value = function(middle)
        is_lower = abs(value - left) >= abs(right - value)
        low, left = np.where(is_lower, low, middle), np.where(is_lower, left, value)
        high, right = np.where(is_lower, middle, high), np.where(is_lower, value, right)
    bottom, top = value_span([y])
    step = (x[-1] - x[0]) * 1e-9
    digits = -math.floor(math.log10(step)) - 1
    places = np.unique(np.round(low[abs(right - left) > 1e-3 * (top - bottom)], digits)) + 0.0
    sides = [function(places + offset) for offset in (-100 * step, 100 * step, 0)] if places.size else []
    return [Jump(*map(float, each)) for each in zip(places, *sides)]


def _trace(function: Callable[[Array], Array], span: Span) -> Curve:
    x = np.linspace(*span, _SAMPLES)
    y = function(x)
    with np.errstate(all="ignore"):
        jumps = [jump for jump in _jumps(function, x, y) if span[0] < jump.x < span[1]]
    for jump in jumps:
        before, after = x < jump.x - (span[1] - span[0]) * 1e-7, x > jump.x + (span[1] - span[0]) * 1e-7
        y = np.concatenate([y[before], [jump.left, np.nan, jump.right], y[after]])
        x = np.concatenate([x[before], [jump.x] * 3, x[after]])
    return Curve(x, np.where(np.isfinite(y), y, np.nan), jumps)


def fitting_span(functions: list[Function]) -> Span:
    """Around zero, and wide enough to show the kinks of functions that have a few."""
    low, high = -_USUAL_REACH, _USUAL_REACH
    for function in functions:
        places = [jump.x for curve in function.curves((-_FARTHEST_KINK, _FARTHEST_KINK)) for jump in curve.jumps]
        if len(places) <= _MOST_MARKED:
            low, high = min([low, *(1.3 * x for x in places)]), max([high, *(1.3 * x for x in places)])
    return math.floor(low), math.ceil(high)


def value_span(series: list[Array]) -> Span:
    """What an axis should show of these values: zero and all of them, less the spikes at poles."""
    low = high = 0.0
    for y in series:
        if (finite := np.clip(y[np.isfinite(y)], -1e300, 1e300)).size:
            inner = np.percentile(finite, [8, 92])
            reach = 3 * (max(inner[1], 0) - min(inner[0], 0)) or math.inf
            low = min(low, finite.min() if finite.min() > inner[0] - reach else inner[0] - reach / 3)
            high = max(high, finite.max() if finite.max() < inner[1] + reach else inner[1] + reach / 3)
    margin = 0.08 * (high - low) if high - low > 1e-300 else 1
    return float(low - margin), float(high + margin)
