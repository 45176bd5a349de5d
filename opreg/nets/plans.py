"""Building plans: nets in order, repeated a number of times or until a blob says stop."""

from __future__ import annotations

from collections.abc import Iterable

from google.protobuf.message import DecodeError

from opreg.errors import OpregError
from opreg.nets.net import Net
from opreg.nets.references import Name as BlobName
from opreg.nets.references import as_list, blob_name
from opreg.planner.operations import Origins
from opreg.proto import caffe2_pb2
from opreg.proto.strings import checked_name, damaged_field


class ExecutionStep:
    """Nets, or else other steps. A step or plan that takes it in keeps it as it is then."""

    def __init__(self, name: str | None, nets: Net | Iterable[Net] | None = None, num_iter: int | None = None) -> None:
        self._step = caffe2_pb2.ExecutionStep(name=checked_name(blob_name(name or "step")))
        self._nets: dict[str, Net] = {}
        self._substeps: list[ExecutionStep] = []
        self._is_taken = False
        for net in as_list(nets):
            self.AddNet(net)
        if num_iter is not None:
            self.SetIter(num_iter)

    def Name(self) -> str:
        return self._step.name

    __str__ = Name

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._step

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Substeps(self) -> list[ExecutionStep]:
        return list(self._substeps)

    def _changing(self) -> caffe2_pb2.ExecutionStep:
        if self._is_taken:
            raise OpregError(f"step {self.Name()!r} is part of a plan or step already, which would not see the change")
        return self._step

    def SetIter(self, num_iter: int) -> None:
        try:
            self._changing().num_iter = num_iter
        except (TypeError, ValueError):
            raise OpregError(f"step {self.Name()!r}: num_iter must be a whole number, found {num_iter!r}") from None

    def SetShouldStopBlob(self, should_stop_blob: BlobName) -> None:
        """Repeat until this blob, one bool, is true after one of the nets or substeps."""
        self._changing().should_stop_blob = checked_name(blob_name(should_stop_blob))

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._changing().only_once = bool(only_once)

    def AddNet(self, net: Net) -> ExecutionStep:
        _gather(self._nets, [net])
        self._changing().network.append(net.Name())
        return self

    def AddSubstep(self, substep: ExecutionStep) -> ExecutionStep:
        self._changing().substep.append(_taken(substep, self._nets))
        self._substeps.append(substep)
        return self


def _gather(known: dict[str, Net], nets: Iterable[Net]) -> None:
    for net in nets:
        if not isinstance(net, Net):
            raise OpregError(f"expected a core.Net, found {type(net).__name__}")
        if known.setdefault(net.Name(), net) is not net:
            raise OpregError(f"two different nets are named {net.Name()!r}")


def _taken(step: ExecutionStep, nets: dict[str, Net]) -> caffe2_pb2.ExecutionStep:
    if not isinstance(step, ExecutionStep):
        raise OpregError(f"expected a core.ExecutionStep, found {type(step).__name__}")
    _gather(nets, step.Nets())
    step._is_taken = True
    return step.Proto()


def execution_step(
    default_name: str | None,
    steps_or_nets: Net | ExecutionStep | Iterable[Net | ExecutionStep],
    num_iter: int | None = None,
    *,
    should_stop_blob: BlobName | None = None,
    only_once: bool | None = None,
) -> ExecutionStep:
    """A step of nets, of steps, or of both."""
    step, parts = ExecutionStep(default_name, num_iter=num_iter), as_list(steps_or_nets)
    if should_stop_blob is not None:
        step.SetShouldStopBlob(should_stop_blob)
    if only_once is not None:
        step.SetOnlyOnce(only_once)
    has_steps = any(isinstance(part, ExecutionStep) for part in parts)
    for part in parts:
        if has_steps:
            step.AddSubstep(part if isinstance(part, ExecutionStep) else execution_step(str(part), part))
        else:
            step.AddNet(part)
    return step


class Plan:
    """Steps that `workspace.RunPlan` runs in order. It holds each net as that was when its step was added."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        if not isinstance(name_or_step, str | ExecutionStep):
            raise OpregError(f"a Plan is made from a name or an ExecutionStep, found {type(name_or_step).__name__}")
        self._plan = caffe2_pb2.PlanDef(name=checked_name(str(name_or_step)))
        self._nets: dict[str, Net] = {}
        self._origins: dict[str, Origins] = {}
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self._plan.name

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Steps(self) -> list[ExecutionStep]:
        return list(self._steps)

    def AddNets(self, nets: Iterable[Net]) -> None:
        _gather(self._nets, nets)
        for name, net in self._nets.items():
            if name not in self._origins:
                self._plan.network.append(net.Proto())
                self._origins[name] = dict(net._origins)

    def AddStep(self, step: ExecutionStep) -> None:
        self._plan.execution_step.append(_taken(step, self._nets))
        self._steps.append(step)
        self.AddNets(step.Nets())


PlanLike = Plan | ExecutionStep | caffe2_pb2.PlanDef | bytes


def plan_of(plan: PlanLike) -> tuple[caffe2_pb2.PlanDef, dict[str, Origins]]:
    """The definition, and for each net the lines that built its operators where those are known."""
    if isinstance(plan, Plan | ExecutionStep):
        built = plan if isinstance(plan, Plan) else Plan(plan)
        return built.Proto(), built._origins
    if not isinstance(plan, bytes | caffe2_pb2.PlanDef):
        raise OpregError(f"expected a Plan, an ExecutionStep, a PlanDef or its bytes, found {type(plan).__name__}")
    try:
        definition = caffe2_pb2.PlanDef.FromString(plan) if isinstance(plan, bytes) else plan
    except (DecodeError, UnicodeDecodeError):
        raise OpregError("the bytes given are not a PlanDef, or are cut off") from None
    if field := damaged_field(definition):
        raise OpregError(f"the PlanDef is damaged: {field} is not UTF-8 text")
    return definition, {}
