"""`instance_of: {ClippedRelu: {z: n}}` is ClippedRelu with each argument replaced by an expression."""

from __future__ import annotations

import re
from dataclasses import replace

from opreg.formula.nodes import const, substitute, var, variables
from opreg.formula.parser import parse
from opreg.schema.document import Item
from opreg.schema.model import ALWAYS, Arg, Condition, OpSchema
from opreg.schema.sections import fails_by_default, located, numeric_names


def instance(base: OpSchema, bindings: Item, arguments: dict[str, Arg]) -> OpSchema:
    numeric = numeric_names(base.arguments)
    if base.formula is None or base.shape != "same" or len(base.inputs) > 1:
        bindings.fail(f"{base.name} cannot have instances: it must be a pointwise formula of one input")
    defaults = {key: base.arguments[key].default for key in numeric if base.arguments[key].default is not None}
    leaves = {var(key): const(default) for key, default in defaults.items()}
    texts = {key: str(default) for key, default in defaults.items()}
    for key, value in bindings.fields(numeric).items():
        with located(value) as text:
            leaves[var(key)] = parse(text, numeric_names(arguments))
            texts[key] = text if not leaves[var(key)].args else f"({text})"
    for key in numeric:
        if var(key) not in leaves:
            bindings.fail(f"{base.name} needs its argument {key!r}")

    def renamed(text: str) -> str:
        return re.sub(r"\b[^\W\d]\w*\b(?!\(|\s*=[^=])", lambda word: texts.get(word[0], word[0]), text)

    def bound(condition: Condition) -> Condition:
        if condition is ALWAYS:
            return condition
        return Condition(renamed(condition.text), substitute([condition.test], leaves)[0])

    for check in [bound(arg.check) for arg in base.args if arg.check]:
        if fails_by_default(check, arguments):
            bindings.fail(f"{base.name} needs {check.text}")
        arguments = _with_check(arguments, check)
    old = base.formula
    formula = replace(
        old,
        text=renamed(old.text),
        values=tuple(substitute(old.values, leaves)),
        gradients=dict(zip(old.gradients, substitute(list(old.gradients.values()), leaves))),
        gradient_texts={key: renamed(text) for key, text in old.gradient_texts.items()},
        requires=bound(old.requires),
    )
    inputs = [
        replace(
            port,
            differentiable=port.differentiable and bound(port.differentiable),
            default=port.default and substitute([port.default], leaves)[0],
        )
        for port in base.inputs
    ]
    return replace(base, arguments=arguments, formula=formula, inputs=tuple(inputs))


def _with_check(arguments: dict[str, Arg], check: Condition) -> dict[str, Arg]:
    """The base's condition still holds for the arguments that stand in for its own."""
    name = min(variables([check.test]), default=None)
    if name is None:
        return arguments
    if (own := arguments[name].check) and own.test is not check.test:
        check = Condition(f"({own.text}) and ({check.text})", own.test & check.test)
    return arguments | {name: replace(arguments[name], check=check)}
