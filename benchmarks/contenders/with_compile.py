"""torch.compile, as one graph that writes into outputs that exist already."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.nn import functional
from workloads import MLP_RATE, Row

from contenders.with_torch import NORMS, mlp_loss, setup, tensors

__all__ = ["prepare", "setup"]

_FUNCTIONS = {
    "LeakyRelu": functional.leaky_relu,
    "HardSigmoid": functional.hardsigmoid,
    "Relu6": functional.relu6,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Elu": functional.elu,
    "Gelu": functional.gelu,
    "Swish": functional.silu,
    "Softplus": functional.softplus,
    "Mish": functional.mish,
    "Softmax": partial(torch.softmax, dim=1),
    "PRelu": functional.prelu,
    "Relu": torch.relu,
    "Snake": lambda x: x + torch.sin(x) ** 2,
    "FC": functional.linear,
    **NORMS,
}


def prepare(row: Row) -> Any:
    if row.kind == "functional":
        return None
    torch.compiler.reset()
    given = tensors(row)
    x, dy, label = given.pop("x"), given.pop("dy", None), given.pop("label", None)
    params = list(given.values())

    def stages(*inputs: Any) -> list[Any]:
        values = [inputs[0]]
        for op in row.ops:
            values.append(_FUNCTIONS[op](values[-1], *(inputs[1:] if len(values) == 1 else ())))
        return values[:0:-1]

    def results() -> list[Any]:
        if row.kind == "mlp":
            grads = torch.func.grad(mlp_loss)(params, x, label)
            return [param - MLP_RATE * grad for param, grad in zip(params, grads)]
        if row.kind == "backward":
            y, pull_back = torch.func.vjp(lambda *inputs: stages(*inputs)[0], x, *params)
            return [*pull_back(dy), y]
        return stages(x) if row.kind == "stored" else stages(x, *params)[:1]

    outs = params if row.kind == "mlp" else [torch.empty_like(value) for value in results()]

    @torch.compile(fullgraph=True, dynamic=False)
    def run() -> None:
        for out, value in zip(outs, results()):
            out.copy_(value)

    return run, outs[0].numpy
