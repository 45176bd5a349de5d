"""A kernel, already made of primitives, as CUDA C.

The last axis is cut into packs of `lanes` elements. The outer axes number the *items*, which the grid's threads share
out; the inner axes number the *terms* that an item sweeps through. There are four layouts:

    map       an item is one pack, and has no terms
    columns   the last axis is kept: a thread reduces one pack of outputs
    teams     the last axis is reduced: a team of 1 to 256 threads reduces one output
    rows      a team holds one row in its registers, through every stage of row reductions

In `columns` and `teams` the first axis counts *splits*, which share an output's terms and give partial results.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Literal, NamedTuple

from opreg.backends.cuda.expressions import c_type, constant, expression, literal
from opreg.backends.widths import wide_numbers
from opreg.base.dtypes import ITEMSIZE
from opreg.formula.nodes import CONDITIONS, MEAN, ROW_REDUCTIONS, Node, split_rare, walk
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, STRIDED, Kernel, Read, Write, row_stages

Traversal = Literal["map", "columns", "teams", "rows"]
_IDENTITY = {"sum": 0.0, "max": -math.inf, "min": math.inf}
_WORTH_KEEPING = 5  # nodes, for a value that a later stage of a row needs again


@dataclass(frozen=True)
class Variant:
    """All that a CUDA function's code depends on."""

    kernel: Kernel
    traversal: Traversal
    lanes: int
    depth: int  # how many packs a thread loads before it uses the first
    outer_rank: int
    inner_rank: int
    index: str  # the type of positions and offsets
    whole: bool  # Every pack is full and aligned.
    steady: frozenset[int]  # the reads that are the same for all of an item's terms


class Function(NamedTuple):
    """`text` follows the prelude. Different texts have different names, so any of them can share a file."""

    name: str
    text: str


class _Total(NamedTuple):
    name: str
    kind: str
    dtype: str
    value: Node


class _Turn(NamedTuple):
    """A thread's packs, as C: the first one's number, the gap to the next, and the number past the last."""

    first: str
    gap: str
    stop: str


@cache
def prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text()


def complete_source(functions: Sequence[Function]) -> str:
    return "\n".join([prelude(), *(function.text for function in dict.fromkeys(functions))])


def operands_of(kernel: Kernel) -> list[Read | Write]:
    return [*kernel.reads, *kernel.writes]


def scalar_type(kernel: Kernel) -> str:
    """Converting costs each thread a slow instruction, so scalars come in float64 only if a ladder reads one."""
    return "float64" if any(found.op == "unrounded" for found in kernel.nodes) else kernel.compute


def emit(variant: Variant) -> Function:
    definition = _Emitter(variant).definition()
    name = f"opreg_{variant.traversal}_{hashlib.sha256(definition.encode()).hexdigest()[:16]}"
    return Function(name, f'extern "C" __global__ void __launch_bounds__(BLOCK)\n{name}{definition}')


