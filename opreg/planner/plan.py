"""From a program to the calls that run it. A plan holds no tensor; binding it to arrays gives the calls."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import partial
from itertools import groupby

from opreg.backends import backend_for
from opreg.ir.backend import Array, Binder, Call
from opreg.ir.kernel import Launch
from opreg.base.lru import cached_property
from opreg.ir.steps import HostCall, MatMul, Step
from opreg.planner.fusion import form_groups, fuse, fusion_mode
from opreg.planner.joining import Program
from opreg.planner.pruning import drop_dead_steps, hoist_checks, recompute_cheap_values
from opreg.planner.storage import assign_storage

# The BLAS keeps smaller products on one thread.
_THREADED_BLAS_FLOPS = 1 << 20


class Plan:
    """`keep` names the blobs to store; `None` is all. Fusion is chosen for `runs` runs, or within `budget` seconds."""

    def __init__(self, program: Program, keep: Container[str] | None, runs: float = 1, budget: float = 0) -> None:
        kept = {name: buffer for name, buffer in program.outputs.items() if keep is None or name in keep}
        self.dropped = [name for name in program.outputs if name not in kept]
        self.runs, self.patience = runs, math.inf  # It is worth planning again once `runs` passes `patience`.
        self.program = program
        if len(program.steps) > 1 or self.dropped:
            self._optimise(set(kept.values()), runs, budget)
        self.storage = assign_storage(program, kept)
        self.steps = program.steps

    def _optimise(self, kept: set[int], runs: float, budget: float) -> None:
        program, mode = self.program, fusion_mode()
        program.steps = drop_dead_steps(program.steps, kept)
        hoist_checks(program)
        if mode == "never":
            return
        groups = form_groups(program.steps, kept)
        if self.dropped and (renewed := recompute_cheap_values(program, [group.steps for group in groups], kept)):
            groups = [group for steps in renewed for group in form_groups(steps, kept)]
        program.steps, patience = fuse(groups, program.buffers, kept, runs, math.inf if mode == "always" else budget)
        self.patience = max(patience, 3 * runs)  # Planning again is not free either.

    @cached_property
    def scratch_bytes(self) -> int:
        named = {*self.storage.inputs.values(), *self.storage.outputs.values()}
        return sum(spec.nbytes for slot, spec in enumerate(self.storage.slots) if slot not in named)

    @cached_property
    def batches(self) -> list[range]:
        """The steps of each call: launches that follow one another on a device go together."""
        found, start = [], 0
        for _, run in groupby(self.steps, lambda step: step.device if isinstance(step.work, Launch) else object()):
            found.append(range(start, start + len(list(run))))
            start = found[-1].stop
        return found

    @cached_property
    def binders(self) -> list[Binder]:
        return [self.binder(self.steps[batch.start : batch.stop]) for batch in self.batches]

    @cached_property
    def _beside_blas(self) -> bool:
        return any(isinstance(step.work, MatMul) and step.work.flops >= _THREADED_BLAS_FLOPS for step in self.steps)

    def binder(self, steps: Sequence[Step]) -> Binder:
        """For one step, or for several launches."""
        slot_of, work, backend = self.storage.slot_of, steps[0].work, backend_for(steps[0].device)
        operands = [[slot_of[buffer] for buffer in (*step.reads, *step.writes)] for step in steps]
        if isinstance(work, Launch):
            launches = [step.work for step in steps if isinstance(step.work, Launch)]
            return backend.prepare(list(zip(launches, operands)), self._beside_blas)

        def bind(arrays: Sequence[Array]) -> Call:
            assert not isinstance(work, Launch)
            views = [
                backend_for(view.device).view(arrays[slot], view.dtype, view.shape, view.access)
                for slot, view in zip(operands[0], work.views)
            ]
            return partial(work.function, *views) if isinstance(work, HostCall) else backend.matmul(*views)

        return bind

    def bind(self, arrays: Sequence[Array]) -> list[Call]:
        """One call for each batch. They hold while `arrays` and this plan live, and until it is bound again."""
        return [binder(arrays) for binder in self.binders]
