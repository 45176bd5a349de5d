"""Calls that only queue work on fixed arrays become one CUDA graph, once they have been made often enough."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.backends.cuda.driver import Gpu
from opreg.ir.backend import Call

# Recording takes about as long as this many runs, so a net that stops just after it has at most doubled its time.
RUNS_BEFORE_RECORDING = 16


class Replayed:
    def __init__(self, gpu: Gpu, calls: Sequence[Call]) -> None:
        self._gpu, self._calls, self._runs = gpu, calls, 0
        self._replay: Call | None = None

    def __call__(self) -> None:
        self._runs += 1
        # A graph cannot be launched into one that the caller is recording.
        if self._runs <= RUNS_BEFORE_RECORDING or self._gpu.is_recording():
            return self._one_by_one()
        if self._runs == RUNS_BEFORE_RECORDING + 1:
            self._replay = self._gpu.record(self._one_by_one)
        (self._replay or self._one_by_one)()

    def _one_by_one(self) -> None:
        for call in self._calls:
            call()
