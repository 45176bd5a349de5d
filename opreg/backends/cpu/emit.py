"""A kernel as LLVM IR.

The work is a grid of lines, each run with explicit vectors. A call does one chunk: a fixed range of lines. The words
that it reads from `params`, which `schedule.py` writes, are

    lines in a chunk, lines in all, line length, length of each plane's last line, the grid's sizes,
    for each operand: address, bytes between chunks (partial sums only), byte strides along the grid and the line,
    and the scalars, as float64 or int64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import starmap
from typing import NamedTuple

from opreg.backends import mathlib
from opreg.backends.cpu.arithmetic import (
    Arithmetic,
    across_lanes,
    combine,
    identity,
    literal,
    pairwise,
    rounding_of_sum,
)
from opreg.backends.cpu.convert import STORAGE, narrow, resized, widen
from opreg.backends.cpu.ir import Function, Value, element_of, filled, i64, vector
from opreg.backends.cpu.ladder import LadderCalls
from opreg.backends.cpu.memory import Line, Part
from opreg.backends.cpu.pieces import LOOK_UPS, Cubics, stored_places, with_cubics
from opreg.backends.cpu.random import uniform
from opreg.backends.cpu.row_ladder import RowCalls, count_of_doubts
from opreg.backends.cpu.short_rows import Rows, ShortRows, row_result
from opreg.backends.cpu.subnormals import Stalls, in_float64, stalling_steps
from opreg.backends.cpu.tables import LookUps
from opreg.backends.cpu.target import Target
from opreg.backends.widths import with_first_rungs
from opreg.formula.nodes import CONDITIONS, ROW_REDUCTIONS, Node, node, rarely, rewrite, split_rare, walk
from opreg.ir.kernel import BROADCAST, CONTIGUOUS, STRIDED, Kernel, Read, Write, row_stages

HEADER_WORDS = 4
_MAX_INTERLEAVED = 130, 300  # the most steps of which four vectors, and two, are in flight together
_BY_POSITION = ("column", "random")


def memory_types(kernel: Kernel) -> list[str]:
    """The type of each operand as the kernel sees it: reductions write to partial results."""
    return [read.dtype for read in kernel.reads] + [
        kernel.accumulator if write.reduce else write.dtype for write in kernel.writes
    ]


class Source(NamedTuple):
    text: str
    imports: dict[str, int]
    owner: object  # of what the imports point to


def kernel_source(
    kernel: Kernel, target: Target, grid_rank: int = 1, short_rows: bool = False, streaming: bool = False
) -> Source:
    emitter = _Emitter(kernel, target, short_rows, streaming)
    text, rows = emitter.source(grid_rank), emitter.row_calls
    owners: list[LadderCalls | LookUps | Cubics | RowCalls] = [
        emitter.calls,
        *emitter.look_ups.values(),
        *emitter.cubics.values(),
        *([rows] if rows else []),
    ]
    return Source(text, {name: place for owner in owners for name, place in owner.imports.items()}, owners)


def _stalls(kernel: Kernel, target: Target) -> bool:
    return target.stalls_on_subnormals and kernel.compute == "float32"  # float64 seldom gets that small.


def _in_primitives(kernel: Kernel, target: Target) -> Kernel:
    """With one more write, which has no operand, if it counts a row's doubts."""
    doubts = count_of_doubts(kernel)
    writes = [*kernel.writes, *([Write(kernel.compute, BROADCAST, doubts, "sum")] if doubts else [])]
    values = rewrite([write.value for write in writes], lambda x: x.args[1] if x.op == "row_ladder" else None)
    values = mathlib.expand(values, kernel.compute, target.has_fma, branches=True, stalls=_stalls(kernel, target))
    values = with_cubics(with_first_rungs(values, target.has_fma))
    values = values if kernel.by_rows else rewrite(values, _out_of_the_hot_loop)
    return replace(kernel, writes=tuple(write._replace(value=value) for write, value in zip(writes, values)))


def _out_of_the_hot_loop(found: Node) -> Node | None:
    """A call there would empty the registers, and keep the vectors in flight from overlapping."""
    return rarely(found.args[0], found, found.args[1]) if found.op == "libm" else None


