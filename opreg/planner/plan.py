"""From a program to the calls that run it. A plan holds no tensor; binding it to arrays gives the calls."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from itertools import groupby

from opreg.backends import backend_for
from opreg.base.lru import cached_property
from opreg.ir.backend import Binder
from opreg.ir.contraction import Contraction
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.ops.tensors.indexes import forgetting
from opreg.planner.draft import Draft
from opreg.planner.epilogues import attach_epilogues
from opreg.planner.fusion import compiled_groups, form_groups, fuse_groups
from opreg.planner.packing import pack_weights
from opreg.planner.pruning import drop_dead_steps, hoist_checks, recompute_cheap_values
from opreg.planner.storage import assign_storage
from opreg.planner.views import see_through_copies

PASSES: list[Callable[[Draft], None]] = [
    drop_dead_steps,
    hoist_checks,
    see_through_copies,
    pack_weights,
    form_groups,
    recompute_cheap_values,
    fuse_groups,
    attach_epilogues,
    assign_storage,
]
# The BLAS keeps smaller products on one thread.
_THREADED_BLAS_FLOPS = 1 << 20


def is_on_tape(step: Step) -> bool:
    """Whether its back end's `prepare` takes it."""
    return step.work.is_native and bool(step.launch or backend_for(step.device).panel)


class Plan:
    """`keep` names the blobs to store; `None` is all. Fusion is chosen for `runs` runs, or within `budget` seconds.

    `is_steady` tells whether an input may be packed, since whoever binds the plan will learn of each change to it.
    """

    def __init__(
        self,
        program: Program,
        keep: Container[str] | None,
        runs: float = 1,
        budget: float = 0,
        is_steady: Callable[[str], bool] = lambda name: False,
    ) -> None:
        kept = {name: buffer for name, buffer in program.outputs.items() if keep is None or name in keep}
        draft = Draft(program, kept, runs, budget, is_steady)
        for each in PASSES:
            each(draft)
        self.program, self.steps, self.storage, self._fused = program, program.steps, draft.storage, draft.fused
        self.steady = draft.steady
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
        for _, run in groupby(self.steps, lambda step: step.device if is_on_tape(step) else object()):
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
        """Whether the BLAS's threads do most of its multiplications."""
        theirs = sum(step.work.blas_flops for step in self.steps if step.work.blas_flops >= _THREADED_BLAS_FLOPS)
        return theirs > sum(2 * step.work.products for step in self.steps if isinstance(step.work, Contraction))

    def binder(self, steps: Sequence[Step]) -> Binder:
        """For one step, or for several native ones."""
        written = ((self.storage.slot_of[n], self.program.buffers[n]) for step in steps for n in step.writes)
        return forgetting(written, self._work_binder(steps))

    def _work_binder(self, steps: Sequence[Step]) -> Binder:
        slot_of, work, device = self.storage.slot_of, steps[0].work, steps[0].device
        operands = [[slot_of[buffer] for buffer in (*step.reads, *step.writes)] for step in steps]
        if is_on_tape(steps[0]):
            placed = [(step.work, slots) for step, slots in zip(steps, operands)]
            return backend_for(device).prepare(placed, self._beside_blas)
        return lambda arrays, scalars=(): work.bind(backend_for, device, [arrays[slot] for slot in operands[0]])
