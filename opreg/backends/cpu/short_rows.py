"""Row kernels on rows too short to fill vectors: each lane takes a row, so no reduction crosses lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opreg.backends.cpu.arithmetic import Arithmetic, combine, identity
from opreg.backends.cpu.convert import STORAGE, narrow, resized, widen
from opreg.backends.cpu.ir import Function, Value, i64, lanes_of, vector
from opreg.backends.cpu.target import Target
from opreg.formula.nodes import CONDITIONS, MEAN, Node, node, walk
from opreg.ir.kernel import BROADCAST, Kernel, row_stages

SHORT_ROW = 32  # Rows this long are not short.


class Rows(NamedTuple):
    """An operand's first row, and the bytes between its rows and between its columns."""

    start: Value
    down: Value
    across: Value


def row_result(f: Function, reduction: Node, total: Value, length: Value, element: str) -> Value:
    if reduction.value == MEAN:
        count = f.cast("sitofp", f.intrinsic("smax", "i64", length, i64(1)), "double")
        total = f.op("fdiv", total, f.splat(count, lanes_of(total)))
    return resized(f, total, element)


class ShortRows:
    """Make this at the function's start. A value that a later pass needs waits on the stack, so none is made twice."""

    def __init__(
        self,
        f: Function,
        target: Target,
        kernel: Kernel,
        varying: set[Node],
        emit: Callable[[Node, Sequence[Value]], Value],
    ) -> None:
        self._emit = emit
        self.f, self.target, self.kernel, self.varying = f, target, kernel, varying
        self.arithmetic = Arithmetic(f, target, kernel.compute)
        self.stages = row_stages(kernel)
        roots = [[found.args[0] for found in stage] for stage in self.stages]
        roots.append([write.value for write in kernel.writes])
        self.bodies: list[list[Node]] = []
        self.slots: dict[Node, Value] = {}
        known: set[Node] = set()
        for each, stage in zip(roots, [*self.stages, []]):
            self.bodies.append(walk(each, known.__contains__))
            for found in self.bodies[-1]:
                if found in known and found in varying and found not in self.slots:
                    self.slots[found] = f.let("ptr", f"alloca {self._kind(found)}, i64 {SHORT_ROW}")
            known.update(self.bodies[-1], stage)

    def _kind(self, found: Node) -> str:
        return vector("i1" if found.op in CONDITIONS else self.arithmetic.element, self.arithmetic.lanes)

    def emit(self, operands: Sequence[Rows], count: Value, length: Value, scalars: dict[Node, Value]) -> list[Value]:
        """Spare lanes repeat the last row, and store what it stores. Gives the sums of writes with `reduce`."""
        f, kernel, lanes, element = self.f, self.kernel, self.arithmetic.lanes, self.arithmetic.element
        rows = [f.intrinsic("smin", "i64", f.op("sub", count, 1), i64(lane)) for lane in range(lanes)]
        self.places = [
            ([f.offset(each.start, f.op("mul", row, each.down)) for row in rows], each.across) for each in operands
        ]
        fixed, saved = dict(scalars), set[Node]()
        sums = [node("row_sum", write.value) for write in kernel.writes if write.reduce]
        for body, stage in zip(self.bodies, [*self.stages, sums]):
            self._compute([found for found in body if found not in self.varying], fixed, i64(0))
            kinds = [found.op.removeprefix("row_") for found in stage]
            wide = [STORAGE[kernel.accumulator] if kind == "sum" else element for kind in kinds]
            with f.loop(i64(0), length, 1, [identity(*each, lanes) for each in zip(kinds, wide)]) as column:
                values = dict(fixed)
                slots = {n: f.offset(self.slots[n], column.index, self._kind(n)) for n in body if n in self.slots}
                values |= {n: f.let(self._kind(n), f"load {self._kind(n)}, {slots[n]}") for n in slots if n in saved}
                self._compute(body, values, column.index)
                for found in (n for n in slots if n not in saved):
                    f.do(f"store {values[found]}, {slots[found]}")
                for found, kind, to, total in zip(stage, kinds, wide, column.values):
                    column.next.append(combine(f, kind, total, resized(f, values[found.args[0]], to)))
                if stage is sums:
                    self._store(values, column.index, along_row=True)
            saved.update(slots)
            fixed |= {found: row_result(f, found, total, length, element) for found, total in zip(stage, column.values)}
        self._store(fixed, i64(0), along_row=False)
        return [fixed[found] for found in sums]

    def _pointers(self, operand: int, column: Value) -> list[Value]:
        starts, across = self.places[operand]
        offset = self.f.op("mul", column, across)
        return [self.f.offset(start, offset) for start in starts]

    def _compute(self, nodes: Sequence[Node], values: dict[Node, Value], column: Value) -> None:
        f, element, lanes = self.f, self.arithmetic.element, self.arithmetic.lanes
        for found in (each for each in nodes if each not in values):
            if found.op == "column":
                values[found] = f.splat(f.cast("sitofp", column, element), lanes)
            elif found.op == "load":
                dtype = self.kernel.reads[found.value].dtype
                raw = Value(vector(STORAGE[dtype], lanes), "poison")
                for lane, pointer in enumerate(self._pointers(found.value, column)):
                    one = f.let(STORAGE[dtype], f"load {STORAGE[dtype]}, {pointer}, align 1")
                    raw = f.let(raw.type, f"insertelement {raw}, {one}, i32 {lane}")
                values[found] = widen(f, self.target, raw, dtype, element)
            else:
                values[found] = self._emit(found, [values[arg] for arg in found.args])

    def _store(self, values: dict[Node, Value], column: Value, *, along_row: bool) -> None:
        for operand, write in enumerate(self.kernel.writes, len(self.kernel.reads)):
            if (write.inner != BROADCAST) == along_row and not write.reduce:
                result = narrow(self.f, self.target, values[write.value], write.dtype)
                for lane, pointer in enumerate(self._pointers(operand, column)):
                    self.f.do(f"store {self.f.lane(result, lane)}, {pointer}, align 1")
