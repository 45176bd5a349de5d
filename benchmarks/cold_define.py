"""From a formula to its first forward and backward result in a new process, with every kernel cache empty.

python benchmarks/cold_define.py. Exits with 1 if opreg takes a tenth or more of torch.compile's time.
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

TARGET_RATIO = 0.1

OPREG = """
import opreg
import numpy as np
from opreg import core, workspace
imported = time.perf_counter()
opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
workspace.FeedBlob("x", np.full(4096, 0.5, np.float32))
net = core.Net("snake")
grads = net.AddGradientOperators([net.Snake("x", "y")])
workspace.RunNetOnce(net)
y, dx = workspace.FetchBlobs(["y", grads["x"]])
"""
TORCH = """
import torch
imported = time.perf_counter()
snake = torch.compile(lambda x, a=1.0: x + torch.sin(a * x)**2 / a, fullgraph=True)
x = torch.full((4096,), 0.5, requires_grad=True)
y = snake(x)
(dx,) = torch.autograd.grad(y, x, torch.ones_like(y))
"""
PROGRAM = """
import json, time
start = time.perf_counter()
{}
end = time.perf_counter()
print(json.dumps([end - start, imported - start, y[-1].item(), dx[-1].item()]))
"""


def cold_run(body):
    """Seconds in all, and of those, seconds for the imports."""
    with tempfile.TemporaryDirectory() as folder:
        # PyTorch keeps its precompiled header under TMPDIR, whatever its cache folder is.
        caches = dict.fromkeys(("OPREG_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        command = [sys.executable, "-c", PROGRAM.format(body)]
        done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, text=True, check=True)
    total, imports, y, dx = json.loads(done.stdout.splitlines()[-1])
    if not (
        math.isclose(y, 0.5 + math.sin(0.5) ** 2, rel_tol=1e-5) and math.isclose(dx, 1 + math.sin(1), rel_tol=1e-5)
    ):
        raise SystemExit(f"wrong results: y = {y}, dx = {dx}")
    return total, imports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = [(cold_run(OPREG), cold_run(TORCH)) for _ in range(parser.parse_args().rounds)]
    ours, theirs = ([statistics.median(column) for column in zip(*runs)] for runs in zip(*rounds))
    print("| | To the first result | Of which imports |\n|---|---:|---:|")
    for name, (total, imports) in (("opreg.define", ours), ("torch.compile", theirs)):
        print(f"| {name} | {total:.2f} s | {imports:.2f} s |")
    print(f"\nRatio {ours[0] / theirs[0]:.3f}; medians of {len(rounds)} process(es) each")
    return int(ours[0] / theirs[0] >= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
