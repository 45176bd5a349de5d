"""Running a net again and again: plan once for each set of input shapes, bind once for each set of arrays."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from opreg.backends import backend_for
from opreg.base.forking import paused_collection
from opreg.base.lru import cached_property
from opreg.errors import OpregError, suggest
from opreg.ir.backend import Call
from opreg.ir.program import Program
from opreg.ir.tensor import Spec
from opreg.planner.joining import build_program
from opreg.planner.operations import Operations
from opreg.planner.plan import Plan, is_on_tape
from opreg.planner.tracing import implementation_of
from opreg.proto.versions import Versions
from opreg.registry import Direct
from opreg.runtime.arrays import to_host
from opreg.runtime.binding import Binding
from opreg.runtime.blobs import BlobStore
from opreg.runtime.overlaps import separate
from opreg.runtime.weights import PackedWeights

_PLANS_PER_SEGMENT = 8
# A created net is meant to be run many times, so it may spend this many seconds on fused kernels before they pay.
_CREATED_NET_BUDGET = 0.3
_MAX_IDLE_SCRATCH_BYTES = 1 << 20


def tensor_spec(store: BlobStore, name: str) -> Spec:
    spec = store.written(name).spec
    if spec is None:
        raise OpregError(f"the blob {name!r} holds text, not numbers")
    return spec


def tensor_for_inference(store: BlobStore, name: str) -> tuple[Spec, Callable[[], Any]]:
    return tensor_spec(store, name), lambda: store.fetch(name)


class NetRunner:
    """Call `shortcut or run` with the store's lock held. The shortcut is often one native call and nothing else."""

    def __init__(
        self, ops: Operations, store: BlobStore, keep: Collection[str] | None = None, *, created: bool
    ) -> None:
        self.ops, self.store, self.created = ops, store, created
        self.versions = Versions([(inputs, outputs) for _, inputs, outputs in ops])
        self._segments: dict[int, _Segment] = {}
        self.compile_budget = _CREATED_NET_BUDGET if created else 0.0
        self.shortcut: Call | None = None
        self._loans_seen = 0
        self.direct: dict[int, Direct] = {}
        found: dict[Any, Any] = {}
        for index, (signature, _, _) in enumerate(ops):
            try:
                if signature not in found:
                    found[signature] = implementation_of(signature)
                    backend_for(signature.device)
            except OpregError as error:
                raise ops.located(index, error) from None
            if isinstance(found[signature], Direct):
                self.direct[index] = found[signature]
        for name in keep or ():
            if name not in self.versions.names:
                raise OpregError(f"net {ops.name!r} has no blob {name!r} to keep.{suggest(name, self.versions.names)}")
        # What the net both reads and updates, such as weights, is its state, and is always kept.
        self._keep = None if keep is None else {*keep, *self.versions.external}
        self.check_inputs(written=False)

    def check_inputs(self, written: bool) -> None:
        unknown_from = min((i for i, direct in self.direct.items() if direct.writes_other_blobs), default=len(self.ops))
        for name, index in self.versions.external.items():
            if index <= unknown_from and name not in self.ops.counters and (written or name not in self.store.blobs):
                try:
                    self.store.written(name)
                except OpregError as error:
                    raise self.ops.located(index, error) from None

    @cached_property
    def _last_reader(self) -> dict[str, int]:
        return {name: index for index, (_, inputs, _) in enumerate(self.ops) for name in inputs}

    def kept_of(self, program: Program) -> set[str] | None:
        """What a program must store: what the user keeps, and what later operators read."""
        keep, stop = self._keep, program.stop
        if keep is None or stop == len(self.ops):
            return keep
        return {name for name in program.outputs if name in keep or self._last_reader.get(name, -1) >= stop}

    def start_counters(self) -> None:
        for name in self.ops.counters:
            if name not in self.store.blobs or self.store.blobs[name].value is None:
                self.store.feed(name, np.zeros(1, np.int64))

    def run(self) -> None:
        if self.direct:
            self.check_inputs(written=True)
        self.start_counters()
        if self._loans_seen != self.store.loans:
            separate(self.store, self.versions.external, self.versions.writers)
            self._loans_seen = self.store.loans
        start = 0
        while start < len(self.ops):
            start = self.run_part(start)

    def run_part(self, start: int) -> int:
        """Run the direct operator or the plan that begins at `start`; gives the next operator's index."""
        if start not in self.direct:
            return self.segment(start).run()
        signature, inputs, outputs = self.ops[start]
        try:
            self.direct[start].run(signature, inputs, outputs, self.store)
        except OpregError as error:
            raise self.ops.located(start, error) from None
        return start + 1

    def segment(self, start: int) -> _Segment:
        if start not in self._segments:
            self._segments[start] = _Segment(weakref.proxy(self), start)
        return self._segments[start]


