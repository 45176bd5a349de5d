"""Eager torch, writing into outputs that exist already wherever it can."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.nn import functional
from workloads import MLP_RATE, NORM_EPSILON, Row

_nn, _aten = torch._C._nn, torch.ops.aten
# Each takes x and out=.
_INTO = {
    "LeakyRelu": _nn.leaky_relu,
    "HardSigmoid": _nn.hardsigmoid,
    "Relu6": partial(torch.clamp, min=0.0, max=6.0),
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Elu": _nn.elu,
    "Gelu": _nn.gelu,
    "Swish": _aten.silu.out,
    "Softplus": _nn.softplus,
    "Mish": _aten.mish.out,
    "Softmax": partial(torch.softmax, dim=1),
    "Relu": partial(torch.clamp, min=0.0),
    "Snake": lambda x, out: torch.add(x, x.sin().square_(), out=out),
}
NORMS = {
    "LayerNorm": lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta),
    "RMSNorm": lambda x, gamma: functional.rms_norm(x, gamma.shape, gamma, NORM_EPSILON),
}
# Each takes the gradient, which it overwrites or not, x and y.
_BACKWARD = {
    "LeakyRelu": lambda g, x, y, out: _aten.leaky_relu_backward.grad_input(g, x, 0.01, False, grad_input=out),
    "Relu6": lambda g, x, y, out: _aten.hardtanh_backward.grad_input(g, x, 0.0, 6.0, grad_input=out),
    "HardSigmoid": lambda g, x, y, out: _aten.hardsigmoid_backward.grad_input(g, x, grad_input=out),
    "Sigmoid": lambda g, x, y, out: _aten.sigmoid_backward.grad_input(g, y, grad_input=out),
}


def setup(threads: int) -> None:
    torch.set_num_threads(threads)


def tensors(row: Row) -> dict[str, Any]:
    return {name: torch.from_numpy(array).clone() for name, array in row.arrays().items()}


def mlp_loss(params: list[Any], x: Any, label: Any) -> Any:
    for layer in range(0, len(params), 2):
        x = functional.linear(functional.leaky_relu(x) if layer else x, params[layer], params[layer + 1])
    return functional.cross_entropy(x, label)


def prepare(row: Row) -> Any:
    given = tensors(row)
    x = given.pop("x")
    if row.kind == "functional":
        call = partial(functional.gelu if row.ops == ("Gelu",) else functional.leaky_relu, x)
        return call, lambda: call().numpy()
    if row.kind == "mlp":
        return _mlp(x, given.pop("label"), [param.requires_grad_() for param in given.values()])
    if row.ops[0] in NORMS:
        call = partial(NORMS[row.ops[0]], x, *given.values())
        return call, lambda: call().numpy()
    if row.width:
        y, weights, finish = torch.empty(len(x), row.width), given["w"].T, _INTO[row.ops[1]]
        return lambda: finish(torch.addmm(given["b"], x, weights, out=y), out=y), y.numpy
    if row.ops == ("PRelu",):
        inputs = x.requires_grad_(), given["slope"].requires_grad_()

        def both_ways() -> Any:
            return torch.autograd.grad(functional.prelu(*inputs), inputs, given["dy"])

        return both_ways, lambda: both_ways()[0].numpy()
    is_in_place = row.kind == "forward"  # after the first operator
    outs = [torch.empty_like(x)] * len(row.ops) if is_in_place else [torch.empty_like(x) for _ in row.ops]
    stages = list(zip(row.ops, [x, *outs], outs))
    calls, result = [partial(_INTO[op], source, out=out) for op, source, out in stages], outs[-1]
    if row.kind == "backward":
        result = torch.empty_like(x)
        for index, (op, source, out) in enumerate(reversed(stages)):
            calls.append(partial(_BACKWARD[op], result if index else given["dy"], source, out, result))

    def in_turn() -> None:
        for call in calls:
            call()

    return calls[0] if len(calls) == 1 else in_turn, result.numpy


def _mlp(x: Any, label: Any, params: list[Any]) -> Any:
    def step() -> None:
        grads = torch.autograd.grad(mlp_loss(params, x, label), params)
        with torch.no_grad():
            torch._foreach_add_(params, grads, alpha=-MLP_RATE)

    return step, lambda: params[0].detach().numpy()
