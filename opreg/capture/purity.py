"""Runs users' code once, to trace it, and stops it just before anything that a formula could not do as well."""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from opreg.capture.watching import LIBRARIES, Watch
from opreg.errors import SchemaError

Result = TypeVar("Result")
THREAD = "opreg-tracing"

_PURE_BUILTINS = (
    "abs all any callable divmod getattr hasattr isinstance issubclass iter len max min pow round sorted sum"
)
_PURE_MODULES = ("math", "numpy", "torch._C._nn", "torch._C._special", "torch._C._linalg")
_PURE_PACKAGES = re.compile(
    r"(opreg|numpy|scipy\.special|torch\.(nn|functional|_\w+|overrides|compiler|jit|fx|amp"
    r"|autograd\.grad_mode|utils\._\w+))(\.|$)"
)
_EFFECTS = re.compile(
    r"(register|set_|__set|__del|retain_grad|backward|train$|_?apply|requires_grad_|zero_grad|seterr|save|load|seed"
    r"|tolist|numpy|data_ptr|(untyped_)?storage|__array__|__repr__|__format__|__dlpack)"
)
_MAX_SNAPSHOTS = 16  # A loop may call the same function many times.
_READS = ("get", "items", "keys", "values", "index", "count", "copy", "item", "astype", "mean", "sum")
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_SUBSCR")


class UnfitError(SchemaError):
    """Code that is no formula."""


class _Stop(BaseException):
    """The traced code's own handlers must not catch it."""


class _Scanned(NamedTuple):
    names: frozenset[str]  # of attributes that it may read
    global_names: frozenset[str]
    imports: frozenset[str]
    store: dis.Instruction | None
    updates: bool  # with `+=` or the like, which may be a list's


@lru_cache(maxsize=1024)
def _scanned(code: CodeType) -> _Scanned:
    steps = list(dis.get_instructions(code))
    stores = (x for x in steps if x.opname in _STORES or (x.opname == "STORE_DEREF" and x.argval in code.co_freevars))
    texts = [each for each in code.co_consts if isinstance(each, str) and each.isidentifier()]
    global_names = frozenset(each.argval for each in steps if each.opname == "LOAD_GLOBAL")
    modules = [each.argval for each in steps if each.opname == "IMPORT_NAME"]
    imports = frozenset((*modules, *(name.partition(".")[0] for name in modules)))
    updates = any(each.opname == "BINARY_OP" and each.argrepr.endswith("=") for each in steps)
    return _Scanned(frozenset((*code.co_names, *texts)), global_names, imports, next(stores, None), updates)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_users(frame: FrameType) -> bool:
    package = _module_of(frame).partition(".")[0]
    return package not in LIBRARIES and package not in sys.stdlib_module_names


def current_line() -> str:
    """Of the users' code that is being traced."""
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame) and frame.f_code.co_name != "forward":
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def refuse(problem: str, line: str = "") -> NoReturn:
    raise _Stop(": ".join(filter(None, (line or current_line(), problem))))


@contextmanager
def unobserved() -> Iterator[None]:
    observer = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(observer)


def apart(work: Callable[[], Result]) -> Result:
    """In a thread of its own, where neither the caller's profiler nor PyTorch's modes are set."""
    with ThreadPoolExecutor(1, THREAD) as thread:
        try:
            return thread.submit(work).result()
        except _Stop as stop:
            raise UnfitError(str(stop)) from None


class Observer:
    """Of calls of `subject`. It notes the names that the code reads."""

    def __init__(self, subject: object) -> None:
        self._subject, self._checked = subject, set[CodeType]()
        self.names: set[str] = set()
        self._before: list[Watch] = []
        self._globals: dict[int, tuple[dict[str, Any], set[str]]] = {}

    def watch(self) -> Watch:
        return Watch(self._subject, frozenset(self.names), self._globals.values())

    def run(self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        """Call it within `apart`."""
        sys.setprofile(self._observe)
        try:
            result = function(*args, **kwargs)
        finally:
            sys.setprofile(None)
        if any(each.values(self._subject) is None for each in self._before):
            refuse("the code has changed something that it reads, which is a side effect")
        return result

    def _observe(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            self._enter(frame)
        elif event == "c_call" and frame.f_code in self._checked and not self._is_pure(function):
            refuse(f"{function.__qualname__} may have side effects, or give another result each time")

    def _enter(self, frame: FrameType) -> None:
        code, module = frame.f_code, _module_of(frame)
        is_from_user = frame.f_back is not None and frame.f_back.f_code in self._checked
        if module.startswith(("importlib", "_frozen_importlib")):
            if code.co_name == "_load_unlocked":
                refuse("it imports a module for the first time, which is a side effect")
        elif module.partition(".")[0] in LIBRARIES:
            if module == "torch.autograd.function":
                refuse("an autograd.Function has a gradient of its own, which a formula would lose")
            is_pure = _PURE_PACKAGES.match(module) or code.co_name == "is_tensor"
            if is_from_user and (not is_pure or _EFFECTS.match(code.co_name)):
                refuse(f"{code.co_qualname} may have side effects, or read a tensor's values")
            self.names |= _scanned(code).names if "forward" in code.co_qualname.split(".") else set()
        elif is_from_user or _is_users(frame):
            names, global_names, imports, store, updates = _scanned(code)
            if store:
                line = f"{code.co_filename}:{store.positions and store.positions.lineno}"
                refuse(f"assigning to {store.argval or 'an element'} is a side effect", line)
            if "random" in code.co_names:
                refuse("a formula cannot draw random numbers")
            self._checked.add(code)
            self.names |= names
            self._globals.setdefault(id(frame.f_globals), (frame.f_globals, set()))[1].update(global_names)
            if imports:
                self._globals.setdefault(id(sys.modules), (sys.modules, set()))[1].update(imports)
            self._before += [self.watch()] if updates and len(self._before) < _MAX_SNAPSHOTS else []

    def _is_pure(self, function: Any) -> bool:
        name, owner = function.__name__, function.__self__
        module = owner.__name__ if isinstance(owner, ModuleType) else function.__module__ or ""
        if module == "builtins":
            return name in _PURE_BUILTINS.split()
        if isinstance(owner, list | dict | set | np.ndarray):
            return name in _READS or not self.watch().has_met(owner)
        torch = sys.modules.get("torch")
        is_torchs = torch and (
            isinstance(owner, torch.Tensor) or getattr(torch._C._VariableFunctions, name, 0) is function
        )
        is_known = (
            is_torchs or module.startswith(_PURE_MODULES) or isinstance(owner, str | float | int | tuple | np.generic)
        )
        return bool(is_known) and not _EFFECTS.match(name)
