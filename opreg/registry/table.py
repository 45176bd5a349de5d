"""The table of operators. Only a name that is being typed is looked up here; what is built from it holds the entry."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from opreg.base.forking import new_lock
from opreg.errors import OpregError, SchemaError, suggest
from opreg.registry.entries import (
    NO_CODE,
    Code,
    Decorated,
    Direct,
    Entry,
    Lowering,
    carried_entry,
    declared_names,
    new_token,
)
from opreg.registry.left_out import left_out
from opreg.registry.marks import Mark, damaged, read_mark
from opreg.registry.plugins import foreign_package, load_plugins
from opreg.schema.builtin import builtin_names, builtin_schema
from opreg.schema.model import OpSchema, same_declaration

Table = Mapping[str, Entry]


@dataclass(frozen=True, eq=False)
class State:
    """Each change makes a new one, so whatever is derived from names can be cached under it."""

    users: Table = field(default_factory=dict)
    plugged: Table = field(default_factory=dict)  # from plug-ins that loaded by themselves, which hide nothing
    codes: Mapping[str, Code] = field(default_factory=dict)  # of built-in operators, and of names not yet declared
    retired: Table = field(default_factory=dict)  # by token: replaced operators that a mark alone cannot bring back
    found: dict[tuple[str, str], Entry] = field(default_factory=dict, init=False)


class Registry:
    def __init__(self) -> None:
        self.state = State()
        self.name_caches: list[Callable[[], None]] = []  # Each empties a module that keeps operators as attributes.
        self.follows_caffe2 = False  # in ignoring unknown arguments, and in its gradients
        self._providers: list[Callable[[], None]] = [load_plugins]
        self._providing_thread: int | None = None
        self._lock = new_lock(delays_fork=True)  # A plug-in may be half imported.

    def lookup(self, name: str) -> Entry | None:
        """What a name means now: a user's operator, a built-in one, or one that is generated from either."""
        if found := self.loaded(name):
            return found
        self._run_providers()  # Also with no provider left, to wait for one that another thread is running.
        return self.loaded(name)

    def loaded(self, name: str) -> Entry | None:
        """As `lookup`, without asking the providers."""
        state = self.state
        if self._is_providing() and (own := _named(state.plugged.get, name)):
            return own
        return self._cached(
            "name",
            name,
            lambda: _named(state.users.get, name) or self.built_in(name) or _named(state.plugged.get, name),
            state,
        )

    def built_in(self, name: str) -> Entry | None:
        state = self.state

        def declared(root: str) -> Entry | None:
            if builtin_schema(root) is None:
                return None
            return _built_in(root, *(pair for pair in state.codes.items() if pair[0].startswith(root)))

        return self._cached("built-in", name, lambda: _named(declared, name), state)

    def _cached(self, kind: str, key: str, find: Callable[[], Entry | None], state: State) -> Entry | None:
        found = state.found.get((kind, key))
        if found is None and (found := find()):
            state.found[kind, key] = found
        return found

    def entry(self, name: str) -> Entry:
        return self.lookup(name) or self._unknown(name)

    def own(self, name: str) -> Entry:
        """A name as opreg itself uses it."""
        return self.built_in(name) or self._unknown(name)

    def _unknown(self, name: str) -> Entry:
        raise OpregError(f"unknown operator {name!r}.{self.advice(name)}")

    def hides(self, name: str) -> bool:
        """Whether a user's operator has taken the name of a built-in one."""
        return bool(self.state.users) and self.is_users(name) and self.built_in(name) is not None

    def is_users(self, name: str) -> bool:
        return bool((found := self.loaded(name)) and found.is_users)

    def marked(self, text: str) -> Entry:
        """The operator that a mark stands for, in whichever process the mark was made."""
        return self._cached("mark", text, lambda: self._marked(text), self.state) or self._unknown(text)

    def _marked(self, text: str) -> Entry:
        mark = read_mark(text)
        if mark.token:
            declared = self._with_token(mark)
        else:
            declared = carried_entry(mark) if mark.formula else self.own(mark.operator)
        if found := declared.generated(mark.learn, mark.suffix):
            return found
        raise damaged(text)

    def _with_token(self, mark: Mark) -> Entry:
        state = self.state
        namesakes = state.users.get(mark.operator), state.plugged.get(mark.operator), state.retired.get(mark.token)
        if same := next((each for each in namesakes if each and each.token == mark.token), None):
            return same
        self._run_providers()
        found = _named(self.state.users.get, mark.operator) or _named(self.state.plugged.get, mark.operator)
        if mark.formula:
            is_alike = found and found.formula == mark.formula and found.python == mark.python
            return found if found and is_alike else carried_entry(mark)
        if found and not (mark.python == "values" and found.root.formula):
            return found
        if (generated := self.built_in(mark.operator)) and generated.learn:
            return generated
        raise OpregError(
            f"{mark.operator} was saved as an operator of your own, which a file cannot carry. "
            "Run the Python code that registers it before you use the file"
        )

    def registered_as(self, text: str) -> Entry:
        """As `marked`, but a bare formula has the engines and the maker that were added to it afterwards."""

        def find() -> Entry:
            mark, state = read_mark(text), self.state
            if mark.formula and not mark.token:
                current = state.users.get(mark.operator), state.plugged.get(mark.operator)
                for each in (*state.retired.values(), *filter(None, current)):  # Any after the first has a token.
                    if each.root.name == mark.operator and each.formula == mark.formula:
                        return each
            return self.marked(text)

        return self._cached("registered", text, find, self.state) or self._unknown(text)

    def as_meant_by(self, maker: Entry, name: str) -> Entry | None:
        """A name in the gradient maker of an operator that has been replaced, or that came with a plug-in."""
        declared, state = maker.declared, self.state
        if retired := state.retired.get(declared.token):
            if then := _named(retired.neighbours.get, name):
                return self.registered_as(then.declared.mark).named(name)
            if retired.neighbours.keys().isdisjoint(declared_names(name)):
                return self.built_in(name) or _named(state.plugged.get, name)
        is_plugged = state.plugged.get(declared.root.name) is declared
        return (_named(state.plugged.get, name) or self.built_in(name)) if is_plugged else None

    def find(self, name: str) -> OpSchema | None:
        return found.schema if (found := self.lookup(name)) else None

    def schema(self, name: str) -> OpSchema:
        return self.entry(name).schema

    def advice(self, name: str, others: Iterable[str] = ()) -> str:
        """What to say about a name that is no operator."""
        return left_out(name) or suggest(name, [*self.names(), *others])

    def names(self) -> list[str]:
        """Every declared operator. Gradient operators that come from a formula are not listed."""
        self._run_providers()
        return self.loaded_names()

    def loaded_names(self) -> list[str]:
        """As `names`, without asking the providers."""
        state = self.state
        shown = [name for name in builtin_names() if not _named(state.users.get, name)]
        return sorted({*shown, *state.users, *state.plugged})

    def users_names(self) -> list[str]:
        """Those of `loaded_names` that mean a user's operator. It reads no built-in schema without need."""
        return [name for name in sorted({*self.state.users, *self.state.plugged}) if self.is_users(name)]

    def schemas(self) -> list[OpSchema]:
        return [self.schema(name) for name in self.names()]

    def pointwise(self) -> list[OpSchema]:
        return [each for each in self.schemas() if each.is_pointwise]

    def register_schemas(self, new: Sequence[OpSchema], module: str = "") -> None:
        """All or none. One that is there already stays as it is; one that differs from a user's replaces that."""
        with self._lock:
            entries = []
            for each in new:
                old = self.loaded(each.name)
                if old and old.is_users and same_declaration(each, old.schema):
                    continue
                if old and old.is_users and (owner := foreign_package(old.module, module)):
                    raise SchemaError(
                        f"{each.file}:{each.line}: the operator {each.name} exists already ({old.root.file}:"
                        f"{old.root.line}), and one of the two belongs to the package {owner}; choose another name"
                    )
                waiting = {each.name: self.state.codes[each.name]} if not old and each.name in self.state.codes else {}
                entry = Entry(each, waiting, new_token(), module)
                earlier = (other.formula for other in self.state.retired.values() if other.root.name == each.name)
                entries.append(replace(entry, has_twin=any(formula == entry.formula for formula in earlier)))
            if entries:
                self._enter(entries, self._is_providing())

    def _enter(self, entries: Sequence[Entry], is_plugged: bool) -> None:
        state, kind = self.state, "plugged" if is_plugged else "users"
        table, retired = getattr(state, kind), {}
        if any(self._changes_a_meaning(entry, table, is_plugged) for entry in entries):
            # A maker names other operators. What was built from it so far keeps those of its time.
            new = {entry.root.name for entry in entries}
            makers = [each for name, each in table.items() if each.has_makers and name not in new]
            entries = [*entries, *(replace(each, token=new_token()) for each in makers)]
        for entry in entries:
            old = table.get(entry.root.name)
            if old and old.token != entry.token and read_mark(old.mark).token:
                retired[old.token] = replace(old, neighbours=table if old.has_makers else {})
        changed = {kind: {**table, **{entry.root.name: entry for entry in entries}}}
        self.restore(replace(state, retired={**state.retired, **retired}, **changed))

    def _changes_a_meaning(self, entry: Entry, table: Table, is_plugged: bool) -> bool:
        name = entry.root.name
        if name in table:
            return table[name].token != entry.token
        return not is_plugged and table.keys().isdisjoint(declared_names(name)) and self.loaded(name) is not None

    def restore(self, state: State) -> None:
        self.state = state
        for forget in self.name_caches:
            forget()

    def code(self, name: str) -> Code:
        """Also of a name that has only a gradient function."""
        return found.code if (found := self.loaded(name)) else self.state.codes.get(name, NO_CODE)

    def set_code(self, name: str, code: Code, *, replaces: bool) -> None:
        """What fills a gap also serves what was built before. What `replaces` a part makes another operator."""
        with self._lock:
            found = self.loaded(name)
            if found is None or not found.is_users:
                return self.restore(replace(self.state, codes={**self.state.codes, name: code}))
            old = found.declared
            new = replace(old, codes={**old.codes, name: code}, token=new_token() if replaces else old.token)
            if not replaces:  # The same operator may be retired under other tokens, for its maker's sake.
                same = (each for each in self.state.retired.values() if each.codes is old.codes)
                filled = {each.token: replace(each, codes=new.codes) for each in same}
                self.state = replace(self.state, retired={**self.state.retired, **filled})
            self._enter([new], self.state.plugged.get(old.root.name) is old)

    def _update_own(self, name: str, **fields: Any) -> None:
        with self._lock:
            codes = self.state.codes
            self.state = replace(self.state, codes={**codes, name: replace(codes.get(name, NO_CODE), **fields)})

    def register_implementation(self, name: str, made: Lowering | Direct, device: str = "", engine: str = "") -> None:
        """For a built-in operator. `device` is "cpu", "cuda", or "" for both."""
        with self._lock:
            earlier = self.state.codes.get(name, NO_CODE).implementations
            self._update_own(name, implementations={**earlier, (device, engine): made})

    def lowering(self, *operators: str) -> Callable[[Decorated], Decorated]:
        """Registers `function(builder, signature, *inputs)` as a built-in operator's implementation on every device."""
        return _decorator(self.register_implementation, operators)

    def gradient_maker(self, *operators: str) -> Callable[[Decorated], Decorated]:
        """Registers `function(op: ForwardOp) -> list[OperatorDef]` for a built-in operator."""
        return _decorator(lambda name, function: self._update_own(name, maker=function), operators)

    def load_engines(self) -> None:
        """A plug-in may have an engine that a definition asks for."""
        if self._providers:
            self._run_providers()

    def _is_providing(self) -> bool:
        return self._providing_thread is not None and self._providing_thread == threading.get_ident()

    def _run_providers(self) -> None:
        with self._lock:
            while self._providers:
                outer, self._providing_thread = self._providing_thread, threading.get_ident()
                try:
                    self._providers.pop(0)()
                finally:
                    self._providing_thread = outer


def _named(declared: Callable[[str], Entry | None], name: str) -> Entry | None:
    found = next(filter(None, map(declared, declared_names(name))), None)
    return found and found.named(name)


@lru_cache(maxsize=4096)
def _built_in(name: str, *codes: tuple[str, Code]) -> Entry:
    """The same entry while its code stays, so that what is cached under it outlives other declarations."""
    schema = builtin_schema(name)
    assert schema is not None
    return Entry(schema, dict(codes))


def _decorator(register: Callable[[str, Any], None], names: Sequence[str]) -> Callable[[Decorated], Decorated]:
    def decorate(function: Decorated) -> Decorated:
        for name in names:
            register(name, function)
        return function

    return decorate
