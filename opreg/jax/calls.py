"""One use of a form, as the parameter of a JAX primitive; and the forms that give its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from opreg.formula.nodes import ONE, ZERO, Node, node, substitute, var, walk
from opreg.formula.simplify import rounded
from opreg.ops.formulas import specialised_values
from opreg.runtime.strided import formula_signature
from opreg.schema import forms
from opreg.schema.forms import Form
from opreg.schema.written import exact_gradient_form

# Which operands of an operation may be multiples of the seed, for the result to be one.
_LINEAR = {
    **{"add": [[True, True]], "sub": [[True, True]], "neg": [[True]]},
    **{"mul": [[True, False], [False, True]], "div": [[True, False]]},
}


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Call:
    """Operands and results have one rank and broadcast together. A result is summed along its axes of size 1."""

    form: Form
    args: tuple[tuple[str, Any, str], ...]  # with each value's text: JAX caches by equality, and 0.0 == -0.0
    dtype: str  # of the data; parameters may be wider
    results: tuple[Result, ...]
    is_native: bool
    transpose: Form | None = None  # where it is known already
    slope: Form | None = None  # a gradient whose value for a seed of 1 is a further result
    has_maker: bool = False  # its gradient is written in Python
    is_users: bool = False

    def __repr__(self) -> str:
        return self.form.root.name + "'" * self.form.order

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value, _ in self.args}

    @property
    def leaves(self) -> list[Node]:
        return [var(operand.name) for operand in self.form.inputs]

    def values(self, number: Callable[[float], Node], contracts: bool = False) -> list[Node]:
        """The floating-point form of each result. `number` gives the node for a value of the arguments."""
        values, numbers = [], dict[str, Node]()
        for form in filter(None, (self.form, self.slope)):
            leaves = [var(operand.name) for operand in form.inputs]
            op = formula_signature(form, self.arguments)
            found, scalars, *_ = specialised_values(op, form, leaves, {}, self.dtype, contracts=contracts)
            meanings = {node("scalar", value=i): numbers.setdefault(repr(x), number(x)) for i, x in enumerate(scalars)}
            values += substitute(found, meanings | ({leaves[-1]: ONE} if form is self.slope else {}))
        return rounded(values)


def gradient_of(call: Call, moving: tuple[int, ...]) -> tuple[Form, tuple[int, ...]]:
    """The gradient, and those of the inputs at `moving` that it has an output for. Its last inputs are the seeds."""
    form = call.form
    if form.order:
        return forms.higher_gradient_form(form, (), _without(len(form.inputs), moving)), moving
    return _trimmed(form, exact_gradient_form(form, call.arguments, (), call.is_users), moving)


@lru_cache(maxsize=512)
def _trimmed(form: Form, gradient: Form, moving: tuple[int, ...]) -> tuple[Form, tuple[int, ...]]:
    """Caffe2's signatures put the seeds anywhere, and name inputs that are not read."""
    slopes = {each.role: (each, value) for each, value in zip(gradient.outputs, gradient.values)}
    moving = tuple(index for index in moving if form.inputs[index].role in slopes)
    kept = [slopes[form.inputs[index].role] for index in moving]
    gradient = replace(gradient, outputs=tuple(each for each, _ in kept), values=tuple(value for _, value in kept))
    read = [each for each in gradient.inputs if not each.is_gradient and each.name in gradient.used]
    seeds = {each.role: each for each in gradient.inputs if each.is_gradient}
    return replace(gradient, inputs=(*read, *(seeds[each.role] for each in form.outputs))), moving


@lru_cache(maxsize=512)
def is_product(form: Form, gradient: Form) -> bool:
    """Whether the gradient is the seed times a slope that follows from the inputs. A kink selects instead."""
    if form.order or not form.root.is_pointwise or len(form.outputs) > 1 or len(gradient.outputs) > 1:
        return False
    *reads, seed = gradient.inputs
    seeded = {var(seed.name)}
    for found in walk(gradient.values):
        moved = [arg in seeded for arg in found.args]
        if any(moved):
            if moved not in _LINEAR.get(found.op, ()):
                return False
            seeded.add(found)
    return gradient.values[0] in seeded and set(reads) <= set(form.inputs)


@lru_cache(maxsize=512)
def transposed(form: Form, linear: tuple[int, ...], absent: tuple[int, ...] = ()) -> Form:
    """Takes the inputs that are not `linear`, then a number for each output that is not `absent`."""
    above = forms.higher_gradient_form(form, absent, _without(len(form.inputs), linear))
    values = substitute(above.values, {var(form.inputs[index].name): ZERO for index in linear})
    inputs = tuple(each for index, each in enumerate(above.inputs) if index not in linear)
    return replace(above, inputs=inputs, values=tuple(values))


def _without(count: int, positions: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(forms.positions_without(count, positions))
