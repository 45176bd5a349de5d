"""Blob versions, for the backward pass and the planner alike. Version 0 comes from outside; each write adds one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from opreg.base.lru import cached_property
from opreg.proto.caffe2_pb2 import NetDef

Version = tuple[str, int]


class Versions:
    def __init__(self, ops: Iterable[tuple[Sequence[str], Sequence[str]]]) -> None:
        """`ops` gives each operator's input and output names."""
        self.reads: list[list[Version]] = []
        self.writes: list[list[Version]] = []
        self.writers: dict[str, list[int]] = {}
        self.external: dict[str, int] = {}  # blobs read before they are written, with their first reader
        current: dict[str, Version] = {}
        for index, (inputs, outputs) in enumerate(ops):
            for name in inputs:
                if name not in current:
                    current[name], self.external[name] = (name, 0), index
            self.reads.append([current[name] for name in inputs])
            for name in outputs:
                writers = self.writers.setdefault(name, [])
                writers.append(index)
                current[name] = name, len(writers)
            self.writes.append([current[name] for name in outputs])
        self.names = current.keys()

    @cached_property
    def read(self) -> set[Version]:
        return {version for versions in self.reads for version in versions}

    def latest(self, name: str) -> Version:
        return name, len(self.writers.get(name, ()))

    def writer(self, version: Version) -> int | None:
        name, number = version
        writers = self.writers.get(name, ())
        return writers[number - 1] if 0 < number <= len(writers) else None

    def leading_to(self, wanted: Iterable[str], given: Iterable[str]) -> list[int]:
        """The operators that the last versions of `wanted` need, if the last versions of `given` are at hand."""
        needed, at_hand, kept = set(map(self.latest, wanted)), set(map(self.latest, given)), []
        for index in reversed(range(len(self.writes))):
            if any(version in needed and version not in at_hand for version in self.writes[index]):
                needed.update(self.reads[index])
                kept.append(index)
        return kept[::-1]


def needed_places(ops: Sequence[Any], read: set[str], *, keep_all: bool = False) -> list[int]:
    """For operators or ONNX nodes that write each name once: those that `read` depends on. Adds their inputs to it."""
    places = []
    for index in reversed(range(len(ops))):
        if keep_all or read.intersection(ops[index].output):
            read.update(filter(None, ops[index].input))
            places.append(index)
    return places[::-1]


def final_outputs(net: NetDef) -> list[str]:
    """The net's external outputs, or else the results that nothing reads. A mask beside a result does not count."""
    versions = Versions((op.input, op.output) for op in net.op)
    last = [written for written in versions.writes if written and versions.read.isdisjoint(written)]
    return list(net.external_output) or [name for (name, n), *_ in last if versions.latest(name) == (name, n)]
