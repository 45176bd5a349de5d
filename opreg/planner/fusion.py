"""Which launches become one kernel, and when that is worth compiling. Fusing changes no bit of any result."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Sequence

from opreg.backends import CPU
from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.ir.kernel import Access, Launch, Shape
from opreg.ir.steps import HostCall, Step
from opreg.ir.tensor import Spec
from opreg.planner.draft import Draft
from opreg.planner.merging import Wiring, common_shape, merged_step, needed_results, refine, wire

# Caps on a kernel, which keep compile time linear in the net's length.
_MAX_WEIGHT, _MAX_STEPS, _MAX_STREAMS = 200, 24, 12
_SHORT_LINE, _SMALL_SIZE = 16, 4096

# Estimates, in seconds, for weighing compile time against what a run saves.
_COMPILE_FIXED, _COMPILE_PER_WEIGHT, _COMPILE_PER_OPERAND = 8e-3, 4e-4, 3e-3
_GPU_COMPILE_FACTOR = 8
_PER_BYTE, _PER_LAUNCH = 1e-10, 2e-8
_GPU_PER_BYTE, _GPU_PER_LAUNCH = 2e-12, 8e-6

compiled_groups: LruCache[bool] = LruCache(512)


class Group:
    def __init__(self, step: Step, kept: set[int]) -> None:
        self.steps: list[Step] = []
        self.shape: Shape = ()
        self._kept = kept
        self._written: dict[int, tuple[Shape, Access] | None] = {}  # None: not readable within the kernel
        self._read: dict[int, tuple[Shape, Access]] = {}
        self._weight = self._streams = 0
        self.reducer: Step | None = None  # A group has at most one.
        work = step.launch
        self._first = work if work and work.size and not work.kernel.by_rows else None
        if work:
            self._add(step, work, work.shape)
        else:
            self.steps.append(step)

    def _add(self, step: Step, launch: Launch, shape: Shape) -> None:
        self.steps.append(step)
        self.shape = shape
        self._streams += self._new_streams(step)
        self._weight += launch.kernel.weight
        if launch.kernel.reduces:
            self.reducer = step
        self._read |= {buffer: (launch.shape, access) for buffer, access in zip(step.reads, launch.accesses)}
        for buffer, write, access in zip(step.writes, launch.kernel.writes, launch.accesses[len(step.reads) :]):
            self._written[buffer] = None if write.reduce or buffer in self._written else (launch.shape, access)

    def _new_streams(self, step: Step) -> int:
        fresh = [buffer for buffer in step.reads if buffer not in self._read and buffer not in self._written]
        return len(fresh) + len(self._kept.intersection(step.writes))

    def _disturbs(self, step: Step) -> bool:
        return any(buffer in self._written or buffer in self._read for buffer in step.writes)

    def join(self, step: Step) -> bool:
        launch, first = step.launch, self._first
        if first is None or launch is None or launch.size != first.size:
            return False
        kernel = launch.kernel
        if kernel.by_rows or (kernel.compute, step.device) != (first.kernel.compute, self.steps[0].device):
            return False
        too_big = self._weight + kernel.weight > _MAX_WEIGHT or self._streams + self._new_streams(step) > _MAX_STREAMS
        if too_big or len(self.steps) == _MAX_STEPS or self._disturbs(step):
            return False
        shape = self._shape_with(launch)
        if shape is None:
            return False
        related = not step.reads
        for buffer, access in zip(step.reads, launch.accesses):
            if buffer in self._written:
                source, related = self._written[buffer], True
                if source is None or refine(source[1], source[0], shape) != refine(access, launch.shape, shape):
                    return False
            elif (earlier := self._read.get(buffer)) and not related:
                # Unlike shapes are cut into one only to read the same elements once; else sizes would decide the code.
                is_same = refine(earlier[1], earlier[0], shape) == refine(access, launch.shape, shape)
                related = launch.shape == self.shape or (is_same and any(access.strides))
        if related:
            self._add(step, launch, shape)
        return related

    def _shape_with(self, launch: Launch) -> Shape | None:
        reduces = launch.kernel.reduces
        shape = self.shape if launch.shape == self.shape else common_shape(self.shape, launch.shape)
        # A reduction keeps its own shape, for that decides the order in which it adds.
        if shape is None or (reduces and (self.reducer or shape != launch.shape)):
            return None
        if self.reducer and shape != self.shape:
            return None
        wastes_lanes = shape[-1] < min(_SHORT_LINE, max(self.shape[-1], launch.shape[-1]))
        return None if wastes_lanes and launch.size > _SMALL_SIZE else shape

    def may_follow(self, step: Step) -> bool:
        """Whether a small step, such as the preparation of per-channel factors, can go ahead of this group."""
        if self._first is None or not (step.launch.size < self._first.size if step.launch else _is_bookkeeping(step)):
            return False
        return not self._disturbs(step) and not any(buffer in self._written for buffer in step.reads)


def _is_bookkeeping(step: Step) -> bool:
    """A call on a counter or a random key."""
    return step.work.kind == HostCall.kind and bool(step.writes) and max(step.work.reach) <= 2


def form_groups(draft: Draft) -> None:
    if len(draft.program.steps) > 1 and fusion_mode() != "never":
        set_groups(draft, [draft.program.steps])


def set_groups(draft: Draft, parts: Sequence[Sequence[Step]]) -> None:
    """No group reaches across two parts."""
    draft.groups = [group for steps in parts for group in _grouped(steps, draft.kept)]
    draft.program.steps = [step for group in draft.groups for step in group.steps]


def _grouped(steps: Sequence[Step], kept: set[int]) -> list[Group]:
    groups: list[Group] = []
    for step in steps:
        if groups and groups[-1].join(step):
            continue
        ahead = bool(groups) and groups[-1].may_follow(step)
        if not ahead or len(groups) < 2 or not groups[-2].join(step):
            groups.insert(len(groups) - ahead, Group(step, kept))
    return groups


def fusion_mode() -> str:
    mode = os.environ.get("OPREG_FUSION") or "auto"
    if mode not in ("auto", "always", "never"):
        raise OpregError(f"OPREG_FUSION is {mode!r}; expected 'auto', 'always' or 'never'")
    return mode


def fuse_groups(draft: Draft) -> None:
    """Fuse what pays within `runs` runs, and beyond that what compiles within `budget` seconds, best first."""
    if not draft.groups:
        return
    groups, buffers, kept, runs = draft.groups, draft.program.buffers, draft.kept, draft.runs
    budget = math.inf if fusion_mode() == "always" else draft.budget
    last_reader = {b: number for number, group in enumerate(groups) for step in group.steps for b in step.reads}
    wired: dict[int, tuple[Wiring, list[int], Hashable]] = {}
    costs: dict[Hashable, float] = {}
    savings: dict[Hashable, float] = {}
    for number, group in enumerate(groups):
        if len(group.steps) > 1:
            written = [buffer for step in group.steps for buffer in step.writes]
            needed = {buffer for buffer in written if buffer in kept or last_reader.get(buffer, number) > number}
            if group.reducer:
                needed = needed_results(group.reducer, needed)
            wiring, numbers = wire(group.steps, needed, group.shape)
            device = group.steps[0].device
            key: Hashable = (tuple([each.kernel for each in wiring.launches]), wiring[1:3], len(group.shape), device)
            wired[number] = wiring, numbers, key
            if key not in costs:
                costs[key] = (
                    0 if compiled_groups.get(key) else _compile_time(wiring, len(numbers) - len(written), device)
                )
            savings[key] = savings.get(key, 0) + _saving(group, set(written), needed, buffers)
    for key in sorted(costs, key=lambda key: costs[key] / savings[key]):
        pays = costs[key] <= savings[key] * runs
        if pays or costs[key] <= budget:
            budget -= 0 if pays else costs[key]
            draft.fused.add(key)
        else:
            draft.patience = min(draft.patience, costs[key] / savings[key])
    steps = []
    for number, group in enumerate(groups):
        if number in wired and wired[number][2] in draft.fused:
            steps.append(merged_step(group.steps, *wired[number][:2]))
        else:
            steps += group.steps
    draft.program.steps = steps


def _compile_time(wiring: Wiring, reads: int, device: int) -> float:
    weight = sum(launch.kernel.weight for launch in wiring.launches)
    seconds = _COMPILE_FIXED + _COMPILE_PER_WEIGHT * weight + _COMPILE_PER_OPERAND * (reads + len(wiring.stored))
    return seconds if device == CPU else seconds * _GPU_COMPILE_FACTOR


def _saving(group: Group, written: set[int], needed: set[int], buffers: Sequence[Spec]) -> float:
    passes = sum(buffer in written for step in group.steps for buffer in step.reads) + len(written - needed)
    per_byte, per_launch = (
        (_PER_BYTE, _PER_LAUNCH) if group.steps[0].device == CPU else (_GPU_PER_BYTE, _GPU_PER_LAUNCH)
    )
    return passes * buffers[group.steps[0].writes[0]].nbytes * per_byte + (len(group.steps) - 1) * per_launch
