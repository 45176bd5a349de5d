"""Formulas as papers print them: forward and backward in opreg, over the same text under jax.jit (Linux).

    python benchmarks/formulas.py [NAME...]

One thread, a million float32 values of deviation 3. The two take turns, and each one's median turn counts.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

FORMULAS = json.loads((Path(__file__).parents[1] / "tests/data/textbook_activations.json").read_text())
MEAN_TARGET, WORST_TARGET = 0.7, 1.3


class _Choices(ast.NodeTransformer):
    def visit_IfExp(self, tree: ast.IfExp) -> ast.AST:
        self.generic_visit(tree)
        return ast.Call(ast.Name("where", ast.Load()), [tree.test, tree.body, tree.orelse], [])


def as_function(entry: dict[str, Any], names: dict[str, Any]) -> Any:
    """The text as a Python function on a library's arrays."""
    return eval(
        f"lambda X: {ast.unparse(_Choices().visit(ast.parse(entry['formula'])))}", names | entry.get("args", {})
    )


def with_opreg(entry: dict[str, Any], x: Any, dy: Any) -> Any:
    import opreg
    from opreg import core, workspace

    opreg.set_num_threads(1)
    opreg.define("Timed", entry["formula"], **entry.get("args", {}))
    workspace.blobs["x"], workspace.blobs["dy"], net = x, dy, core.Net("timed")
    slope = net.AddGradientOperators({net.Timed("x", "y"): "dy"}, exact=True)["x"]
    workspace.CreateNet(net, keep=["y", slope])
    return lambda: workspace.RunNet(net)


def with_jax(entry: dict[str, Any], x: Any, dy: Any) -> Any:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    function = as_function(entry, vars(jnp) | {"sigmoid": jax.nn.sigmoid, "erf": jax.scipy.special.erf})

    def both(x: Any, dy: Any, last: Any) -> Any:
        y, pull_back = jax.vjp(function, x)
        return y, *pull_back(dy)

    # The last results are donated, so that it writes into memory that exists already, as opreg does.
    compiled, state = jax.jit(both, donate_argnums=2, keep_unused=True), [(jnp.array(x), jnp.array(x))]
    x, dy = jnp.array(x), jnp.array(dy)
    return lambda: state.append(jax.block_until_ready(compiled(x, dy, state.pop())))


def seconds(call: Any) -> float:
    start = time.perf_counter()
    for _ in range(4):
        call()
    return (time.perf_counter() - start) / 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    names, ratios = parser.parse_args().names, []
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    x, dy = np.random.default_rng(0).standard_normal((2, 1 << 20), np.float32) * np.float32([[3], [1]])
    print("| Formula | opreg, microseconds | jax.jit | Ratio |\n|---|--:|--:|--:|")
    for entry in (each for each in FORMULAS if not names or each["name"] in names):
        calls = with_opreg(entry, x, dy), with_jax(entry, x, dy)
        ours, theirs = map(median, zip(*[list(map(seconds, calls)) for _ in range(10)][1:]))
        ratios.append(ours / theirs)
        print(f"| {entry['name']} | {ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.2f} of {MEAN_TARGET}; worst {max(ratios):.2f} of {WORST_TARGET}")


if __name__ == "__main__":
    main()
