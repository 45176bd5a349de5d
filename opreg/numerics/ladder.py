"""A definition that is computed in ever wider arithmetic, until its error is known to be small.

The node `ladder(needed, *operands)` has its value in the lanes where `needed` holds. The first rung is float64 with a
guard. On the CPU there follow the same for rearranged steps, the pairs of `widening.py`, and last `Truth`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.base.lru import cached_property
from opreg.formula.derivative import derivative
from opreg.formula.evaluate import Computed, evaluate
from opreg.formula.nodes import FALSE, TRUE, ZERO, Node, all_finite, const, node, select, substitute, walk
from opreg.formula.simplify import rounded, rounder, simplify
from opreg.numerics.finish import folded
from opreg.numerics.guard import SCALE, Bounded, Guard
from opreg.numerics.identities import rearranged
from opreg.numerics.precision import DOUBLE, SINGLE, Precision
from opreg.numerics.screen import screened
from opreg.numerics.truth import Truth
from opreg.numerics.uniform import residue

_MAX_GUARDED_NODES = 600  # A guard for more takes longer to compile than the pairs take to run.
_MAX_CONDITIONED_NODES = 1200  # with the derivatives
_REMEMBERED_POINTS = 1 << 12


class Rung(NamedTuple):
    """In float64, of the operands."""

    value: Node
    is_sure: Node


Octaves = tuple[float, float]  # the powers of two between which a size lies, unless it is 0


class Stage(NamedTuple):
    """Of a formula along rows. Where one of `passed_on` is not finite, or an infinity passes through, steps stand."""

    precision: Precision
    octaves: Mapping[Node, Octaves]
    passed_on: Sequence[Node]


def operand(index: int) -> Node:
    return node("var", value=("operand", index))


@dataclass(frozen=True)
class Ladder(Computed):
    """The first operands are `tensors`. Then come pairs of an argument and its residue; `typical` has their sizes."""

    root: Node
    tensors: int
    typical: tuple[float, ...]
    precision: Precision
    allowed: float
    is_slope: bool
    octaves: tuple[Octaves, ...] = ()  # of the tensors, if not those of `precision`
    stands: Node = FALSE  # Where this holds, the steps are taken as they come.
    needs_truth: bool = False  # No lower rung could answer, and where there is no host it is NaN.
    by: Node | None = None  # the operand by which it is a slope

    def __repr__(self) -> str:
        return repr(substitute([self.root], {leaf: node("var", value=f"#{leaf.value[1]}") for leaf in self.read})[0])

    @cached_property
    def read(self) -> list[Node]:
        return [found for found in walk([self.root]) if found.op == "var"]

    @cached_property
    def arguments(self) -> dict[Node, float]:
        return {operand(self.tensors + 2 * number): value for number, value in enumerate(self.typical)}

    def usually(self, operands: Sequence[Node]) -> Node:
        return substitute(folded([self.root]), {operand(index): x for index, x in enumerate(operands[1:])})[0]

    @property
    def tolerance(self) -> float:
        """The relative error that a rung may have. Data that is narrower than float64 has room for little."""
        return self.precision.rounding * (self.allowed if self.precision.name == DOUBLE.name else 0.5)

    @property
    def negligible(self) -> float:
        return max(self.precision.underflow / 4, DOUBLE.negligible)

    def _guard(self) -> Guard:
        held, any_size = (math.log2(self.precision.underflow), math.log2(self.precision.largest)), (-math.inf, math.inf)
        octaves = {leaf: any_size if leaf in self.arguments else held for leaf in self.read}
        octaves |= {operand(index): each for index, each in enumerate(self.octaves)}
        return Guard(octaves, self.arguments, self.precision.name != DOUBLE.name and not self.octaves)

    def _rung(self, found: Bounded, sensitivity: Node) -> Rung:
        spare = (self.tolerance - found.roundings * DOUBLE.rounding) * SCALE
        slack = const(self.negligible * SCALE)
        slack = slack if sensitivity is ZERO else node("fma", self.tolerance * SCALE, sensitivity, slack)
        is_close = (found.absolute < node("fma", spare, found.size, slack)) & (found.size < math.inf)
        return Rung(*rounded([found.value, is_close | found.is_undefined]))

    @cached_property
    def first(self) -> Rung | None:
        is_worth_trying = len(walk([self.root])) <= _MAX_GUARDED_NODES and not self.needs_truth
        return self._rung(self._guard()[self.root], ZERO) if is_worth_trying else None

    @cached_property
    def screened(self) -> tuple[Node, Node] | None:
        """A cheaper first rung for modest tensors, if there is one: its value, and where that is in doubt."""
        is_plain = self.first and self.precision is SINGLE and not self.octaves
        return screened(self.root, self.arguments, self.tolerance, self.negligible) if is_plain else None

    @cached_property
    def guarded(self) -> Rung | None:
        if self.first is None:
            return None if self.stands is FALSE else Rung(*folded([self.root, self.stands]))
        return Rung(self.first.value, rounder(self.first.is_sure | folded([self.stands])[0]))

    @cached_property
    def conditioned(self) -> Rung | None:
        """float64 data has no digits to spare, so this allows for what rounding an input costs, as a unit does."""
        return self._conditioned(self.root) if self.precision.name == DOUBLE.name and self.first else None

    def _conditioned(self, form: Node) -> Rung | None:
        tensors = [leaf for leaf in self.read if leaf not in self.arguments and self.precision.name == DOUBLE.name]
        slopes, guard = simplify([derivative(form, leaf) for leaf in tensors]), self._guard()
        if len(walk(slopes)) > _MAX_CONDITIONED_NODES:
            return None
        least = [abs(leaf) * (guard[x].size - guard[x].error * (1 / SCALE)) for leaf, x in zip(tensors, slopes)]
        known = [select((each > 0) & (each < math.inf), each, 0) for each in least]
        return self._rung(guard[form], reduce(Node.__add__, known, ZERO))

    @cached_property
    def rearranged(self) -> list[Rung]:
        """For finite operands. Only the root itself can tell that there is no value."""
        tensors = [leaf for leaf in self.read if leaf not in self.arguments]
        found = [(self._conditioned(form), where) for form, where in rearranged(self.root, tensors, self.arguments)]
        are_finite = all_finite(self.read)
        return [
            Rung(*rounded([rung.value, rung.is_sure & where & are_finite & node("eq", rung.value, rung.value)]))
            for rung, where in found
            if rung
        ]

    def _in_float64(self) -> Iterator[Rung | None]:
        yield self.guarded
        yield self.conditioned
        yield from () if self.needs_truth else self.rearranged

    @cached_property
    def truth(self) -> Truth:
        return Truth([self.root], self.arguments, self.precision, self.is_slope, self.by)

    def exact(self, operands: Sequence[float]) -> float:
        return _remembered(self, np.array([operands[leaf.value[1]] for leaf in self.read], np.float64).tobytes())

    def evaluate(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        held = [x.astype(self.precision.name) for x in operands[1 : 1 + self.tensors]]
        needed, *given = np.broadcast_arrays(operands[0], *held, *operands[1 + self.tensors :])
        result, places = np.zeros(needed.shape), np.flatnonzero(needed)
        points = np.array([x.flat[places] for x in given], np.float64).reshape(len(given), len(places))
        for rung in self._in_float64() if places.size else ():
            if rung:
                found = evaluate(rung, {operand(index): row for index, row in enumerate(points)})
                result.flat[places], is_sure = np.broadcast_arrays(*found, places)[:2]
                places, points = places[~is_sure], points[:, ~is_sure]
            if not places.size:
                break
        result.flat[places] = [self.exact(point) for point in points.T.tolist()]
        return result


@lru_cache(maxsize=_REMEMBERED_POINTS)
def _remembered(ladder: Ladder, point: bytes) -> float:
    return ladder.truth.at(dict(zip(ladder.read, np.frombuffer(point).tolist())))[0]


def exact_evaluations() -> int:
    """How many points the last rung has computed in this process."""
    return _remembered.cache_info().misses


def _stands(root: Node, tensors: Sequence[Node], stage: Stage) -> Node:
    is_infinite = node("eq", abs(root), math.inf)
    tests = [
        ~(abs(x) < math.inf) if x in stage.passed_on else node("eq", abs(x), math.inf) & is_infinite for x in tensors
    ]
    return reduce(Node.__or__, tests, FALSE)


def climbing(
    root: Node,
    needed: Node,
    tensors: Sequence[Node],
    arguments: Mapping[Node, float],
    precision: Precision,
    allowed: float,
    is_slope: bool,
    stage: Stage | None = None,
    needs_truth: bool = False,
    by: Node | None = None,
) -> Node:
    """`arguments` has a typical value for each."""
    # A residue costs each new value some microseconds. Without one the pairs give up, and single points are remembered.
    is_at_points = needed is not TRUE and all(found.op not in ("lt", "le") for found in walk([needed]))
    residues = [const(math.nan) if is_at_points else residue(leaf) for leaf in arguments]
    operands = [*tensors, *(each for pair in zip(arguments, residues) for each in pair)]
    stands = _stands(root, tensors, stage) if stage else FALSE
    own, stands = substitute([root, stands], {leaf: operand(index) for index, leaf in enumerate(operands)})
    octaves = tuple(stage.octaves[leaf] for leaf in tensors) if stage else ()
    by = operand(tensors.index(by)) if by in tensors and len(tensors) > 1 else None
    ladder = Ladder(
        own, len(tensors), tuple(arguments.values()), precision, allowed, is_slope, octaves, stands, needs_truth, by
    )
    return node("ladder", needed, *operands, value=ladder)
