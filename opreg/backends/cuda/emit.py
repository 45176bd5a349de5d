"""A kernel as CUDA C.

The last axis is cut into packs of `lanes` elements. The outer axes number the *items*, which a grid-stride loop deals
out; the inner axes number the *terms* that an item sweeps through. There are four layouts:

    map       an item is one pack, and has no terms
    columns   the last axis is kept: a thread reduces one pack of outputs
    teams     the last axis is reduced: a team of 1 to 256 threads reduces one output
    rows      a team sweeps one row, once for each stage of row reductions and once more to store

In `columns` and `teams` the first axis counts *splits*, which share an output's terms and give partial results.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Literal, NamedTuple

from opreg.backends import mathlib
from opreg.backends.cuda.expressions import c_type, constant, expression, literal
from opreg.formula.nodes import CONDITIONS, Node, walk
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, STRIDED, Kernel, Read, Write, row_stages

Traversal = Literal["map", "columns", "teams", "rows"]
_IDENTITY = {"sum": 0.0, "max": -math.inf, "min": math.inf}


@dataclass(frozen=True)
class Variant:
    """All that a CUDA function's code depends on."""

    kernel: Kernel
    traversal: Traversal
    lanes: int
    outer_rank: int
    inner_rank: int


class Function(NamedTuple):
    """`text` follows the prelude. Different texts have different names, so any of them can share a file."""

    name: str
    text: str


class _Total(NamedTuple):
    name: str
    kind: str
    dtype: str
    value: Node


@cache
def prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text()


def complete_source(functions: Sequence[Function]) -> str:
    return "\n".join([prelude(), *(function.text for function in dict.fromkeys(functions))])


def emit(variant: Variant) -> Function:
    kernel = variant.kernel
    values = mathlib.expand([write.value for write in kernel.writes], kernel.compute, True)
    writes = tuple(write._replace(value=value) for write, value in zip(kernel.writes, values))
    definition = _Emitter(replace(variant, kernel=replace(kernel, writes=writes))).definition()
    name = f"opreg_{variant.traversal}_{hashlib.sha256(definition.encode()).hexdigest()[:16]}"
    return Function(name, f'extern "C" __global__ void __launch_bounds__(BLOCK)\n{name}{definition}')


