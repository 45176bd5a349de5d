"""Array in, array out: every activation by its snake-case name, on NumPy or CuPy arrays or any DLPack tensor.

The functions come from the registry, users' operators included. Inputs come first, then the operator's arguments, of
which the float ones may be arrays that broadcast. `out=` names an array for the result.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from opreg.base.lru import cached_property
from opreg.errors import OpregError, UnknownNameError, prefixed, suggest
from opreg.helptext.text import help_text
from opreg.registry import Entry, registry
from opreg.runtime.arrays import is_dense, typed_inputs, write_to
from opreg.runtime.eager import run_operator
from opreg.runtime.routines import Routine, is_float
from opreg.schema.builtin import builtin_names
from opreg.schema.model import OpSchema

if TYPE_CHECKING:
    from opreg.nets.stubs.functional import *  # noqa: F403

# Names that are one word by custom, although their operator's is not.
_ONE_WORD = {"PRelu": "prelu", "CRelu": "crelu", "SwiGlu": "swiglu", "GeGlu": "geglu"}
_MAX_SHORTCUTS = 8


class _Function:
    """`quick` is what users call. It tries native functions that repeat recent small calls, and then `general`."""

    def __init__(self, find: Callable[[], Entry]) -> None:
        self._find = find
        self.shortcuts: tuple[Callable[..., Any], ...] = ()
        self._by_call: dict[Hashable, Callable[..., Any]] = {}

        def quick(*positional: Any, **keywords: Any) -> Any:
            given = (*positional, *keywords.values(), *keywords) if keywords else positional
            for shortcut in self.shortcuts:
                result = shortcut(*given)
                if result is not None:
                    return result
            return self.general(positional, keywords)

        self.quick = quick

    @cached_property
    def _shape(self) -> tuple[OpSchema, int, list[str]]:
        """The schema, the number of inputs, and the arguments that may follow them by position."""
        schema = self._find().schema
        later = list(_signature(schema).parameters.values())[schema.min_input :]
        return schema, schema.min_input, [each.name for each in later if each.kind is each.POSITIONAL_OR_KEYWORD]

    def general(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        schema, count, names = self._shape
        call = len(positional), *keywords
        out = keywords.pop("out") if "out" in keywords and _takes_out(schema) else None
        given, args = positional[:count], dict(zip(names, positional[count:]), **keywords)
        # The usual call, which a shortcut can repeat, has the required inputs and then arguments.
        is_usual = count + len(args) == len(positional) + len(keywords) and keywords.keys() <= schema.arguments.keys()
        if not (is_usual := is_usual and len(given) == count):
            given, args = _bind(schema, positional, keywords)
        inputs = typed_inputs(given, schema)
        used: list[Routine] = []
        results = run_operator(self._find(), inputs, args, None, out, used)
        if out is not None and out is not results[0]:
            try:
                return write_to(out, results)
            except OpregError as error:
                raise prefixed(schema.name, error) from None
        # A shortcut hands the kernel its arrays as they are, so it cannot repeat a call that converted one.
        is_usual = is_usual and all(type(x) is np.ndarray and is_dense(x) for x in given)
        if is_usual and used and (used[0].native, call) not in self._by_call:
            self._remember(used[0], call, given, args, results[0], out)
        return results[0] if len(results) == 1 else tuple(results)

    def _remember(
        self,
        routine: Routine,
        call: tuple[Any, ...],
        inputs: Sequence[Any],
        args: dict[str, Any],
        result: Any,
        out: Any,
    ) -> None:
        """`call` has the number of positional values, then the keywords."""
        values = [float(x) if is_float(self._shape[0], name, x) else x for name, x in args.items()]
        native, are_plain = routine.native, all(isinstance(x, float | int | str) for x in values)
        if not (native and are_plain and len(routine.buffers) == 1 and result.size < native.serial_limit):
            return
        from opreg.backends.cpu.shortcut import make_shortcut

        given, position = [*inputs, *values, *call[1:]], -1
        if len(inputs) + len(args) < call[0] + len(call[1:]):
            given.insert(place := call[0] + call[1:].index("out"), out)
            position = -1 if out is None else place
        if shortcut := make_shortcut(native, given, result, routine.scalars_for, position):
            self._by_call = dict([((native, call), shortcut), *list(self._by_call.items())[: _MAX_SHORTCUTS - 1]])
            self.shortcuts = tuple(self._by_call.values())


def _bind(schema: OpSchema, positional: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The inputs and the arguments."""
    signature = _signature(schema)
    for name in keywords.keys() - signature.parameters.keys():
        raise OpregError(f"{schema.name}: unknown argument {name!r}.{suggest(name, signature.parameters)}")
    given = dict(signature.bind(*positional, **keywords).arguments)
    args = {name: given.pop(name) for name in schema.arguments if name in given}
    optional = [port.name for port in schema.inputs if port.optional and given.get(port.name) is not None]
    if optional != [port.name for port in schema.inputs if port.optional][: len(optional)]:
        raise OpregError(f"{schema.name}: {optional[-1]} can be given only with the optional inputs before it")
    return given["inputs"] if "inputs" in given else [x for x in given.values() if x is not None], args


_leaky_relu, _prelu = (_Function(partial(registry.own, name)).quick for name in ("LeakyRelu", "PRelu"))
_CHAINERS_SLOPE = 0.2


