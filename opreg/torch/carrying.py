"""True derivatives in a saved graph of ATen's operations, which keeps no backward pass.

Autograd would differentiate a fit, or a branch that is not taken. So the steps are hidden from it, and terms are added
that are 0 and have the first two derivatives. A derivative that is not carried is NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from opreg.formula.derivative import derivative
from opreg.formula.nodes import ZERO
from opreg.torch.calls import Call, Flags, Tensors
from opreg.torch.derivatives import pull_back


def with_derivatives(call: Call, inputs: Tensors) -> Tensors:
    """The steps along a row are the formula's own, so autograd may have them."""
    if not call.entry.root.is_pointwise or len(call.flows) > 1:
        return call.compute(inputs)
    # A trace is compared with a second one, under `no_grad`.
    is_wanted = torch.is_grad_enabled() or torch.jit.is_tracing()
    held = [_held(x) if is_wanted else x.detach() for x in inputs]
    (y,) = call.compute(held)
    if not any(call.flows):
        return [y]
    moves = [torch.where(x.isfinite(), x - own, 0).expand_as(y) for x, own in zip(inputs, held)]
    zero = _taylor_terms(call, held, moves, y) if is_wanted else _undefined_past(0, moves)
    return [y - (0 - zero).to(y.dtype)]  # Subtracting +0 keeps the sign of a zero.


def _held(x: torch.Tensor) -> torch.Tensor:
    """`run_decompositions` drops `detach`, but bounds that are equal get no gradient either."""
    x = x.detach()
    return torch.full_like(x, -torch.inf).clamp(x, x)


def _undefined_past(order: int, moves: Any) -> Any:
    """At 0 such a power has so many derivatives, which are 0, and no more."""
    return sum(move.abs() ** (order + 0.5) for move in moves)


def _taylor_terms(call: Call, inputs: Tensors, moves: Tensors, y: torch.Tensor) -> Any:
    backward = call.backward(call.flows, (True,) * len(inputs))
    if not backward.steps:
        return torch.zeros_like(y)
    (step,) = backward.steps
    blobs = {f"x{n}": x.expand_as(y) for n, x in enumerate(inputs)} | {"y0": y, "dy0": torch.ones_like(y)}
    operands = [blobs[name] for name in step.inputs]
    slopes = step.call.compute(operands)
    named = {f"x{n}": move for n, move in enumerate(moves) if backward.results[n]}
    own = list(named.values())
    total = named["y0"] = _weighted(own, slopes)  # A slope that reads the result moves with it.
    known = {f"x{n}": x for n, x in enumerate(operands)} | {f"y{n}": x for n, x in enumerate(slopes)}
    wanted = tuple(name in named and name in backward.reads for name in step.inputs)
    for index, move in enumerate(own):
        seeds = [torch.ones_like(x) if n == index else None for n, x in enumerate(slopes)]
        bends = pull_back(step.call, dict(known), seeds, wanted, lambda each, given: each.compute(given))
        total = total + move * _weighted([named.get(name) for name in step.inputs], bends) / 2
    return total if _is_quadratic(step.call, wanted) else total + _undefined_past(2, own)


def _is_quadratic(gradient: Call, wanted: Flags) -> bool:
    form = gradient.signature.form
    assert form is not None
    leaves = [leaf for leaf, flag in zip(form.leaves, wanted) if flag]
    return all(derivative(derivative(slope, a), b) is ZERO for slope in form.values for a in leaves for b in leaves)


def _weighted(moves: Sequence[Any], factors: Sequence[Any]) -> Any:
    """The moves are zeros, which an infinite factor would turn into NaN. Twice the largest number stands for it."""
    pairs = [(move, factor) for move, factor in zip(moves, factors) if factor is not None]
    return sum(torch.where(factor.isinf(), 2 * move, move) * factor.nan_to_num() for move, factor in pairs)
