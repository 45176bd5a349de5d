"""Formulas as papers print them, forward and backward, beside the same text under jax.jit (Linux).

    python benchmarks/formulas.py [NAME...] [--set textbook]

One thread, a million float32 values of deviation 3. Each formula runs in a net, and through opreg.jax. The last column
is the net's time at deviation 60 over that at deviation 1. A star marks rows where XLA calls a scalar library; they
are left out of the means over XLA.
"""

from __future__ import annotations

import argparse
import ast
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from timing import in_turns, settle, summary

DATA = Path(__file__).parents[1] / "tests/data"
FORMULAS = json.loads((DATA / "textbook_activations.json").read_text())
_SCALAR_IN_XLA = re.compile(r"\b(sin|cos|tan|atan)\(|\*\*\s*[(a-z]")


class _Choices(ast.NodeTransformer):
    def visit_IfExp(self, tree: ast.IfExp) -> ast.AST:
        self.generic_visit(tree)
        return ast.Call(ast.Name("where", ast.Load()), [tree.test, tree.body, tree.orelse], [])


def as_function(entry: dict[str, Any], names: dict[str, Any]) -> Any:
    """The text as a Python function on a library's arrays."""
    return eval(
        f"lambda X: {ast.unparse(_Choices().visit(ast.parse(entry['formula'])))}", names | entry.get("args", {})
    )


def in_a_net(name: str, x: Any, dy: Any) -> Any:
    from opreg import core, workspace

    workspace.blobs[f"{name}_x"], workspace.blobs["dy"], net = x, dy, core.Net(name)
    slope = net.AddGradientOperators({net.Timed(f"{name}_x", f"{name}_y"): "dy"}, exact=True)[f"{name}_x"]
    workspace.CreateNet(net, keep=[f"{name}_y", slope])
    return lambda: workspace.RunNet(net)


def under_jit(function: Any, x: Any, dy: Any) -> Any:
    import jax
    import jax.numpy as jnp

    def both(x: Any, dy: Any, last: Any) -> Any:
        y, pull_back = jax.vjp(function, x)
        return y, *pull_back(dy)

    # The last results are donated, so that it writes into memory that exists already, as a net does.
    compiled, state = jax.jit(both, donate_argnums=2, keep_unused=True), [(jnp.array(x), jnp.array(x))]
    x, dy = jnp.array(x), jnp.array(dy)
    return lambda: state.append(jax.block_until_ready(compiled(x, dy, state.pop())))


def measure(entry: dict[str, Any], x: Any, dy: Any) -> list[float]:
    """A net, opreg.jax and XLA alone; then a net on narrow and on wide inputs."""
    import jax
    import jax.numpy as jnp

    import opreg.jax

    opreg.workspace.ResetWorkspace()
    opreg.define("Timed", entry["formula"], **entry.get("args", {}))
    own_names = {"sigmoid": jax.nn.sigmoid, "erf": jax.scipy.special.erf, "max": jnp.maximum, "min": jnp.minimum}
    functions = opreg.jax.function("Timed"), as_function(entry, vars(jnp) | own_names)
    usual = in_turns(in_a_net("usual", 3 * x, dy), *(under_jit(each, 3 * x, dy) for each in functions))
    return usual + in_turns(in_a_net("narrow", x, dy), in_a_net("wide", 60 * x, dy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--set", choices=["published", "textbook"], default="published")
    options = parser.parse_args()
    settle()
    import jax

    import opreg

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    opreg.set_num_threads(1)
    x, dy = np.random.default_rng(0).standard_normal((2, 1 << 20), np.float32)
    groups: dict[str, dict[str, float]] = {"Net over XLA": {}, "opreg.jax over XLA": {}, "Wide over narrow": {}}
    print(f"| Formula | Net, microseconds | opreg.jax | XLA | {' | '.join(groups)} |\n|---{'|--:' * 6}|")
    for entry in json.loads((DATA / f"{options.set}_activations.json").read_text()):
        if options.names and entry["name"] not in options.names:
            continue
        net, bridged, xla, narrow, wide = measure(entry, x, dy)
        ratios, is_scalar = (net / xla, bridged / xla, wide / narrow), bool(_SCALAR_IN_XLA.search(entry["formula"]))
        for group, ratio in list(zip(groups.values(), ratios))[2 * is_scalar :]:
            group[entry["name"]] = ratio
        cells = [*(f"{each * 1e6:,.0f}" for each in (net, bridged, xla)), *(f"{each:.2f}" for each in ratios)]
        print(f"| {entry['name']}{'*' * is_scalar} | {' | '.join(cells)} |", flush=True)
    print("", *(summary(title, ratios) for title, ratios in groups.items() if ratios), sep="\n")


if __name__ == "__main__":
    main()
