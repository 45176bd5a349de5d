"""What traced code may have read, as paths from its object and globals. A trace holds while they lead to the same.

No path keeps the object alive, so a trace also serves others like it, such as the next layer's.
"""

from __future__ import annotations

import array
import gc
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from operator import attrgetter, call, itemgetter
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

LIBRARIES = ("torch", "numpy", "scipy", "opreg")  # Their functions do what their names say.
_MAX_PLACES = 2000  # Looking at more for each call would cost what a kernel saves.
_VALUES = (type(None), bool, int, float, complex, str, bytes, range, slice, np.generic)
_MODULE_PARTS = frozenset({"_parameters", "_buffers", "_modules"})
_BY_COMPUTED_NAMES = ("getattr", "hasattr", "attrgetter", "__dict__", "__getattribute__")
_FIELDS, _CACHED_FUNCTION = (MemberDescriptorType, GetSetDescriptorType), type(cache(len))
_DEFINED_IN_PYTHON = 1 << 9  # CPython's flag for a heap type
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
Getter = Callable[[Any], Any]


class UnwatchableError(Exception):
    pass


def _itself(value: Any) -> Any:
    return value


def _typed(value: Any) -> Any:
    return type(value), value


def _keys(value: Any) -> Any:
    return type(value), tuple(value)


def _length(value: Any) -> Any:
    return type(value), len(value)


def _tensor(value: Any) -> Any:
    return type(value), value.dtype, value.shape, value.stride(), value.device, value.requires_grad


def _array(value: Any) -> Any:
    return value.dtype, value.shape, value.tobytes()


def _present(names: Collection[str], namespace: Any) -> Any:
    return namespace.keys() & names


def _count_of_attributes(value: Any) -> int:
    return len(vars(value))


def _has_hooks(module: Any) -> bool:
    everywhere = vars(sys.modules["torch.nn.modules.module"])
    return any(vars(module)[name] or everywhere[f"_global{name}"] for name in _HOOKS)


def _is_from_a_library(value: Any) -> bool:
    module = value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
    return str(module).partition(".")[0] in (*LIBRARIES, "builtins")


