"""The launch that follows a product runs on each block of its sums, while that is in the cache."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from opreg.formula.nodes import node, substitute
from opreg.ir.contraction import Contraction
from opreg.ir.kernel import CONTIGUOUS, Access, Kernel, Launch, Write, collapse, dense_strides
from opreg.ir.layouts import Layout, Sweep, is_copy, is_dense, is_ordered, moved
from opreg.ir.steps import Step
from opreg.planner.draft import Draft, steps_by_buffer
from opreg.planner.fusion import fusion_mode


def attach_epilogues(draft: Draft) -> None:
    """The product moves down to its first reader, whose other inputs are ready there."""
    steps, buffers = draft.program.steps, draft.program.buffers
    products = [(index, step) for index, step in enumerate(steps) if isinstance(step.work, Contraction)]
    if not products or fusion_mode() == "never":
        return
    readers, writers = steps_by_buffer(step.reads for step in steps), steps_by_buffer(step.writes for step in steps)
    absorbed = set()
    # Of two products with one reader, the later is the one whose inputs are still in the cache.
    for index, step in reversed(products):
        sums, (first, *others) = step.writes[0], readers.get(step.writes[0], [index])
        reader, is_settled = steps[first], all(writers.get(buffer, [-1])[-1] < index for buffer in step.reads)
        if not reader.launch or first in others or writers[sums] != [index] or not is_settled:
            continue
        position, is_needed = reader.reads.index(sums), bool(others) or sums in draft.kept
        if work := _joined(step.work, reader.launch, position, buffers[sums].size, is_needed):
            reads = (*step.reads, *reader.reads[:position], *reader.reads[position + 1 :])
            ops = tuple(dict.fromkeys([*step.ops, *reader.ops]))
            steps[first] = Step(work, reads, reader.writes + (sums,) * is_needed, step.device, ops)
            absorbed.add(index)
    draft.program.steps = [step for index, step in enumerate(steps) if index not in absorbed]


@lru_cache(maxsize=1024)
def _joined(product: Contraction, launch: Launch, position: int, size: int, stores_sums: bool) -> Contraction | None:
    """`launch` has the sums, of which there are `size`, as its read number `position`."""
    kernel, old = launch.kernel, product.finish
    if is_ordered(launch) or not is_copy(old) or not launch.size == old.size == size:
        return None
    theirs = Sweep.over(launch.shape, launch.accesses)
    theirs = theirs.permuted(theirs.memory_order(position))
    if not is_dense(theirs.shape, theirs.accesses[position]):
        return None
    # Each of its operands is an arrangement of the stored sums, and the product knows where it would have put those.
    others = [access for index, access in enumerate(theirs.accesses) if index != position]
    ours: Sweep | None = Sweep.over(old.shape, [old.accesses[1]] * (len(others) + stores_sums))
    for index, access in enumerate(others):
        ours = ours and ours.through(index, Layout(theirs.shape, access))
    if ours is None or ours.shape[-1] != product.columns:
        return None
    shape, accesses = collapse(ours.shape, [Access(0, dense_strides(ours.shape)), *ours.accesses], keep_rows=True)
    finish = replace(launch, kernel=_with_sums_first(kernel, position, stores_sums))
    return replace(product, finish=moved(finish, shape, accesses))


@lru_cache(maxsize=256)
def _with_sums_first(kernel: Kernel, position: int, stores_sums: bool) -> Kernel:
    order = [position, *(index for index in range(len(kernel.reads)) if index != position)]
    leaves = {node("load", value=old): node("load", value=new) for new, old in enumerate(order)}
    values = substitute([write.value for write in kernel.writes], leaves)
    writes = [write._replace(value=value) for write, value in zip(kernel.writes, values)]
    writes += [Write("float32", CONTIGUOUS, node("load", value=0))] * stores_sums
    return replace(kernel, reads=tuple(kernel.reads[index] for index in order), writes=tuple(writes))
