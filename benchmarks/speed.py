"""opreg beside torch, torch.compile, onnxruntime and XLA (Linux).

    python benchmarks/speed.py [--threads 1 2] [--only Tanh Chain] [--chart docs/images/speed.png]

Each contender has a process of its own, pinned to the same CPUs and stopped while another is timed. They take turns,
and each one's median turn counts. Their results are compared before anything is timed.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from workloads import ROWS, TARGETS, Row

CONTENDERS = {
    "opreg": "opreg",
    "torch": "torch",
    "torch.compile": "compile",
    "onnxruntime": "onnxruntime",
    "XLA": "jax",
    "copy": "copy",
}
TURN_SECONDS, WARM_UP_SECONDS = 0.04, 0.3
Times = dict[str, float]


def _repeat(call: Any, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _serve(module: str, threads: int, pipe: Connection) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    contender = importlib.import_module(f"contenders.with_{module}")
    contender.setup(threads)
    while row := pipe.recv():
        call, fetch = contender.prepare(row) or (None, None)
        if call:
            call()
        pipe.send((bool(call), fetch and np.ravel(fetch())[:4096].astype("d")))
        count = 1
        while call and pipe.recv():
            deadline = time.perf_counter() + (WARM_UP_SECONDS if count == 1 else 0)
            while (seconds := _repeat(call, count // 4 + 1)) and time.perf_counter() < deadline:
                count = max(int(TURN_SECONDS / seconds), 2)
            pipe.send(_repeat(call, count))


class Worker:
    def __init__(self, module: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(module, threads, theirs))
        self._process.start()
        theirs.close()

    def ask(self, message: Any, *, answered: bool = True) -> Any:
        os.kill(self._process.pid or 0, signal.SIGCONT)
        self._pipe.send(message)
        if not answered:
            return None
        answer = self._pipe.recv()
        os.kill(self._process.pid or 0, signal.SIGSTOP)  # Idle thread pools spin, and would slow the next one down.
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def measure(row: Row, workers: dict[str, Worker], turns: int) -> Times:
    answers = {name: worker.ask(row) for name, worker in workers.items()}
    able = [name for name, (can_run, _) in answers.items() if can_run]
    tolerance = 5e-3 if row.dtype == "float16" else 2e-5
    for name in able:
        if answers[name][1] is not None:
            np.testing.assert_allclose(answers[name][1], answers["opreg"][1], tolerance, tolerance, err_msg=name)
    return take_turns({name: workers[name] for name in able}, turns)


def take_turns(workers: dict[str, Worker], turns: int) -> Times:
    """Of the row that each has prepared."""
    samples = [{name: worker.ask(True) for name, worker in workers.items()} for _ in range(turns)]
    for worker in workers.values():
        worker.ask(False, answered=False)
    return {name: median(sample[name] for sample in samples) for name in workers}


def ratio(times: Times) -> float:
    return times["opreg"] / min(seconds for name, seconds in times.items() if name not in ("opreg", "copy"))


def _cell(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def run_table(rows: list[Row], names: list[str], threads: int, turns: int) -> dict[Row, Times]:
    os.environ |= {"OMP_NUM_THREADS": str(threads), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    workers = {name: Worker(CONTENDERS[name], threads) for name in names}
    print(f"\n{threads} thread(s), microseconds\n\n| Work | {' | '.join(names)} | opreg / best peer |")
    print("|---" + "|--:" * (len(names) + 1) + "|")
    results = {}
    try:
        for row in rows:
            times = results[row] = measure(row, workers, turns)
            print(f"| {row.name} | {' | '.join(_cell(times.get(n)) for n in names)} | {ratio(times):.2f} |", flush=True)
    finally:
        for worker in workers.values():
            worker.close()
    print("\n| Group | Geometric mean | Target | Worst row | Target | Met |\n|---|--:|--:|--:|--:|---|")
    for group, (*limits, allowance) in TARGETS.items():
        if ratios := [ratio(times) for row, times in results.items() if row.group == group]:
            mean_limit, worst_limit = (limit * (allowance if threads > 1 else 1) for limit in limits)
            mean, worst = geometric_mean(ratios), max(ratios)
            met = "yes" if mean <= mean_limit and worst <= worst_limit else "no"
            print(f"| {group} | {mean:.2f} | {mean_limit:.3g} | {worst:.2f} | {worst_limit:.3g} | {met} |")
    return results


def draw_chart(tables: dict[int, dict[Row, Times]], path: str) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in next(iter(tables.values())) if row.group in TARGETS and row.kind != "layer"]
    figure = Figure(figsize=(7.5, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(tables)
    for index, (threads, results) in enumerate(tables.items()):
        places = np.arange(len(rows)) + (index + 0.5) * height - 0.4
        label, colour = f"{threads} thread{'s' * (threads > 1)}", ("#1f5fa8", "#8fb8e0")[index % 2]
        axes.barh(places, [ratio(results[row]) for row in rows], height, label=label, color=colour)
    axes.axvline(1, color="#333333", linewidth=1)
    axes.set(yticks=range(len(rows)), yticklabels=[row.name for row in rows], ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("opreg's time over the best peer's (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", default=[""], help="rows whose name or group holds one of these words")
    parser.add_argument("--peers", nargs="+", choices=list(CONTENDERS)[1:], default=list(CONTENDERS)[1:])
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--chart", help="where to save a chart of the ratios")
    options = parser.parse_args()
    rows = [row for row in ROWS if any(word in f"{row.group} {row.name}" for word in options.only)]
    tables = {count: run_table(rows, ["opreg", *options.peers], count, options.turns) for count in options.threads}
    if options.chart:
        draw_chart(tables, options.chart)


if __name__ == "__main__":
    main()
