"""What the planner's passes work on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from opreg.ir.program import Program
from opreg.ir.tensor import Spec


def steps_by_buffer(operands: Iterable[Iterable[int]]) -> dict[int, list[int]]:
    """From each step's reads or writes, the indexes of the steps that have each buffer there."""
    found = defaultdict(list)
    for index, buffers in enumerate(operands):
        for buffer in buffers:
            found[buffer].append(index)
    return found


@dataclass
class Storage:
    slots: list[Spec] = field(default_factory=list)  # scratch is flat uint8
    slot_of: dict[int, int] = field(default_factory=dict)  # by buffer
    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)
    first_write: dict[int, int] = field(default_factory=dict)  # by slot: the step from which it holds new data
    last_write: dict[int, int] = field(default_factory=dict)

    def add(self, buffer: int, spec: Spec) -> int:
        self.slot_of[buffer] = len(self.slots)
        self.slots.append(spec)
        return self.slot_of[buffer]


class Draft:
    """After every pass, `program` is one that could run."""

    def __init__(
        self, program: Program, outputs: dict[str, int], runs: float, budget: float, is_steady: Callable[[str], bool]
    ) -> None:
        self.program, self.outputs, self.kept = program, outputs, set(outputs.values())
        self.runs, self.budget, self.is_steady = runs, budget, is_steady
        self.steady: dict[str, bool] = {}  # what `is_steady` answered
        self.groups: list[Any] = []  # the steps again, in `fusion.Group`s that could each be one kernel
        self.fused: set[Hashable] = set()
        self.patience = math.inf  # after how many runs a group that was left unfused would have paid for itself
        self.storage = Storage()
