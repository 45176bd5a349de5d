"""LLVM IR text to machine code in this process."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from opreg.backends.cpu.target import Target
from opreg.backends.disk_cache import cached

_lock = threading.RLock()
_library_numbers = itertools.count()

if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Code:
    """Loaded functions. Their addresses hold for as long as this object lives."""

    def __init__(self, source: str, target: Target, exports: tuple[str, ...], imports: dict[str, int]) -> None:
        with _lock:
            key = f"{llvm.llvm_version_info} {target}\n{source}"
            builder = llvm.JITLibraryBuilder().add_object_img(cached(key, lambda: compile_object(source, target)))
            builder.add_current_process()
            for name in exports:
                builder.export_symbol(name)
            for name, address in imports.items():
                builder.import_symbol(name, address)
            self._library = builder.link(_engine(), f"library{next(_library_numbers)}")

    def address(self, name: str) -> int:
        return self._library[name]


def compile_object(source: str, target: Target) -> bytes:
    with _lock, _module(source, target) as module:
        return _machine(target).emit_object(module)


def assembly(source: str, target: Target) -> str:
    with _lock, _module(source, target) as module:
        return _machine(target).emit_assembly(module)


def keep_forever(thing: object) -> None:
    """Threads may still be inside generated code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def _module(source: str, target: Target) -> Any:
    # A context of its own frees the constants with the module. No IR pass runs: the source is already vectorised.
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(_machine(target).target_data)
    module.verify()
    return module


@cache
def _machine(target: Target) -> Any:
    _initialise()
    kind = llvm.Target.from_triple(target.triple)
    return kind.create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True)


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@cache
def _engine() -> Any:
    _initialise()
    engine = llvm.create_lljit_compiler()
    keep_forever(engine)
    return engine
