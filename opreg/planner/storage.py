"""Which memory each buffer lives in. A slot is a blob's array, or scratch that buffers take turns to use."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict

from opreg.base import dtypes
from opreg.ir.contraction import Contraction
from opreg.ir.program import Program
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec
from opreg.ops.builder import Builder
from opreg.planner.draft import Draft, Storage, steps_by_buffer

# How many times its size a buffer's slot may be. Small buffers that live long would otherwise each hold a large one.
_MOST_SPARE = 16


def assign_storage(draft: Draft) -> None:
    """May append steps to the program: a copy for each blob whose old value is needed after its new one is made."""
    program, storage = draft.program, draft.storage
    buffers, steps = program.buffers, program.steps
    born = {buffer: writers[0] for buffer, writers in steps_by_buffer(step.writes for step in steps).items()}
    last = {buffer: index for index, step in enumerate(steps) for buffer in (*step.reads, *step.writes)}
    for name, buffer in program.inputs.items():
        storage.inputs[name] = storage.add(buffer, buffers[buffer])
    for buffer in program.prepared:
        storage.add(buffer, buffers[buffer])
    for name, buffer in draft.outputs.items():
        old = program.inputs.get(name)
        if old is None or buffers[old] != buffers[buffer]:
            storage.outputs[name] = storage.add(buffer, buffers[buffer])
            continue
        birth, death = born.get(buffer, len(steps)), last.get(old, -1)
        if death > birth or (death == birth and not _may_overwrite(steps[birth], old, buffer, buffers)):
            last[buffer] = len(steps)
            buffer = _append_copy(program, buffer, steps[birth].ops)
            born[buffer] = last[buffer] = len(steps) - 1
        storage.outputs[name] = storage.slot_of[buffer] = storage.inputs[name]
    _lend_outputs(program, storage, born, last)
    _assign_scratch(program, storage, last)
    for index, step in enumerate(steps):
        for buffer in step.writes:
            storage.first_write.setdefault(storage.slot_of[buffer], index)
            storage.last_write[storage.slot_of[buffer]] = index


def _may_overwrite(step: Step, old: int, new: int, buffers: list[Spec]) -> bool:
    """Whether each element of `new` lands on the element of `old` that the step has just read."""
    launch, reads = step.launch, step.reads
    if isinstance(step.work, Contraction) and old not in reads[:2]:
        launch, reads = step.work.finish, (-1, *reads[2:])
    if launch is None or launch.kernel.by_rows or old in step.writes:
        return False
    a, b = buffers[old], buffers[new]
    if a != b and (a.size, dtypes.ITEMSIZE[a.dtype], a.device) != (b.size, dtypes.ITEMSIZE[b.dtype], b.device):
        return False
    if launch.kernel.writes[step.writes.index(new)].reduce:
        return False
    return len({access for n, access in zip((*reads, *step.writes), launch.accesses) if n in (old, new)}) == 1


def _append_copy(program: Program, source: int, ops: tuple[int, ...]) -> int:
    spec = program.buffers[source]
    b = Builder(spec.device)
    (step,) = b.finish(1, [b.copy(b.new(*spec))]).steps
    target = program.add_buffer(spec)
    program.steps.append(step._replace(reads=(source,), writes=(target,), ops=ops))
    return target


def _lend_outputs(program: Program, storage: Storage, born: dict[int, int], last: dict[int, int]) -> None:
    """A value that an output replaces in place lives in that output's array from the start."""
    slot_of, fed = storage.slot_of, set(storage.inputs.values())
    for index in range(len(program.steps) - 1, -1, -1):
        step = program.steps[index]
        for old in step.reads:
            if old not in slot_of and last[old] == index:
                taken = {slot_of.get(other) for other in step.reads}
                for new in step.writes:
                    is_free = new in slot_of and slot_of[new] not in taken and slot_of[new] not in fed
                    if is_free and born[new] == index and _may_overwrite(step, old, new, program.buffers):
                        slot_of[old] = slot_of[new]
                        break


def _take(pool: list[tuple[int, int]], size: int) -> int | None:
    """The smallest free slot that fits, or else the largest, to be grown."""
    position = min(bisect_left(pool, (size, -1)), len(pool) - 1)
    return pool.pop(position)[1] if pool and pool[position][0] <= _MOST_SPARE * size else None


def _assign_scratch(program: Program, storage: Storage, last: dict[int, int]) -> None:
    slot_of, slots, first_scratch = storage.slot_of, storage.slots, len(storage.slots)
    free: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by device: (bytes, slot), sorted
    for index, step in enumerate(program.steps):
        dying = [b for b in dict.fromkeys(step.reads) if last[b] == index and slot_of.get(b, -1) >= first_scratch]
        for new in (*step.reads, *step.writes):
            if new in slot_of:
                continue
            spec = program.buffers[new]
            fresh = new in step.writes
            old = next((b for b in dying if fresh and _may_overwrite(step, b, new, program.buffers)), None)
            if old is not None:
                dying.remove(old)
                slot_of[new] = slot_of[old]
            elif (slot := _take(free[spec.device], spec.nbytes)) is not None:
                slot_of[new], slots[slot] = slot, Spec((max(slots[slot].size, spec.nbytes),), "uint8", spec.device)
            else:
                storage.add(new, Spec((spec.nbytes,), "uint8", spec.device))
        for buffer in {*dying, *(b for b in step.writes if last[b] == index and slot_of[b] >= first_scratch)}:
            slot = slot_of[buffer]
            insort(free[slots[slot].device], (slots[slot].shape[0], slot))
