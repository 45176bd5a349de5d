"""This process's place in an MPI job, and collective calls that fail rather than hang."""

from __future__ import annotations

import atexit
import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from opreg.base.forking import new_lock
from opreg.errors import OpregError, import_extra

_EXITING = -1
_OUTPUT_SECONDS = 0.5  # mpiexec drops the output that it has not passed on when a job is aborted.
_MAX_MESSAGE_ELEMENTS = 1 << 27  # MPI counts in int32.

_lock = new_lock()
_job: Job | None = None


def is_launched() -> bool:
    """Whether `mpiexec` or the like started several ranks. It can be asked before MPI has started."""
    return any(os.environ.get(name, "1") != "1" for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"))


@cache
def _abort_on_exceptions() -> None:
    """Python would go on to MPI_Finalize, and wait there for ranks that are waiting for this one."""
    report, pid = sys.excepthook, os.getpid()

    def report_and_abort(*error: Any) -> None:
        try:
            report(*error)
        finally:
            if os.getpid() == pid:
                _abort()

    sys.excepthook = report_and_abort


def _abort() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            print(f"opreg: rank {mpi.COMM_WORLD.Get_rank()} failed; ending the job", file=sys.stderr, flush=True)
        time.sleep(_OUTPUT_SECONDS)
        mpi.COMM_WORLD.Abort(1)


def job() -> Job:
    """Starts MPI on first use."""
    global _job
    with _lock:
        _job = _job or Job()
        return _job


class Job:
    """A process that no launcher started is a job of one rank."""

    def __init__(self) -> None:
        try:
            self._mpi = import_extra("mpi4py.MPI", "mpi")
        except OpregError:
            raise
        except RuntimeError as error:
            raise OpregError(f"mpi4py found no MPI library; `pip install mpich` brings one. {error}") from None
        self.rank: int = self._mpi.COMM_WORLD.Get_rank()
        self.size: int = self._mpi.COMM_WORLD.Get_size()
        self._own: Any = None  # A communicator apart from the user's, made by the first collective call.
        self._pid, self._failed = os.getpid(), False
        if self.size > 1:
            _abort_on_exceptions()
            atexit.register(self._leave)

    def _is_running(self) -> bool:
        return os.getpid() == self._pid and not self._mpi.Is_finalized()

    def _leave(self) -> None:
        """Answers the next collective call of any rank that goes on, which then raises."""
        if self._is_running():
            if self._failed:
                _abort()
            self._gather(_EXITING)

    def _gather(self, code: int) -> list[int]:
        if self._own is None:
            self._own = self._mpi.COMM_WORLD.Dup()
        codes = np.empty(self.size, np.int64)
        self._own.Allgather(np.array([code], np.int64), codes)
        return codes.tolist()

    def _agree(self, call: str) -> None:
        """MPI does not check that the ranks make the same call; if they do not, it hangs or mixes their data."""
        if self._failed or not self._is_running():
            raise OpregError("the MPI job has ended or failed, or this process is a fork of one of its ranks")
        code = zlib.crc32(call.encode())
        for rank, other in enumerate(self._gather(code)):
            self._failed = other != code
            if other == _EXITING:
                raise OpregError(f"rank {rank} has exited, but rank {self.rank} still needs it")
            if other != code:
                raise OpregError(
                    f"ranks {self.rank} and {rank} differ in the operator, or in its shapes, types or arguments; "
                    f"rank {self.rank} has {call[:300]}"
                )

    def sum_in_place(self, vector: np.ndarray[Any, Any], call: str) -> None:
        """`call` describes the operator, and must be the same on every rank."""
        if self.size > 1:
            with _lock:
                self._agree(call)
                for part in _messages(vector):
                    self._own.Allreduce(self._mpi.IN_PLACE, part, self._mpi.SUM)

    def broadcast_in_place(self, vector: np.ndarray[Any, Any], root: int, call: str) -> None:
        if root >= self.size:
            raise OpregError(f"root is {root}, but the job has {self.size} rank(s)")
        if self.size > 1:
            with _lock:
                self._agree(call)
                for part in _messages(vector.view(np.uint8)):
                    self._own.Bcast(part, root)


def _messages(vector: np.ndarray[Any, Any]) -> list[np.ndarray[Any, Any]]:
    return [vector[start : start + _MAX_MESSAGE_ELEMENTS] for start in range(0, len(vector), _MAX_MESSAGE_ELEMENTS)]


if is_launched():  # The program may start MPI itself, and raise before its first collective operator.
    _abort_on_exceptions()
