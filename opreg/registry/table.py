"""The table of operators."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opreg.backends import CPU
from opreg.base.forking import new_lock
from opreg.errors import OpregError, SchemaError, suggest
from opreg.registry.entries import INFERENCE, Decorated, Direct, Edition, Entry, Lowering
from opreg.registry.left_out import left_out
from opreg.registry.newcomers import is_newcomer
from opreg.registry.plugins import foreign_package, load_plugins
from opreg.schema.builtin import builtin_names, builtin_schema
from opreg.schema.forms import MAX_ORDER, SUFFIX, gradient_schema
from opreg.schema.model import OpSchema, same_declaration

_EMPTY = Entry()


class _Pin(threading.local):
    edition: Edition | None = None


class Registry:
    """All its state is `entries`. Whatever caches something derived from them is cleared through `on_change`."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.on_change: list[Callable[[], None]] = []
        self.warns_of_unknown_arguments = False  # in definitions, where they are otherwise errors
        self.edition, self._pin = Edition(), _Pin()
        self._providers: list[Callable[[], None]] = [load_plugins]
        self._lock = new_lock(delays_fork=True)  # A plug-in may be half imported.

    def entry(self, name: str) -> Entry:
        pinned = self._pin.edition
        return (pinned and pinned.former(name)) or self.entries.get(name, _EMPTY)

    @property
    def edition_in_use(self) -> Edition:
        return self._pin.edition or self.edition

    @contextmanager
    def as_of(self, edition: Edition | None) -> Iterator[None]:
        """Inside, this thread sees operators that were replaced since `edition` as they were then."""
        outer, self._pin.edition = self._pin.edition, edition
        try:
            yield
        finally:
            self._pin.edition = outer

    def retire(self, names: Collection[str]) -> None:
        """Begins an edition. Call it before changing what these entries mean."""
        with self._lock:
            ended, self.edition = self.edition, Edition()
            ended.replaced, ended.following = {name: self.entries.get(name, _EMPTY) for name in names}, self.edition

    def update(self, name: str, **fields: Any) -> None:
        with self._lock:
            self.entries[name] = replace(self.entries.get(name, _EMPTY), **fields)
            self.changed()

    def changed(self) -> None:
        for forget in self.on_change:
            forget()

    def find(self, name: str) -> OpSchema | None:
        """The schema of a built-in, registered or generated gradient operator."""
        found = self._find_loaded(name)
        if found is None:  # Also with no provider left, to wait for one that another thread is running.
            self._run_providers()
            return self._find_loaded(name)
        return found

    def _declared(self, name: str) -> OpSchema | None:
        entry = self.entry(name)
        return entry.schema or (None if entry.hides_builtin else builtin_schema(name))

    def _find_loaded(self, name: str) -> OpSchema | None:
        if declared := self._declared(name):
            return declared
        root, order = self.formula_root(name)
        return gradient_schema(root, order) if root and not root.stops_gradient else None

    def formula_root(self, name: str) -> tuple[OpSchema | None, int]:
        """The formula operator that `name` is, or is a gradient of, and the gradient's order."""
        for order in range(MAX_ORDER + 1):
            if declared := self._declared(name):
                return (declared, order) if declared.formula else (None, 0)
            if not name.endswith(SUFFIX):
                break
            name = name.removesuffix(SUFFIX)
        return None, 0

    def schema(self, name: str) -> OpSchema:
        found = self.find(name)
        if found is None:
            raise OpregError(f"unknown operator {name!r}.{self.advice(name)}")
        return found

    def advice(self, name: str, others: Iterable[str] = ()) -> str:
        """What to say about a name that is no operator."""
        return left_out(name) or suggest(name, [*self.names(), *others])

    def names(self) -> list[str]:
        """Every declared operator. Gradient operators that come from a formula are not listed."""
        self._run_providers()
        return self.loaded_names()

    def loaded_names(self) -> list[str]:
        """As `names`, without asking the providers."""
        builtin = [name for name in builtin_names() if not self.entry(name).hides_builtin]
        return sorted([*builtin, *filter(self.is_users, list(self.entries))])

    def stands_in(self, name: str) -> bool:
        """Whether a user's operator has taken the name of a built-in one."""
        return self.is_users(name) and builtin_schema(name) is not None

    def is_users(self, name: str) -> bool:
        return self.entry(name).schema is not None

    def schemas(self) -> list[OpSchema]:
        return [self.schema(name) for name in self.names()]

    def pointwise(self) -> list[OpSchema]:
        return [each for each in self.schemas() if each.is_pointwise]

    def register_schemas(self, new: Sequence[OpSchema], module: str = "") -> None:
        """All or none. One that is there already stays as it is; one that differs from a user's replaces that."""
        with self._lock, self.as_of(None):
            changed = [each for each in new if not same_declaration(each, self.entry(each.name).schema)]
            for each in changed:
                old, entry = self._find_loaded(each.name), self.entry(each.name)
                owner = entry.schema and foreign_package(entry.module, module)
                if old and (owner or not (entry.schema or is_newcomer(each.name))):
                    whose = f", and one of the two belongs to the package {owner}" if owner else ""
                    raise SchemaError(
                        f"{each.file}:{each.line}: the operator {each.name} exists already ({old.file}:{old.line})"
                        f"{whose}; choose another name"
                    )
            replaced = [each.name for each in changed if self._declared(each.name)]
            # Engines and makers of generated gradient operators belong to the formula that is going.
            gradients = (name + SUFFIX * order for name in replaced for order in range(1, MAX_ORDER + 1))
            outdated = [
                name for name in gradients if (name in self.entries or builtin_schema(name)) and not self.is_users(name)
            ]
            if replaced:
                self.retire([*replaced, *outdated])
            self.entries |= dict.fromkeys([*replaced, *outdated], Entry(hides_builtin=True))
            self.entries |= {each.name: replace(self.entry(each.name), schema=each, module=module) for each in changed}
            if replaced:
                self.changed()

    def register_implementation(self, name: str, made: Lowering | Direct, device: str = "", engine: str = "") -> None:
        """`device` is "cpu", "cuda", or "" for both."""
        with self._lock:
            self.update(name, implementations={**self.entry(name).implementations, (device, engine): made})

    def implementation(self, name: str, device: int, engine: str) -> Lowering | Direct | None:
        """The closest match. An engine that is not there falls back to the default one, as in Caffe2."""
        if engine and engine != INFERENCE and self._providers:  # One of them may have that engine.
            self._run_providers()
        for choice in (*filter(None, engine.split(",")), ""):
            for kind in ("cpu" if device == CPU else "cuda", ""):
                if found := self.entry(name).implementations.get((kind, choice)):
                    return found
        return None

    def devices(self, name: str) -> list[str]:
        by_formula = self.formula_root(name)[0] is not None
        kinds = ("cpu", CPU), ("cuda", 0)
        return [kind for kind, device in kinds if by_formula or self.implementation(name, device, "")]

    def lowering(self, *operators: str) -> Callable[[Decorated], Decorated]:
        """Registers `function(builder, signature, *inputs)` as an operator's implementation on every device."""
        return _decorator(self.register_implementation, operators)

    def gradient_maker(self, *operators: str) -> Callable[[Decorated], Decorated]:
        """Registers `function(op: ForwardOp) -> list[OperatorDef]`."""
        return _decorator(lambda name, function: self.update(name, maker=function), operators)

    def maker(self, name: str) -> Callable[..., Any] | None:
        """The gradient maker written by hand, if there is one."""
        return self.entry(name).maker

    def has_gradient(self, name: str) -> bool:
        return not self.schema(name).stops_gradient and bool(self.maker(name) or self.formula_root(name)[0])

    def _run_providers(self) -> None:
        with self._lock:
            while self._providers:
                self._providers.pop(0)()


def _decorator(register: Callable[[str, Any], None], names: Sequence[str]) -> Callable[[Decorated], Decorated]:
    def decorate(function: Decorated) -> Decorated:
        for name in names:
            register(name, function)
        return function

    return decorate
