"""What the registry holds for an operator, and what an implementation is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from opreg.backends import CPU
from opreg.ir.tensor import Tensor
from opreg.schema.forms import Form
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
    edition: Edition | None = None  # of the registry, in which to look for its implementation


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


@dataclass(frozen=True)
class Entry:
    schema: OpSchema | None = None  # a user's; built-in ones are read when first asked for
    hides_builtin: bool = False  # a user has taken this name, or that of its forward operator
    module: str = ""  # the top-level module or package that declared it
    implementations: Mapping[tuple[str, str], Lowering | Direct] = field(default_factory=dict)  # by device and engine
    maker: Callable[..., Any] | None = None
    gradient_function: Callable[..., Any] | None = None  # in Caffe2's form, which needs no schema; `maker` wraps it
    # A user's implementations are made from these, again whenever one is added.
    array_functions: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    shape_rule: Callable[..., Any] | None = None


class Edition:
    """The operators between two replacements. The replacement that ends it leaves the old entries here,
    where they last as long as a net or a module that was made then."""

    def __init__(self) -> None:
        self.replaced: Mapping[str, Entry] = {}
        self.following: Edition | None = None

    def former(self, name: str) -> Entry | None:
        """The entry as it was in this edition, if it has been replaced since."""
        edition = self
        while edition.following and name not in edition.replaced:
            edition = edition.following
        return edition.replaced.get(name)

    def __deepcopy__(self, memo: Any) -> Edition:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Edition, ()  # In another process a name means whatever is registered there.
