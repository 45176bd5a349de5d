"""Dropping work whose results nobody keeps, and repeating cheap work instead of storing it."""

from __future__ import annotations

from collections import Counter

from opreg.ir.kernel import Launch, dense_strides
from opreg.ir.steps import HostCall, Step
from opreg.planner.merging import merged_step, needed_results, wire
from opreg.planner.joining import Program

_MAX_RECOMPUTED_WEIGHT = 10


def drop_dead_steps(steps: list[Step], kept: set[int]) -> list[Step]:
    live, survivors = set(kept), []
    for step in reversed(steps):
        work = step.work
        if not live.issuperset(step.writes):
            if live.isdisjoint(step.writes):
                continue
            if isinstance(work, Launch) and not work.kernel.by_rows:
                needed = needed_results(step, live.intersection(step.writes))
                step = merged_step([step], *wire([step], needed, work.shape))
        live.update(step.reads)
        survivors.append(step)
    return survivors[::-1]


def hoist_checks(program: Program) -> None:
    """Checks of fed values go first, so that a bad batch changes no blob."""
    fed = set(program.inputs.values())
    program.steps.sort(key=lambda s: not (isinstance(s.work, HostCall) and s.work.is_check and fed.issuperset(s.reads)))


def recompute_cheap_values(program: Program, groups: list[list[Step]], kept: set[int]) -> list[list[Step]]:
    """The groups, with a cheap value made again in each later one that reads it; empty if there is no such value.

    It must come from at most one large tensor that stays in memory anyway, so that no more is read than before.
    """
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
        return []
    unread = makers.keys() - {buffer for group in renewed for step in group for buffer in step.reads}
    return [[step for step in group if unread.isdisjoint(step.writes)] for group in renewed]


def _is_cheap(step: Step, lasting: set[int]) -> bool:
    work = step.work
    if not isinstance(work, Launch) or len(step.writes) != 1 or not lasting.issuperset(step.reads):
        return False
    large = sum(work.extent(index) == work.size for index in range(len(step.reads)))
    is_plain = not work.kernel.by_rows and not work.kernel.writes[0].reduce
    return is_plain and large <= 1 and work.kernel.weight <= _MAX_RECOMPUTED_WEIGHT


def _reads_each_once(step: Step, position: int, maker: Step) -> bool:
    work, made = step.work, maker.work
    return (
        isinstance(work, Launch)
        and isinstance(made, Launch)
        and not work.kernel.by_rows
        and work.size == made.size
        and work.accesses[position] == (0, dense_strides(work.shape))
    )
