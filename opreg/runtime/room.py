"""Refusing a plan whose tensors cannot all be allocated, before any of it runs."""

from __future__ import annotations

from collections.abc import Iterable

from opreg.backends import CPU, backend_for
from opreg.errors import OpregError
from opreg.ir.tensor import Spec
from opreg.planner.operations import Operations
from opreg.planner.plan import Plan

# Less than this is not worth a system call: its lack shows when the first array is made.
_LARGE_BYTES = 1 << 26


def check_room(plan: Plan, needed: Iterable[Spec], ops: Operations | None = None) -> None:
    """The system may grant each array alone, and kill the process as they fill. So it is asked for their sum first."""
    total = sum(spec.nbytes for spec in needed if spec.device == CPU)
    try:
        if total >= _LARGE_BYTES:
            backend_for(CPU).empty((total,), "uint8")
    except OpregError:
        written = ((plan.program.buffers[buffer], step) for step in plan.steps for buffer in step.writes)
        largest, step = max(written, key=lambda pair: pair[0].nbytes)
        error = OpregError(
            f"not enough memory: the run needs {total:,} bytes, and its largest tensor is {largest.dtype} of shape "
            f"{largest.shape} ({largest.nbytes:,} bytes)"
        )
        raise (ops.located(step.ops[0], error) if ops else error) from None
