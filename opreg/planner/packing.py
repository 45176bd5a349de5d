"""Weights that do not change are laid out for their product once, outside the plan's steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from opreg.backends import CPU, backend_for
from opreg.ir.backend import Array
from opreg.ir.contraction import Contraction, Repair
from opreg.ir.kernel import Access, dense_strides
from opreg.ir.layouts import Layout
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.builder import Builder
from opreg.planner.draft import Draft
from opreg.planner.pruning import drop_dead_steps

# Recipes repeat the steps that they share. Beyond this many times the program, weights are left to each run.
_RECIPES_PER_STEP = 4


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
        """A step at a time, so that a long chain holds only the values that it still needs."""
        buffers, steps = self.program.buffers, self.program.steps
        arrays = {number: read(name) for name, number in self.program.inputs.items()}
        last_use = {buffer: index for index, step in enumerate(steps) for buffer in (*step.reads, *step.writes)}
        for index, step in enumerate(steps):
            operands = dict.fromkeys((*step.reads, *step.writes))
            arrays |= {n: backend_for(CPU).empty(*buffers[n][:2]) for n in operands if n not in arrays}
            _run(step, arrays)
            for buffer in operands:
                if last_use[buffer] == index and buffer != len(buffers) - 1:
                    del arrays[buffer]
        for step in _packing(buffers[-1], self.matrices, self.panel):
            _run(step, {0: arrays[len(buffers) - 1], 1: packed})


def _run(step: Step, arrays: dict[int, Array]) -> None:
    step.work.bind(backend_for, CPU, [arrays[buffer] for buffer in (*step.reads, *step.writes)])()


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
    constants = _Constants(program, names)
    known: dict[Hashable, int] = {}
    for index, step in enumerate(program.steps):
        if (product := _to_pack(step, names)) and step.reads[1] in constants:
            matrices, packed = _packed(product, panel)
            if recipe := constants.recipe(step.reads[1], matrices, panel):
                if recipe.key not in known:
                    known[recipe.key] = program.add_buffer(recipe.spec)
                    program.prepared[known[recipe.key]] = recipe
                work = replace(step.work, product=packed) if isinstance(step.work, Repair) else packed
                reads = (step.reads[0], known[recipe.key], *step.reads[2:])
                program.steps[index] = step._replace(work=work, reads=reads)
        constants.note(index, step)
    if known:
        draft.budget = math.inf  # Such a net is for serving, where a kernel compiled later would hold up a request.
    drop_dead_steps(draft)


def _to_pack(step: Step, steady: Container[int]) -> Contraction | None:
    """A repair seldom runs, so its weights are worth a copy only if every run would otherwise compute them."""
    if isinstance(step.work, Repair):
        return None if step.reads[1] in steady else step.work.product
    return step.work if isinstance(step.work, Contraction) else None


class _Constants:
    """The buffers that follow from steady blobs alone, as far as the steps have been noted."""

    def __init__(self, program: Program, names: dict[int, str]) -> None:
        self._program, self._names = program, names
        self._last_writer: dict[int, int | None] = dict.fromkeys(names)
        self._earlier: dict[int, list[int]] = {}  # for each constant step, those that last wrote its operands
        self._varying: set[int] = set()
        self._recipes: dict[Hashable, Recipe] = {}
        self._steps_left = _RECIPES_PER_STEP * len(program.steps)

    def __contains__(self, buffer: int) -> bool:
        return buffer in self._last_writer

    def note(self, index: int, step: Step) -> None:
        launch = step.launch
        is_constant = launch and not launch.kernel.draws and all(buffer in self for buffer in step.reads)
        if is_constant and step.device == CPU and self._varying.isdisjoint(step.writes):
            writers = map(self._last_writer.get, (*step.reads, *step.writes))
            self._earlier[index] = [writer for writer in writers if writer is not None]
            self._last_writer.update(dict.fromkeys(step.writes, index))
        else:
            self._varying.update(step.writes)
            for buffer in step.writes:
                self._last_writer.pop(buffer, None)

    def recipe(self, buffer: int, matrices: Layout, panel: int) -> Recipe | None:
        last = self._last_writer[buffer]
        if (key := (buffer, last, matrices)) not in self._recipes:
            if last is not None and self._steps_left <= 0:
                return None
            found, waiting = set[int](), [] if last is None else [last]
            while waiting:
                if (index := waiting.pop()) not in found:
                    found.add(index)
                    waiting += self._earlier[index]
            self._steps_left -= len(found)
            steps = [self._program.steps[index] for index in sorted(found)]
            self._recipes[key] = _recipe(self._program, steps, self._names, buffer, matrices, panel)
        return self._recipes[key]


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