class Watch:
    """`names` are the attributes that count, and `namespaces` has pairs of globals and the names read from them."""

    def __init__(
        self, subject: object, names: frozenset[str], namespaces: Iterable[tuple[dict[str, Any], set[str]]]
    ) -> None:
        self._names, self._numbers = names | {"forward", "__call__"}, dict[int, int]()
        # From where, how, what counts of the value there, and what that was
        self._places: list[tuple[int, Getter, Getter, Any]] = []
        self._reads_any = not names.isdisjoint(_BY_COMPUTED_NAMES)
        self._twins: list[tuple[int, int]] = []
        self._found: list[Any] = [subject]
        self._add(0, _itself)
        for namespace, own in namespaces:
            self._add_names(0, partial(lambda fixed, _: fixed, namespace), frozenset(own))
        self._found.clear()

    def has_met(self, value: object) -> bool:
        return id(value) in self._numbers

    def position(self, value: object) -> int | None:
        """Among the `values`, for as long as the subject is unchanged."""
        return self._numbers.get(id(value))

    def values(self, subject: object) -> list[Any] | None:
        """What the paths lead to now; None if anything but a tensor's elements has changed."""
        found = [subject]
        try:
            for start, get, describe, expected in self._places:
                found.append(value := get(found[start]))
                if describe(value) != expected:
                    return None
        except (LookupError, AttributeError, TypeError, ValueError, RuntimeError):
            return None
        return found if all(found[a] is found[b] for a, b in self._twins) else None

    def _note(self, start: int, get: Getter, describe: Getter) -> int:
        if len(self._places) > _MAX_PLACES:
            raise UnwatchableError(f"it reads more than {_MAX_PLACES:,} attributes and items")
        self._found.append(value := get(self._found[start]))
        self._places.append((start, get, describe, describe(value)))
        return len(self._places)

    def _add_names(self, start: int, get: Getter, names: Collection[str]) -> None:
        number = self._note(start, get, partial(_present, names))
        for name in sorted(self._places[-1][-1]):
            self._add(number, itemgetter(name))

    def _add(self, start: int, get: Getter) -> None:
        value, torch = get(self._found[start]), sys.modules.get("torch")
        if isinstance(value, _VALUES):
            self._note(start, get, _typed)
        elif id(value) in self._numbers:
            self._twins.append((self._note(start, get, type), self._numbers[id(value)]))
        elif torch and isinstance(value, torch.Tensor):
            if "grad" in self._names:
                raise UnwatchableError("it reads a tensor's gradient")
            self._numbers[id(value)] = number = self._note(start, get, _tensor)
            self._add_names(number, vars, self._names)
        else:
            describe, parts = self._inside(value)
            self._numbers[id(value)] = number = self._note(start, get, describe)
            for part in parts:
                self._add(number, part)
            if not isinstance(value, MethodType):
                self._add_attributes(number, value)

    def _inside(self, value: Any) -> tuple[Getter, Iterator[Getter]]:
        if isinstance(value, threading.local | bytearray | memoryview | array.array) or type(
            value
        ).__module__.startswith("numpy.random"):
            raise UnwatchableError(f"it reads a {type(value).__name__}, whose state cannot be followed")
        if isinstance(value, np.ndarray | set | frozenset):
            return _array if isinstance(value, np.ndarray) else _keys, iter(())
        if isinstance(value, dict):
            return _keys, map(itemgetter, value)
        if isinstance(value, list | tuple | deque):
            return _length, map(itemgetter, range(len(value)))
        if isinstance(value, FunctionType):
            cells = [lambda f, n=n: f.__closure__[n].cell_contents for n in range(len(value.__closure__ or ()))]
            wrapped: list[Getter] = [attrgetter("__wrapped__")] * hasattr(value, "__wrapped__")
            parts: list[Getter] = [*cells, attrgetter("__defaults__"), attrgetter("__kwdefaults__")]
            return attrgetter("__code__"), iter(wrapped if _is_from_a_library(value) else parts)
        if type(value) in _PARTS:
            return type, map(attrgetter, _PARTS[type(value)])
        if isinstance(value, weakref.ref):
            return type, iter([call])
        if isinstance(value, type | ModuleType) or _is_a_librarys_function(value):
            return _typed, iter(())
        if type(value).__flags__ & _DEFINED_IN_PYTHON and not isinstance(value, _CACHED_FUNCTION):
            return type, iter(())
        # What C code holds, such as a cache's results or the owner of a method, is known to the garbage collector.
        return _typed, iter([_held] if callable(value) or hasattr(value, "__getitem__") else [])

    def _add_attributes(self, number: int, value: Any) -> None:
        torch = sys.modules.get("torch")
        is_module = bool(torch and isinstance(value, torch.nn.Module))
        if is_module and value is not self._found[0]:  # The subject's own hooks run outside its forward.
            if _has_hooks(value):
                raise UnwatchableError(f"its {type(value).__name__} has hooks")
            self._note(number, _has_hooks, _itself)
        if hasattr(value, "__dict__") and not isinstance(value, type):
            names = self._names | _MODULE_PARTS if is_module else self._names
            if self._reads_any and not isinstance(value, ModuleType):
                self._note(number, _count_of_attributes, _itself)
                names |= vars(value).keys() - (vars(torch.nn.Module()).keys() if torch and is_module else set())
            self._add_names(number, vars, names)
        for kind in (value if isinstance(value, type) else type(value)).__mro__:
            if not _is_from_a_library(kind) or (is_module and kind not in torch.nn.Module.__mro__):  # type: ignore[union-attr]
                own = {name for name in vars(kind) if self._reads_any and not name.startswith("__")}
                self._add_names(0, partial(lambda fixed, _: fixed, vars(kind)), self._names | own)
                for name in sorted(vars(kind).keys() & self._names):
                    if isinstance(vars(kind)[name], _FIELDS) and not isinstance(value, type) and name[:2] != "__":
                        self._add(number, lambda owner, name=name: getattr(owner, name, None))  # type: ignore[misc]


def _held(value: Any) -> list[Any]:
    return [each for each in gc.get_referents(value) if not isinstance(each, type | ModuleType)]


def _is_a_librarys_function(value: Any) -> bool:
    """Such as a ufunc or an operator's packet. It is known by what it is alone."""
    if isinstance(value, BuiltinFunctionType):
        return value.__self__ is None or isinstance(value.__self__, ModuleType | type)
    return callable(value) and _is_from_a_library(type(value)) and not hasattr(value, "_modules")
