"""A plan tied to a workspace's arrays."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakMethod

from opreg.backends import CPU, backend_for
from opreg.errors import OpregError
from opreg.ir.backend import Array, Call
from opreg.ops.tensors.indexes import forget_indexes, may_be_gpu_indexes
from opreg.planner.operations import Operations
from opreg.planner.plan import Plan
from opreg.runtime.blobs import BlobStore
from opreg.runtime.room import check_room


class Binding:
    """Valid until one of its blobs gets another array; `on_release` is called then."""

    def __init__(
        self,
        plan: Plan,
        ops: Operations,
        store: BlobStore,
        packed: dict[int, Array],
        on_release: WeakMethod[Callable[[], None]],
    ) -> None:
        self.plan, self._ops, self._store, self._on_release = plan, ops, store, on_release
        self.arrays = self._gather(packed)
        self.calls = [binder(self.arrays) for binder in plan.binders]
        self.is_valid = False
        inputs, slots = plan.storage.inputs.items(), plan.storage.slots
        self._gpu_indexes = [(store.blobs[name], slot) for name, slot in inputs if may_be_gpu_indexes(slots[slot])]

    def _gather(self, packed: dict[int, Array]) -> list[Array]:
        storage, blobs = self.plan.storage, self._store.blobs
        arrays: list[Array] = [None] * len(storage.slots)
        for buffer, array in packed.items():
            arrays[storage.slot_of[buffer]] = array
        for name, slot in storage.inputs.items():
            arrays[slot] = blobs[name].value
        for name, slot in storage.outputs.items():
            blob = blobs.get(name)
            if blob and blob.spec == storage.slots[slot] and not blob.borrowed:
                arrays[slot] = blob.value
        check_room(self.plan, (spec for spec, array in zip(storage.slots, arrays) if array is None), self._ops)
        named = set(storage.outputs.values())
        scratch = [
            n for n, spec in enumerate(storage.slots) if arrays[n] is None and n not in named and spec.device == CPU
        ]
        for slot, array in zip(
            scratch, backend_for(CPU).empties([storage.slots[n][:2] for n in scratch]) if scratch else ()
        ):
            arrays[slot] = array
        for slot, spec in enumerate(storage.slots):
            if arrays[slot] is None:
                arrays[slot] = backend_for(spec.device).empty(spec.shape, spec.dtype)
        return arrays

    def first_run(self) -> None:
        """Run, and only then put the results in the workspace, so that none is seen before it is written."""
        storage, store = self.plan.storage, self._store
        for name in storage.outputs:
            if blob := store.blobs.get(name):
                blob.touch()
        self.run()
        for name, slot in storage.outputs.items():
            self._install(name, slot)
        for name in self.plan.dropped:
            store.create(name).clear(f"was not kept by net {self._ops.name!r}; add it to `keep`")
        self.is_valid = all(store.blobs[name].value is self.arrays[slot] for name, slot in storage.inputs.items())

    def watch(self) -> None:
        for name in (*self.plan.storage.inputs, *self.plan.storage.outputs, *self.plan.dropped):
            self._store.blobs[name].watch(self)

    def _install(self, name: str, slot: int) -> None:
        blob = self._store.create(name)
        if blob.value is not self.arrays[slot]:
            blob.set(self.arrays[slot], self.plan.storage.slots[slot])

    def release(self) -> None:
        self.is_valid = False
        if notify := self._on_release():
            notify()

    def run(self) -> None:
        for blob, slot in self._gpu_indexes:
            if blob.borrowed or blob.lent:  # The user may have written to it.
                forget_indexes(self.plan.storage.slots[slot].device, self.arrays[slot])
        call: Call | None = None
        try:
            for call in self.calls:
                call()
        except BaseException as error:
            batch = self.plan.batches[self.calls.index(call)] if call else range(0)
            self._abandon(batch)
            if isinstance(error, OpregError) and batch:
                raise self._ops.located(self.plan.steps[batch.start].ops[0], error) from None
            raise

    def _abandon(self, batch: range) -> None:
        """After a failure in `batch`: finished results stand, and a half-made one can no longer be fetched."""
        storage = self.plan.storage
        for name, slot in storage.outputs.items():
            blob, is_state = self._store.blobs.get(name), storage.inputs.get(name) == slot
            if storage.last_write.get(slot, -1) < batch.start:
                self._install(name, slot)
            elif storage.first_write[slot] < batch.stop and blob and blob.value is self.arrays[slot] and not is_state:
                blob.clear("was left unfinished by a run that failed or was interrupted")
