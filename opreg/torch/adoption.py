"""Kernels under modules that exist. An adopted module is of a subclass of its own class, and has nothing else new."""

from __future__ import annotations

import copy
import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._subclasses import FakeTensorMode

from opreg.base.lru import LruCache
from opreg.errors import OpregError
from opreg.torch.aten import has_kernels
from opreg.torch.library import is_transformed
from opreg.torch.modules import Operator
from opreg.torch.programs import Inputs, Program, WrongInputsError

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_CONSTANTS = (type(None), bool, int, float, str)
_MAX_KINDS = 64  # of inputs, for which a module remembers its program
_RECENT = 8  # programs of a class, which another module of it tries before it is traced itself
_PROBED_SIZE, _MAX_PROBED_SIZES = 12, 4
_WANTED, _ALWAYS = "where it gains", "always"

_programs: WeakKeyDictionary[torch.nn.Module, LruCache[Program]] = WeakKeyDictionary()


def _kind_of(inputs: Inputs) -> tuple[Any, Any] | None:
    """What any program depends on, and what one does that reads sizes or takes views. None if none can serve."""
    rough, exact, first = list[Any]([inputs.keywords]), list[Any](), None
    for x in inputs.values:
        if type(x) in _PLAIN and x.layout == torch.strided and not x.is_nested:
            first = x if first is None else first
            exact += (x.shape, x.stride())
            rough += (x.dtype, x.device, x.requires_grad, x.dim(), x.shape[-1:] == (1,), min(x.numel(), 2))
            rough += () if x.is_contiguous() else (tuple(sorted(range(x.dim()), key=x.stride)), 0 in x.stride())
            rough += () if x.shape == first.shape else (x.shape, first.shape)
        elif type(x) in _CONSTANTS:
            rough.append(repr(x))
        else:
            return None
    if first is None:
        return None
    kind = first.device.type
    is_cast = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    rough += (is_cast and torch.get_autocast_dtype(kind), torch.get_default_dtype())
    return tuple(rough), (*rough, *exact)


