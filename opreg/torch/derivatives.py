"""Reverse and forward mode, both from a call's gradient. Its steps are calls too, which gives every order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from opreg.errors import GradientError
from opreg.torch.calls import Backward, Call, Flags, Step

Run = Callable[[Call, Sequence[torch.Tensor]], Sequence[torch.Tensor]]
Blobs = dict[str, Any]
_NO_BACKWARD = Backward([], [], frozenset())


class _Like(NamedTuple):
    """Stands in for a tensor whose values do not matter, so that it need not be kept."""

    shape: Sequence[int]
    dtype: torch.dtype
    device: torch.device

    def zeros(self) -> torch.Tensor:
        return torch.zeros((), dtype=self.dtype, device=self.device).expand(self.shape)


class Saving:
    """What the gradients of a call's `wanted` inputs take from its run, and how they are then found."""

    def __init__(self, call: Call, wanted: Flags) -> None:
        self.call, self._wanted = call, wanted
        names = [f"x{i}" for i in range(len(wanted))] + [f"y{i}" for i in range(len(call.flows))]
        try:
            backward = call.backward(call.flows, wanted) if any(call.flows) else _NO_BACKWARD
        except GradientError:  # An error only if a gradient is asked for.
            backward = _NO_BACKWARD
        met = [name for step in backward.steps for name in step.inputs]
        self._names = [name for name in dict.fromkeys(met) if name in names and name in backward.reads]
        self._positions = list(map(names.index, self._names))
        self._likes = {name: names.index(name) for name in met if name in names and name not in backward.reads}
        self._is_simple = call.flows == (True,) and not self._likes
        # The usual gradient is one call on the saved tensors and the output's gradient, which needs no names.
        self._lone: Call | None = None
        if self._is_simple and len(backward.steps) == 1 and met == [*self._names, "dy0"]:
            step, given = backward.steps[0], list(filter(None, backward.results))
            self._lone = step.call if given == step.outputs else None
        self._absent = [position for position, name in enumerate(backward.results) if not name]

    def save(self, ctx: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        every = (*inputs, *outputs)
        ctx.saving = self
        ctx.save_for_backward(*map(every.__getitem__, self._positions))
        if not self._is_simple:
            ctx.likes = {name: _like(every[position]) for name, position in self._likes.items()}
            ctx.mark_non_differentiable(*[y for y, flows in zip(outputs, self.call.flows) if not flows])
            # A formula's gradient can leave out an unused output. Zeros in its place would give NaN from 0 * inf.
            ctx.set_materialize_grads(len(outputs) > 1 and self.call.signature.form is None)

    def input_grads(self, ctx: Any, grads: Sequence[Any], run: Run) -> list[Any]:
        if self._lone and grads[0] is not None:
            results: list[Any] = list(run(self._lone, (*ctx.saved_tensors, grads[0])))
            for position in self._absent:
                results.insert(position, None)
            return results
        blobs = dict(zip(self._names, ctx.saved_tensors)) | {name: ctx.likes[name].zeros() for name in self._likes}
        return pull_back(self.call, blobs, grads, self._wanted, run)


@lru_cache(maxsize=4096)
def saving(call: Call, wanted: Flags) -> Saving:
    return Saving(call, wanted)


def _like(x: torch.Tensor) -> _Like:
    return _Like(x.shape, x.dtype, x.device)


def pull_back(call: Call, blobs: Blobs, grads: Sequence[Any], wanted: Flags, run: Run) -> list[torch.Tensor | None]:
    has_gradient = tuple([flows and grad is not None for flows, grad in zip(call.flows, grads)])
    if not any(has_gradient):
        return [None] * len(wanted)
    backward = call.backward(has_gradient, wanted)
    for index, grad in enumerate(grads):
        blobs[f"dy{index}"] = grad
    for step in backward.steps:
        blobs.update(zip(step.outputs, run(step.call, [blobs[name] for name in step.inputs])))
    return [blobs[name] if name else None for name in backward.results]


def push_forward(call: Call, inputs: Sequence[Any], outputs: Sequence[Any], tangents: Sequence[Any], run: Run) -> Any:
    """The gradient is linear in the output gradients. So its own gradient along the tangents is the one sought."""
    flows = tuple(flag and y.is_floating_point() for flag, y in zip(call.flows, outputs))
    if not any(flows):
        return [None] * len(outputs)
    backward = call.backward(flows, tuple(tangent is not None for tangent in tangents))
    blobs = {f"x{i}": x for i, x in enumerate(inputs)} | {f"y{i}": y for i, y in enumerate(outputs)}
    seeds = {f"dy{i}": _like(y).zeros() for i, y in enumerate(outputs) if flows[i]}
    linear = _run_for_reversal(backward, blobs, seeds, run)
    totals: Blobs = {}
    _add(totals, backward.results, tangents)
    for step in reversed(backward.steps):
        own = {f"x{i}": blobs[name] for i, name in enumerate(step.inputs)}
        own |= {f"y{i}": blobs.get(name) for i, name in enumerate(step.outputs)}
        wanted, grads = tuple(name in linear for name in step.inputs), [totals.pop(name, None) for name in step.outputs]
        if any(wanted):
            _add(totals, step.inputs, pull_back(step.call, own, grads, wanted, run))
    found = [totals.get(f"dy{i}", seeds.get(f"dy{i}")) for i in range(len(outputs))]
    # A tangent that is only passed on must not be shared, since the result may be changed in place.
    shared = {id(x) for x in (*tangents, *seeds.values())}
    return [x.clone() if x is not None and id(x) in shared else x for x in found]


def _run_for_reversal(backward: Backward, blobs: Blobs, seeds: Blobs, run: Run) -> set[str]:
    """Adds the steps' results to `blobs`, and names those that depend on the seeds."""
    blobs |= seeds
    linear = set(seeds)
    for step in backward.steps:
        if not linear.isdisjoint(step.inputs):
            linear.update(step.outputs)
        if not _is_lone_formula(step, backward):
            blobs.update(zip(step.outputs, run(step.call, [blobs[name] for name in step.inputs])))
    return linear


def _is_lone_formula(step: Step, backward: Backward) -> bool:
    """The gradient of a formula's gradient does not read that one's results."""
    form = step.call.signature.form
    return len(backward.steps) == 1 and form is not None and form.order > 0


def _add(totals: Blobs, names: Sequence[str | None], terms: Sequence[Any]) -> None:
    for name, term in zip(names, terms):
        if name and term is not None:
            totals[name] = totals[name] + term if name in totals else term
