"""The kinds of work in a program. A step names its operands by position, so one object serves many places."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from opreg.ir.kernel import Launch
from opreg.ir.tensor import Spec, Tensor


@dataclass(frozen=True, eq=False)
class MatMul:
    """`views` are a, b and the result."""

    views: tuple[Tensor, ...]

    @property
    def flops(self) -> int:
        return 2 * self.views[2].size * self.views[0].shape[-1]


@dataclass(frozen=True, eq=False)
class HostCall:
    """Calls `function` with an array for each view, reads first. One with no writes is never dropped."""

    function: Callable[..., object]
    views: tuple[Tensor, ...]
    is_check: bool = False  # It only looks, and may raise; so it may run as early as its inputs allow.


class Step(NamedTuple):
    work: Launch | MatMul | HostCall
    reads: tuple[int, ...]  # buffer numbers
    writes: tuple[int, ...]
    device: int
    ops: tuple[int, ...] = ()  # indexes of the operators that it came from


@dataclass(frozen=True, eq=False)
class Fragment:
    """One operator's steps. Its first buffers are its inputs. An output is `None` if it is not written."""

    buffers: tuple[Spec, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int | None, ...]
    known_values: tuple[Any, ...]  # of each output: an array, or None
