"""The interface of a step's work. It names operands by position, reads first, so one object serves many places."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar


class Work(ABC):
    """`str` describes it."""

    kind: ClassVar[str]
    is_native: ClassVar[bool] = False  # A back end's `prepare` joins it with its neighbours in one call.
    is_check = False  # It only looks, and may raise; so it may run as early as its inputs allow.

    @property
    def launch(self) -> Any:
        """The `Launch`, if this is a formula over elements: the one kind that passes may merge, repeat or overwrite."""
        return None

    @property
    def flops(self) -> int:
        return 0

    @property
    def blas_flops(self) -> int:
        """The part that runs on the BLAS's threads."""
        return 0

    @property
    @abstractmethod
    def reach(self) -> list[int]:
        """For each operand, how many elements its buffer must have."""

    @abstractmethod
    def extent(self, operand: int) -> int:
        """How many of an operand's elements it touches."""

    def verify(self, operands: Sequence[Any], device: int) -> None:  # noqa: B027
        """Raises AssertionError unless it agrees with the `Spec` of each operand's buffer."""

    def bind(self, backends: Callable[[int], Any], device: int, arrays: Sequence[Any]) -> Callable[[], object]:
        """The call that does it, on an array for each operand. `backends` gives each device's back end."""
        return backends(device).prepare([(self, range(len(arrays)))])(arrays)
