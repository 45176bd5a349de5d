"""Operators by name: the schema, the implementations by device and engine, and the gradient maker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from opreg.backends import CPU
from opreg.errors import OpregError, SchemaError, suggest
from opreg.base.forking import new_lock
from opreg.registry.plugins import load_plugins
from opreg.ir.tensor import Tensor
from opreg.schema.builtin import builtin_names, builtin_schema
from opreg.schema.forms import MAX_ORDER, SUFFIX, Form, gradient_schema
from opreg.schema.model import OpSchema


@dataclass(frozen=True, eq=False)
class Signature:
    """An operator's definition, checked, without its blob names. Equal definitions share one."""

    schema: OpSchema
    args: Mapping[str, Any]  # every declared argument; None if absent with no default
    input_count: int
    output_count: int
    device: int
    engine: str = ""
    inplace: tuple[tuple[int, int], ...] = ()  # (output, input) positions that name the same blob
    form: Form | None = None
    seed: tuple[int, ...] | None = None
    counted: bool = False  # a random counter follows the inputs, and its successor the outputs


class Blobs(Protocol):
    """The workspace, as a direct operator sees it."""

    root_folder: str

    def names(self) -> list[str]: ...

    def has(self, name: str) -> bool: ...

    def read(self, name: str) -> Any:
        """The blob's own array, on whichever device it lies; or bytes, or an array of bytes."""

    def fetch(self, name: str, copy: bool = True) -> Any: ...

    def feed(self, name: str, value: Any, device: int = CPU, copy: bool = True) -> None: ...


# Takes a Builder, a Signature and the input tensors; gives a tensor or a sequence of them. Spare results are dropped.
Lowering = Callable[..., Tensor | Sequence[Tensor | None] | None]


@dataclass(frozen=True)
class Direct:
    """Runs against the workspace, between plans: for operators whose results' shapes are not known beforehand."""

    run: Callable[[Signature, Sequence[str], Sequence[str], Blobs], None]
    writes_other_blobs: bool = False


# The engine under which shapes are inferred. That happens on the CPU, whatever device a net names.
INFERENCE = "shape inference"

Function = TypeVar("Function", bound=Callable[..., Any])

_lock = new_lock(delays_fork=True)  # A plug-in may be half imported.
_schemas: dict[str, OpSchema] = {}
_implementations: dict[tuple[str, str, str], Lowering | Direct] = {}
_makers: dict[str, Callable[..., Any]] = {}
_providers: list[Callable[[], None]] = [load_plugins]
generation = 0  # Changes when an implementation does, which outdates what was traced with the old one.


def find(name: str) -> OpSchema | None:
    """The schema of a built-in, registered or generated gradient operator."""
    found = _find_loaded(name)
    if found is None:  # Also with no provider left, to wait for one that another thread is running.
        _run_providers()
        return _find_loaded(name)
    return found


def _find_loaded(name: str) -> OpSchema | None:
    if declared := _schemas.get(name) or builtin_schema(name):
        return declared
    root, order = formula_root(name)
    return gradient_schema(root, order) if root and not root.stops_gradient else None


def formula_root(name: str) -> tuple[OpSchema | None, int]:
    """The formula operator that `name` is, or is a gradient of, and the gradient's order."""
    for order in range(MAX_ORDER + 1):
        if declared := _schemas.get(name) or builtin_schema(name):
            return (declared, order) if declared.formula else (None, 0)
        if not name.endswith(SUFFIX):
            break
        name = name.removesuffix(SUFFIX)
    return None, 0


def schema(name: str) -> OpSchema:
    found = find(name)
    if found is None:
        raise OpregError(f"unknown operator {name!r}.{suggest(name, names())}")
    return found


def names() -> list[str]:
    """Every declared operator. Gradient operators that come from a formula are not listed."""
    _run_providers()
    return loaded_names()


def loaded_names() -> list[str]:
    """As `names`, without asking the providers."""
    return sorted([*builtin_names(), *_schemas])


def is_users(name: str) -> bool:
    return name in _schemas


def schemas() -> list[OpSchema]:
    return [schema(name) for name in names()]


def pointwise() -> list[OpSchema]:
    """The operators whose formula gives each element from the elements at the same place."""
    return [each for each in schemas() if each.formula and each.shape in ("same", "broadcast")]


def register_schemas(new: Sequence[OpSchema]) -> None:
    """All or none."""
    with _lock:
        for each in new:
            if old := _find_loaded(each.name):
                raise SchemaError(
                    f"{each.file}:{each.line}: the operator {each.name} exists already ({old.file}:{old.line}); "
                    "choose another name"
                )
        _schemas.update({each.name: each for each in new})


def register_implementation(name: str, implementation: Lowering | Direct, device: str = "", engine: str = "") -> None:
    """`device` is "cpu", "cuda", or "" for both."""
    global generation
    with _lock:
        _implementations[name, device, engine] = implementation
        generation += 1


def implementation(name: str, device: int, engine: str) -> Lowering | Direct | None:
    """The closest match. An engine that is not there falls back to the default one, as in Caffe2."""
    if engine and engine != INFERENCE and _providers:  # One of them may have that engine.
        _run_providers()
    for choice in (*filter(None, engine.split(",")), ""):
        for kind in ("cpu" if device == CPU else "cuda", ""):
            if found := _implementations.get((name, kind, choice)):
                return found
    return None


def devices(name: str) -> list[str]:
    by_formula = formula_root(name)[0] is not None
    return [kind for kind, device in (("cpu", CPU), ("cuda", 0)) if by_formula or implementation(name, device, "")]


def lowering(*operators: str) -> Callable[[Function], Function]:
    """Registers `function(builder, signature, *inputs)` as an operator's implementation on every device."""

    def register(function: Function) -> Function:
        for name in operators:
            register_implementation(name, function)
        return function

    return register


def gradient_maker(*operators: str) -> Callable[[Function], Function]:
    """Registers `function(op: ForwardOp) -> list[OperatorDef]`."""

    def register(function: Function) -> Function:
        _makers.update(dict.fromkeys(operators, function))
        return function

    return register


def maker(name: str) -> Callable[..., Any] | None:
    """The gradient maker written by hand, if there is one."""
    return _makers.get(name)


def has_gradient(name: str) -> bool:
    return not schema(name).stops_gradient and (name in _makers or formula_root(name)[0] is not None)


def _run_providers() -> None:
    with _lock:
        while _providers:
            _providers.pop(0)()
