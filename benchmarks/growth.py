"""How time grows with the size of a job. A ratio near 1 is linear growth, and one near 10 is quadratic.

python benchmarks/growth.py
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opreg import core, workspace

FACTOR = 10


def fed(count: int) -> list[str]:
    names = [f"input_{index}" for index in range(count)]
    for index, name in enumerate(names):
        workspace.FeedBlob(name, np.array([index], np.float32))
    return names


def backward(op_type: str, count: int) -> None:
    net = core.Net("backward")
    net.AddGradientOperators([getattr(net, op_type)(fed(count), "result")])
    workspace.RunNetOnce(net)


def lookups(count: int) -> None:
    names = fed(count)

    def look_up_each(inputs: Any, outputs: Any, blobs_of: Any) -> None:
        outputs[0].feed(np.concatenate([blobs_of.blobs[name].data for name in names]))

    net = core.Net("lookups")
    net.Python(look_up_each, pass_workspace=True)(names[0], "result")
    workspace.RunNetOnce(net)


def readers(count: int) -> None:
    (shared,) = fed(1)
    for index in range(count):
        net = core.Net("reader")
        net.Relu(shared, f"result_{index}")
        workspace.CreateNet(net)
        workspace.RunNet(net)


JOBS: dict[str, tuple[Callable[[int], None], int]] = {
    **{
        f"Gradient of {name}, by inputs": (partial(backward, name), 100)
        for name in ("Sum", "Max", "Min", "WeightedSum")
    },
    "Look-ups in a Python operator, by blobs": (lookups, 500),
    "Nets that read one blob": (readers, 800),
}


def seconds(job: Callable[[int], None], count: int) -> float:
    workspace.ResetWorkspace()
    start = time.process_time()
    job(count)
    return time.process_time() - start


def main() -> None:
    print(f"| Job | Size | Seconds | At {FACTOR} times the size | Ratio for each item |\n|---|---|---|---|---|")
    for title, (job, count) in JOBS.items():
        seconds(job, count - 2)  # Compiles the kernels that every size shares.
        small, large = seconds(job, count), seconds(job, FACTOR * count)
        print(f"| {title} | {count} | {small:.3f} | {large:.3f} | {large / small / FACTOR:.1f} |", flush=True)


if __name__ == "__main__":
    main()
