"""The exact gradient of a form of any order, for just the inputs that a framework wants it for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from opreg.formula.nodes import ZERO, substitute
from opreg.schema.forms import Form, higher_gradient_form, positions_without
from opreg.schema.written import exact_gradient_form


def gradient_form(
    form: Form, args: Mapping[str, Any], is_users: bool, wanted: tuple[int, ...], absent_outputs: tuple[int, ...] = ()
) -> tuple[Form, tuple[int, ...]]:
    """The gradient, and those of the inputs at `wanted` that it has an output for."""
    if form.order:
        return higher_gradient_form(form, absent_outputs, tuple(positions_without(len(form.inputs), wanted))), wanted
    return _only(exact_gradient_form(form, args, absent_outputs, is_users), wanted)


@lru_cache(maxsize=512)
def _only(gradient: Form, wanted: tuple[int, ...]) -> tuple[Form, tuple[int, ...]]:
    slopes = {each.role: (each, value) for each, value in zip(gradient.outputs, gradient.values)}
    kept = {index: slopes[role] for index, role in enumerate(gradient.ports) if index in wanted and role in slopes}
    outputs, values = tuple(each for each, _ in kept.values()), tuple(value for _, value in kept.values())
    return replace(gradient, outputs=outputs, values=values), tuple(kept)


@lru_cache(maxsize=512)
def transposed(form: Form, linear: tuple[int, ...], absent: tuple[int, ...] = ()) -> Form:
    """Takes the inputs that are not `linear`, then a number for each output that is not `absent`."""
    above = higher_gradient_form(form, absent, tuple(positions_without(len(form.inputs), linear)))
    values = substitute(above.values, {form.leaves[index]: ZERO for index in linear})
    inputs = tuple(each for index, each in enumerate(above.inputs) if index not in linear)
    return replace(above, inputs=inputs, values=tuple(values))
