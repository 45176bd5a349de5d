"""From a formula to its first forward and backward result in a new process, with every kernel cache empty.

python benchmarks/cold_define.py. Exits with 1 if the slowest formula takes a tenth of torch.compile's time or more.
torch.compile needs a C++ compiler.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile

from formulas import FORMULAS

TARGET_RATIO = 0.1

OPREG = """
import opreg
import numpy as np
from opreg import core, workspace
imported = time.perf_counter()
opreg.define("Typed", FORMULA, **ARGS)
workspace.FeedBlob("x", np.full(4096, 0.5, np.float32))
net = core.Net("typed")
grads = net.AddGradientOperators([net.Typed("x", "y")])
workspace.RunNetOnce(net)
y, dx = workspace.FetchBlobs(["y", grads["x"]])
"""
TORCH = """
import torch
imported = time.perf_counter()
typed = torch.compile(eval("lambda X: " + FORMULA, vars(torch) | {"sqrt": lambda x: x**0.5} | ARGS), fullgraph=True)
x = torch.full((4096,), 0.5, requires_grad=True)
y = typed(x)
(dx,) = torch.autograd.grad(y, x, torch.ones_like(y))
"""
PROGRAM = """
import json, time
FORMULA, ARGS = {formula!r}, {args!r}
start = time.perf_counter()
{body}
end = time.perf_counter()
print(json.dumps([end - start, imported - start, y[-1].item(), dx[-1].item()]))
"""


def cold_run(body, entry):
    """Seconds in all and for the imports, then a value and a slope."""
    with tempfile.TemporaryDirectory() as folder:
        # PyTorch keeps its precompiled header under TMPDIR, whatever its cache folder is.
        caches = dict.fromkeys(("OPREG_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        command = [
            sys.executable,
            "-c",
            PROGRAM.format(body=body, formula=entry["formula"], args=entry.get("args", {})),
        ]
        done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    slowest = max(FORMULAS, key=lambda entry: min(cold_run(OPREG, entry)[0] for _ in range(2)))
    rounds = [(cold_run(OPREG, slowest), cold_run(TORCH, slowest)) for _ in range(parser.parse_args().rounds)]
    ours, theirs = ([statistics.median(column) for column in zip(*runs)] for runs in zip(*rounds))
    if not all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(ours[2:], theirs[2:])):
        raise SystemExit(f"the results differ: {ours[2:]} and {theirs[2:]}")
    print(f"The slowest to define is {slowest['name']}, {slowest['formula']}\n")
    print("| | To the first result | Of which imports |\n|---|---:|---:|")
    for name, (total, imports, _, _) in (("opreg.define", ours), ("torch.compile", theirs)):
        print(f"| {name} | {total:.2f} s | {imports:.2f} s |")
    print(f"\nRatio {ours[0] / theirs[0]:.3f}; medians of {len(rounds)} process(es) each")
    return int(ours[0] / theirs[0] >= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
