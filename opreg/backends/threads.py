"""How many threads CPU work may use."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from numbers import Integral

from opreg.errors import OpregError

MAX_THREADS = 256
_chosen: int | None = None
on_change: list[Callable[[], object]] = []


def get_num_threads() -> int:
    """The most threads that one CPU kernel uses."""
    return _chosen or _default()


def set_num_threads(n: int) -> None:
    """Limit the threads of opreg's kernels and of the BLAS, for plans made before as well."""
    global _chosen
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MAX_THREADS:
        raise OpregError(f"the number of threads must be a whole number from 1 to {MAX_THREADS}, found {n!r}")
    _chosen = int(n)
    _limit_blas()
    for notify in on_change:
        notify()


@cache
def share_limit_with_blas() -> None:
    """The BLAS reads OMP_NUM_THREADS by itself, but not our variable."""
    if os.environ.get("OPREG_NUM_THREADS"):
        _limit_blas()


def _limit_blas() -> None:
    from threadpoolctl import threadpool_limits

    threadpool_limits(get_num_threads(), user_api="blas")


@cache
def _default() -> int:
    if ours := os.environ.get("OPREG_NUM_THREADS", "").strip():
        if not ours.isdecimal() or not 1 <= int(ours) <= MAX_THREADS:
            raise OpregError(f"OPREG_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, found {ours!r}")
        return int(ours)
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if openmp.isdecimal() and int(openmp) > 0:
        return min(int(openmp), MAX_THREADS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_THREADS)
