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
from opreg.backends.cpu.entry import Entry, enter_address, load
from opreg.backends.cpu.jit import keep_forever
from opreg.base import dtypes
from opreg.base.forking import new_lock
from opreg.formula.nodes import const, substitute
from opreg.ir.program import Fragment
from opreg.jax.calls import Call
from opreg.jax.header import Version, checked_version
from opreg.jax.portable import in_lax
from opreg.ops.builder import Builder
from opreg.ops.long_formulas import write_in_parts
from opreg.ops.row_formulas import write_by_rows

_HANDLER = Path(__file__).with_name("handler.ll")
_registered: set[str] = set()
_registering = new_lock()


def in_kernels(*operands: Any, call: Call) -> list[Any]:
    space = np.broadcast_shapes(*(each.shape for each in (*operands, *call.results)))
    if not math.prod(space):
        return in_lax(*operands, call=call)
    fragment = _planned(call, operands, space)
    # XLA allocates the temporaries too, as further results.
    written = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in fragment.buffers[len(operands) :]]
    return jax.ffi.ffi_call(_target(call, fragment), written)(*operands)[: len(call.results)]


def _planned(call: Call, operands: tuple[Any, ...], space: tuple[int, ...]) -> Fragment:
    b = Builder(CPU)
    inputs, outputs = [b.new(x.shape, x.dtype.name) for x in operands], [b.new(*result) for result in call.results]
    # Kernels may assume that a scalar is not NaN.
    values = call.values(lambda x: b.scalar(x) if x == x else const(x), contracts=True)
    values = substitute(values, dict(zip(call.leaves, map(b.load, inputs))))
    results, compute = list(zip(outputs, values)), dtypes.compute_type(call.dtype)
    if call.form.root.is_pointwise:
        write_in_parts(b, results, 1.0, compute, space)
    else:
        write_by_rows(b, results, compute, space)
    return b.finish(len(inputs), outputs)


def _target(call: Call, fragment: Fragment) -> str:
    """The name follows from the work alone, so XLA's cache on disk can never call one handler for another."""
    placed = [(step.launch, (*step.reads, *step.writes)) for step in fragment.steps if step.launch]
    work = repr([(str(launch), launch.kernel.reads, launch.accesses, buffers) for launch, buffers in placed])
    name = f"opreg_{hashlib.sha256(work.encode()).hexdigest()[:32]}"
    with _registering:
        if name not in _registered:
            version = _interface_version()._asdict()
            keep_forever(entry := Entry(placed))  # XLA cannot forget a handler.
            code = load(_HANDLER, version, ("handle",), {"enter": enter_address(), "entry": entry.address})
            handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handle"))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
            _registered.add(name)
    return name


@cache
def _interface_version() -> Version:
    """The handler declares it, as one in C would once compiled again: XLA drops old versions after a year."""
    return checked_version(Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text("utf-8"))
