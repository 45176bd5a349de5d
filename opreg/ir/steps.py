"""A step is a piece of work and the buffers that it reads and writes. Every kind of work has one interface."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from opreg.ir.backend import Array, Backend, Call
from opreg.ir.kernel import Launch, reach
from opreg.ir.tensor import Tensor
from opreg.ir.work import Work

Backends = Callable[[int], Backend]


@dataclass(frozen=True, eq=False)
class _OnViews(Work):
    views: tuple[Tensor, ...]

    @property
    def reach(self) -> list[int]:
        return [reach(view.shape, view.access) for view in self.views]

    def extent(self, operand: int) -> int:
        return self.views[operand].size

    def _arrays(self, backends: Backends, arrays: Sequence[Array]) -> list[Array]:
        return [backends(x.device).view(array, x.dtype, x.shape, x.access) for array, x in zip(arrays, self.views)]


class MatMul(_OnViews):
    """`views` are a, b and the result."""

    kind = "matmul"

    @property
    def flops(self) -> int:
        return 2 * self.views[2].size * self.views[0].shape[-1]

    @property
    def blas_flops(self) -> int:
        return self.flops

    def bind(self, backends: Backends, device: int, arrays: Sequence[Array]) -> Call:
        return backends(device).matmul(*self._arrays(backends, arrays))

    def __str__(self) -> str:
        return f"{self.views[0].shape} @ {self.views[1].shape}"


@dataclass(frozen=True, eq=False)
class HostCall(_OnViews):
    """Calls `function` with an array for each view, reads first. One with no writes is never dropped."""

    kind = "python"
    function: Callable[..., object]
    is_check: bool = False

    def bind(self, backends: Backends, device: int, arrays: Sequence[Array]) -> Call:
        return partial(self.function, *self._arrays(backends, arrays))

    def __str__(self) -> str:
        return getattr(self.function, "__qualname__", "a function")


class Step(NamedTuple):
    work: Work
    reads: tuple[int, ...]  # buffer numbers
    writes: tuple[int, ...]
    device: int
    ops: tuple[int, ...] = ()  # indexes of the operators that it came from

    @property
    def launch(self) -> Launch | None:
        return self.work.launch

    def __str__(self) -> str:
        reads, writes = (", ".join(f"%{number}" for number in side) for side in (self.reads, self.writes))
        return f"{writes and writes + ' = '}{self.work.kind}({reads}) {self.work}"
