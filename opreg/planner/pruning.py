"""Dropping work whose results nobody keeps, and repeating cheap work instead of storing it."""

from __future__ import annotations

from collections import Counter

from opreg.ir.kernel import dense_strides
from opreg.ir.steps import Step
from opreg.planner.draft import Draft
from opreg.planner.fusion import set_groups
from opreg.planner.merging import merged_step, needed_results, wire

_MAX_RECOMPUTED_WEIGHT = 10


def drop_dead_steps(draft: Draft) -> None:
    live, survivors = set(draft.kept), []
    for step in reversed(draft.program.steps):
        work = step.launch
        if not live.issuperset(step.writes):
            if live.isdisjoint(step.writes):
                continue
            if work and not work.kernel.by_rows:
                needed = needed_results(step, live.intersection(step.writes))
                step = merged_step([step], *wire([step], needed, work.shape))
        live.update(step.reads)
        survivors.append(step)
    draft.program.steps = survivors[::-1]


def hoist_checks(draft: Draft) -> None:
    """Checks of fed values go first, so that a bad batch changes no blob."""
    fed = set(draft.program.inputs.values())
    draft.program.steps.sort(key=lambda step: not (step.work.is_check and fed.issuperset(step.reads)))


def recompute_cheap_values(draft: Draft) -> None:
    """A cheap value that is not kept is made again in each later group that reads it.

    It must come from at most one large tensor that stays in memory anyway, so that no more is read than before.
    """
    program, kept, groups = draft.program, draft.kept, [group.steps for group in draft.groups]
    if len(draft.outputs) == len(program.outputs):
        return
    overwritten = {buffer for name, buffer in program.inputs.items() if name in program.outputs}
    lasting = kept | set(program.inputs.values()) - overwritten
    writes = Counter(buffer for group in groups for step in group for buffer in step.writes)
    makers: dict[int, tuple[Step, int]] = {}
    for number, group in enumerate(groups):
        for step in group:
            if _is_cheap(step, lasting) and step.writes[0] not in kept and writes[step.writes[0]] == 1:
                makers[step.writes[0]] = step, number
            for position, buffer in enumerate(step.reads):
                if buffer in makers and not _reads_each_once(step, position, makers[buffer][0]):
                    del makers[buffer]
    renewed: list[list[Step]] = [[] for _ in groups]
    copies: dict[tuple[int, int], int] = {}  # by group and original buffer
    for number, group in enumerate(groups):
        for step in group:
            for buffer in step.reads:
                if buffer in makers and makers[buffer][1] != number and (number, buffer) not in copies:
                    copies[number, buffer] = program.add_buffer(program.buffers[buffer])
                    renewed[number].append(makers[buffer][0]._replace(writes=(copies[number, buffer],)))
            renewed[number].append(step._replace(reads=tuple([copies.get((number, b), b) for b in step.reads])))
    if not copies:
        return
    unread = makers.keys() - {buffer for group in renewed for step in group for buffer in step.reads}
    set_groups(draft, [[step for step in group if unread.isdisjoint(step.writes)] for group in renewed])


def _is_cheap(step: Step, lasting: set[int]) -> bool:
    work = step.launch
    if work is None or len(step.writes) != 1 or not lasting.issuperset(step.reads):
        return False
    large = sum(work.extent(index) == work.size for index in range(len(step.reads)))
    is_plain = not work.kernel.by_rows and not work.kernel.writes[0].reduce
    return is_plain and large <= 1 and work.kernel.weight <= _MAX_RECOMPUTED_WEIGHT


def _reads_each_once(step: Step, position: int, maker: Step) -> bool:
    work, made = step.launch, maker.launch
    return (
        work is not None
        and made is not None
        and not work.kernel.by_rows
        and work.size == made.size
        and work.accesses[position] == (0, dense_strides(work.shape))
    )
