"""Running a `PlanDef` in a workspace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count

import numpy as np

from opreg.errors import OpregError, suggest
from opreg.planner.operations import Operations, Origins
from opreg.proto.caffe2_pb2 import ExecutionStep, NetDef, PlanDef
from opreg.runtime.runner import NetRunner
from opreg.runtime.space import Workspace

MAX_DEPTH = 64
_UNSUPPORTED = ("concurrent_substeps", "report_net", "run_every_ms", "create_workspace", "criteria_network")


def run_plan(space: Workspace, plan: PlanDef, origins: Mapping[str, Origins]) -> None:
    """All steps and operators are checked before any runs. A net is created when it is first reached."""
    running = _Running(space, plan, origins)
    for run in [running.prepared(step, 1) for step in plan.execution_step]:
        run()


class _Running:
    def __init__(self, space: Workspace, plan: PlanDef, origins: Mapping[str, Origins]) -> None:
        self._space, self._name, self._origins = space, plan.name, origins
        self._nets: dict[str, NetDef] = {}
        self._runners: dict[str, NetRunner] = {}
        for net in plan.network:
            if self._nets.setdefault(net.name, net) is not net:
                raise OpregError(f"plan {plan.name!r} has two nets named {net.name!r}")
            Operations.of(net, origins.get(net.name))
        self._written = {name for net in plan.network for op in net.op for name in op.output}

    def _problem(self, step: ExecutionStep, depth: int) -> str:
        stop = step.should_stop_blob
        for name in step.network:
            if name not in self._nets:
                return f"the plan has no net {name!r}.{suggest(name, self._nets)}"
        for field in _UNSUPPORTED:
            if getattr(step, field):
                return f"{field} is not supported: steps run one after another, in one workspace"
        if stop and stop not in self._written and not self._space.has(stop):
            return f"its should_stop_blob {stop!r} does not exist, and no net writes it.{suggest(stop, self._written)}"
        problems = {
            f"steps are nested too deeply; the limit is {MAX_DEPTH} levels": depth > MAX_DEPTH,
            "num_concurrent_instances is not supported": step.num_concurrent_instances > 1,
            "it has both nets and substeps": step.network and step.substep,
            "it has both num_iter and should_stop_blob": stop and step.HasField("num_iter"),
            "only_once needs a should_stop_blob": step.only_once and not stop,
            f"num_iter must be 0 or more, found {step.num_iter}": step.num_iter < 0,
        }
        return next((problem for problem, holds in problems.items() if holds), "")

    def prepared(self, step: ExecutionStep, depth: int) -> Callable[[], None]:
        place, stop = f"plan {self._name!r}, step {step.name!r}", step.should_stop_blob
        if problem := self._problem(step, depth):
            raise OpregError(f"{place}: {problem}")
        parts = [self.prepared(substep, depth + 1) for substep in step.substep]
        parts += [partial(self._run_net, name) for name in step.network]
        rounds = step.num_iter if step.HasField("num_iter") else 1

        def run() -> None:
            for _ in () if not parts else count() if stop and not step.only_once else range(rounds):
                for part in parts:
                    part()
                    if stop and self._is_true(stop, place):
                        return

        return run

    def _run_net(self, name: str) -> None:
        with self._space.lock:
            if name not in self._runners:
                self._runners[name] = self._space.create_net(self._nets[name], self._origins.get(name), overwrite=True)
            runner = self._runners[name]
            (runner.shortcut or runner.run)()

    def _is_true(self, name: str, place: str) -> bool:
        if not self._space.has(name) or self._space.blobs[name].value is None:
            return False
        value = np.asarray(self._space.fetch(name))
        if value.dtype != bool or value.size != 1:
            raise OpregError(f"{place}: {name!r} must be one bool, found {value.dtype} of shape {value.shape}")
        return bool(value.item())
