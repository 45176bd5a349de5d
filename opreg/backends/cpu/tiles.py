"""A contraction as LLVM IR.

A chunk is a block of rows and columns. Its sums are made in registers, a tile at a time, and gather on the stack. Then
the finishing launch's ordinary kernel runs on them, so any formula can follow a product, and gives its usual bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opreg.backends.cpu.blocks import (
    FEW_ROWS,
    FLOAT,
    GROUP,
    LINE,
    MAX_BLOCK_ROWS,
    MAX_BLOCK_SUMS,
    MAX_TAPS,
    TILE_ROWS,
    UNROLL,
    Header,
    Slice,
    Variant,
    lines_per_turn,
    longest_slice,
)
from opreg.backends.cpu.emit import HEADER_WORDS
from opreg.backends.cpu.ir import Function, Value, element_of, i64, lanes_of, vector
from opreg.backends.cpu.memory import prefetch
from opreg.backends.cpu.target import Target
from opreg.ir.contraction import MAX_AXES

_PANELS_FOR_ROWS = {1: GROUP, 2: 2, 3: 2, 4: 1, 5: 1}
_OWN_WEIGHTS_AHEAD = 1536  # bytes; a tile of fewer rows prefetches its own panel, which measured a tenth quicker
_ROWS_PREFETCHED, _UNROLLED_TAPS = 12, 9


def panel_width(target: Target) -> int:
    return 2 * target.vector_bytes // FLOAT


def contraction_source(variant: Variant, target: Target) -> str:
    return _Emitter(variant, target).source()


class _Emitter:
    def __init__(self, variant: Variant, target: Target) -> None:
        self.variant, self.f, self.panel = variant, Function("kernel"), panel_width(target)
        self.lanes, self.longest = self.panel // 2, longest_slice(self.panel)
        self.kind = vector("float", self.lanes)
        f, count = self.f, len(Header._fields)
        self.h = Header(*(f.param(index, "ptr" if index < 3 else "i64") for index in range(count)))
        self.axes = [[f.param(count + 5 * axis + word) for word in range(5)] for axis in range(MAX_AXES)]
        self.slices = f.offset(Value("ptr", "%params"), i64(count + 5 * MAX_AXES), "i64")
        self.given = f.offset(self.slices, self.h.slices, f"[{len(Slice._fields)} x i64]")  # the finishing words
        self.sums = f.let("ptr", f"alloca float, i64 {MAX_BLOCK_SUMS}, align 64")
        self.packed = f.let("ptr", f"alloca float, i64 {GROUP * (self.longest + 1) * self.panel}, align 64")
        self.starts = f.let("ptr", f"alloca ptr, i64 {MAX_BLOCK_ROWS}")
        self.words = f.let("ptr", f"alloca i64, {self.h.finish_words}")

    def _least(self, a: Value, b: Value | int) -> Value:
        return self.f.intrinsic("smin", "i64", a, i64(b) if isinstance(b, int) else b)

    def _step(self, pointer: Value, count: Value, step: Value | int) -> Value:
        return self.f.offset(pointer, self.f.op("mul", count, step))

    def _divide(self, number: Value, size: Value) -> tuple[Value, Value]:
        return self.f.op("udiv", number, size), self.f.op("urem", number, size)

    def _load(self, kind: str, pointer: Value, offset: int = 0) -> Value:
        return self.f.let(kind, f"load {kind}, {self.f.offset(pointer, i64(offset))}, align 1")

    def _store(self, value: Value, pointer: Value, offset: int = 0) -> None:
        self.f.do(f"store {value}, {self.f.offset(pointer, i64(offset))}, align 1")

    def _when(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = list) -> None:
        self.f.branch(condition, lambda: then() or [], lambda: otherwise() or [])

    def source(self) -> str:
        f, h = self.f, self.h
        rest, column_block = self._divide(Value("i64", "%chunk"), h.column_blocks)
        matrix, row_block = self._divide(rest, h.row_blocks)
        first_row, first_column = f.op("mul", row_block, h.block_rows), f.op("mul", column_block, h.block_columns)
        self.rows = self._least(h.block_rows, f.op("sub", h.rows, first_row))
        self.columns = self._least(h.block_columns, f.op("sub", h.columns, first_column))
        left, right, rest = h.left, h.right, matrix
        for size, left_step, right_step, _, _ in reversed(self.axes):
            rest, index = self._divide(rest, size)
            left, right = self._step(left, index, left_step), self._step(right, index, right_step)
        self.is_packed = f.compare("icmp ne", h.panel_step, 0)
        in_panels = self._step(right, f.op("udiv", first_column, self.panel), h.panel_step)
        self.right = f.select(self.is_packed, in_panels, self._step(right, first_column, h.column_step))
        self._find_rows(self._step(left, first_column, FLOAT) if self.variant.is_depthwise else left, first_row)
        first_line = f.op("add", f.op("mul", matrix, h.rows), first_row)
        self.streams = []
        for word, step in (h.stream_0, h.step_0), (h.stream_1, h.step_1):
            start = f.offset(self._load("ptr", f.offset(self.given, word, "i64")), first_column, "float")
            start = f.offset(start, f.op("lshr", f.op("mul", first_line, step), 8))
            self.streams.append((start, f.op("lshr", step, 8)))
        with f.loop(i64(0), h.slices, 1) as each:
            at = f.offset(self.slices, each.index, f"[{len(Slice._fields)} x i64]")
            self._slice(Slice(*(self._load("i64", at, 8 * word) for word in range(len(Slice._fields)))))
        self._finish(first_line, first_column)
        return f.text()

    def _find_rows(self, left: Value, first: Value) -> None:
        """Note where each of the block's rows starts. Only a new run of the last axis takes divisions."""
        f, (*outer, (length, step)) = self.f, [axis[3:] for axis in self.axes]
        with f.loop(i64(0), self.rows, None) as run:
            rest, along = self._divide(f.op("add", first, run.index), length)
            start = self._step(left, along, step)
            for size, stride in reversed(outer):
                rest, index = self._divide(rest, size)
                start = self._step(start, index, stride)
            stop = self._least(self.rows, f.op("add", run.index, f.op("sub", length, along)))
            with f.loop(run.index, stop, 1, [start]) as row:
                self._store(row.values[0], f.offset(self.starts, row.index, "ptr"))
                row.next = [f.offset(row.values[0], step)]
            run.next = [stop]

    def _slice(self, part: Slice) -> None:
        f, h, variant = self.f, self.h, self.variant
        if variant.taps:
            part = Slice(i64(0), i64(0), *map(i64, variant.taps))
        slot = (math.prod(variant.taps) if variant.taps else self.longest + 1) * self.panel * FLOAT
        group_size = GROUP * self.longest // MAX_TAPS if variant.taps else GROUP
        panels = f.op("udiv", f.op("add", self.columns, self.panel - 1), self.panel)
        whole_rows = f.op("sub", self.rows, f.op("urem", self.rows, TILE_ROWS))
        right, depth = self._step(self.right, part.start, h.depth_step), f.op("mul", part.outer, part.inner)
        is_transposed = f.compare("icmp ne", h.column_step, FLOAT)
        is_copied = f.compare("icmp eq", f.select(self.is_packed, i64(0), h.column_step), FLOAT)

        def weights(panel: Value) -> Value:
            copy = self._step(self.packed, f.op("urem", panel, group_size), slot)
            return f.select(self.is_packed, self._step(right, panel, h.panel_step), copy)

        def last_rows(rows: int, count: int) -> None:
            with f.loop(group.index, stop, count) as some:
                # Past the group's end its last panel is done again, which saves code for each narrower tile.
                numbers = [self._least(f.op("add", some.index, n), f.op("sub", stop, 1)) for n in range(count)]
                tiles, lefts = [(n, weights(n)) for n in numbers], self._lefts(whole_rows, rows)
                is_alone = count == 1 and not variant.is_depthwise  # Several panels are several streams already.
                ahead = f.offset(tiles[0][1], i64(_OWN_WEIGHTS_AHEAD)) if is_alone else None
                self._tile(part, lefts, whole_rows, tiles, ahead, is_hungry=True)

        with f.loop(i64(0), panels, group_size) as group:
            stop = self._least(panels, f.op("add", group.index, group_size))
            self._when(is_copied, partial(self._copy_panels, right, group.index, stop, depth, slot))
            with f.loop(group.index, stop, 1) as each:
                here = weights(each.index)
                self._when(is_transposed, partial(self._transpose_panel, right, each.index, depth, here))
                if not variant.is_depthwise:
                    ahead = self._ahead(right, part, each.index, panels)
                    down = partial(self._down_panel, part, whole_rows, (each.index, here), ahead)
                    self._when(f.compare("icmp slt", h.block_rows, FEW_ROWS), partial(down, True), partial(down, False))
            if variant.is_depthwise:  # Here the image is the large factor, so it is read in the order in which it lies.
                with f.loop(i64(0), whole_rows, TILE_ROWS) as tile:
                    lefts = self._lefts(tile.index, TILE_ROWS)
                    with f.loop(group.index, stop, 1) as each:
                        self._tile(part, lefts, tile.index, [(each.index, weights(each.index))])
            for rows, count in _PANELS_FOR_ROWS.items():
                is_left = f.compare("icmp eq", f.op("sub", self.rows, whole_rows), rows)
                self._when(is_left, partial(last_rows, rows, count))

    def _down_panel(self, part: Slice, rows: Value, panel: tuple[Value, Value], ahead: Value, is_hungry: bool) -> None:
        with self.f.loop(i64(0), rows, TILE_ROWS, [ahead]) as tile:
            lefts = self._lefts(tile.index, TILE_ROWS)
            tile.next = [self._tile(part, lefts, tile.index, [panel], tile.values[0], is_hungry)]

    def _lefts(self, first: Value, count: int) -> list[Value]:
        return [self._load("ptr", self.f.offset(self.starts, first, "ptr"), 8 * number) for number in range(count)]

    def _ahead(self, right: Value, part: Slice, panel: Value, panels: Value) -> Value:
        """What this panel's tiles prefetch: the next panel, or its share of the rows after this block."""
        f, h, following = self.f, self.h, self.f.op("add", panel, 1)
        done = f.op("mul", f.op("add", part.start, f.op("mul", part.outer, part.inner)), h.depth_step)
        is_last = f.compare("icmp eq", done, h.panel_step)
        beyond = f.offset(self.right, f.select(is_last, f.op("mul", panels, h.panel_step), done))
        weights = f.select(f.compare("icmp eq", following, panels), beyond, self._step(right, following, h.panel_step))
        share = f.op("add", f.op("mul", part.start, panels), f.op("mul", panel, f.op("mul", part.outer, part.inner)))
        turns = f.op("udiv", f.op("mul", share, f.op("udiv", self.rows, TILE_ROWS)), UNROLL)
        rows = self._step(f.offset(self._lefts(f.op("sub", self.rows, 1), 1)[0], h.rows_ahead), turns, h.prefetch_step)
        return f.select(f.compare("icmp ne", h.rows_ahead, 0), rows, weights)

    def _tile(
        self,
        part: Slice,
        lefts: Sequence[Value],
        row: Value,
        panels: Sequence[tuple[Value, Value]],
        ahead: Value | None = None,
        is_hungry: bool = False,
    ) -> Any:
        """The sums of some rows by some panels, each a number and its weights. Gives how far it has prefetched.

        With few rows it `is_hungry` for weights, and fetches them in several streams, which memory serves faster.
        """
        f, h, variant, line = self.f, self.h, self.variant, self.panel * FLOAT
        columns = [f.op("add", f.op("mul", n, self.panel), half) for n, _ in panels for half in (0, self.lanes)]
        masks = [self._mask(column) if variant.is_ragged else None for column in columns]
        inner_step, is_full = h.inner_step if variant.is_strided else i64(FLOAT), len(lefts) == TILE_ROWS
        streams = lines_per_turn(self.panel)
        part_of_slice = f.op("mul", f.op("mul", part.outer, part.inner), line // streams)

        def multiply(sums: list[Value], run: Value, k: Value) -> list[Value]:
            at = f.op("add", part.left, f.op("add", f.op("mul", run, h.outer_step), f.op("mul", k, inner_step)))
            right = f.op("mul", f.op("add", f.op("mul", run, part.inner), k), line)
            factors = [self._load(self.kind, f.offset(w, right), half) for _, w in panels for half in (0, line // 2)]
            totals: list[Value] = []
            for start in lefts:
                here = f.offset(start, at)
                if variant.is_depthwise:
                    values = [self._vector(f.offset(here, c, "float"), mask) for c, mask in zip(columns, masks)]
                else:
                    values = [f.splat(self._load("float", here), self.lanes)] * len(factors)
                for value, factor in zip(values, factors):
                    totals.append(f.intrinsic("fmuladd", self.kind, value, factor, sums[len(totals)]))
            return totals

        def along(run: Value, carried: list[Value]) -> list[Value]:
            done = i64(0)
            if variant.taps and is_full:
                sums = carried[:-1]
                for k in range(variant.taps[1]):
                    sums = multiply(sums, run, i64(k))
                return [*sums, carried[-1]]
            if ahead:
                with f.loop(done, f.op("and", part.inner, -UNROLL), UNROLL, carried) as main:
                    *sums, fetched = main.values
                    for stream in range(streams if is_hungry or not is_full else 1):
                        prefetch(f, self._step(fetched, part_of_slice if is_full else i64(LINE), stream))
                    for k in range(UNROLL):
                        sums = multiply(sums, run, f.op("add", main.index, k))
                    main.next = [*sums, f.offset(fetched, h.prefetch_step if is_full else i64(UNROLL * line))]
                if variant.is_flat:
                    return main.values
                carried, done = main.values, main.index
            with f.loop(done, part.inner, 1, carried[:-1]) as tail:
                tail.next = multiply(tail.values, run, tail.index)
            return [*tail.values, carried[-1]]

        if is_full:
            self._prefetch_around(lefts, row, columns[0])
        carried = [*[Value(self.kind, "zeroinitializer")] * (len(lefts) * len(columns)), ahead or self.right]
        if variant.is_flat or (variant.taps and is_full and math.prod(variant.taps) <= _UNROLLED_TAPS):
            for run in range(variant.taps[0] if variant.taps else 1):
                carried = along(i64(run), carried)
        else:
            with f.loop(i64(0), part.outer, 1, carried) as outer:
                outer.next = along(outer.index, outer.values)
            carried = outer.values
        self._add_to_block(carried[:-1], row, columns, f.compare("icmp eq", part.start, 0))
        return carried[-1]

    def _prefetch_around(self, lefts: Sequence[Value], row: Value, column: Value) -> None:
        """While the tile multiplies, the lines that will finish it come into the cache."""
        f = self.f
        if self.variant.is_depthwise:  # It is short of loads, not of multiplications, so it fetches only its image.
            for start in lefts:
                prefetch(f, f.offset(f.offset(start, self.h.rows_ahead), column, "float"))
            return
        for start, step in self.streams:
            here = f.offset(self._step(start, row, step), column, "float")
            for _ in lefts:
                prefetch(f, here)
                here = f.offset(here, step)

    def _add_to_block(self, sums: list[Value], row: Value, columns: Sequence[Value], is_first: Value) -> None:
        f, width = self.f, self.h.block_columns
        starts = [self._step(self.sums, f.op("mul", row, width), FLOAT)]
        while len(starts) * len(columns) < len(sums):
            starts.append(f.offset(starts[-1], width, "float"))
        places = [f.offset(start, column, "float") for start in starts for column in columns]

        def added() -> list[Value]:
            return [f.op("fadd", self._load(self.kind, place), each) for place, each in zip(places, sums)]

        for place, total in zip(places, f.branch(is_first, lambda: sums, added)):
            self._store(total, place)

    def _mask(self, column: Value) -> Value:
        """Which lanes of the vector at `column` are inside the block."""
        f, numbers = self.f, ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        count = f.splat(f.cast("trunc", f.op("sub", self.columns, column), "i32"), self.lanes)
        return f.compare("icmp sgt", count, Value(count.type, f"<{numbers}>"))

    def _vector(self, pointer: Value, mask: Value | None) -> Value:
        if mask is None:
            return self._load(self.kind, pointer)
        args = pointer, Value("i32", "1"), mask, Value(self.kind, "zeroinitializer")
        return self.f.intrinsic("masked.load", self.kind, *args, overloads=[self.kind, "ptr"])

    def _copy_panels(self, right: Value, first: Value, stop: Value, depth: Value, slot: int) -> None:
        """Pack a slice of some panels of a matrix whose rows are contiguous. Spare columns get zeros."""
        f, h, line = self.f, self.h, self.panel * FLOAT
        whole = self._least(stop, f.op("udiv", self.columns, self.panel))
        with f.loop(i64(0), depth, 1) as k:
            row, into = self._step(right, k.index, h.depth_step), self._step(self.packed, k.index, line)
            for start, end in (first, whole), (whole, stop):
                with f.loop(start, end, 1) as each:
                    source = self._step(row, each.index, line)
                    target = self._step(into, f.op("sub", each.index, first), slot)
                    prefetch(f, self._step(source, h.depth_step, _ROWS_PREFETCHED))
                    for half in 0, self.lanes:
                        mask = (
                            self._mask(f.op("add", f.op("mul", each.index, self.panel), half)) if end is stop else None
                        )
                        self._store(self._vector(f.offset(source, i64(half), "float"), mask), target, half * FLOAT)

    def _transpose_panel(self, right: Value, panel: Value, depth: Value, target: Value) -> None:
        """Pack a slice of one panel of any other matrix. Spare columns repeat the last."""
        f, h, line, last = self.f, self.h, self.panel * FLOAT, self.f.op("sub", self.columns, 1)
        with f.loop(i64(0), i64(self.panel), self.lanes) as half:
            column, into = (
                f.op("add", f.op("mul", panel, self.panel), half.index),
                f.offset(target, half.index, "float"),
            )
            numbers = [self._least(f.op("add", column, lane), last) for lane in range(self.lanes)]
            sources = [self._step(right, number, h.column_step) for number in numbers]
            stop = f.select(f.compare("icmp eq", h.depth_step, FLOAT), f.op("and", depth, -4), i64(0))
            with f.loop(i64(0), stop, 4) as k:
                fours = [self._load(vector("float", 4), f.offset(source, k.index, "float")) for source in sources]
                for number, value in enumerate(_transposed(f, fours)):
                    self._store(value, self._step(into, k.index, line), number * line)
            with f.loop(stop, depth, 1) as k:
                for lane, source in enumerate(sources):
                    value = self._load("float", self._step(source, k.index, h.depth_step))
                    self._store(value, self._step(into, k.index, line), lane * FLOAT)

    def _finish(self, first_line: Value, first_column: Value) -> None:
        """Call the finishing kernel with a copy of its words, changed to cover this block."""
        f, h = self.f, self.h
        with f.loop(i64(0), h.finish_words, 1) as each:
            self._store(
                self._load("i64", f.offset(self.given, each.index, "i64")), f.offset(self.words, each.index, "i64")
            )
        # The block is chunk 0, or else chunk 1 of chunks as long as all the lines before it, and cut short.
        is_later = f.compare("icmp ne", first_line, 0)
        per_chunk, stop = f.select(is_later, first_line, self.rows), f.op("add", first_line, self.rows)
        for word, value in enumerate([per_chunk, stop, self.columns, self.columns]):
            self._store(value, self.words, 8 * word)
        operands = f.offset(self.words, f.op("add", h.finish_rank, HEADER_WORDS), "i64")
        self._store(self._step(self.sums, first_line, f.op("mul", h.block_columns, -FLOAT)), operands)
        with f.loop(i64(1), h.finish_operands, 1) as each:
            at = f.offset(operands, f.op("mul", each.index, f.op("add", h.finish_rank, 3)), "i64")
            step = self._load("i64", f.offset(at, h.finish_rank, "i64"), 16)
            self._store(self._step(self._load("ptr", at), first_column, step), at)
        f.do(f"call void {h.finish.name}({self.words}, {f.cast('zext', is_later, 'i64')})")


def _mix(f: Function, a: Value, b: Value, order: Sequence[int]) -> Value:
    mask = f"{vector('i32', len(order))} <{', '.join(f'i32 {lane}' for lane in order)}>"
    return f.let(vector(element_of(a), len(order)), f"shufflevector {a}, {b}, {mask}")


def _transposed(f: Function, fours: Sequence[Value]) -> list[Value]:
    """Four vectors that each have a lane from each of `fours`. No shuffle but the joining crosses 128 bits."""
    lanes, rows = len(fours), []
    for first in range(4):
        parts = list(fours[first::4])
        while len(parts) > 1:
            parts = [_mix(f, a, b, range(2 * lanes_of(a))) for a, b in zip(parts[::2], parts[1::2])]
        rows += parts

    def mixed(a: Value, b: Value, picks: Sequence[int]) -> Value:
        return _mix(f, a, b, [start + pick for start in range(0, lanes, 4) for pick in picks])

    pairs = [[mixed(rows[n], rows[n + 1], (k, lanes + k, k + 1, lanes + k + 1)) for n in (0, 2)] for k in (0, 2)]
    return [mixed(a, b, (k, k + 1, lanes + k, lanes + k + 1)) for a, b in pairs for k in (0, 2)]
