"""A user's written gradient that is not the formula's slope is meant so, and nothing may replace it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opreg.formula.derivative import pull_back
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import ONE, Node, const, substitute, var, variables, walk
from opreg.formula.ties import settle_ties
from opreg.numerics.truth import Truth
from opreg.schema.arguments import holds, numeric_leaves
from opreg.schema.forms import EXACT_ARG, Form, first_gradient_form, stand_ins

_SAMPLES = 4096
_MAX_SUSPECTS = 32  # Each takes about a millisecond, and many only lie outside a domain.


def exact_gradient_form(form: Form, args: Mapping[str, Any], absent: tuple[int, ...], is_users: bool) -> Form:
    """The test behind `EXACT_ARG` is frozen with saved nets, and misses a difference in the tails or at a kink."""
    exact, formula = first_gradient_form(form, {**args, EXACT_ARG: True}, absent), form.root.formula
    replaces = is_users and exact.is_derived and formula and formula.gradients and holds(formula.requires, args)
    return (
        first_gradient_form(form, args, absent) if replaces and with_other_gradients(form, numbers_for(args)) else exact
    )


def first_derivatives(form: Form, args: Mapping[str, Any]) -> dict[str, Node]:
    """Of a form's one output by each input, in terms of the inputs.

    A written gradient is taken only where it says something else than the formula: at a kink, or as a surrogate.
    """
    formula, (output,) = form.root.formula, form.outputs
    assert formula is not None
    bare = replace(form, root=replace(form.root, formula=replace(formula, gradients={})))
    derived, others = first_gradient_form(bare, args, ()), with_other_gradients(form, numbers_for(args))
    pairs = zip((operand.role for operand in derived.outputs), derived.values)
    slopes = {role: formula.gradients[role] if role in others else slope for role, slope in pairs}
    leaves = {var(f"d{output.name}"): ONE, var(output.name): form.values[0]} | stand_ins(form.root, len(form.inputs))
    return dict(zip(slopes, substitute(list(slopes.values()), leaves)))


def numbers_for(args: Mapping[str, Any]) -> dict[Node, Node]:
    return {leaf: const(value) for leaf, value in numeric_leaves({"largest": np.inf, **args}).items()}


def with_other_gradients(form: Form, arguments: Mapping[Node, Node]) -> list[str]:
    """The inputs whose written gradient is not the slope.

    They are tried at many scales, and at the numbers that the formulas name, where kinks lie.
    """
    formula, outputs = form.root.formula, [each.name for each in form.outputs]
    assert formula is not None
    roles = [role for role in form.ports if role in formula.gradients]
    inputs, seeds = [var(role) for role in roles], [var(f"d{output}") for output in outputs]
    known = dict(zip(map(var, outputs), form.values)) | stand_ins(form.root, len(form.inputs))
    written = substitute([formula.gradients[role] for role in roles], known)
    derived = pull_back(settle_ties(form.values, inputs), seeds, inputs)
    fixed = {leaf: value for leaf, value in arguments.items() if value.op == "const"}
    roots = substitute([formula.requires.test, *written, *derived], fixed)
    corners = [0.0, *(sign * found.value for found in walk(roots) if found.op == "const" for sign in (1, -1))]
    draws, leaves = np.random.default_rng(0), {}
    for name in sorted(variables(roots)):
        spread = draws.normal(size=_SAMPLES) * 10 ** draws.normal(0, 1.5, _SAMPLES)
        leaves[var(name)] = np.where(draws.random(_SAMPLES) < 0.1, draws.choice(corners, _SAMPLES), spread)
    values = dict(zip(roots, evaluate(roots, leaves)))
    applies = values[roots[0]]
    margin = 1e-9 * sum(np.abs(leaves.get(seed, 0)) for seed in seeds)
    is_corner = applies & np.isin([leaves[leaf] for leaf in inputs if leaf in leaves], corners).any(axis=0)

    @np.errstate(all="ignore")
    def differs(own: Node, slope: Node) -> bool:
        a, b = values[own], values[slope]
        is_off = applies & (np.abs(a - b) > 1e-5 * np.abs(b) + margin)
        return is_off.any() or _spares_a_pole(own, slope, leaves, is_corner & ~np.isfinite(b))

    return [role for role, own, slope in zip(roles, roots[1:], roots[1 + len(roles) :]) if differs(own, slope)]


def _spares_a_pole(written: Node, slope: Node, leaves: Mapping[Node, Any], suspects: Any) -> bool:
    """Whether it is finite where the slope is infinite, and not merely past the range of its steps."""
    truth = Truth([written, slope], is_slope=True)
    points = ({leaf: float(row[n]) for leaf, row in leaves.items()} for n in np.flatnonzero(suspects)[:_MAX_SUSPECTS])
    return any(math.isfinite(own) and math.isinf(true) for own, true in map(truth.at, points))
