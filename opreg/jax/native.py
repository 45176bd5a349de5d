"""A call as opreg's CPU kernels, through XLA's foreign function interface."""

from __future__ import annotations

import ctypes
import hashlib
import math
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from opreg.backends import CPU
from opreg.backends.cpu.entry import NativeCall, enter_address, load
from opreg.backends.cpu.jit import keep_forever
from opreg.base.forking import new_lock
from opreg.jax.calls import Call
from opreg.jax.header import Version, checked_version
from opreg.jax.portable import in_lax
from opreg.runtime.routines import Caller, routine_for
from opreg.runtime.strided import dense

_HANDLER = Path(__file__).with_name("handler.ll")
_registered: set[str] = set()
_registering = new_lock()


def in_kernels(*operands: Any, call: Call) -> list[Any]:
    space = np.broadcast_shapes(*(each.shape for each in (*operands, *call.results)))
    if not math.prod(space):
        return in_lax(*operands, call=call)
    inputs, outputs = tuple(dense(x.shape, x.dtype.name) for x in operands), tuple(dense(*y) for y in call.results)
    routine = routine_for(call.computed, call.arguments, inputs, CPU, outputs, Caller(resizes=False, is_native=True))
    assert routine.native is not None
    # XLA allocates the temporaries too, as further results.
    written = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in routine.buffers]
    return jax.ffi.ffi_call(_target(routine.native), written)(*operands)[: len(outputs)]


def _target(entry: NativeCall) -> str:
    """The name follows from the work alone, so XLA's cache on disk can never call one handler for another."""
    work = repr([(str(launch), launch.kernel.reads, launch.accesses, buffers) for launch, buffers in entry.launches])
    name = f"opreg_{hashlib.sha256(work.encode()).hexdigest()[:32]}"
    with _registering:
        if name not in _registered:
            version = _interface_version()._asdict()
            keep_forever(entry)  # XLA cannot forget a handler.
            code = load(_HANDLER, version, ("handle",), {"enter": enter_address(), "entry": entry.address})
            handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handle"))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
            _registered.add(name)
    return name


@cache
def _interface_version() -> Version:
    """The handler declares it, as one in C would once compiled again: XLA drops old versions after a year."""
    return checked_version(Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text("utf-8"))
