"""Copies that only rearrange are not made, where their readers can find the elements in the source.

A formula that follows a transposition keeps its source's order, so a convolution's channels-last layout carries on to
the next one. No choice here depends on what is kept, so `keep=` changes no order of summation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from opreg.backends import CPU
from opreg.ir.contraction import MAX_AXES, Contraction
from opreg.ir.kernel import STRIDED, Access, Launch, collapse, dense_strides, inner_mode
from opreg.ir.layouts import Layout, Sweep, enclosing_shape, is_copy, is_dense, is_ordered, moved
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.builder import Builder
from opreg.ops.tensors.shapes import dense_copy
from opreg.planner.draft import Draft, steps_by_buffer

_SHORTEST_LINE = 8  # that is worth another order
Layouts = tuple[Layout | None, ...]


class _View(NamedTuple):
    source: int
    layout: Layout
    ops: tuple[int, ...]


class _Seen(NamedTuple):
    """`through` lists the operands that are in their sources now. `layouts` are those of results in a new order."""

    work: Launch | Contraction
    through: tuple[int, ...] = ()
    layouts: tuple[Layout, ...] = ()


def see_through_copies(draft: Draft) -> None:
    if any(step.launch and step.device == CPU and is_copy(step.launch) for step in draft.program.steps):
        draft.program.steps = _Viewer(draft).steps


class _Viewer:
    def __init__(self, draft: Draft) -> None:
        self.steps: list[Step] = []
        self._program, self._given = draft.program, draft.program.steps
        self._views: dict[int, _View] = {}
        self._stored: set[int] = set()  # the views that have been copied after all
        self._writers = steps_by_buffer(step.writes for step in self._given)
        for index, step in enumerate(self._given):
            self._visit(index, step)
            for buffer in step.writes:
                if buffer in draft.kept and self._writers[buffer][-1] == index:
                    self._store(buffer)

    def _visit(self, index: int, step: Step) -> None:
        work, operands, buffers = step.work, [*step.reads, *step.writes], self._program.buffers
        if not self._views.keys().isdisjoint(operands):
            views = [self._views.get(buffer) for buffer in operands]
            seen = self._seen(index, step, tuple([view and view.layout for view in views]))
            for position, (buffer, view) in enumerate(zip(operands, views)):
                if view and (position in seen.through if seen else self._is_reshaped(buffer)):
                    operands[position] = view.source
                else:
                    self._store(buffer)
            for position, layout in enumerate(seen.layouts if seen else (), len(step.reads)):
                source = self._program.add_buffer(buffers[operands[position]])
                self._views[operands[position]], operands[position] = _View(source, layout, step.ops), source
            work, count = seen.work if seen else work, len(step.reads)
            step = Step(work, tuple(operands[:count]), tuple(operands[count:]), step.device, step.ops)
        if (launch := work.launch) and self._is_view(index, step, launch):
            shape, (access,) = collapse(launch.shape, launch.accesses[:1])
            self._views[step.writes[0]] = _View(step.reads[0], Layout(shape, access), step.ops)
        else:
            self.steps.append(step)

    def _is_view(self, index: int, step: Step, launch: Launch) -> bool:
        return (
            is_copy(launch)
            and step.device == CPU
            and self._writers.get(step.writes[0]) == [index]
            and 0 < launch.size == self._program.buffers[step.writes[0]].size
            and is_dense(launch.shape, launch.accesses[1])
            and self._writers.get(step.reads[0], [-1])[-1] < index
        )

    def _is_reshaped(self, buffer: int) -> bool:
        """Whether the source has the same elements in the same order, so that any step can take it."""
        view, buffers = self._views[buffer], self._program.buffers
        return is_dense(*view.layout) and buffers[view.source].size == buffers[buffer].size

    def _seen(self, index: int, step: Step, layouts: Layouts) -> _Seen | None:
        if isinstance(step.work, Contraction):
            return _contraction_through(step.work, layouts[:2])
        launch = step.launch
        if launch is None or not launch.size:
            return None
        sizes = tuple([self._program.buffers[buffer].size for buffer in step.writes])
        is_first = all(self._writers[buffer][0] == index for buffer in step.writes)
        if is_copy(launch) and self._is_view(index, step, launch):
            return _launch_through(launch, layouts, (), True)
        seen = _launch_through(launch, layouts, sizes if is_first else (), False)
        for buffer, layout in zip(step.writes, seen.layouts):
            if not all(_can_write(self._given[other], buffer, layout) for other in self._writers[buffer][1:]):
                return _launch_through(launch, layouts, (), False)
        return seen

    def _store(self, buffer: int) -> None:
        if buffer in self._views and buffer not in self._stored:
            self._stored.add(buffer)
            source, layout, ops = self._views[buffer]
            works = _copies(self._program.buffers[source], layout)
            self.steps += [Step(work, (source,), (buffer,), CPU, ops) for work in works]


@lru_cache(maxsize=1024)
def _copies(source: Spec, layout: Layout) -> list[Launch]:
    b = Builder(CPU)
    view = b.new(*source).strided(layout.shape, layout.access.strides, layout.access.offset)
    return [step.launch for step in b.finish(1, [dense_copy(b, view)]).steps if step.launch]


def _can_write(step: Step, buffer: int, layout: Layout) -> bool:
    launch = step.launch
    if launch is None or not launch.size or is_ordered(launch) or step.writes != (buffer,) or buffer in step.reads:
        return False
    return Sweep.over(launch.shape, launch.accesses).through(len(step.reads), layout) is not None


@lru_cache(maxsize=4096)
def _launch_through(launch: Launch, layouts: Layouts, capacities: tuple[int, ...], takes_any: bool) -> _Seen:
    """`capacities` are those of its results, if it may choose their order. `takes_any`: strides cost it nothing."""
    kernel, reads = launch.kernel, len(launch.kernel.reads)
    sweep, through = Sweep.over(launch.shape, launch.accesses), []
    for operand, layout in reversed(list(enumerate(layouts))):
        if layout and (found := sweep.through(operand, layout)):
            sweep = found
            through.append(operand)
    if through and through[0] >= reads:  # An earlier step has chosen the result's order.
        return _seen(launch, sweep.permuted(sweep.memory_order(through[0])), through)
    strided = [n for n in through if inner_mode(sweep.accesses[n]) == STRIDED and not takes_any]
    if strided and capacities and (reordered := _reordered(launch, sweep, strided[0], through, capacities)):
        return reordered
    if slowed := [n for n in strided if inner_mode(launch.accesses[n]) != STRIDED]:
        return _launch_through(launch, _without(layouts, slowed), (), False)
    splits_row = kernel.by_rows and sweep.shape[-1] != launch.shape[-1]
    if splits_row or (kernel.reduces and sweep.shape != launch.shape):
        return _Seen(launch)
    return _seen(launch, sweep, through)


def _without(layouts: Layouts, operands: Sequence[int]) -> Layouts:
    return tuple([None if index in operands else layout for index, layout in enumerate(layouts)])


def _seen(launch: Launch, sweep: Sweep, through: Sequence[int], layouts: Sequence[Layout] = ()) -> _Seen:
    shape, accesses = sweep[:2]
    if not is_ordered(launch) or shape != launch.shape:
        shape, accesses = collapse(shape, accesses, launch.kernel.by_rows)
    same = (shape, accesses) == (launch.shape, launch.accesses)
    return _Seen(launch if same else moved(launch, shape, accesses), tuple(through), tuple(layouts))


def _reordered(
    launch: Launch, sweep: Sweep, leader: int, through: Sequence[int], capacities: tuple[int, ...]
) -> _Seen | None:
    """The launch in the order in which one of its reads lies, unless that makes another one slow."""
    kernel, reads, order = launch.kernel, len(launch.kernel.reads), sweep.memory_order(leader)
    if kernel.by_rows or kernel.draws or sweep.shape[order[-1]] < _SHORTEST_LINE:
        return None
    if any(access.strides[order[-1]] > 1 for access in sweep.accesses[:reads]):
        return None
    if kernel.reduces:  # Sums of float32 are made in float64, which hides their order from all but the rarest results.
        is_plain = kernel.compute == "float32" and all(write.reduce for write in kernel.writes)
        return _seen(launch, sweep.permuted(order), through) if is_plain else None
    layouts = []
    for operand, capacity in enumerate(capacities, reads):
        whole = enclosing_shape(sweep.accesses[operand], capacity)
        if whole is None:
            return None
        strides = dict(zip(order, dense_strides(tuple([whole[axis] for axis in order]))))
        layouts.append(Layout(whole, Access(0, tuple([strides[axis] for axis in range(len(whole))]))))
        found = sweep.through(operand, layouts[-1])
        if found is None or found.shape != sweep.shape:
            return None
        sweep = found
    joined = [collapse(shape, [access]) for shape, access in layouts]
    return _seen(launch, sweep.permuted(order), through, [Layout(shape, access) for shape, (access,) in joined])


@lru_cache(maxsize=1024)
def _contraction_through(work: Contraction, layouts: Layouts) -> _Seen:
    through = []
    for operand, layout in enumerate(layouts):
        if layout and (found := _factor_through(work, operand, layout)):
            work = found
            through.append(operand)
    return _Seen(work, tuple(through))


def _factor_through(work: Contraction, operand: int, layout: Layout) -> Contraction | None:
    """The batch and the rows may be split. The depth may not, since it decides the order of the sums."""
    (own, other), count = (work.left, work.right)[:: -1 if operand else 1], len(work.batch)
    shape, fixed = (work.right_shape, 2) if operand else (work.left_shape, len(work.depth) + 1)
    partner = Access(other.offset, other.strides[:count] + (0,) * (len(shape) - count))
    sweep = Sweep.over(shape, [own, partner]).through(0, layout)
    if sweep is None or sweep.shape[-fixed:] != shape[-fixed:]:
        return None
    split, (found, partner) = sum(origin < count for origin in sweep.origins), sweep.accesses
    batch, rows = sweep.shape[:split], work.rows if operand else sweep.shape[split:-fixed]
    is_quick = 1 in found.strides[-2:] if operand else found.strides[-1] == 1 or found.strides[-2:] == (1, 0)
    if not is_quick or max(len(batch), len(rows)) > MAX_AXES or (not operand and found.strides[-1] != own.strides[-1]):
        return None
    other = Access(other.offset, partner.strides[:split] + other.strides[count:])
    return replace(work, batch=batch, rows=rows, left=other if operand else found, right=found if operand else other)
