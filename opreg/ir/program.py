"""Steps on numbered buffers: one operator's, or those of a run of operators."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from opreg.formula.nodes import Node
from opreg.ir.steps import Step
from opreg.ir.tensor import Spec


@dataclass(frozen=True, eq=False)
class Fragment:
    """One operator's steps. Its first buffers are its inputs. An output is `None` if it is not written."""

    buffers: tuple[Spec, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int | None, ...]
    known_values: tuple[Any, ...]  # of each output: an array, or None
    # If set, the steps serve all float arguments that meet these conditions: only `Derived` scalars depend on them.
    assumptions: tuple[Node, ...] | None = None
    saved_flops: int = 0  # beside the operator's usual count


@dataclass
class Program:
    """Each version of a blob has a buffer of its own."""

    buffers: list[Spec] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)  # each written blob's last version
    guards: dict[str, bytes] = field(default_factory=dict)  # the inputs' values that decided a shape
    prepared: dict[int, Any] = field(default_factory=dict)  # buffers that are filled beforehand, and their recipes
    stop: int = 0  # the first operator that it does not cover

    def add_buffer(self, spec: Spec) -> int:
        self.buffers.append(spec)
        return len(self.buffers) - 1

    def __str__(self) -> str:
        def named(blobs: dict[str, int]) -> list[str]:
            return [f"%{n} {name!r}: {self.buffers[n].dtype}{list(self.buffers[n].shape)}" for name, n in blobs.items()]

        inputs, outputs = named(self.inputs), named(self.outputs)
        inputs += [f"%{n} packed from {list(recipe.program.inputs)}" for n, recipe in self.prepared.items()]
        return "\n".join([*(f"in {x}" for x in inputs), *map(str, self.steps), *(f"out {y}" for y in outputs)])

    def verify(self, kept: set[int]) -> None:
        """Raises AssertionError unless each step stays inside its buffers, and reads only what has been written."""
        written = {*self.inputs.values(), *self.prepared, *(n for n, spec in enumerate(self.buffers) if not spec.size)}
        for step in self.steps:
            operands = [self.buffers[number] for number in (*step.reads, *step.writes)]
            assert written.issuperset(step.reads), f"it reads a buffer before it is written: {step}"
            assert all(map(int.__le__, step.work.reach, [x.size for x in operands])), f"it leaves a buffer: {step}"
            assert len(step.work.reach) == len(operands), f"it has the wrong number of operands: {step}"
            step.work.verify(operands, step.device)
            written.update(step.writes)
        assert written >= kept, f"nothing writes the kept buffers {kept - written}"
