"""XLA through jax.jit. The last results are donated, so that it writes into memory that exists already."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import MLP_RATE, NORM_EPSILON, Row

_FUNCTIONS = {
    "LeakyRelu": jax.nn.leaky_relu,
    "HardSigmoid": jax.nn.hard_sigmoid,
    "Relu6": jax.nn.relu6,
    "Sigmoid": jax.nn.sigmoid,
    "Tanh": jnp.tanh,
    "Elu": jax.nn.elu,
    "Gelu": partial(jax.nn.gelu, approximate=False),
    "Swish": jax.nn.silu,
    "Softplus": jax.nn.softplus,
    "Mish": jax.nn.mish,
    "Softmax": jax.nn.softmax,
    "PRelu": lambda x, slope: jnp.where(x < 0, slope[:, None, None] * x, x),
    "Relu": jax.nn.relu,
    "Snake": lambda x: x + jnp.sin(x) ** 2,
    "FC": lambda x, w, b: x @ w.T + b,
    "LayerNorm": lambda x, gamma, beta: jax.nn.standardize(x, epsilon=NORM_EPSILON) * gamma + beta,
    "RMSNorm": lambda x, gamma: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + NORM_EPSILON) * gamma,
}


def setup(threads: int) -> None:
    """XLA takes its thread count from the CPUs that the process may use."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def _loss(params: list[Any], x: Any, label: Any) -> Any:
    for layer in range(0, len(params), 2):
        x = (jax.nn.leaky_relu(x) if layer else x) @ params[layer].T + params[layer + 1]
    return -jnp.take_along_axis(jax.nn.log_softmax(x), label[:, None], 1).mean()


def prepare(row: Row) -> Any:
    if row.kind == "functional":
        return None
    given = {name: jnp.array(array) for name, array in row.arrays().items()}
    inputs = [given.pop(name) for name in ("x", "slope", "w", "b", "gamma", "beta", "label", "dy") if name in given]

    def stages(x: Any, *params: Any) -> list[Any]:
        values = [x]
        for op in row.ops:
            values.append(_FUNCTIONS[op](values[-1], *(params if len(values) == 1 else ())))
        return values[:0:-1]

    def results(earlier: list[Any], *inputs: Any) -> list[Any]:
        if row.kind == "mlp":
            return [param - MLP_RATE * grad for param, grad in zip(earlier, jax.grad(_loss)(earlier, *inputs))]
        if row.kind == "backward":
            y, pull_back = jax.vjp(lambda *primals: stages(*primals)[0], *inputs[:-1])
            return [*pull_back(inputs[-1]), y]
        return stages(*inputs) if row.kind == "stored" else stages(*inputs)[:1]

    state = [list(given.values()) if row.kind == "mlp" else results([], *inputs)]
    compiled = jax.jit(results, donate_argnums=0, keep_unused=True)

    def run() -> None:
        state[0] = compiled(state[0], *inputs)
        state[0][0].block_until_ready()

    return run, lambda: np.array(state[0][0])
