"""Start-up, long nets and memory. Each figure comes from new processes with an empty kernel cache.

python benchmarks/scale.py
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

FIRST_RESULT = {
    "opreg": """
import numpy as np
from opreg import core, workspace
workspace.FeedBlob("x", np.ones(64, "f"))
workspace.RunOperatorOnce(core.CreateOperator("LeakyRelu", "x", "y"))
workspace.FetchBlob("y")
""",
    "torch": "import torch; torch.nn.functional.leaky_relu(torch.ones(64))",
}
LONG_NET = """
import random, sys, time
import numpy as np
from opreg import core, workspace
kinds, start = sys.argv[2:], time.perf_counter()
random.seed(0)
net, blob = core.Net("long"), "x"
for index in range(int(sys.argv[1])):
    blob = getattr(net, random.choice(kinds))(blob, f"h{index}")
net.AddGradientOperators([blob])
workspace.FeedBlob("x", np.ones(64, "f"))
workspace.CreateNet(net)
workspace.RunNet(net)
print(time.perf_counter() - start)
"""
KEPT_CHAIN = """
import tracemalloc
import numpy as np
from opreg import core, workspace
x, net, blob = np.ones(1 << 25, "f"), core.Net("kept"), "x"
for index in range(50):
    blob = getattr(net, ("LeakyRelu", "Relu6", "HardSigmoid", "Sigmoid")[index % 4])(blob)
tracemalloc.start()
workspace.FeedBlob("x", x)
workspace.CreateNet(net, keep=[blob])
workspace.RunNet(net)
print(tracemalloc.get_traced_memory()[1] / x.nbytes)
"""
VARIED = ("LeakyRelu", "Relu6", "HardSigmoid", "Sigmoid", "Tanh", "Elu", "Swish", "Gelu")


def run(script: str, *args: object, **variables: str) -> str:
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"OPREG_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"} | variables
        command = [sys.executable, "-c", script, *map(str, args)]
        return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds_to_result(script: str) -> float:
    """From before the process starts until it has the result. Its exit does not count."""
    start = time.time()
    return float(run(script + "\nimport time; print(time.time())")) - start


def main() -> None:
    turns = [{name: seconds_to_result(script) for name, script in FIRST_RESULT.items()} for _ in range(7)]
    ours, theirs = (median(turn[name] for turn in turns) for name in FIRST_RESULT)
    print(f"First LeakyRelu result: {ours:.3f} s; torch {theirs:.3f} s; ratio {ours / theirs:.2f} (target 0.33)")
    lengths = [[float(run(LONG_NET, length, "LeakyRelu")) for length in (1000, 10_000)] for _ in range(3)]
    short, long = map(median, zip(*lengths))
    print(f"Build, differentiate, plan and run 10,000 LeakyRelu: {long:.2f} s (target 3)")
    print(f"  1,000: {short:.2f} s; ratio {long / short:.1f} (target 12)")
    modes = {mode: float(run(LONG_NET, 1000, *VARIED, OPREG_FUSION=mode)) for mode in ("auto", "never")}
    print(f"1,000 varied operators, likewise: {modes['auto']:.2f} s; with fusion off {modes['never']:.2f} s")
    print(f"Peak memory of a kept chain of 50 on 128 MB: {float(run(KEPT_CHAIN)):.2f} times the input (target 2.2)")


if __name__ == "__main__":
    main()