class _Adopter:
    """For the modules of one class."""

    def __init__(self, base: Any, when: str, engine: str | None) -> None:
        self.base, self.when, self.engine = base, when, engine
        self._recent: deque[tuple[Any, Program]] = deque(maxlen=_RECENT)

    def __call__(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs = Inputs((*args, *kwargs.values()), tuple(kwargs))
        if not is_transformed() and not torch.jit.is_tracing() and (kinds := _kind_of(inputs)):
            program, watched = self._program(module, inputs, kinds)
            x = next(each for each in inputs.values if isinstance(each, torch.Tensor))
            if program.run and watched and (self.when == _ALWAYS or (program.gains and has_kernels(x))):
                return program.run(inputs.values, watched)
        return self.base.forward(module, *args, **kwargs)

    def _program(self, module: Any, inputs: Inputs, kinds: tuple[Any, Any]) -> tuple[Program, list[Any] | None]:
        own = _programs.get(module) or _programs.setdefault(module, LruCache(_MAX_KINDS))
        earlier = own.get(kinds[0]) or own.get(kinds[1])
        if earlier and (earlier.watch is None or (watched := earlier.watch.values(module))):
            return earlier, watched if earlier.watch else None
        for kind, program in tuple(self._recent):
            if kind in kinds and program.watch and (watched := program.watch.values(module)):
                return own.put(kind, program), watched
        program = Program(module, self.base.forward, inputs, self.engine, earlier)
        self._recent.appendleft((kind := kinds[program.needs_same_sizes], program))
        return own.put(kind, program), program.watch.values(module) if program.watch else None


@cache
def _adopted_class(base: Any, when: str, engine: str | None) -> Any:
    adopter = _Adopter(base, when, engine)

    @wraps(base.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # The compiler sees the code itself, and can fuse it with its neighbours.
            return base.forward(self, *args, **kwargs)
        return adopter(self, args, kwargs)

    def reduced(self: Any, protocol: int) -> Any:
        return new_adopted, (base, when, engine), self.__getstate__()

    def for_script(self: Any) -> Any:
        return _with_class(self, base)

    facts = {"forward": forward, "__reduce_ex__": reduced, "__prepare_scriptable__": for_script, "__slots__": ()}
    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    made = type(base)(base.__name__, (base,), facts | names)
    _bases[made] = base
    return made


_bases: dict[type, type] = {}


def new_adopted(base: Any, when: str, engine: str | None) -> Any:
    """Pickles name this."""
    return object.__new__(_adopted_class(base, when, engine))


def _with_class(module: Any, kind: type) -> Any:
    """Another module with the same parameters, buffers and children."""
    made: Any = object.__new__(kind)
    vars(made).update({name: copy.copy(x) if isinstance(x, dict | set) else x for name, x in vars(module).items()})
    return made


def _spanned(tensors: Sequence[torch.Tensor]) -> list[tuple[int, ...]]:
    """The shape of a batch to which they all broadcast, if they fix the sizes of several of its axes."""
    try:
        shape = torch.broadcast_shapes(*(x.shape for x in tensors))
    except RuntimeError:
        return []
    if sum(size > 1 for size in shape) < 2:
        return []
    # Data is larger than its parameters, which decides whether a kernel gains.
    return [(2, *(4 if size == 1 else size for size in shape[shape[0] == 1 :]))]


def _probes(module: Any, forward: Any) -> Iterator[Inputs]:
    """Inputs that its parameters might fit: as they broadcast, or along the last axis or the second."""
    wanted = list(inspect.signature(forward).parameters.values())[1:]
    count = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in wanted) or 1
    tensors = [*module.parameters(), *module.buffers()]
    like = next((x for x in tensors if x.is_floating_point()), torch.empty(0, device="cpu"))
    numbers = [x for each in module.modules() for x in vars(each).values() if type(x) in (int, tuple, torch.Size)]
    sizes = [
        size
        for each in (*(x.shape for x in tensors), *numbers)
        for size in (each if isinstance(each, tuple) else [each])
    ]
    sizes = list(dict.fromkeys(size for size in sizes if type(size) is int and size > 1))[:_MAX_PROBED_SIZES]
    shapes = [
        shape for n in (*sizes, _PROBED_SIZE) for shape in ((2, 4, n), (2, n, 4), (2, n, 4, 6), (2, n), (2, 4, 2 * n))
    ]
    batches = [(2, *x.shape) for x in tensors[:1] if x.dim() > 1 and x.shape[0] > 1]
    for shape in dict.fromkeys([*_spanned(tensors), *batches, *shapes]):
        with FakeTensorMode():
            x = torch.empty(shape, dtype=like.dtype, device=like.device, requires_grad=True)
        yield Inputs((x,) * count)


def _probed(module: Any) -> Program:
    base, problems = _bases.get(type(module), type(module)), []
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise OpregError(f"this {base.__name__} has no parameters yet; run it once first")
    for inputs in _probes(module, base.forward):  # type: ignore[attr-defined]
        program = Program(module, base.forward, inputs, None, None)  # type: ignore[attr-defined]
        if not program.problem:
            return program
        problems.append(program.problem)
        if not isinstance(program.problem, WrongInputsError):
            break
    raise problems[-1] if not isinstance(problems[-1], WrongInputsError) else problems[0]


def adopted_copy(module: torch.nn.Module, engine: str | None) -> torch.nn.Module:
    if "forward" in vars(module):
        raise OpregError(f"this {type(module).__name__} has a forward of its own, which would hide the kernel")
    _probed(module)
    return _with_class(module, _adopted_class(_bases.get(type(module), type(module)), _ALWAYS, engine))


def adopt(model: torch.nn.Module) -> dict[str, str]:
    """Puts a kernel under each submodule that is a formula and would gain, in place. Gives their names and formulas."""
    if not isinstance(model, torch.nn.Module):
        raise OpregError(f"adopt takes an nn.Module, found {type(model).__name__}")
    formulas: dict[torch.nn.Module, Program | None] = {}

    def program_of(module: torch.nn.Module) -> Program | None:
        if module not in formulas:
            formulas[module], children = None, list(map(program_of, module.children()))
            is_open = "forward" not in vars(module) and not isinstance(module, Operator | torch.jit.ScriptModule)
            if is_open and all(children):
                with suppress(OpregError):
                    formulas[module] = _probed(module)
        return formulas[module]

    program_of(model)
    taken: dict[str, str] = {}
    for name, module in model.named_modules():
        is_inside = any(name.startswith(f"{outer}.") or not outer for outer in taken)
        if (program := formulas[module]) and program.gains and not is_inside:
            taken[name] = program.formula
            kind: Any = type(module)
            module.__class__ = kind if kind in _bases else _adopted_class(kind, _WANTED, None)
    return taken
