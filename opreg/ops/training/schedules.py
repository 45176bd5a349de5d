"""Iteration counters and learning-rate policies. They are kernels, so a training step stays in native code."""

from __future__ import annotations

from collections.abc import Callable

from opreg.backends import CPU
from opreg.errors import OpregError
from opreg.formula.nodes import ONE, Node, node
from opreg.ir.tensor import Tensor
from opreg.ops.builder import Builder
from opreg.registry import Signature, lowering

# The arguments of each, and its factor from the step and those.
_POLICIES: dict[str, tuple[tuple[str, ...], Callable[..., Node]]] = {
    "fixed": ((), lambda step: ONE),
    "step": (("stepsize", "gamma"), lambda step, stepsize, gamma: gamma ** node("floor", step / stepsize)),
    "exp": (("gamma",), lambda step, gamma: gamma**step),
    "inv": (("gamma", "power"), lambda step, gamma, power: (1 + gamma * step) ** -power),
    "poly": (("max_iter", "power"), lambda step, max_iter, power: node("max", 1 - step / max_iter, 0) ** power),
}


def _check_counter(counter: Tensor) -> None:
    if counter.size != 1:
        raise OpregError(f"the iteration counter must have one element, found shape {counter.shape}")


@lowering("CreateMutex")
def create_mutex(b: Builder, op: Signature) -> Tensor:
    """A workspace runs one net at a time, so the mutex need only exist."""
    return b.new((0,), "uint8")


@lowering("Iter", "AtomicIter")
def next_iteration(b: Builder, op: Signature, *inputs: Tensor) -> Tensor:
    if not inputs:  # Only for shape inference: a net that runs gives the operator its own output as input.
        return b.new((1,), "int64", CPU)
    counter = inputs[-1]
    _check_counter(counter)
    if counter.device == CPU != b.device:  # A trip to the GPU and back would wait for all its work.
        result = b.new(counter.shape, "int64", CPU)
        b.call(lambda old, new: new.__setitem__(..., old.item() + 1), [counter], [result])
        return result
    return b.moved(b.map(b.load(counter) + 1, "int64"), counter.device)


@lowering("LearningRate")
def learning_rate(b: Builder, op: Signature, counter: Tensor) -> Tensor:
    _check_counter(counter)
    policy = op.args["policy"]
    names, factor_of = _POLICIES[policy]
    for name in names:
        if op.args[name] is None:
            raise OpregError(f"the policy {policy!r} needs the argument {name!r}")
    step = b.load(counter.reshape()) if names else None  # A load would copy the counter to a GPU, even if unused.
    factor = factor_of(step, *(b.scalar(op.args[name]) for name in names))
    return b.filled((), "float32", b.scalar(op.args["base_lr"]) * factor, compute="float64")
