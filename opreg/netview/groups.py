"""Which of a net's operators share a kernel. Groups are lists of indexes, and no operator is in two."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.ir.tensor import Spec
from opreg.netview.shapes import NetShapes
from opreg.planner.joining import build_program
from opreg.planner.plan import Plan
from opreg.proto.caffe2_pb2 import OperatorDef
from opreg.registry.definitions import known_entry


def fused_groups(net: NetShapes) -> list[list[int]]:
    """The planner's own groups, for a net that keeps every blob and runs often enough to repay compiling them."""
    found: list[tuple[int, set[int]]] = []
    start = 0
    while start < len(net.ops):
        if not any(net.inferred[start].outputs):  # A direct operator, which runs between plans.
            start += 1
            continue
        program = build_program(net.ops, start, _specs_from(net, start).__getitem__, lambda name: net.values[name]())
        for step in Plan(program, None, budget=math.inf).steps:
            found.append((sum(program.buffers[buffer].size for buffer in step.writes), set(step.ops)))
        start = max(program.stop, start + 1)
    # An operator of several kernels is shown with the one that writes most.
    groups, taken = [], set[int]()
    for _, members in sorted(found, key=lambda each: -each[0]):
        if len(members - taken) > 1:
            groups.append(sorted(members - taken))
            taken |= members
    return sorted(groups)


def _specs_from(net: NetShapes, start: int) -> dict[str, Spec]:
    """Each blob as the first operator from `start` on that reads it finds it."""
    pairs = [zip(op.inputs, inferred.inputs) for op, inferred in zip(net.ops[start:], net.inferred[start:])]
    return {name: spec for each in reversed(pairs) for name, spec in each if spec}


def likely_groups(ops: Sequence[OperatorDef]) -> list[list[int]]:
    """With no shapes to plan for: neighbouring pointwise operators that have a blob in common."""
    groups: list[list[int]] = []
    blobs: set[str] = set()
    for index, op in enumerate(ops):
        entry = known_entry(op)
        if entry is None or not entry.root.is_pointwise:
            blobs = set()
            continue
        if blobs.isdisjoint(op.input) or op.device_option != ops[index - 1].device_option:
            groups.append([])
            blobs = set()
        groups[-1].append(index)
        blobs.update(op.input, op.output)
    return [group for group in groups if len(group) > 1]
