"""Contenders that take turns in one process, on one core (Linux)."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable, Mapping
from statistics import geometric_mean, median

_TURNS, _CALLS = 7, 3
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for `mallopt`


def settle() -> None:
    """Freed memory stays in the heap, or page faults would make a peer that allocates look several times slower."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 1 << 25)


def _seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    for _ in range(_CALLS):
        call()
    return (clock() - start) / _CALLS


def in_turns(*calls: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> list[float]:
    """Each one's median turn, in seconds. The first turn compiles."""
    return list(map(median, zip(*[[_seconds(call, clock) for call in calls] for _ in range(_TURNS + 1)][1:])))


def summary(title: str, ratios: Mapping[str, float]) -> str:
    worst = max(ratios, key=ratios.__getitem__)
    mean, middle = geometric_mean(ratios.values()), median(ratios.values())
    figures = f"geometric mean {mean:.2f}, median {middle:.2f}, worst {ratios[worst]:.2f} ({worst})"
    return f"{title}, {len(ratios)} rows: {figures}"