def leaky_relu(x: Any, slope: Any = _CHAINERS_SLOPE, *, alpha: Any = None, out: Any = None) -> Any:
    """`slope * x` below 0, else `x`. `alpha` is another name for `slope`.

    The default is Chainer's, 0.2; that of the LeakyRelu operator, and of PyTorch, is 0.01.
    """
    if alpha is not None:
        if slope is not _CHAINERS_SLOPE:
            raise OpregError("LeakyRelu: slope and alpha are two names for one argument; give only one")
        slope = alpha
    return _leaky_relu(x, slope) if out is None else _leaky_relu(x, slope, out=out)


def prelu(x: Any, W: Any, order: str = "NCHW", *, out: Any = None) -> Any:
    """`W * x` below 0, else `x`. W has one element, or the shape `x.shape[1:1 + W.ndim]`."""
    return _prelu(x, W, order) if out is None else _prelu(x, W, order, out=out)


def function_name(op_type: str) -> str:
    return _ONE_WORD.get(op_type) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def _is_offered(entry: Entry) -> bool:
    return (entry.schema.family == "activation" or entry.is_users) and not entry.schema.gradient_of


@lru_cache(maxsize=1024)
def _takes_out(schema: OpSchema) -> bool:
    return "out" not in (*schema.arguments, *(port.name.lower() for port in schema.inputs))


@lru_cache(maxsize=1024)
def _signature(schema: OpSchema) -> inspect.Signature:
    """Optional inputs are keywords under their own names, which keeps them apart from the arguments."""
    kinds, empty = inspect.Parameter, inspect.Parameter.empty
    later: Any
    if any(port.variadic for port in schema.inputs):
        inputs, later = [kinds("inputs", kinds.VAR_POSITIONAL)], kinds.KEYWORD_ONLY
    else:
        required, later = [port.name for port in schema.inputs if not port.optional], kinds.POSITIONAL_OR_KEYWORD
        lowered = [name.lower() for name in required]
        is_clear = len({*lowered, *schema.arguments}) == len(lowered) + len(schema.arguments)
        inputs = [kinds(name, later) for name in (lowered if is_clear else required)]
    args = [kinds(arg.name, later, default=empty if arg.required else arg.default) for arg in schema.args]
    optional = [port.name for port in schema.inputs if port.optional and not port.variadic]
    keywords = [kinds(name, kinds.KEYWORD_ONLY, default=None) for name in optional + ["out"] * _takes_out(schema)]
    return inspect.Signature(inputs + sorted(args, key=lambda arg: arg.default is not empty) + keywords)


_WRITTEN_OUT: dict[str, Callable[..., Any]] = {"LeakyRelu": leaky_relu, "PRelu": prelu}
_made = {function.__name__ for function in _WRITTEN_OUT.values()}
for _op_type, _written in _WRITTEN_OUT.items():
    _written.__qualname__ = f"_built_in.{_op_type}"


class _BuiltIn:
    """A function is pickled as its `__qualname__`, which leads here, where no user's operator hides it."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return _make(registry.own(op_type))

    def __reduce__(self) -> str:
        return "_built_in"


_built_in = _BuiltIn()


class _UsersFunction(partial[Any]):
    """Its pickle carries the operator."""

    entry: Entry

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.entry.declared.mark, self.entry.schema.name)

    def __get__(self, instance: object, owner: type | None = None) -> _UsersFunction:
        return self  # With this, `help` takes it for a function.

    def __repr__(self) -> str:
        return f"<function {function_name(self.entry.schema.name)}>"


def _restored(mark: str, op_type: str) -> Callable[..., Any]:
    """Pickles name this function."""
    return _make(registry.registered_as(mark).named(op_type) or registry.entry(op_type))


@lru_cache(maxsize=1024)
def _make(entry: Entry) -> Callable[..., Any]:
    if not entry.is_users and entry.schema.name in _WRITTEN_OUT:
        return _WRITTEN_OUT[entry.schema.name]
    # An operator in Python may yet be given its implementation.
    function: Any = _Function((lambda: entry) if entry.has_formula else partial(registry.marked, entry.mark)).quick
    if entry.is_users:
        function = _UsersFunction(function)
        function.entry = entry
    function.__name__ = function_name(entry.schema.name)
    function.__qualname__ = function.__name__ if entry.is_users else f"_built_in.{entry.schema.name}"
    function.__doc__ = help_text(entry)
    function.__signature__ = _signature(entry.schema)
    return function


def _forget_names() -> None:
    while _made:
        globals().pop(_made.pop(), None)


def __dir__() -> list[str]:
    return sorted({function_name(name) for name in registry.names() if _is_offered(registry.entry(name))})


def _is_called(op_type: str, name: str) -> bool:
    """Capitals cannot tell where the words of TeLU end, so a user's operator answers with or without underscores."""
    is_alike = name.replace("_", "") == op_type.replace("_", "").lower()
    return is_alike and (registry.is_users(op_type) or name == function_name(op_type))


def _is_taken(name: str) -> bool:
    return any(_is_called(op_type, name) for op_type in registry.state.users)


def _entry_called(name: str) -> Entry | None:
    """Of ReLU and Relu, a user's comes before a built-in one, and that before a plug-in's."""
    # The last loads the plug-ins.
    for listed in (lambda: list(registry.state.users), builtin_names, registry.names):
        for op_type in listed():
            if _is_called(op_type, name) and _is_offered(entry := registry.entry(op_type)):
                return entry
    return None


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if not name.startswith("_") and (entry := _entry_called(name)):
        _made.add(name)
        return globals().setdefault(name, _make(entry))
    advice = "" if name.startswith("_") else suggest(name, __dir__())
    raise UnknownNameError(f"opreg.functional has no function {name!r}.{advice}")


registry.name_caches.append(_forget_names)
if registry.state.users:
    _forget_names()