def finish_source(accumulator: str, dtype: str, reduce: str, target: Target) -> str:
    """Combines the partial results, in order. Its words: partials, result, size, chunks, divisor."""
    f = Function("kernel")
    partials, result = Line(f, target, f.param(0, "ptr"), accumulator, None), f.param(1, "ptr")
    size, chunks, divisor = f.param(2), f.param(3), f.splat(f.param(4, "double"), 1)
    start = identity(reduce, STORAGE[accumulator], 1)
    with f.loop(i64(0), size, 1) as each:
        with f.loop(i64(0), chunks, 1, [start]) as chunk:
            index = f.op("add", f.op("mul", chunk.index, size), each.index)
            chunk.next = [combine(f, reduce, chunk.values[0], partials.load(index, 1))]
        total = (
            f.op("fdiv", chunk.values[0], divisor) if (accumulator, reduce) == ("float64", "sum") else chunk.values[0]
        )
        Line(f, target, result, dtype, None).store(each.index, narrow(f, target, total, dtype))
    return f.text()


class _Emitter:
    def __init__(self, kernel: Kernel, target: Target, short_rows: bool, streaming: bool) -> None:
        self.given, self.target, self.streaming = kernel, target, streaming
        self.kernel = kernel = _in_primitives(kernel, target)
        self.f = Function("kernel")
        self.doubts = [write.value for write in kernel.writes[len(self.given.writes) :]]
        is_guarded = any(x.op == "row_ladder" and x.value.is_wrong_in_doubt for x in self.given.nodes)
        values = [write.value for write in kernel.writes[: len(self.given.writes)] if is_guarded]
        self.compensated = {found.args[0] for found in walk(values) if found.op == "row_sum"}
        self.row_calls = RowCalls(self.f, self.given, target) if self.doubts else None
        self.arithmetic = Arithmetic(self.f, target, kernel.compute)
        self.lanes = self.arithmetic.lanes
        self.calls = LadderCalls(self.f, target, self.lanes)
        usual, doubts = split_rare([write.value for write in kernel.writes])  # A ladder's operand may have rare cases.
        for found in dict.fromkeys([*kernel.nodes, *walk([*usual, *doubts])]):
            if found.op == "ladder":
                self.calls.prepare(found)
        tables = dict.fromkeys(found.value for found in kernel.nodes if found.op == "table")
        self.look_ups = {table: LookUps(self.f, table, self.lanes, f"table{n}") for n, table in enumerate(tables)}
        pieces = dict.fromkeys(found.value for found in kernel.nodes if found.op in LOOK_UPS)
        self.cubics = {each: Cubics(self.f, each, self.lanes, f"pieces{n}") for n, each in enumerate(pieces)}
        self.lines: list[Line] = []
        self.sources: dict[Node, Line] = {}  # what is read from memory
        self.fixed: dict[Node, Value] = {}  # what does not change along the current line
        self.varying: set[Node] = set()
        self.stalling: frozenset[Node] = frozenset()
        self.position = i64(0)  # of the line's first element, if the kernel draws
        self._note_varying(kernel.nodes)
        self.short_rows = ShortRows(self.f, target, kernel, self.varying, self._emit) if short_rows else None
        self.coming: list[Line] = []  # the next row, which a row kernel prefetches

    def _note_varying(self, nodes: Sequence[Node]) -> None:
        reads = self.kernel.reads
        for current in nodes:
            moves = reads[current.value].inner != BROADCAST if current.op == "load" else current.op in _BY_POSITION
            if moves or (current.op not in ROW_REDUCTIONS and not self.varying.isdisjoint(current.args)):
                self.varying.add(current)

    def source(self, grid_rank: int) -> str:
        f, kernel, chunk = self.f, self.kernel, Value("i64", "%chunk")
        per_chunk, total, length, last_length = (f.param(index) for index in range(HEADER_WORDS))
        sizes = [f.param(HEADER_WORDS + axis) for axis in range(grid_rank)]
        operands: list[Read | Write] = [*kernel.reads, *self.given.writes]
        words = [HEADER_WORDS + grid_rank + index * (grid_rank + 3) for index in range(len(operands) + 1)]
        for index in range(kernel.scalars):
            given, leaf = f.param(words[-1] + index, STORAGE[kernel.accumulator]), node("scalar", value=index)
            meanings = {leaf: f.cast("fptrunc", given, self.arithmetic.element), node("unrounded", leaf): given}
            self.fixed |= {n: f.splat(meanings[n], self.lanes) for n in kernel.nodes if n in meanings}
        for write, word in zip(self.given.writes, words[len(kernel.reads) :]):
            if write.reduce:
                self._clear_partials(write.reduce, self._plane_start(word, [chunk]), f.param(word + 1))
        first = f.op("mul", chunk, per_chunk)
        last = f.intrinsic("smin", "i64", f.op("add", first, per_chunk), total)
        with f.loop(first, last, None) as plane:
            rest, position = plane.index, list[Value]()
            for size in sizes[:0:-1]:
                position.insert(0, f.op("urem", rest, size))
                rest = f.op("udiv", rest, size)
            position.insert(0, rest)
            starts = [self._plane_start(word, [chunk, *position[:-1]]) for word in words[:-1]]
            stop = f.intrinsic("smin", "i64", f.op("add", position[-1], f.op("sub", last, plane.index)), sizes[-1])
            with f.loop(position[-1], stop, self.lanes if self.short_rows else 1) as line:
                steps = [(f.param(word + 1 + grid_rank), f.param(word + 2 + grid_rank)) for word in words[:-1]]
                rows = [Rows(f.offset(at, f.op("mul", line.index, step[0])), *step) for at, step in zip(starts, steps)]
                for (begin, down, across), operand, dtype in zip(rows, operands, memory_types(kernel)):
                    self.lines.append(Line(f, self.target, begin, dtype, across if operand.inner == STRIDED else None))
                    if kernel.by_rows and operand.inner == CONTIGUOUS:
                        self.coming.append(replace(self.lines[-1], start=f.offset(begin, down)))
                is_last = f.compare("icmp eq", f.op("add", line.index, 1), sizes[-1])
                self.sources = {found: self.lines[found.value] for found in kernel.nodes if found.op == "load"}
                if kernel.draws:
                    plane_size = f.op("add", f.op("mul", f.op("sub", sizes[-1], 1), length), last_length)
                    before = f.op("mul", f.op("udiv", plane.index, sizes[-1]), plane_size)
                    self.position = f.op("add", before, f.op("mul", line.index, length))
                if self.short_rows:
                    count = f.intrinsic("smin", "i64", f.op("sub", stop, line.index), i64(self.lanes))
                    doubts = self.short_rows.emit(rows, count, length, self.fixed)
                else:
                    count, doubts = i64(1), self._line(f.select(is_last, last_length, length))
                if self.row_calls:
                    scalars = f.offset(Value("ptr", "%params"), i64(words[-1]), "i64")
                    ends_plane = f.compare("icmp eq", f.op("add", line.index, count), stop)
                    self.row_calls.emit(doubts[0], count, length, scalars, rows, ends_plane)
            plane.next = [f.op("add", plane.index, f.op("sub", stop, position[-1]))]
        if self.streaming:
            self._fence()
        return f.text()

    def _clear_partials(self, reduce: str, start: Value, size: Value) -> None:
        """Each run starts them afresh, since the last may have been cut short by a fork."""
        dtype = self.kernel.accumulator
        with self.f.loop(i64(0), self.f.op("lshr", size, 3), 1) as each:
            Line(self.f, self.target, start, dtype, None).store(each.index, identity(reduce, STORAGE[dtype], 1))

    def _fence(self) -> None:
        if self.target.is_x86:  # Streaming stores are not ordered by the locked instruction that a plain fence becomes.
            self.f.call("void", "llvm.x86.sse.sfence")
        else:
            self.f.do("fence seq_cst")

    def _plane_start(self, word: int, position: Sequence[Value]) -> Value:
        f = self.f
        start = f.param(word, "ptr")
        for axis, index in enumerate(position):
            start = f.offset(start, f.op("mul", index, f.param(word + 1 + axis)))
        return start

    def _line(self, length: Value) -> list[Value]:
        """Gives the count of its doubts, if it has any."""
        f, kernel = self.f, self.kernel
        stages, saved = row_stages(kernel), self._worth_saving()
        for stage in stages:
            stores = [(kernel.writes[0]._replace(value=saved), self.lines[-1])] if saved and stage is stages[-1] else []
            reductions = [(found.op.removeprefix("row_"), found.args[0]) for found in stage]
            coming = self.coming[: len(self.coming) - len(stores)] if stage is stages[-1] else []
            totals = self._pass(length, stores, reductions, coming)
            for found, total in zip(stage, totals):
                value = row_result(f, found, total, length, self.arithmetic.element)
                self.fixed[found] = f.shuffle(value, [0] * self.lanes)
        if saved:
            self.sources[saved] = self.lines[-1]
        writes = list(zip(kernel.writes, self.lines[len(kernel.reads) :]))
        reduced = [(write, line) for write, line in writes if write.inner == BROADCAST and write.reduce]
        moving = [(write, line) for write, line in writes if write.inner != BROADCAST]
        reductions = [(write.reduce, write.value) for write, _ in reduced] + [("sum", each) for each in self.doubts]
        totals = self._pass(length, moving, reductions)
        for (write, line), total in zip(reduced, totals):
            wide = resized(f, total, STORAGE[kernel.accumulator])
            line.store(i64(0), combine(f, write.reduce, line.load(i64(0), 1), wide))
        for write, line in writes:
            if write.inner == BROADCAST and not write.reduce:
                self._fix([write.value])
                line.store(i64(0), narrow(f, self.target, f.shuffle(self.fixed[write.value], [0]), write.dtype))
        return totals[len(reduced) :]

    def _worth_saving(self) -> Node | None:
        """A costly value, such as Softmax's exponential, that the last reduction can leave in the output row."""
        kernel, stages = self.kernel, row_stages(self.kernel)
        if not stages or [write[:2] for write in self.given.writes] != [(kernel.compute, CONTIGUOUS)]:
            return None

        def cost(roots: Sequence[Node], saved: Node | None = None) -> set[Node]:
            return self.varying.intersection(walk(roots, lambda found: found is saved or found not in self.varying))

        result = [write.value for write in kernel.writes]
        shared = cost([found.args[0] for found in stages[-1]]) & cost(result)
        best = min(
            (found for found in kernel.nodes if found in shared), key=lambda n: len(cost(result, n)), default=None
        )
        return best if best and best.op not in CONDITIONS and len(cost(result, best)) + 8 < len(cost(result)) else None

    def _fix(self, roots: Sequence[Node]) -> list[Node]:
        """Emit what `roots` need that is the same all along the line, and list the rest."""
        needed = walk(roots, lambda found: found in self.fixed or found in self.sources)
        for current in needed:
            if current in self.varying or current in self.fixed:
                continue
            if current.op == "load":
                one = self._widened(current, self.sources[current].load(i64(0), 1))
                self.fixed[current] = self.f.shuffle(one, [0] * self.lanes)
            else:
                self.fixed[current] = self._emit(current, [self.fixed[arg] for arg in current.args])
        return [current for current in needed if current in self.varying]

    def _emit(self, current: Node, args: Sequence[Value], part: Part | None = None) -> Value:
        if current in self.stalling:
            return in_float64(self.f, current.op, args)
        if current.op == "table":
            codes = narrow(self.f, self.target, args[0], current.value.dtype)
            return self._looked_up(current, [self.f.lane(codes, lane) for lane in range(self.lanes)])
        if current.op == "places":
            return stored_places(self.f, args[0])
        if current.op in LOOK_UPS:
            return self.cubics[current.value].emit(args[0], args[1], current.op == "filled_cubic")
        if current.op != "ladder":
            return self.arithmetic.emit(current, args)
        needed = self.f.op("and", args[0], part.mask) if part else args[0]
        return resized(self.f, self.calls.emit(current, needed, args[1:]), self.arithmetic.element)

    def _widened(self, load: Node, raw: Value) -> Value:
        return widen(self.f, self.target, raw, self.sources[load].dtype, self.arithmetic.element)

    def _looked_up(self, current: Node, codes: Sequence[Value]) -> Value:
        return resized(self.f, self.look_ups[current.value].emit(codes), self.arithmetic.element)

    def _pass(
        self,
        length: Value,
        stores: Sequence[tuple[Write, Line]],
        reductions: Sequence[tuple[str, Node]],
        coming: Sequence[Line] = (),
    ) -> list[Value]:
        """One sweep along the line. Gives each reduction as a vector of one lane. It prefetches `coming`."""
        if not stores and not reductions:
            return []
        f, lanes = self.f, self.lanes
        roots = [write.value for write, _ in stores] + [value for _, value in reductions]
        usual, doubts = (roots, []) if self.kernel.by_rows else split_rare(roots)
        doubts = [found for found in walk(doubts, lambda found: found.op != "or") if found.op != "or"]  # Each once.
        self._note_varying(walk([*usual, *doubts]))
        body, whole = self._fix([*usual, *doubts]), self._fix(roots)
        stalls = Stalls()
        if _stalls(self.kernel, self.target) and self.target.has_fma and not self.kernel.by_rows:
            stalls = stalling_steps(usual, [found for found in body if found.op == "load"])
        by_four, by_two = _MAX_INTERLEAVED
        unroll = 4 if len(body) <= by_four else 2 if len(body) <= by_two else 1
        wide = STORAGE[self.kernel.accumulator]
        starts = [identity(kind, wide if kind == "sum" else self.arithmetic.element, lanes) for kind, _ in reductions]
        # A row's guard counts on sums whose error does not grow with the length. What each has lost follows them.
        sums = [n for n, (kind, x) in enumerate(reductions) if kind == "sum" and x in self.compensated]
        starts += [starts[number] for number in sums]

        def finish(
            places: list[Value], results: list[list[Value]], totals: list[Value], part: Part | None
        ) -> list[Value]:
            computed, totals = [dict(zip(roots, result)) for result in results], list(totals)
            for place, values in zip(places, computed):
                self._store(stores, place, values, part)
            for number, ((kind, value), start) in enumerate(zip(reductions, starts)):
                terms = [values[value] for values in computed]
                # A fused sum must add in the same order however far it is unrolled. Row kernels are never fused.
                for term in [pairwise(f, kind, terms)] if self.kernel.by_rows else terms:
                    term = resized(f, term, element_of(start))
                    term, before = f.select(part.mask, term, start) if part else term, totals[number]
                    totals[number] = combine(f, kind, before, term)
                    if number in sums:
                        lost = len(reductions) + sums.index(number)
                        totals[lost] = f.op("fadd", totals[lost], rounding_of_sum(f, before, term, totals[number]))
            return totals

        def unrolled(index: Value, totals: list[Value]) -> tuple[Value, list[Value]]:
            """Runs to the last whole group of vectors, or to the first in which a lane needs the careful path."""
            if unroll == 1:
                return index, totals
            with f.loop(index, f.op("and", length, -unroll * lanes), unroll * lanes, totals) as main:
                places = [f.op("add", main.index, copy * lanes) for copy in range(unroll)]
                for line in coming:
                    line.prefetch(main.index, unroll * lanes)
                computed = self._near_or_far(body, places, [*usual, *doubts], stalls)
                if doubts:
                    f.leave(main, self._any([values[doubt] for values in computed for doubt in doubts]))
                main.next = finish(places, [[values[root] for root in usual] for values in computed], main.values, None)
            return main.index, main.values

        def singly(index: Value, stop: Value, totals: list[Value]) -> list[Value]:
            self.stalling = stalls.usual | stalls.far if unroll > 1 else stalls.usual
            with f.loop(index, stop, lanes, totals) as each:
                part = self._part(f.op("sub", length, each.index))
                (values,) = self._compute(body, [each.index], part)

                def carefully() -> list[Value]:
                    self._compute([found for found in whole if found not in values], [each.index], part, [values])
                    return [values[root] for root in roots]

                result = [values[root] for root in usual]
                if doubts:
                    in_doubt = self._any([f.op("and", values[doubt], part.mask) for doubt in doubts])
                    result = f.branch(in_doubt, carefully, result.copy)
                each.next = finish([each.index], [result], each.values, part)
            return each.values

        if doubts and unroll > 1:  # The careful path stands once, outside the hot loop, which it would crowd.
            with f.loop(i64(0), length, None, starts) as stretch:
                index, totals = unrolled(stretch.index, stretch.values)
                stop = f.intrinsic("smin", "i64", f.op("add", index, unroll * lanes), length)
                stretch.next = [*singly(index, stop, totals), stop]
            totals = stretch.values
        else:
            index, totals = unrolled(i64(0), starts)
            totals = singly(index, length, totals)
        for number, lost in zip(sums, totals[len(reductions) :]):
            is_finite = f.compare("fcmp ord", lost, lost)
            totals[number] = f.select(is_finite, f.op("fadd", totals[number], lost), totals[number])
        return [across_lanes(f, kind, total) for (kind, _), total in zip(reductions, totals)]

    def _near_or_far(
        self, body: Sequence[Node], places: Sequence[Value], wanted: Sequence[Node], stalls: Stalls
    ) -> list[dict[Node, Value]]:
        """Whole vectors. Both ways give the same bits."""
        f, loaded = self.f, self._compute(list(stalls.limits), places, None)

        def compute(stalling: frozenset[Node]) -> list[Value]:
            self.stalling, rest = stalling, [found for found in body if found not in stalls.limits]
            return [each[x] for each in self._compute(rest, places, None, list(map(dict, loaded))) for x in wanted]

        def is_far(load: Node, limit: float) -> Value:
            """By the sum of the squares, which takes one instruction for each vector."""
            total = self.arithmetic.constant("1.0", "float")
            for values in loaded:
                total = f.intrinsic("fmuladd", total.type, values[load], values[load], total)
            return f.compare("fcmp ogt", total, filled(total, literal(limit**2, "float")))

        tests = list(starmap(is_far, stalls.limits.items()))
        near, far = partial(compute, stalls.usual), partial(compute, stalls.usual | stalls.far)
        results = iter(f.branch(self._any(tests), far, near) if tests else near())
        return [dict(zip(wanted, results)) for _ in places]

    def _any(self, conditions: Sequence[Value]) -> Value:
        return self.f.any(reduce(lambda a, b: self.f.op("or", a, b), conditions))

    def _part(self, remaining: Value) -> Part:
        f = self.f
        count = f.intrinsic("smin", "i64", remaining, i64(self.lanes))
        numbers = Value(vector("i32", self.lanes), f"<{', '.join(f'i32 {lane}' for lane in range(self.lanes))}>")
        return Part(count, f.compare("icmp slt", numbers, f.splat(f.cast("trunc", count, "i32"), self.lanes)))

    def _whole_or_part(
        self, part: Part | None, lines: Sequence[Line], emit: Callable[[Part | None], list[Value]]
    ) -> list[Value]:
        """Only a masked access takes a part that is the whole vector."""
        if part is None or (self.target.has_masks and all(line.step is None for line in lines)):
            return emit(part)
        return self.f.branch(self.f.compare("icmp eq", part.count, self.lanes), lambda: emit(None), lambda: emit(part))

    def _compute(
        self, body: Sequence[Node], places: Sequence[Value], part: Part | None, known: Sequence[dict[Node, Value]] = ()
    ) -> list[dict[Node, Value]]:
        """The values at each place, interleaved so that their latencies overlap."""
        computed = list(known) or [dict(self.fixed) for _ in places]
        loads = [current for current in body if current in self.sources]
        if part is not None and loads:  # One branch serves all the loads of a vector that may be partial.
            lines = [self.sources[load] for load in loads]
            raw = self._whole_or_part(part, lines, lambda p: [line.load(places[0], self.lanes, p) for line in lines])
            computed[0] |= {load: self._widened(load, value) for load, value in zip(loads, raw)}
        for current in body:
            for place, values in zip(places, computed):
                if current.op == "column":
                    values[current] = self._column(place)
                elif current.op == "random":
                    position = self.f.op("add", self.position, place)
                    values[current] = uniform(self.f, position, [values[arg] for arg in current.args])
                elif current.op == "table" and part is None and current.args[0] in self.sources:
                    line = self.sources[current.args[0]]  # Reading each code again is quicker than unpacking a vector.
                    codes = [line.element(self.f.op("add", place, lane)) for lane in range(self.lanes)]
                    values[current] = self._looked_up(current, codes)
                elif current not in self.sources:
                    values[current] = self._emit(current, [values[arg] for arg in current.args], part)
                elif part is None:
                    values[current] = self._widened(current, self.sources[current].load(place, self.lanes))
        return computed

    def _column(self, place: Value) -> Value:
        f, element = self.f, self.arithmetic.element
        steps = ", ".join(f"{element} {literal(lane, element)}" for lane in range(self.lanes))
        first = f.splat(f.cast("sitofp", place, element), self.lanes)
        return f.op("add" if element == "i64" else "fadd", first, Value(first.type, f"<{steps}>"))

    def _store(
        self, stores: Sequence[tuple[Write, Line]], place: Value, values: dict[Node, Value], part: Part | None
    ) -> None:
        f = self.f
        results = [narrow(f, self.target, values[write.value], line.dtype) for write, line in stores]

        def emit(lanes: Part | None) -> list[Value]:
            for (write, line), result in zip(stores, results):
                if write.reduce:
                    result = combine(f, write.reduce, line.load(place, self.lanes, lanes), result)
                line.store(place, result, lanes, self.streaming and not write.reduce)
            return []

        if stores:
            self._whole_or_part(part, [line for _, line in stores], emit)
