"""The exact gradient of a form of any order, for just the inputs that a framework wants it for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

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
    outputs, values = (tuple(pair[side] for pair in kept.values()) for side in (0, 1))
    return replace(gradient, outputs=outputs, values=values), tuple(kept)
