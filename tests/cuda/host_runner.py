"""Runs CUDA source on the host: g++ builds it against shim.h, and grid.cpp supplies the threads."""

import ctypes
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

from opreg.backends.cuda.emit import prelude

HERE = Path(__file__).parent
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
FUNCTION_NAME = re.compile(r"^(opreg_\w+)\(", re.MULTILINE)
_lock = threading.Lock()


def build(source, flags, mode=ctypes.RTLD_LOCAL):
    # The library is opened before its folder goes, and stays mapped.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        command = ["g++", *FLAGS, *flags, "-I", HERE, "-o", path, "-x", "c++", "-"]
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        done = subprocess.run(command, input=source, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr[:4000]
        return ctypes.CDLL(str(path), mode)


@cache
def _grid():
    """A process has one, since every kernel links to its thread indexes."""
    run_grid = build((HERE / "grid.cpp").read_text(), ["-O1"], ctypes.RTLD_GLOBAL).run_grid
    run_grid.restype = ctypes.c_bool
    run_grid.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 3 + [ctypes.c_bool] * 2
    return run_grid


class HostRunner:
    """Sources wait until one is launched, and are then built together, which is several times quicker."""

    def __init__(self, flags=()):
        self.use_plain_grid()
        self._flags, self._waiting, self._entries = flags, {}, {}
        self._run_grid = _grid()

    def use_plain_grid(self):
        self.backwards = False  # the order of blocks, warps and lanes
        self.only_blocks = slice(None)

    def add(self, source):
        """Takes a complete source with one function, and gives that function's name."""
        assert source.startswith(prelude())
        text = source.removeprefix(prelude())
        (name,) = FUNCTION_NAME.findall(text)
        with _lock:
            if name not in self._entries:
                self._waiting[name] = text
        return name

    def _entry(self, name):
        if name not in self._entries:
            waiting, self._waiting = self._waiting, {}
            exports = [f"EXPORT({each})" for each in waiting]
            library = build("\n".join(['#include "shim.h"', prelude(), *waiting.values(), *exports]), self._flags)
            for each, text in waiting.items():
                self._entries[each] = library["enter_" + each], "across_team" in text or "__syncthreads" in text
        return self._entries[name]

    def launch(self, name, blocks, params):
        with _lock:
            entry, has_barriers = self._entry(name)
            assert entry(None) == params.nbytes, "the parameters are not packed as the kernel declares them"
            chosen = range(blocks)[self.only_blocks]
            together = self._run_grid(
                entry, params.ctypes.data, blocks, chosen.start, chosen.stop, has_barriers, self.backwards
            )
            assert together, "threads diverged at a barrier or a shuffle"
