"""Weights that do not change are laid out for their product once, outside the plan's steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from opreg.backends import CPU, backend_for
from opreg.ir.backend import Array
from opreg.ir.contraction import Contraction
from opreg.ir.kernel import Access, dense_strides
from opreg.ir.layouts import Layout
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.builder import Builder
from opreg.planner.draft import Draft
from opreg.planner.pruning import drop_dead_steps


class Recipe(NamedTuple):
    """How packed weights follow from blobs. Recipes with the same `key` give the same array."""

    key: Hashable
    program: Program  # its last buffer holds the matrices
    matrices: Layout
    panel: int

    @property
    def spec(self) -> Spec:
        return _packed_spec(self.matrices, self.panel)

    def run(self, read: Callable[[str], Array], packed: Array) -> None:
        backend, given = backend_for(CPU), {number: read(name) for name, number in self.program.inputs.items()}
        arrays = [given[n] if n in given else backend.empty(*spec[:2]) for n, spec in enumerate(self.program.buffers)]
        _run(self.program.steps, arrays)
        _run(_packing(self.program.buffers[-1], self.matrices, self.panel), [arrays[-1], packed])


def _run(steps: list[Step], arrays: list[Array]) -> None:
    if steps:
        backend_for(CPU).prepare([(step.work, (*step.reads, *step.writes)) for step in steps])(arrays)()


def _packed_spec(matrices: Layout, panel: int) -> Spec:
    *batch, depth, columns = matrices.shape
    return Spec((*batch, -(-columns // panel), depth, panel), "float32", CPU)


@lru_cache(maxsize=256)
def _packing(source: Spec, matrices: Layout, panel: int) -> list[Step]:
    b = Builder(CPU)
    whole, packed = b.new(*source), b.new(*_packed_spec(matrices, panel))
    (*batch, depth, columns), (offset, (*strides, down, across)) = matrices
    full, rest = divmod(columns, panel)
    if rest:
        b.write((packed.narrow(len(batch), full, 1), b.scalar(0)))
    for first, count, width in (0, full, panel), (full, 1, rest):
        if count and width:
            steps = (*strides, panel * across, down, across)
            view = whole.strided((*batch, count, depth, width), steps, offset + first * panel * across)
            b.write((packed.narrow(len(batch), first, count).narrow(len(batch) + 2, 0, width), b.load(view)))
    return list(b.finish(1, [packed]).steps)


def pack_weights(draft: Draft) -> None:
    """What leads from steady blobs to a product's right factor, such as a transposition, goes into its recipe."""
    program = draft.program
    if not any(isinstance(step.work, Contraction) for step in program.steps) or not (panel := backend_for(CPU).panel):
        return
    draft.steady = {name: draft.is_steady(name) for name in program.inputs}
    names = {buffer: name for name, buffer in program.inputs.items() if draft.steady[name]}
    # For each buffer that is constant so far, the steps that have led to it.
    makers: dict[int, frozenset[int]] = dict.fromkeys(names, frozenset())
    varying: set[int] = set()
    known: dict[Hashable, int] = {}
    for index, step in enumerate(program.steps):
        work = step.work
        if isinstance(work, Contraction) and step.reads[1] in makers:
            steps = [program.steps[number] for number in sorted(makers[step.reads[1]])]
            matrices, packed = _packed(work, panel)
            recipe = _recipe(program, steps, names, step.reads[1], matrices, panel)
            if recipe.key not in known:
                known[recipe.key] = program.add_buffer(recipe.spec)
                program.prepared[known[recipe.key]] = recipe
            program.steps[index] = step._replace(work=packed, reads=(step.reads[0], known[recipe.key], *step.reads[2:]))
        launch = step.launch
        is_constant = launch and not launch.kernel.draws and all(buffer in makers for buffer in step.reads)
        if is_constant and step.device == CPU and varying.isdisjoint(step.writes):
            earlier = [makers.get(buffer, ()) for buffer in (*step.reads, *step.writes)]
            makers.update(dict.fromkeys(step.writes, frozenset([index]).union(*earlier)))
        else:
            varying.update(step.writes)
            for buffer in step.writes:
                makers.pop(buffer, None)
    if known:
        draft.budget = math.inf  # Such a net is for serving, where a kernel compiled later would hold up a request.
    drop_dead_steps(draft)


@lru_cache(maxsize=1024)
def _packed(work: Contraction, panel: int) -> tuple[Layout, Contraction]:
    """The distinct matrices of the right factor, and the product that reads them packed."""
    *strides, down, across = work.right.strides
    batch = [(size, stride) for size, stride in zip(work.batch, strides) if stride]
    shape = (*(size for size, _ in batch), *work.right_shape[-2:])
    matrices = Layout(shape, Access(work.right.offset, (*(stride for _, stride in batch), down, across)))
    steps = iter(dense_strides(_packed_spec(matrices, panel).shape))
    right = Access(0, (*[stride and next(steps) for stride in strides], panel, 1))
    return matrices, replace(work, right=right, panel=panel)


def _recipe(
    whole: Program, steps: list[Step], names: dict[int, str], result: int, matrices: Layout, panel: int
) -> Recipe:
    used = dict.fromkeys(buffer for step in steps for buffer in (*step.reads, *step.writes) if buffer != result)
    numbers = {buffer: number for number, buffer in enumerate([*used, result])}
    program = Program([whole.buffers[buffer] for buffer in numbers])
    program.inputs = {names[buffer]: number for buffer, number in numbers.items() if buffer in names}
    for step in steps:
        reads, writes = (tuple([numbers[buffer] for buffer in side]) for side in (step.reads, step.writes))
        program.steps.append(step._replace(reads=reads, writes=writes))
    works = tuple([(_identity(step.work), step.reads, step.writes) for step in program.steps])
    return Recipe((tuple(program.inputs.items()), works, matrices, panel), program, matrices, panel)


def _identity(launch: Any) -> Hashable:
    return launch.kernel, launch.shape, launch.accesses, repr(launch.scalars), launch.divisor
