"""What the registry holds for an operator, and what an implementation is given."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from opreg.backends import CPU
from opreg.base.lru import cached_property
from opreg.errors import GradientError
from opreg.ir.tensor import Tensor
from opreg.registry.marks import Mark, damaged
from opreg.schema.carried import entry_of, read_entry
from opreg.schema.forms import EXACT, MAX_ORDER, SUFFIX, Form, gradient_schema
from opreg.schema.learned import LEARNING, learned_in, learning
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
    entry: Entry | None = None  # None for a bare formula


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

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Code:
    """The parts of an operator that are written in Python."""

    implementations: Mapping[tuple[str, str], Lowering | Direct] = field(default_factory=dict)  # by device and engine
    maker: Callable[..., Any] | None = None
    gradient_function: Callable[..., Any] | None = None  # in Caffe2's form, which needs no schema; `maker` wraps it
    # A user's implementations are made from these, again whenever one is added.
    array_functions: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    shape_rule: Callable[..., Any] | None = None


NO_CODE = Code()
Edition = object  # Pickled nets of format 2 name this, with nothing in it.


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """An operator. It never changes, so whoever holds it keeps its meaning, and may cache under it."""

    root: OpSchema  # for a generated gradient operator, that of the forward one
    codes: Mapping[str, Code]  # by name: its own, and that of the operators generated from it
    token: str = ""  # A user's operator has one, which it keeps while its code is only added to.
    module: str = ""  # the top-level module or package that declared it
    neighbours: Mapping[str, Entry] = field(default_factory=dict)  # what names meant until it was replaced
    is_whole: bool = True  # False if it was read from a file that could not carry its code
    has_twin: bool = False  # An earlier operator had the same name and formula, and code that this one has not.
    # How it is generated from `source`.
    source: Entry | None = None
    learn: tuple[str, ...] = ()
    order: int = 0
    is_exact: bool = False
    _generated: dict[tuple[tuple[str, ...], str], Entry] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<Entry {self.schema.name}>"

    @property
    def declared(self) -> Entry:
        return self.source or self

    @property
    def is_users(self) -> bool:
        return bool(self.token)

    @cached_property
    def schema(self) -> OpSchema:
        return gradient_schema(self.root, self.order, self.is_exact) if self.order else self.root

    @property
    def code(self) -> Code:
        return self.codes.get(self.schema.name, NO_CODE)

    @property
    def has_formula(self) -> bool:
        return self.root.formula is not None

    @property
    def has_makers(self) -> bool:
        return any(code.maker for code in self.codes.values())

    @property
    def has_gradient(self) -> bool:
        return not self.schema.stops_gradient and bool(self.code.maker or self.has_formula)

    def implementation(self, device: int, engine: str = "") -> Lowering | Direct | None:
        """The closest match. An engine that is not there falls back to the default one, as in Caffe2."""
        for choice in (*filter(None, engine.split(",")), ""):
            for kind in ("cpu" if device == CPU else "cuda", ""):
                if found := self.code.implementations.get((kind, choice)):
                    return found
        return None

    @property
    def devices(self) -> list[str]:
        return [kind for kind, device in (("cpu", CPU), ("cuda", 0)) if self.has_formula or self.implementation(device)]

    def generated(self, learn: tuple[str, ...], suffix: str = "") -> Entry | None:
        """This declared operator with these arguments as inputs, or a gradient operator of that."""
        if not learn and not suffix:
            return self
        root = learning(self.root, learn) if learn else self.root
        learn = tuple(name for name in self.root.arguments if name not in root.arguments)
        order, is_exact = next(((order, exact) for stem, order, exact in _stems(suffix) if not stem), (None, False))
        if order is None or not self.has_formula or (order and root.stops_gradient):
            return None
        made = replace(self, root=root, source=self, learn=learn, order=order, is_exact=is_exact)
        return self._generated.setdefault((learn, suffix), made)

    def learning(self, names: Sequence[str]) -> Entry:
        return self.declared.generated((*self.learn, *names)) or self if names else self

    def named(self, name: str) -> Entry | None:
        """This declared operator, or one that is generated from it, by the name that a net gives it."""
        for stem, *_ in _stems(name):
            if (learn := () if stem == self.root.name else learned_in(self.root, stem)) is not None:
                return self.generated(learn, name[len(stem) :])
        return None

    @cached_property
    def formula(self) -> str:
        """A user's formula as a mark holds it. Empty if it has none, or one that cannot be written out."""
        carried = self.is_users and self.has_formula and entry_of(self.declared.root)
        return json.dumps(carried) if carried else ""

    @property
    def python(self) -> str:
        return "values" if not self.has_formula else "gradient" if self.has_makers else ""

    @cached_property
    def mark(self) -> str:
        mark = Mark(self.declared.root.name, self.learn, self.formula, suffix=self.schema.name[len(self.root.name) :])
        needs_token = self.is_users and (self.codes or self.has_twin or not self.formula or not self.is_whole)
        return str(mark._replace(token=self.token, python=self.python) if needs_token else mark)


def new_token() -> str:
    return os.urandom(8).hex()


def _stems(name: str) -> list[tuple[str, int, bool]]:
    """Each way to read a name as that of a gradient operator: the forward one's name, the order, and if it is exact."""
    found = [(name, 0, False)]
    while name.endswith(SUFFIX) and found[-1][1] < MAX_ORDER:
        name = name.removesuffix(SUFFIX)
        found.append((name, found[-1][1] + 1, False))
    return [*found, (name.removesuffix(EXACT), found[-1][1], True)] if found[1:] and name.endswith(EXACT) else found


def declared_names(name: str) -> list[str]:
    """The operators that might have this name or generate one that has, the nearest first."""
    stems = [stem for stem, *_ in _stems(name)]
    return stems + [stem.rpartition(LEARNING)[0] for stem in stems if LEARNING in stem]


def carried_entry(mark: Mark) -> Entry:
    """The operator of a mark's formula, which no name leads to."""
    return _carried(mark._replace(learn=(), suffix=""))


@lru_cache(maxsize=512)
def _carried(mark: Mark) -> Entry:
    try:
        schema = read_entry(mark.operator, json.loads(mark.formula))
    except RecursionError:
        raise damaged(str(mark)) from None
    if schema.formula is None:
        raise damaged(str(mark))

    def refuse(op: object) -> None:
        raise GradientError(
            f"{mark.operator} was saved with a gradient maker, which a file cannot carry. Register that first"
        )

    names = (mark.operator + SUFFIX * order for order in range(MAX_ORDER if mark.python else 0))
    return Entry(schema, dict.fromkeys(names, Code(maker=refuse)), mark.token or new_token(), is_whole=not mark.token)
