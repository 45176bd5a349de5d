"""The seam between plans and devices."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from opreg.ir.kernel import Access, Shape

Array = Any  # NumPy's or CuPy's
Call = Callable[[], object]
# `binder(arrays, scalars=())` gives the call that runs on a plan's arrays, which the caller keeps alive. `scalars`
# replace the float ones of its first launch. Binding changes nothing in the binder, so threads may share it.
Binder = Callable[..., Call]
# A launch, and the buffer number of each of its operands. A back end with a `panel` takes contractions too.
Placed = tuple[Any, Sequence[int]]


class Backend(ABC):
    """One device's memory, kernels and matrix products. Arrays are dense and row-major."""

    makes_machine_code = False  # for the host, which other native code can call

    @property
    def panel(self) -> int:
        """How many columns of packed weights lie together; 0 if it leaves all products to `matmul`."""
        return 0

    @abstractmethod
    def empty(self, shape: Shape, dtype: str) -> Array:
        """An uninitialised, aligned array."""

    def empties(self, specs: Sequence[tuple[Shape, str]]) -> list[Array]:
        """Arrays of these shapes and types that will be dropped together."""
        return [self.empty(*spec) for spec in specs]

    @abstractmethod
    def assign(self, target: Array, source: Array) -> None:
        """Copy into an array of this device from one of the same shape and type, on the host or on any GPU."""

    @abstractmethod
    def to_host(self, array: Array) -> Array:
        """The values as a NumPy array, which may be `array` itself."""

    @abstractmethod
    def view(self, array: Array, dtype: str, shape: Shape, access: Access) -> Array:
        """A strided view of an array's memory, read as `dtype`."""

    @abstractmethod
    def matmul(self, a: Array, b: Array, out: Array) -> Call:
        """The call that writes `a @ b`: float32 or float64 views of equal rank, none empty.

        A GPU also takes 16-bit factors, for a float32 result.
        """

    @abstractmethod
    def prepare(self, launches: Sequence[Placed], beside_blas: bool = False) -> Binder:
        """Compile launches that run one after another. `beside_blas`: the BLAS's threads are busy in this plan."""

    def activate(self) -> AbstractContextManager[Any]:
        """Makes this the current device, for code that calls the array module itself."""
        return nullcontext()

    def synchronize(self) -> None:  # noqa: B027
        """Wait for work in flight, before reading a clock."""
