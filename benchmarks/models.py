"""Whole ONNX models at batch 1: opreg beside onnxruntime and OpenVINO (Linux).

    python benchmarks/models.py FOLDER [--threads 1 2] [--only resnet llama] [--limits]

FOLDER holds image models that take `pixel_values`, or text models that take `input_ids`. The contenders take turns as
in speed.py. With --limits it measures instead, on one thread and in new processes: the error, loading, a new sequence
length, and memory. Install OpenVINO with `pip install --no-deps openvino`, which leaves out its telemetry.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import multiprocessing
import os
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from speed import Worker, ratio, take_turns
from workloads import TOKENS, model_inputs

CONTENDERS = {"opreg": "opreg_model", "onnxruntime": "onnxruntime_model", "OpenVINO": "openvino_model"}
MEAN_TARGET, WORST_TARGET, TWO_THREAD_ALLOWANCE = 0.95, 1.15, 1.1
TOLERANCE = 2e-4  # of the largest output


def speed_table(paths: list[Path], threads: int, turns: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    workers = {name: Worker(module, threads) for name, module in CONTENDERS.items()}
    print(f"\n{threads} thread(s), ms\n\n| Model | {' | '.join(workers)} | opreg / best peer |\n|---{'|--:' * 4}|")
    ratios = []
    try:
        for path in paths:
            answers = {name: worker.ask(path) for name, worker in workers.items()}
            ours, theirs = answers["opreg"][1], answers["onnxruntime"][1]
            np.testing.assert_allclose(ours, theirs, 0, TOLERANCE * np.abs(theirs).max())
            times = take_turns({name: workers[name] for name in workers if answers[name][0]}, turns)
            ratios.append(ratio(times))
            cells = [f"{times[name] * 1e3:.1f}" if name in times else "refuses" for name in workers]
            print(f"| {path.stem} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    finally:
        for worker in workers.values():
            worker.close()
    allowance = TWO_THREAD_ALLOWANCE if threads > 1 else 1
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, target {MEAN_TARGET * allowance:.3g}; ", end="")
    print(f"worst {max(ratios):.2f}, target {WORST_TARGET * allowance:.3g}")


def _seconds(call: Callable[..., object], *args: Any) -> float:
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def _load(module: str, path: Path) -> tuple[float, Any]:
    """Seconds from the file to the first result, without imports; and that result."""
    contender = importlib.import_module(f"contenders.with_{module}")
    contender.setup(1)
    start = time.perf_counter()
    result = contender.prepare(path)[1]()
    return time.perf_counter() - start, result


def _new_lengths_and_memory(path: Path) -> tuple[str, float]:
    """A new length's time in steady runs with the kernels that it loads, and the bytes that the model holds."""
    from opreg.backends.cpu import jit
    from opreg.onnx import backend

    names = _input_names(path)
    tracemalloc.start()
    model = backend.prepare(path)
    model.run(model_inputs(names))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    if "input_ids" not in names:
        return "", held
    before, costs = next(jit._library_numbers), []
    for length in (TOKENS - 1, TOKENS + 1, TOKENS - 7, TOKENS + 32, 20):
        first, *later = (_seconds(model.run, model_inputs(names, length)) for _ in range(4))
        costs.append(first / median(later))
    compiled = next(jit._library_numbers) - before - 1
    return f"{median(costs[:-1]):.1f} runs; {costs[-1]:.1f} at 20 tokens; {compiled} kernels", held


def _input_names(path: Path) -> list[str]:
    import onnx

    return [each.name for each in onnx.load(path).graph.input]


def limits_table(paths: list[Path]) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"

    def afresh(function: Callable[..., Any], *args: Any) -> Any:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(function, args)

    print(
        "| Model | Error | Load, s | onnxruntime's | New length | Memory, MB | Limit |\n|---|--:|--:|--:|---|--:|--:|"
    )
    for path in paths:
        lengths, held = afresh(_new_lengths_and_memory, path)  # which also warms the kernel cache
        loads = [[afresh(_load, CONTENDERS[name], path) for name in ("opreg", "onnxruntime")] for _ in range(3)]
        ours, theirs = (median(seconds for seconds, _ in each) for each in zip(*loads))
        found, expected = (result for _, result in loads[0])
        error, limit = np.abs(found - expected).max() / np.abs(expected).max(), 2 * path.stat().st_size / 1e6 + 50
        cells = f"{error:.0e} | {ours:.2f} | {theirs:.2f} | {lengths} | {held / 1e6:.0f} | {limit:.0f}"
        print(f"| {path.stem} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", default=[""], help="models whose name holds one of these words")
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--limits", action="store_true")
    options = parser.parse_args()
    paths = [path for path in sorted(options.folder.glob("*.onnx")) if any(word in path.stem for word in options.only)]
    if not paths:
        parser.error(f"there is no such model in {options.folder}")
    if options.limits:
        return limits_table(paths)
    for threads in options.threads:
        speed_table(paths, threads, options.turns)


if __name__ == "__main__":
    main()
