"""ResNet-50 at batch 1 on one thread: opreg's Predictor beside onnxruntime (Linux).

    python benchmarks/resnet.py [--turns 15]

Both run the graph that the onnx package ships, with the same random weights. They take turns as in speed.py, and their
logits are compared before anything is timed. The exit status is 1 if opreg misses a target.
"""

from __future__ import annotations

import argparse
import os
from statistics import median

import numpy as np
from speed import Worker

MAX_TIME_RATIO = 2.0
SPARE_BYTES = 50e6  # A run's tensors may take this, beyond twice the weights.


def time_both(turns: int) -> dict[str, list[float]]:
    workers = {name: Worker(f"{name}_resnet", 1) for name in ("opreg", "onnxruntime")}
    try:
        ours, theirs = (worker.ask("ResNet-50")[1] for worker in workers.values())
        np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.abs(theirs).max())
        samples = [{name: worker.ask(True) for name, worker in workers.items()} for _ in range(turns)]
    finally:
        for worker in workers.values():
            worker.close()
    return {name: [sample[name] for sample in samples] for name in workers}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=15)
    turns = max(parser.parse_args().turns, 1)
    os.environ["OMP_NUM_THREADS"] = "1"
    times = time_both(turns)
    print("| ResNet-50, batch 1, one thread | Median, ms | Fastest | Slowest |\n|---|--:|--:|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {' | '.join(f'{pick(seconds) * 1e3:.1f}' for pick in (median, min, max))} |")
    ratio = median(times["opreg"]) / median(times["onnxruntime"])
    print(f"\nopreg takes {ratio:.2f} times as long as onnxruntime; the target is at most {MAX_TIME_RATIO}.")

    from contenders.with_opreg_resnet import traced_bytes

    weights, peak = traced_bytes()
    limit = 2 * weights + SPARE_BYTES
    print(
        f"A loaded Predictor peaks at {peak / 1e6:.0f} MB while it runs, of which {weights / 1e6:.0f} MB are weights; "
        f"the target is at most {limit / 1e6:.0f} MB."
    )
    return int(ratio > MAX_TIME_RATIO or peak > limit)


if __name__ == "__main__":
    raise SystemExit(main())
