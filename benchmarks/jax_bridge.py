"""Forward and backward under jax.jit, through opreg.jax and as the same text in plain JAX (Linux).

python benchmarks/jax_bridge.py [--threads 1]. Exits with 1 if opreg takes more than 0.7 of JAX's time in any row.
"""

import argparse
import os
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import opreg
import opreg.jax

SIZE, TARGET_RATIO = 1 << 20, 0.7
FORMULAS = {"TeLU": "X * tanh(exp(X))", "Logish": "X * log(1 + sigmoid(X))"}
PLAIN = {
    "TeLU": lambda x: x * jnp.tanh(jnp.exp(x)),
    "Mish": jax.nn.mish,
    "Logish": lambda x: x * jnp.log(1 + jax.nn.sigmoid(x)),
}


class Contender:
    """The last results are donated, so that neither side's time is that of the system mapping new pages."""

    def __init__(self, function, x, dy):
        def both_passes(earlier, x, dy):
            y, pull_back = jax.vjp(function, x)
            return y, *pull_back(dy)

        self.compiled, self.inputs = jax.jit(both_passes, donate_argnums=0, keep_unused=True), (x, dy)
        self.results, self.times = (x + 1, x + 2), []

    def run(self):
        start = time.perf_counter()
        self.results = jax.block_until_ready(self.compiled(self.results, *self.inputs))
        self.times.append(time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=101)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])  # XLA counts the CPUs that it has.
    opreg.set_num_threads(options.threads)
    for name, formula in FORMULAS.items():
        opreg.define(name, formula)
    x, dy = jnp.asarray(np.random.default_rng(0).normal(0, [[3], [1]], (2, SIZE)), "float32")
    print(f"float32, {options.threads} thread(s), JAX {jax.__version__}, medians of {options.rounds}\n")
    print("| Activation | opreg | plain JAX | Ratio |\n|---|---:|---:|---:|")
    ratios = []
    for name, plain in PLAIN.items():
        contenders = [Contender(function, x, dy) for function in (opreg.jax.function(name), plain)]
        for _ in range(options.rounds):  # In turn, so that a busy moment costs both alike.
            for each in contenders:
                each.run()
        np.testing.assert_allclose(*(each.results for each in contenders), 1e-3, 1e-3)
        ours, theirs = (statistics.median(each.times) for each in contenders)
        ratios.append(ours / theirs)
        print(f"| {name} | {ours * 1e3:.2f} ms | {theirs * 1e3:.2f} ms | {ratios[-1]:.2f} |")
    return int(max(ratios) > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