class _Emitter:
    """Operand n has the pointer `at{n}` and the values `x{n}`; `i{n}` is the position along axis n."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.kernel, self.lanes = variant, variant.kernel, variant.lanes
        self.rank = variant.outer_rank + variant.inner_rank
        self.pack_axis = self.rank - 1 if variant.traversal in ("teams", "rows") else variant.outer_rank - 1
        self.operands: list[Read | Write] = [*self.kernel.reads, *self.kernel.writes]
        self.writes = dict(enumerate(self.kernel.writes, len(self.kernel.reads)))
        self.plain = [number for number, write in self.writes.items() if not write.reduce]
        self.row_values: dict[Node, str] = {}
        self.lines: list[str] = []
        self.depth = 0

    def definition(self) -> str:
        kernel = self.kernel
        params = f"Params<{self.rank}, {len(self.operands)}, {kernel.compute}, {max(kernel.scalars, 1)}>"
        layouts = {"map": self._map, "columns": self._columns, "teams": self._teams, "rows": self._rows}
        with self._block(f"(const {params} p)"):
            layouts[self.variant.traversal]()
        return "\n".join(self.lines) + "\n"

    def _map(self) -> None:
        with self._item_for_each_thread():
            self._pack(self.plain, [])

    def _columns(self) -> None:
        totals = self._reduced_writes()
        with self._item_for_each_thread():
            for total in totals.values():
                start = ", ".join([literal(_IDENTITY[total.kind], total.dtype)] * self.lanes)
                self._say(f"{total.dtype} {total.name}[] = {{{start}}};")
            by_lane = {number: total._replace(name=f"{total.name}[lane]") for number, total in totals.items()}
            with self._sweep("int64 term = i0; term < p.terms; term += p.splits"):
                self._pack(self.plain, list(by_lane.values()))
            self._declare(list(totals), inner=False)
            with self._each_lane():
                for number, total in by_lane.items():
                    self._say(f"x{number}.lane[lane] = {self._finished(number, total)};")
            self._move("store", list(totals))

    def _teams(self) -> None:
        totals = self._reduced_writes()
        with self._item_for_each_team():
            self._team_sweep("i0 * team + member", "p.splits * team", self.plain, list(totals.values()))
            with self._block("if (item < p.items && member == 0)"):
                for number, total in totals.items():
                    self._say(f"*({self._address(number, inner=False)}) = {self._finished(number, total)};")

    def _rows(self) -> None:
        compute = self.kernel.compute
        per_row = [number for number in self.plain if self.operands[number].inner == BROADCAST]
        with self._item_for_each_team():
            for stage in row_stages(self.kernel):
                totals = [
                    self._total(f"total{number}", found.op.removeprefix("row_"), found.args[0])
                    for number, found in enumerate(stage, len(self.row_values))
                ]
                self._team_sweep("member", "team", [], totals)
                for found, total in zip(stage, totals):
                    self.row_values[found] = f"row{len(self.row_values)}"
                    self._say(f"const {compute} {self.row_values[found]} = {total.name};")
            if moving := [number for number in self.plain if number not in per_row]:
                self._team_sweep("member", "team", moving, [])
            if per_row:
                self._say("__syncthreads();  // The team may still be reading what is overwritten here.")
                with self._block("if (item < p.items && member == 0)"):
                    self._say("[[maybe_unused]] const int64 column = 0, count = 1;")
                    self._pack(per_row, [])

    def _reduced_writes(self) -> dict[int, _Total]:
        return {
            n: self._total(f"total{n}", write.reduce, write.value) for n, write in self.writes.items() if write.reduce
        }

    def _total(self, name: str, kind: str, value: Node) -> _Total:
        return _Total(name, kind, self.kernel.accumulator if kind == "sum" else self.kernel.compute, value)

    def _finished(self, number: int, total: _Total) -> str:
        divided = " / p.divisor" if (total.kind, total.dtype) == ("sum", "float64") else ""
        return f"convert<{c_type(self.operands[number].dtype)}>({total.name}{divided})"

    @contextmanager
    def _item_for_each_thread(self) -> Iterator[None]:
        first, step = "int64(blockIdx.x) * BLOCK + threadIdx.x", "int64(gridDim.x) * BLOCK"
        with self._block(f"for (int64 item = {first}; item < p.items; item += {step})"):
            self._locate("item", range(self.variant.outer_rank))
            yield

    @contextmanager
    def _item_for_each_team(self) -> Iterator[None]:
        """Teams past the last item go through the loop too, with no terms, so that all reach every barrier."""
        self._say("const int team = 1 << p.team_bits, member = threadIdx.x & (team - 1);")
        self._say("const int64 teams = BLOCK >> p.team_bits;")
        with self._block("for (int64 first = blockIdx.x * teams; first < p.items; first += gridDim.x * teams)"):
            self._say("const int64 item = first + (threadIdx.x >> p.team_bits), terms = item < p.items ? p.terms : 0;")
            self._locate("item", range(self.variant.outer_rank))
            yield

    def _team_sweep(self, first: str, step: str, stores: Sequence[int], totals: Sequence[_Total]) -> None:
        for total in totals:
            self._say(f"{total.dtype} {total.name} = {literal(_IDENTITY[total.kind], total.dtype)};")
        with self._sweep(f"int64 term = {first}; term < terms; term += {step}"):
            self._pack(stores, totals)
        for total in totals:
            self._say(f"{total.name} = across_team<{total.kind.upper()}>({total.name}, team);")

    @contextmanager
    def _sweep(self, header: str) -> Iterator[None]:
        self._say("#pragma unroll 1")  # Unrolling would cost a 64-bit division, to count the turns.
        with self._block(f"for ({header})"):
            self._locate("term", range(self.variant.outer_rank, self.rank))
            yield

    def _locate(self, index: str, axes: range) -> None:
        self._say(f"int64 i{axes[0]} = {index};")
        for axis in axes[:0:-1]:
            self._say(f"const int64 i{axis} = take(i{axes[0]}, p.axes[{axis}]);")
        if self.pack_axis in axes:
            self._say(f"const int64 column = i{self.pack_axis} * {self.lanes};")
            self._say(f"const int count = p.length - column < {self.lanes} ? p.length - column : {self.lanes};")

    def _address(self, number: int, inner: bool = True) -> str:
        operand, fields = self.operands[number], f"p.operands[{number}]"
        axes = [axis for axis in range(self.rank if inner else self.variant.outer_rank) if axis != self.pack_axis]
        steps = [f"i{axis} * {fields}.strides[{axis}]" for axis in axes]
        if operand.inner != BROADCAST:
            steps.append("column" if operand.inner == CONTIGUOUS else f"column * {self._stride(number)}")
        return f"static_cast<{c_type(operand.dtype)}*>({fields}.base) + ({' + '.join(steps) or 0})"

    def _stride(self, number: int) -> str:
        return f"p.operands[{number}].strides[{self.pack_axis}]"

    def _declare(self, numbers: Sequence[int], inner: bool = True) -> None:
        for number in numbers:
            self._say(f"auto* const at{number} = {self._address(number, inner)};")
            self._say(f"Pack<{c_type(self.operands[number].dtype)}, {self.lanes}> x{number};")

    def _pack(self, stores: Sequence[int], totals: Sequence[_Total]) -> None:
        """Everything is loaded before anything is stored, since a write may share a read's memory."""
        roots = [self.writes[number].value for number in stores] + [total.value for total in totals]
        nodes = walk(roots, self.row_values.__contains__)
        loads = sorted(current.value for current in nodes if current.op == "load")
        self._declare([*loads, *stores])
        self._move("load", loads)
        with self._each_lane():
            names = self._compute(nodes)
            for number in stores:
                write = self.writes[number]
                self._say(f"x{number}.lane[lane] = convert<{c_type(write.dtype)}>({names[write.value]});")
            for name, kind, dtype, value in totals:
                self._say(f"if (lane < count) {name} = combine<{kind.upper()}, {dtype}>({name}, {names[value]});")
        self._move("store", stores)

    def _compute(self, nodes: Sequence[Node]) -> dict[Node, str]:
        compute, names = self.kernel.compute, dict(self.row_values)
        for number, current in enumerate(nodes):
            if text := names.get(current) or constant(current, compute):
                names[current] = text
                continue
            if current.op == "load":
                lane = 0 if self.operands[current.value].inner == BROADCAST else "lane"
                text = f"convert<{compute}>(x{current.value}.lane[{lane}])"
            elif current.op == "scalar":
                text = f"p.scalars[{current.value}]"
            elif current.op == "column":
                text = "column + lane"
            else:
                text = expression(current, [names[arg] for arg in current.args], compute)
            names[current] = f"v{number}"
            self._say(f"const {'bool' if current.op in CONDITIONS else compute} v{number} = {text};")
        return names

    def _move(self, verb: str, numbers: Sequence[int]) -> None:
        """Load or store packs. Tails and unaligned packs go lane by lane, which changes no sum's order."""
        for n in numbers:
            if self.operands[n].inner == BROADCAST:
                self._say(f"x{n}.lane[0] = *at{n};" if verb == "load" else f"*at{n} = x{n}.lane[0];")
            elif self.operands[n].inner == STRIDED:
                self._say(f"{verb}_lanes(x{n}, at{n}, {self._stride(n)}, count);")
        if contiguous := [number for number in numbers if self.operands[number].inner == CONTIGUOUS]:
            misaligned = " | ".join(f"misalignment<{self.lanes}>(at{n})" for n in contiguous)
            with self._block(f"if (count == {self.lanes} && !({misaligned}))"):
                self._say(*(f"{verb}_whole(x{n}, at{n});" for n in contiguous))
            with self._block("else"):
                self._say(*(f"{verb}_lanes(x{n}, at{n}, 1, count);" for n in contiguous))

    @contextmanager
    def _each_lane(self) -> Iterator[None]:
        self._say("#pragma unroll")
        with self._block(f"for (int lane = 0; lane < {self.lanes}; ++lane)"):
            yield

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._say(header + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self._say("}")

    def _say(self, *lines: str) -> None:
        self.lines += ["  " * self.depth + line for line in lines]
