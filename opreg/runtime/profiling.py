"""Timing a net, whole and step by step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from statistics import median
from time import perf_counter

from opreg.backends import backend_for
from opreg.base import dtypes
from opreg.errors import OpregError
from opreg.ir.contraction import Contraction
from opreg.ir.steps import Step
from opreg.planner.plan import Plan
from opreg.runtime.runner import NetRunner


@dataclass(frozen=True)
class StepTime:
    kind: str
    ops: tuple[int, ...]
    bytes: int = 0
    flops: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Times are medians. A step that is timed alone pays for a call of its own, so the steps add up to more."""

    name: str | None
    op_types: list[str]
    seconds: float
    steps: list[StepTime]

    def by_operator(self) -> list[float]:
        shares = [0.0] * len(self.op_types)
        for step in self.steps:
            for index in step.ops:
                shares[index] += step.seconds / len(step.ops)
        return shares

    def by_type(self) -> dict[str, float]:
        """Seconds, the most first. A step with a product counts for the product's operator alone."""
        totals = dict.fromkeys(self.op_types, 0.0)
        for step in self.steps:
            ops = step.ops[:1] if step.kind == Contraction.kind else step.ops
            for index in ops:
                totals[self.op_types[index]] += step.seconds / len(ops)
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def __str__(self) -> str:
        lines = [f"net {self.name!r}: {len(self.op_types)} operators, {self.seconds * 1e3:.4f} ms a run"]
        if self.steps:
            total = sum(step.seconds for step in self.steps)
            lines.append(f"{'step':>5} {'kind':<7} {'ms':>9} {'share':>6} {'GB/s':>7} {'GFLOP/s':>8}  operators")
            for number, step in enumerate(self.steps):
                ops = " + ".join(f"{self.op_types[index]}#{index}" for index in step.ops)
                rates = f"{step.bytes / step.seconds / 1e9:7.1f} {step.flops / step.seconds / 1e9:8.1f}"
                lines.append(
                    f"{number:5} {step.kind:<7} {step.seconds * 1e3:9.4f} {step.seconds / total:6.1%} {rates}  {ops}"
                )
            width, counts = max(map(len, ["type", *self.op_types])), Counter(self.op_types)
            lines += ["", f"{'type':<{width}} {'count':>6} {'ms':>9} {'share':>6}"]
            for name, seconds in self.by_type().items():
                lines.append(f"{name:<{width}} {counts[name]:6} {seconds * 1e3:9.4f} {seconds / total:6.1%}")
        return "\n".join(lines)


def profile_net(net: NetRunner, warmup_runs: int, main_runs: int, by_step: bool) -> Profile:
    """Runs the net `warmup_runs + main_runs` times, and with `by_step` another `main_runs`."""
    if not all(isinstance(runs, Integral) for runs in (warmup_runs, main_runs)) or warmup_runs < 0 or main_runs < 1:
        raise OpregError(
            f"expected 0 or more warm-up runs and 1 or more main runs, found {warmup_runs} and {main_runs}"
        )
    devices = [backend_for(device) for device in {op.signature.device for op in net.ops}]

    def timed(call: Callable[[], object]) -> float:
        start = perf_counter()
        call()
        for device in devices:
            device.synchronize()
        return max(perf_counter() - start, 1e-9)

    with net.store.lock:
        seconds = [timed(net.shortcut or net.run) for _ in range(warmup_runs + main_runs)][warmup_runs:]
        samples: dict[tuple[int, StepTime], list[float]] = {}
        calls: dict[object, list[Callable[[], object]]] = {}
        for _ in range(main_runs if by_step else 0):
            for number, (step, call) in enumerate(_steps(net, calls)):
                samples.setdefault((number, step), []).append(timed(call))
    steps = [replace(step, seconds=median(times)) for (_, step), times in samples.items()]
    return Profile(net.ops.name, [op.signature.schema.name for op in net.ops], median(seconds), steps)


def _steps(
    net: NetRunner, calls: dict[object, list[Callable[[], object]]]
) -> Iterator[tuple[StepTime, Callable[[], object]]]:
    """One run, as calls that the consumer makes in order. `calls` keeps the bound steps from run to run."""
    start = 0

    def run_part() -> None:
        nonlocal start
        start = net.run_part(start)

    while start < len(net.ops):
        binding = None if start in net.direct else net.segment(start).current_binding()
        if binding is None:  # Where a plan's inputs are new arrays each time, binding is part of its cost.
            yield StepTime("python" if start in net.direct else "replan", (start,)), run_part
            continue
        plan = binding.plan
        if binding not in calls:
            calls[binding] = [plan.binder([step])(binding.arrays) for step in plan.steps]
        for step, call in zip(plan.steps, calls[binding]):
            kind = "fused" if len(step.ops) > 1 and step.launch else step.work.kind
            yield StepTime(kind, step.ops, _traffic(plan, step), step.work.flops), call
        start = plan.program.stop


def _traffic(plan: Plan, step: Step) -> int:
    specs = [plan.program.buffers[buffer] for buffer in (*step.reads, *step.writes)]
    return sum(min(step.work.extent(i), spec.size) * dtypes.ITEMSIZE[spec.dtype] for i, spec in enumerate(specs))
