"""Native code that runs a list of kernels, and shares the large ones with worker threads.

Workers are Python threads parked inside native code, without the GIL. They wait on CPython's own portable locks.
After a job they spin for some tens of microseconds, which bridges the gap to the next kernel, and then sleep.
"""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache
from pathlib import Path
from string import Template

import numpy as np

from opreg.backends.cpu.jit import Code, keep_forever
from opreg.backends.cpu.target import host_target
from opreg.backends.host import address
from opreg.backends.threads import MAX_THREADS, get_num_threads, on_change
from opreg.base.forking import in_child, new_lock

# The pool's words; the first says whether it is taken. Those that threads write often have a cache line each.
_POOL = {"KERNEL": 1, "PARAMS": 2, "SHARES": 3, "HELPERS": 4, "UNFINISHED": 16, "SEATS": 32}
# Each thread has a seat, the caller's first: its lock, whether it sleeps, and its share of the chunks.
_SEAT = {"ASLEEP": 1, "LEFT": 2, "END": 3, "SEAT_WORDS": 16}
_HELPERS, _SEATS, _SEAT_WORDS = _POOL["HELPERS"], _POOL["SEATS"], _SEAT["SEAT_WORDS"]


class Runner:
    def __init__(self) -> None:
        target, api = host_target(), ctypes.pythonapi
        source = Template(Path(__file__).with_suffix(".ll").read_text()).substitute(
            _POOL | _SEAT,
            PAUSE="call void @llvm.x86.sse2.pause()" if target.is_x86 else "",
            YIELD="%yielded = call i32 @sched_yield()" if os.name == "posix" else "",
            SPINS=2000 if target.is_x86 else 30000,
        )
        locks = {"acquire_lock": api.PyThread_acquire_lock, "release_lock": api.PyThread_release_lock}
        imports = {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in locks.items()}
        self._code = Code(source, target, ("run", "work"), imports)
        # Without argument types, ctypes passes bytes as a pointer, which is its quickest call.
        self.run = ctypes.CFUNCTYPE(None)(self._code.address("run"))
        self.run_holding_gil = ctypes.PYFUNCTYPE(None)(self._code.address("run"))
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(
            self._code.address("work")
        )
        self._pool = np.zeros(_SEATS + MAX_THREADS * _SEAT_WORDS, np.int64)
        self.pool_address = address(self._pool)
        self._forget_workers()
        keep_forever(self)
        self._starting = new_lock()
        in_child(self._forget_workers)
        on_change.append(lambda: self.run_threaded(bytes(8)))  # An empty tape, for callers that skip Python.

    def _forget_workers(self) -> None:
        self._pool[:] = 0
        self._started = self._helpers = 0

    def run_threaded(self, tape: object) -> None:
        if (helpers := get_num_threads() - 1) != self._helpers:
            with self._starting:
                while self._started < helpers and self._start_worker():
                    self._started += 1
                self._pool[_HELPERS], self._helpers = min(helpers, self._started), helpers
        self.run(tape)

    def _start_worker(self) -> bool:
        allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
        number = self._started + 1
        seat = _SEATS + number * _SEAT_WORDS
        self._pool[seat] = allocate()
        args = self.pool_address, self.pool_address + seat * self._pool.itemsize, number
        try:
            threading.Thread(target=self._work, args=args, name="opreg worker", daemon=True).start()
        except RuntimeError:  # The system allows no more threads; fewer will do.
            return False
        return True


@cache
def runner() -> Runner:
    return Runner()
