"""From a program to the calls that run it. A plan holds no tensor; binding it to arrays gives the calls."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from itertools import groupby

from opreg.backends import backend_for
from opreg.base.lru import cached_property
from opreg.ir.backend import Binder
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.planner.draft import Draft
from opreg.planner.fusion import compiled_groups, form_groups, fuse_groups
from opreg.planner.pruning import drop_dead_steps, hoist_checks, recompute_cheap_values
from opreg.planner.storage import assign_storage

PASSES: list[Callable[[Draft], None]] = [
    drop_dead_steps,
    hoist_checks,
    form_groups,
    recompute_cheap_values,
    fuse_groups,
    assign_storage,
]
# The BLAS keeps smaller products on one thread.
_THREADED_BLAS_FLOPS = 1 << 20


class Plan:
    """`keep` names the blobs to store; `None` is all. Fusion is chosen for `runs` runs, or within `budget` seconds."""

    def __init__(self, program: Program, keep: Container[str] | None, runs: float = 1, budget: float = 0) -> None:
        kept = {name: buffer for name, buffer in program.outputs.items() if keep is None or name in keep}
        draft = Draft(program, kept, runs, budget)
        for each in PASSES:
            each(draft)
        self.program, self.steps, self.storage, self._fused = program, program.steps, draft.storage, draft.fused
        self.dropped = [name for name in program.outputs if name not in kept]
        # It is worth planning again once `runs` passes `patience`. That is not free either.
        self.runs, self.patience = runs, max(draft.patience, 3 * runs)

    @cached_property
    def scratch_bytes(self) -> int:
        named = {*self.storage.inputs.values(), *self.storage.outputs.values()}
        return sum(spec.nbytes for slot, spec in enumerate(self.storage.slots) if slot not in named)

    @cached_property
    def batches(self) -> list[range]:
        """The steps of each call: native ones that follow one another on a device go together."""
        found, start = [], 0
        for _, run in groupby(self.steps, lambda step: step.device if step.work.is_native else object()):
            found.append(range(start, start + len(list(run))))
            start = found[-1].stop
        return found

    @cached_property
    def binders(self) -> list[Binder]:
        for key in self._fused:
            compiled_groups.put(key, True)
        return [self.binder(self.steps[batch.start : batch.stop]) for batch in self.batches]

    @cached_property
    def _beside_blas(self) -> bool:
        return any(step.work.blas_flops >= _THREADED_BLAS_FLOPS for step in self.steps)

    def binder(self, steps: Sequence[Step]) -> Binder:
        """For one step, or for several native ones."""
        slot_of, work, device = self.storage.slot_of, steps[0].work, steps[0].device
        operands = [[slot_of[buffer] for buffer in (*step.reads, *step.writes)] for step in steps]
        if work.is_native:
            placed = [(step.work.launch, slots) for step, slots in zip(steps, operands)]
            return backend_for(device).prepare(placed, self._beside_blas)
        return lambda arrays, scalars=(): work.bind(backend_for, device, [arrays[slot] for slot in operands[0]])