class _Emitter:
    """Operand n has the item's offset `start{n}`, the pointer `at{n}` and the packs `x{n}`. `i{n}` runs along axis n.

    A kernel that draws has one more operand, with no memory: its offset is the element's position.
    """

    def __init__(self, variant: Variant) -> None:
        self.variant, self.kernel, self.lanes = variant, variant.kernel, variant.lanes
        self.rank = variant.outer_rank + variant.inner_rank
        self.outer, self.inner = range(variant.outer_rank), range(variant.outer_rank, self.rank)
        self.pack_axis = self.rank - 1 if variant.traversal in ("teams", "rows") else variant.outer_rank - 1
        self.operands = [*operands_of(self.kernel), *[Read("", CONTIGUOUS)] * self.kernel.draws]
        self.writes = dict(enumerate(self.kernel.writes, len(self.kernel.reads)))
        self.plain = [number for number, write in self.writes.items() if not write.reduce]
        self.wide = wide_numbers([write.value for write in self.kernel.writes])
        self.names: dict[Node, str] = {}  # of what is known before a pack's turn
        self.lines: list[str] = []
        self.nesting = self.values = 0

    def definition(self) -> str:
        kernel = self.kernel
        params = f"Params<{self.rank}, {len(self.operands)}, {scalar_type(kernel)}, {max(kernel.scalars, 1)}>"
        layouts = {"map": self._map, "columns": self._columns, "teams": self._teams, "rows": self._rows}
        with self._block(f"(const {params} p)"):
            self._say(f"typedef {self.variant.index} Offset;", "const Offset items = p.items;")
            layouts[self.variant.traversal]()
        return "\n".join(self.lines) + "\n"

    def _map(self) -> None:
        turn = _Turn(f"Offset(blockIdx.x) * {self.variant.depth} * BLOCK + threadIdx.x", "BLOCK", "items")
        self._load(turn, self.kernel.nodes)
        self._use(turn, self.plain, [])

    def _columns(self) -> None:
        totals = self._reduced_writes()
        self._say("const Offset terms = p.terms, splits = p.splits, item = Offset(blockIdx.x) * BLOCK + threadIdx.x;")
        with self._block("if (item < items)"):
            self._begin_item()
            for total in totals.values():
                start = ", ".join([literal(_IDENTITY[total.kind], total.dtype)] * self.lanes)
                self._say(f"{total.dtype} {total.name}[] = {{{start}}};")
            by_lane = {number: total._replace(name=f"{total.name}[lane]") for number, total in totals.items()}
            self._sweep(_Turn("i0", "splits", "terms"), self.plain, list(by_lane.values()))
            self._store({number: self._finished(number, total) for number, total in by_lane.items()}, ())

    def _teams(self) -> None:
        totals = self._reduced_writes()
        self._begin_team()
        with self._reducing(list(totals.values())):
            turn = _Turn("i0 * team + member", "Offset(p.splits) * team", "terms")
            self._sweep(turn, self.plain, list(totals.values()))
        self._store_once({number: self._finished(number, total) for number, total in totals.items()})

    def _rows(self) -> None:
        turn, stages = _Turn("member", "team", "terms"), row_stages(self.kernel)
        per_row = {n: self.writes[n].value for n in self.plain if self.writes[n].inner == BROADCAST}
        moving = [number for number in self.plain if number not in per_row]
        needs = [[found.args[0] for found in stage] for stage in stages] + [self._roots(moving, [])]
        self._begin_team()
        self._load(turn, self.kernel.nodes)
        for number, stage in enumerate(stages):
            totals = [self._total(self._fresh(), found.op.removeprefix("row_"), found.args[0]) for found in stage]
            kept = self._worth_keeping(needs[number], [root for later in needs[number + 1 :] for root in later])
            with self._reducing(totals):
                self._use(turn, [], totals, kept)
            for found, total in zip(stage, totals):
                self.names[found] = self._let(found, total.name + " / p.length" * (found.value == MEAN))
        self._use(turn, moving, [])
        self._fix(list(per_row.values()))
        self._store_once({number: self.names[value] for number, value in per_row.items()})

    def _worth_keeping(self, now: Sequence[Node], later: Sequence[Node]) -> list[Node]:
        """Costly values, such as Softmax's exponentials."""
        made = set(self._varying(now)) - {*self.names} - self.wide
        again = [found for found in walk(later, lambda n: n in made or n in self.names) if found in made]
        return [
            found for found in again if found.op not in CONDITIONS and len(self._varying([found])) >= _WORTH_KEEPING
        ]

    def _reduced_writes(self) -> dict[int, _Total]:
        return {
            n: self._total(f"total{n}", write.reduce, write.value) for n, write in self.writes.items() if write.reduce
        }

    def _total(self, name: str, kind: str, value: Node) -> _Total:
        return _Total(name, kind, self.kernel.accumulator if kind == "sum" else self.kernel.compute, value)

    def _finished(self, number: int, total: _Total) -> str:
        return total.name + (" / p.divisor" if (total.kind, total.dtype) == ("sum", "float64") else "")

    def _begin_team(self) -> None:
        """Teams past the last item go on too, with no terms, so that all reach every barrier."""
        self._say(
            "const Offset team = 1 << p.team_bits, member = threadIdx.x & (team - 1);",
            "const Offset item = Offset(blockIdx.x) * (BLOCK >> p.team_bits) + (threadIdx.x >> p.team_bits);",
            "const Offset terms = item < items ? p.terms : 0;",
        )
        self._begin_item()

    def _begin_item(self) -> None:
        """All that an item's terms share."""
        self._locate("item", self.outer)
        for number in range(len(self.operands)):
            self._say(f"[[maybe_unused]] const Offset start{number} = {self._steps(number, self.outer)};")
        if steady := sorted(self.variant.steady):
            self._say(*(f"{self._pack_type(number)} x{number}[1] = {{}};" for number in steady))
            with self._block("if (terms)"):
                self._move("load", {number: f"x{number}[0]" for number in steady}, ())

    @contextmanager
    def _reducing(self, totals: Sequence[_Total]) -> Iterator[None]:
        for total in totals:
            self._say(f"{total.dtype} {total.name} = {literal(_IDENTITY[total.kind], total.dtype)};")
        yield
        for total in totals:
            self._say(f"{total.name} = across_team<{total.kind.upper()}>({total.name}, team);")

    def _sweep(self, turn: _Turn, stores: Sequence[int], totals: Sequence[_Total]) -> None:
        roots = self._roots(stores, totals)
        self._fix(roots)
        step = f"{self.variant.depth} * {turn.gap}"
        self._say("#pragma unroll 1")  # Unrolling would cost a division, to count the turns.
        with self._block(f"for (Offset turn = {turn.first}; turn < {turn.stop}; turn += {step})"):
            self._load(turn._replace(first="turn"), walk(roots))
            self._use(turn._replace(first="turn"), stores, totals)

    def _roots(self, stores: Sequence[int], totals: Sequence[_Total]) -> list[Node]:
        return [self.writes[number].value for number in stores] + [total.value for total in totals]

    @contextmanager
    def _each_pack(self, turn: _Turn) -> Iterator[None]:
        with self._unrolled("slot", self.variant.depth):
            self._say(f"const Offset term = {turn.first} + slot * {turn.gap};")
            self._locate("term", self.inner or self.outer)
            with self._block(f"if (term < {turn.stop})"):
                yield

    def _load(self, turn: _Turn, nodes: Iterable[Node]) -> None:
        """Before any of these packs is stored, since a write may share a read's memory."""
        if numbers := sorted({found.value for found in nodes if found.op == "load"} - self.variant.steady):
            for number in numbers:
                # An undefined pack keeps the last turn's registers alive, but narrow lanes cost more to clear.
                start = " = {}" if ITEMSIZE[self.operands[number].dtype] >= 4 else ""
                self._say(f"{self._pack_type(number)} x{number}[{self.variant.depth}]{start};")
            with self._each_pack(turn):
                self._move("load", {number: f"x{number}[slot]" for number in numbers}, self.inner)

    def _use(self, turn: _Turn, stores: Sequence[int], totals: Sequence[_Total], kept: Sequence[Node] = ()) -> None:
        """Computes on the loaded packs. Later stages find the values of `kept` by name."""
        roots, compute = list(dict.fromkeys([*self._roots(stores, totals), *kept])), self.kernel.compute
        if not roots:
            return
        self._fix(roots)
        arrays = {root: self._fresh() for root in roots}
        self._say(*(f"{compute} {name}[{self.variant.depth}][{self.lanes}];" for name in arrays.values()))
        results = {root: f"{name}[slot][lane]" for root, name in arrays.items()}
        with self._each_pack(turn):
            self._compute(arrays)
            if totals:
                with self._unrolled("lane", self.lanes):
                    for name, kind, dtype, value in totals:
                        self._say(
                            f"if (lane < count) {name} = combine<{kind.upper()}, {dtype}>({name}, {results[value]});"
                        )
            self._store({number: results[self.writes[number].value] for number in stores}, self.inner)
        self.names |= {found: results[found] for found in kept}

    def _compute(self, arrays: dict[Node, str]) -> None:
        """Fills in each root's array. If a lane needs a careful arm, a compact loop does the pack again."""
        roots = list(arrays)
        usual, doubts = split_rare(roots)
        if doubts:
            self._say("bool in_doubt = false;")
        with self._unrolled("lane", self.lanes):
            names = self._named([*usual, *doubts], "{pack}.lane[lane]")
            self._say(*(f"{arrays[root]}[slot][lane] = {names[value]};" for root, value in zip(roots, usual)))
            self._say(*(f"in_doubt |= (lane < count) & {names[doubt]};" for doubt in doubts))
        if doubts:
            self._say("#pragma unroll 1")
            with self._block("for (int lane = 0; __builtin_expect(in_doubt, 0) && lane < count; ++lane)"):
                names = self._named(roots, "lane_of({pack}.lane, lane)")
                self._say(*(f"set_lane({arrays[root]}[slot], lane, {names[root]});" for root in roots))

    def _varying(self, roots: Sequence[Node]) -> list[Node]:
        """The nodes that differ between an item's elements, operands first."""
        found: dict[Node, None] = {}
        for current in walk(roots, lambda n: n.op in ROW_REDUCTIONS):
            if current.op == "load":
                moves = current.value not in self.variant.steady or self.operands[current.value].inner != BROADCAST
            else:
                moves = current.op not in ROW_REDUCTIONS and any(arg in found for arg in current.args)
            if moves or current.op in ("column", "random"):
                found[current] = None
        return list(found)

    def _fix(self, roots: Sequence[Node]) -> None:
        """Computes, once, what `roots` need that is the same for all of an item's elements."""
        varying = set(self._varying(roots))
        self.names |= self._named([n for n in walk(roots, self.names.__contains__) if n not in varying], "")

    def _named(self, roots: Sequence[Node], element: str) -> dict[Node, str]:
        """Defines what is not yet known of `roots`. `element` spells a lane of a pack."""
        compute, names = self.kernel.compute, dict(self.names)
        for current in walk(roots, names.__contains__):
            if text := names.get(current) or constant(current, compute):
                names[current] = text
                continue
            if current.op == "load":
                pack = f"x{current.value}[{0 if current.value in self.variant.steady else 'slot'}]"
                is_one = self.operands[current.value].inner == BROADCAST
                text = f"convert<{compute}>({f'{pack}.lane[0]' if is_one else element.format(pack=pack)})"
            elif current.op in ("scalar", "unrounded"):
                text = f"p.scalars[{(current.args or [current])[0].value}]"
            elif current.op == "column":
                text = "column + lane"
            elif current.op == "random":
                position = self._offset(len(self.operands) - 1, self.inner)
                text = f"uniform({position} + lane, {', '.join(names[arg] for arg in current.args)})"
            else:
                dtype = compute if self.wide.isdisjoint(current.args) else "float64"
                text = expression(current, [names[arg] for arg in current.args], dtype)
            names[current] = self._let(current, text)
        return names

    def _let(self, current: Node, text: str) -> str:
        dtype = "bool" if current.op in CONDITIONS else "float64" if current in self.wide else self.kernel.compute
        self._say(f"const {dtype} {(name := self._fresh())} = {text};")
        return name

    def _fresh(self) -> str:
        self.values += 1
        return f"v{self.values}"

    def _locate(self, index: str, axes: range) -> None:
        self._say(f"Offset i{axes[0]} = {index};")
        for axis in axes[:0:-1]:
            self._say(f"const Offset i{axis} = take(i{axes[0]}, p.axes[{axis}]);")
        if self.pack_axis in axes:
            count = self.lanes if self.variant.whole else f"least(Offset(p.length) - column, Offset({self.lanes}))"
            self._say(f"[[maybe_unused]] const Offset column = i{self.pack_axis} * {self.lanes};")
            self._say(f"[[maybe_unused]] const int count = {count};")

    def _steps(self, number: int, axes: Iterable[int]) -> str:
        inner, steps = self.operands[number].inner, []
        for axis in axes:
            if axis != self.pack_axis:
                steps.append(f"i{axis} * {self._stride(number, axis)}")
            elif inner != BROADCAST:
                steps.append("column" if inner == CONTIGUOUS else f"column * {self._stride(number, axis)}")
        return " + ".join(steps) or "0"

    def _stride(self, number: int, axis: int) -> str:
        return f"Offset(p.operands[{number}].strides[{axis}])"

    def _offset(self, number: int, inner: Iterable[int]) -> str:
        start = f"start{number}" if self.inner else self._steps(number, self.outer)
        return f"{start} + {self._steps(number, inner)}".removesuffix(" + 0")

    def _address(self, number: int, inner: Iterable[int]) -> str:
        base = f"static_cast<{c_type(self.operands[number].dtype)}*>(p.operands[{number}].base)"
        return f"{base} + ({self._offset(number, inner)})"

    def _pack_type(self, number: int) -> str:
        return f"Pack<{c_type(self.operands[number].dtype)}, {self.lanes}>"

    def _converted(self, number: int, value: str) -> str:
        return f"convert<{c_type(self.operands[number].dtype)}>({value})"

    def _store(self, values: dict[int, str], inner: Iterable[int]) -> None:
        """`values` spell each operand's lane."""
        if values:
            self._say(*(f"{self._pack_type(number)} x{number};" for number in values))
            with self._unrolled("lane", self.lanes):
                self._say(*(f"x{n}.lane[lane] = {self._converted(n, value)};" for n, value in values.items()))
            self._move("store", {number: f"x{number}" for number in values}, inner)

    def _store_once(self, values: dict[int, str]) -> None:
        if values:
            with self._block("if (item < items && member == 0)"):
                self._say(*(f"*({self._address(n, ())}) = {self._converted(n, value)};" for n, value in values.items()))

    def _move(self, verb: str, packs: dict[int, str], inner: Iterable[int]) -> None:
        """Load or store packs. Tails and unaligned packs go lane by lane, which changes no sum's order."""
        for n, pack in packs.items():
            self._say(f"auto* const at{n} = {self._address(n, inner)};")
            if self.operands[n].inner == BROADCAST:
                self._say(f"{pack}.lane[0] = *at{n};" if verb == "load" else f"*at{n} = {pack}.lane[0];")
            elif self.operands[n].inner == STRIDED:
                self._say(f"{verb}_lanes({pack}, at{n}, {self._stride(n, self.pack_axis)}, count);")
        contiguous = [number for number in packs if self.operands[number].inner == CONTIGUOUS]
        at_once = [f"{verb}_whole({packs[n]}, at{n});" for n in contiguous]
        if self.variant.whole or not contiguous:
            return self._say(*at_once)
        misaligned = " | ".join(f"misalignment<{self.lanes}>(at{n})" for n in contiguous)
        with self._block(f"if (count == {self.lanes} && !({misaligned}))"):
            self._say(*at_once)
        with self._block("else"):
            self._say(*(f"{verb}_lanes({packs[n]}, at{n}, 1, count);" for n in contiguous))

    @contextmanager
    def _unrolled(self, counter: str, count: int) -> Iterator[None]:
        self._say("#pragma unroll")
        with self._block(f"for (int {counter} = 0; {counter} < {count}; ++{counter})"):
            yield

    @contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._say(header + " {")
        self.nesting += 1
        yield
        self.nesting -= 1
        self._say("}")

    def _say(self, *lines: str) -> None:
        self.lines += ["  " * self.nesting + line for line in lines]
