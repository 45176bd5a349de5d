"""A user's written gradient that is not the formula's slope is meant so, and nothing may replace it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opreg.formula.derivative import pull_back
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import Node, const, substitute, var, variables, walk
from opreg.formula.ties import settle_ties
from opreg.schema.arguments import holds
from opreg.schema.forms import EXACT_ARG, Form, first_gradient_form

_SAMPLES = 4096


def exact_gradient_form(form: Form, args: Mapping[str, Any], absent: tuple[int, ...], is_users: bool) -> Form:
    """The test behind `EXACT_ARG` is frozen with saved nets, and misses a difference in the tails or at a kink."""
    exact, formula = first_gradient_form(form, {**args, EXACT_ARG: True}, absent), form.root.formula
    if is_users and exact.is_derived and formula and formula.gradients and holds(formula.requires, args):
        numbers = {var(name): const(value) for name, value in args.items() if isinstance(value, int | float)}
        if has_another_gradient(form, numbers):
            return first_gradient_form(form, args, absent)
    return exact


def has_another_gradient(form: Form, arguments: Mapping[Node, Node]) -> bool:
    """Tried at many scales, and at the numbers that the formulas name, where kinks lie."""
    formula, outputs = form.root.formula, [each.name for each in form.outputs]
    assert formula is not None
    roles = [role for role in form.ports if role in formula.gradients]
    inputs, seeds = [var(role) for role in roles], [var(f"d{output}") for output in outputs]
    written = substitute([formula.gradients[role] for role in roles], dict(zip(map(var, outputs), form.values)))
    derived = pull_back(settle_ties(form.values, inputs), seeds, inputs)
    fixed = {leaf: value for leaf, value in arguments.items() if value.op == "const"}
    roots = substitute([formula.requires.test, *written, *derived], fixed)
    corners = [0.0, *(sign * found.value for found in walk(roots) if found.op == "const" for sign in (1, -1))]
    draws, leaves = np.random.default_rng(0), {}
    for name in sorted(variables(roots)):
        spread = draws.normal(size=_SAMPLES) * 10 ** draws.normal(0, 1.5, _SAMPLES)
        leaves[var(name)] = np.where(draws.random(_SAMPLES) < 0.1, draws.choice(corners, _SAMPLES), spread)
    applies, *values = evaluate(roots, leaves)
    with np.errstate(all="ignore"):
        margin = 1e-9 * sum(np.abs(leaves.get(seed, 0)) for seed in seeds)
        pairs = zip(values, values[len(roles) :])
        return any(np.any(applies & (np.abs(a - b) > 1e-5 * np.abs(b) + margin)) for a, b in pairs)