class _Segment:
    """The operators that can be planned together from one start. Its references upward are weak, so that
    dropping a net frees its memory at once."""

    def __init__(self, net: NetRunner, start: int) -> None:
        self._net, self._start = net, start
        self._plans: list[Plan] = []  # the latest first
        self.binding: Binding | None = None
        self._weights = PackedWeights(net.store, weakref.WeakMethod(self._release))

    def _release(self) -> None:
        self.binding = self._net.shortcut = None

    def current_binding(self) -> Binding | None:
        return self.binding if self.binding and self._values_fit(self.binding.plan) else None

    def run(self) -> int:
        binding = self.current_binding()
        if binding is None or self._is_due(binding.plan):
            return self._bind_and_run()
        binding.run()
        return binding.plan.program.stop

    def _is_due(self, plan: Plan) -> bool:
        """Counts a run, and tells whether more fusion has become worth compiling."""
        if plan.patience == math.inf:
            return False
        plan.runs += 1
        return plan.runs > plan.patience

    def _values_fit(self, plan: Plan) -> bool:
        guards = plan.program.guards
        return not guards or all(to_host(self._net.store.read(n)).tobytes() == value for n, value in guards.items())

    def _is_steady(self, name: str) -> bool:
        return self._net.created and name not in self._net.versions.writers and self._weights.is_steady(name)

    def _fits(self, plan: Plan) -> bool:
        blobs, slots = self._net.store.blobs, plan.storage.slots
        same = all(name in blobs and blobs[name].spec == slots[slot] for name, slot in plan.storage.inputs.items())
        same = same and all(self._is_steady(name) == was for name, was in plan.steady.items())
        return same and self._values_fit(plan)

    def _plan(self) -> Plan:
        net, store = self._net, self._net.store
        plan = next((each for each in self._plans if self._fits(each)), None)
        runs = 1.0
        if plan is not None:
            self._plans.remove(plan)
            if self._is_due(plan):
                runs, plan = plan.runs, None
        if plan is None:
            program = build_program(
                net.ops, self._start, lambda n: tensor_spec(store, n), lambda n: to_host(store.read(n))
            )
            plan = Plan(program, net.kept_of(program), runs, net.compile_budget, self._is_steady)
        self._plans = [plan, *self._plans[: _PLANS_PER_SEGMENT - 1]]
        return plan

    def _bind_and_run(self) -> int:
        net = self._net
        self._release()
        with paused_collection():
            plan = self._plan()
            packed = self._weights.arrays(plan)
            binding = Binding(plan, net.ops, net.store, packed, weakref.WeakMethod(self._release))
        binding.first_run()
        if binding.is_valid and (net.created or plan.scratch_bytes <= _MAX_IDLE_SCRATCH_BYTES):
            binding.watch()
            self.binding = binding
            is_whole = self._start == 0 and plan.program.stop == len(net.ops)
            if is_whole and not plan.program.guards and plan.patience == math.inf:
                is_native = len(binding.calls) == 1 and is_on_tape(plan.steps[0])
                net.shortcut = binding.calls[0] if is_native else binding.run
        return plan.program.stop
