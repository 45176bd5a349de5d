"""LLVM IR text to machine code in this process."""

from __future__ import annotations

import ctypes
import itertools
import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from opreg.backends.cpu.target import Target
from opreg.backends.disk_cache import cached
from opreg.base.forking import new_lock

_lock = new_lock(delays_fork=True)
_library_numbers = itertools.count()
# LLVM's older linker maps code and constants apart, and aborts if a process's arrays push them 2 GB from each other.
# JITLink keeps them together. Windows lacks it, so there the code reaches any distance.
_HAS_JITLINK = os.name != "nt"
_MACHINE_OPTIONS = {"opt": 2, "jit": True} | (
    {"reloc": "pic", "codemodel": "small"} if _HAS_JITLINK else {"codemodel": "jitdefault"}
)


class Code:
    """Loaded functions. Their addresses hold while this object lives, which keeps the `owner` of its imports."""

    def __init__(
        self, source: str, target: Target, exports: tuple[str, ...], imports: dict[str, int], owner: object = None
    ) -> None:
        self._owner = owner
        with _lock:
            key = f"{llvm.llvm_version_info} {target} {_MACHINE_OPTIONS}\n{source}"
            builder = llvm.JITLibraryBuilder().add_object_img(cached(key, lambda: compile_object(source, target)))
            builder.add_current_process()
            for name in exports:
                builder.export_symbol(name)
            for name, address in imports.items():
                builder.import_symbol(name, address)
            self._library = builder.link(_engine(), f"library{next(_library_numbers)}")

    def address(self, name: str) -> int:
        return self._library[name]

    def __del__(self, lock: Any = _lock) -> None:
        with lock:  # Unloading takes LLVM's own locks, which a fork must not find held.
            vars(self).clear()


def compile_object(source: str, target: Target) -> bytes:
    with _lock:
        return _machine(target).emit_object(_module(source, target))


def assembly(source: str, target: Target) -> str:
    with _lock:
        return _machine(target).emit_assembly(_module(source, target))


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
    return kind.create_target_machine(target.cpu, target.features, **_MACHINE_OPTIONS)


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@cache
def _engine() -> Any:
    _initialise()
    engine = llvm.create_lljit_compiler(use_jit_link=_HAS_JITLINK)
    keep_forever(engine)
    return engine
