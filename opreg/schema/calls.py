"""A call of a pointwise operator inside a formula, `Swish(A, alpha=2)`, as the callee's own nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opreg.errors import OpregError, suggest
from opreg.formula.nodes import Node, const, node, select, substitute, var, variables
from opreg.formula.simplify import propagate_nan, simplify
from opreg.schema.arguments import resolve_arguments
from opreg.schema.forms import Form, forward_form
from opreg.schema.model import ALWAYS, OpSchema, count_allowed, describe_count
from opreg.schema.sections import numeric_names
from opreg.schema.written import with_other_gradients


class Lookup(NamedTuple):
    """The operators that an entry may refer to."""

    find: Callable[[str], OpSchema | None]
    names: Callable[[], list[str]]
    is_users: Callable[[str], bool] = lambda name: False
    has_maker: Callable[[str], bool] = lambda name: False

    def inline(self, name: str, operands: Sequence[Node], keywords: Mapping[str, Node]) -> Node | None:
        schema = self.find(name)
        if schema is None:
            return None
        if not schema.is_pointwise or len(schema.outputs) > 1:
            raise OpregError("only a pointwise operator with a formula and one output can be called")
        if not count_allowed(schema.inputs, len(operands)):
            raise OpregError(
                f"the number of inputs must be {describe_count(schema.inputs)}, found {len(operands)}; "
                "arguments go by keyword"
            )
        form = forward_form(schema, len(operands))
        leaves = _arguments(form, keywords)
        if self.is_users(name) and (self.has_maker(name) or with_other_gradients(form, leaves)):
            raise OpregError(
                "its gradient is written by hand and is not the slope of its formula, so a call would lose it. "
                "Write the formula out; a + stop_gradient(b - a) has the value of b and the slope of a"
            )
        (value,) = form.values
        if form.nan_sources:
            value = propagate_nan(value, form.nan_sources[0])
        for (role, port), operand in zip(form.ports.items(), operands):
            if port.differentiable is not ALWAYS:
                (varies,) = substitute([port.differentiable.test if port.differentiable else const(0) > 0], leaves)
                (operand,) = simplify([select(varies, operand, node("stop_gradient", operand))])
            leaves[var(role)] = operand
        (value,) = substitute([value], leaves)
        return node("stop_gradient", value) if schema.stops_gradient else value


def _arguments(form: Form, keywords: Mapping[str, Node]) -> dict[Node, Node]:
    schema = form.root
    tests = [port.differentiable.test for port in schema.inputs if port.differentiable]
    used = [name for name in numeric_names(schema.arguments) if name in form.used | variables(tests)]
    for name in keywords:
        if name not in used:
            advice = suggest(name, used) or f" It has: {', '.join(used) or 'none'}."
            raise OpregError(f"its formula has no argument {name!r}.{advice}")
    if all(value.op == "const" for value in keywords.values()):
        is_float = {name: schema.arguments[name].type == "float" for name in keywords}
        resolve_arguments(
            schema, {k: x.value if is_float[k] or x.value % 1 else int(x.value) for k, x in keywords.items()}
        )
    for name in used:
        if name not in keywords and schema.arguments[name].default is None:
            raise OpregError(f"the argument {name!r} is required")
    defaults = {name: schema.arguments[name].default for name in numeric_names(schema.arguments)}
    leaves = {var(name): const(default) for name, default in defaults.items() if default is not None}
    return leaves | {var(name): value for name, value in keywords.items()}
