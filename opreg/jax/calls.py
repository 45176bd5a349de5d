"""One use of a form, as the parameter of a JAX primitive; and the forms that give its derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from opreg.formula.nodes import var, walk
from opreg.schema.forms import Form
from opreg.schema.wanted import gradient_form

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
    def computed(self) -> Form:
        return _with_slope(self.form, self.slope) if self.slope else self.form

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value, _ in self.args}


@lru_cache(maxsize=512)
def _with_slope(form: Form, slope: Form) -> Form:
    return replace(form, outputs=form.outputs * 2, slope=slope)


def gradient_of(call: Call, moving: tuple[int, ...]) -> tuple[Form, tuple[int, ...]]:
    """The gradient, and those of the inputs at `moving` that it has an output for. Its last inputs are the seeds."""
    gradient, moving = gradient_form(call.form, call.arguments, call.is_users, moving)
    return gradient if call.form.order else _with_seeds_last(call.form, gradient), moving


@lru_cache(maxsize=512)
def _with_seeds_last(form: Form, gradient: Form) -> Form:
    """Caffe2's signatures put the seeds anywhere, and name inputs that are not read."""
    read = [each for each in gradient.inputs if not each.is_gradient and each.name in gradient.used]
    seeds = {each.role: each for each in gradient.inputs if each.is_gradient}
    return replace(gradient, inputs=(*read, *(seeds[each.role] for each in form.outputs)))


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
