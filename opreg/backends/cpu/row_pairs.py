"""Rows in the pairs of `numerics/widening.py`. NumPy holds an array of balls for each sum and each costly function.

Such an array has the shape (4, rows, columns), with one column for what is the same all along a row.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from opreg.backends.cpu.ball_steps import emit_steps, result_of, slots_for, words_of
from opreg.backends.cpu.ir import Function, Value, i64, vector
from opreg.backends.cpu.jit import Code, keep_forever
from opreg.backends.cpu.target import Target
from opreg.backends.host import address
from opreg.backends.mathlib.balls import Ball
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ONE, ROW_REDUCTIONS, Node, node, replaced, walk
from opreg.numerics.ladder import operand
from opreg.numerics.precision import DOUBLE
from opreg.numerics.rows import RowLadder
from opreg.numerics.tops import deciding_inputs, is_ranking
from opreg.numerics.uniform import residue
from opreg.numerics.widening import error_of, error_unless_below, larger_middle, of_balls, with_any_rate

_PARTS = len(Ball._fields)
_LANES = 16  # Two or four vectors in a step hide its latency.
_A, _B = operand(0), operand(1)
_GIVEN = with_any_rate(node("given", _A))
_OF_TERMS = 2.0**-70  # A gradient that is 0, or a saturated softmax's, would otherwise take the last rung.


@cache
def _driver(target: Target) -> Callable[[int], None]:
    """Runs steps on each block of lanes. The operands lie in the first slots."""
    f, kind = Function("kernel"), vector("double", _LANES)
    kinds = ["ptr", "i64", "i64", "ptr", "i64", "ptr", "ptr", "ptr"]
    operands, count, length, words, size, slots, last, result = (f.param(*each) for each in enumerate(kinds))

    def copy(parts: Value, array: Value, slot: Value, is_outward: bool) -> None:
        with f.loop(i64(0), parts, 1) as part:
            element = f.offset(array, f.op("add", f.op("mul", part.index, length), block.index), "double")
            target, source = (element, f.offset(slot, part.index, kind))[:: 1 if is_outward else -1]
            f.do(f"store {f.let(kind, f'load {kind}, {source}, align 8')}, {target}, align 8")

    with f.loop(i64(0), length, _LANES) as block:
        copy(count, operands, slots, False)
        emit_steps(f, words, size, slots)
        copy(i64(_PARTS), result, last, True)
    keep_forever(code := Code(f.text(), target, ("kernel",), {}))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("kernel"))


@lru_cache(maxsize=512)
def _program(root: Node, count: int, target: Target) -> tuple[Any, int, int]:
    """The words of its steps, the bytes of their slots, and where the result lies."""
    steps = [found for found in walk([root]) if found.op != "var"]
    slots = slots_for([*map(operand, range(count)), *steps, node("end")], _LANES)
    return words_of(steps, slots, _LANES, target), slots[node("end")], slots[root]


def _run(root: Node, operands: Sequence[Any], target: Target) -> Any:
    """`root` is steps on balls, of `operand(n)`."""
    shape = np.broadcast_shapes((1, 1), *(each.shape[1:] for each in operands))
    size, (words, room, last) = shape[0] * shape[1], _program(root, len(operands), target)
    length = -(-size // _LANES) * _LANES
    given, result, slots = np.zeros((len(operands), _PARTS, length)), np.empty((_PARTS, length)), np.zeros(room // 8)
    for parts, each in zip(given, operands):
        parts[:, :size].reshape(_PARTS, *shape)[...] = each
    inward = address(given), _PARTS * len(operands), length, address(words), words.size, address(slots)
    frame = np.array([*inward, address(slots) + last, address(result)], np.int64)
    _driver(target)(address(frame))
    return result[:, :size].reshape(_PARTS, *shape)


def _is_held(found: Node) -> bool:
    return found.op in ("var", "column", "pow", *ROW_REDUCTIONS, *FUNCTIONS) or is_ranking(found)


@lru_cache(maxsize=512)
def _stage(root: Node, is_whole: bool) -> tuple[Node, list[Node]]:
    """Its steps, and the parts that are their operands. With `is_whole`, it may be such a part itself."""

    def is_operand(found: Node) -> bool:
        return _is_held(found) and (is_whole or found is not root)

    parts = [found for found in walk([root], is_operand) if is_operand(found)]
    names = list(map(operand, range(len(parts))))
    return of_balls(replaced([root], dict(zip(parts, names)))[0], names), parts


class _Rows:
    def __init__(self, ladder: RowLadder, given: Sequence[Any], length: int, target: Target) -> None:
        self._arguments, self._length, self._target = ladder.arguments, length, target
        self._given = {leaf: np.atleast_2d(x) for leaf, x in zip(ladder.leaves, given)}
        self._given[node("column")] = np.arange(float(length))[None]
        self._held: dict[Node, Any] = {}

    def whole(self, root: Node) -> Any:
        for found in walk([root]):
            if _is_held(found) and found not in self._held:
                self._held[found] = self._part(found)
        return self._balls(root)

    def _balls(self, root: Node, is_whole: bool = True) -> Any:
        steps, parts = _stage(root, is_whole)
        return _run(steps, [self._held[part] for part in parts], self._target)

    def _exactly(self, high: Any, low: Any = 0.0) -> Any:
        parts = np.zeros((_PARTS, *np.shape(high)))
        parts[0], parts[1] = high, low
        return _run(_GIVEN, [parts], self._target)

    def _part(self, found: Node) -> Any:
        if found in self._arguments:
            return self._exactly(self._given[found], evaluate([residue(found)], {found: self._given[found].item()})[0])
        if found in self._given:
            return self._exactly(self._given[found])
        if found is node("row_sum", ONE):
            return self._exactly([[self._length]])
        if found.op in ROW_REDUCTIONS:
            terms = self._balls(found.args[0])
            return self._reduced(_A + _B, terms) if found.op == "row_sum" else self._top(terms)
        return self._ranking(*found.args) if is_ranking(found) else self._balls(found, is_whole=False)

    def _reduced(self, join: Node, terms: Any) -> Any:
        terms = np.broadcast_to(terms, (*terms.shape[:2], self._length))
        while half := terms.shape[2] // 2:
            joined = _run(join, [terms[..., :half], terms[..., half : 2 * half]], self._target)
            terms = np.concatenate([joined, terms[..., 2 * half :]], 2)
        return terms

    def _top(self, terms: Any) -> Any:
        """Only its rivals blur it. Pair by pair, masks would blur each other until they reached it."""
        top = self._reduced(larger_middle(_A, _B), terms)
        errors = self._reduced(_A + _B, _run(error_unless_below(_A, _B), [terms, top], self._target))
        return _run(_A + _B, [top, errors], self._target)

    def _ranking(self, ranked: Node, top: Node) -> Any:
        """1 for the largest elements. That is sure if all that may be so have the same inputs, or are exact."""
        gap, _, _, radius = self._balls(ranked - top)
        is_near, are_alike = ~(gap < -2 * radius), True
        for inputs in evaluate(deciding_inputs(ranked, self._arguments), self._given, shape=is_near.shape):
            inputs, is_near = np.broadcast_arrays(inputs, is_near)
            are_alike &= inputs.max(1, where=is_near, initial=-np.inf) == inputs.min(1, where=is_near, initial=np.inf)
        is_exact = (gap == 0) & (radius == 0)
        balls = self._exactly(is_near)
        balls[-1] = np.where(~is_near | is_exact | np.reshape(are_alike, (-1, 1)), 0, np.nan)
        return balls


def in_pairs(ladder: RowLadder, given: Sequence[Any], shape: tuple[int, int], target: Target) -> tuple[Any, Any]:
    """The values, and where they are sure."""
    rows = _Rows(ladder, given, shape[1], target)
    balls = rows.whole(ladder.steps)
    negligible = max(ladder.precision.underflow / 4, DOUBLE.negligible)
    values, _, _, radius = _run(result_of(_A, ladder.precision.rounding, negligible), [balls], target)
    is_sure = radius == 0
    if ladder.terms and not is_sure.all():
        beside_terms = result_of(node("middle", _B) + error_of(_A), _OF_TERMS, negligible)
        is_sure = is_sure | (_run(beside_terms, [balls, rows.whole(ladder.terms)], target)[-1] == 0)
    return np.broadcast_to(values, shape), np.broadcast_to(is_sure, shape)
