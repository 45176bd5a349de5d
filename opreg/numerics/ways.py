"""The ways to compute a function whole: its own steps, a table, cubic pieces, a judged form, or the ladder."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from opreg.formula.functions import spelt_out
from opreg.formula.nodes import (
    FALSE,
    TRUE,
    ZERO,
    Node,
    node,
    rarely,
    select,
    substitute,
    walk,
)
from opreg.formula.simplify import rounder, simpler
from opreg.numerics.conditions import Conditions
from opreg.numerics.finish import contracted, folded, with_unit_logarithms
from opreg.numerics.identities import respelt
from opreg.numerics.judge import typical
from opreg.numerics.ladder import climbing
from opreg.numerics.limits import with_limits
from opreg.numerics.pieces import Pieces, cheaper_pieces, far_pieces, may_cost_more
from opreg.numerics.plain import Plain
from opreg.numerics.precision import PRECISIONS, SINGLE, allowed_units
from opreg.numerics.quick import Quick, X, known_at, quick_form
from opreg.numerics.removable import with_constants
from opreg.numerics.stretches import share_of_curvature
from opreg.numerics.tables import Table, is_worth_a_table
from opreg.numerics.truth import Truth

_HALVES = [each / 2 for each in range(-8, 9)]
_MAX_RANGED = 3  # The judge cannot cover the octaves of more arguments at once.
_PORTABLE_SLACK = 4  # Other libraries' functions have errors of their own, and a hole there gets only the plain steps.
MAX_LIMITS = 12  # inputs, of which removable points are looked for

_Careful = Callable[[Node], Node]  # gives a value that is right where the condition holds


@dataclass(frozen=True)
class Setting:
    """What is known of a formula's leaves. Those that are named nowhere here are full-size tensors."""

    compute: str = "float32"
    arguments: Mapping[Node, float] = field(default_factory=dict)
    defaults: Mapping[Node, float] = field(default_factory=dict)
    learned: Collection[Node] = ()  # tensors that act as arguments
    seeds: Collection[Node] = ()  # gradients of outputs
    order: int = 0
    slopes_by: Sequence[Node | None] = ()  # for each value that is a formula's own derivative, by which input
    differentiated: Sequence[Node] = ()  # that formula, whose domain its derivatives share
    narrow: Mapping[Node, str] = field(default_factory=dict)  # the types of 16-bit tensors, where tables can be read
    has_host: bool = False  # The kernel can call it, for what is in doubt.
    has_pieces: bool = False  # It can look cubics up.
    beside: Sequence[Node] = ()  # for a gradient: the usual steps of the value, which it may share
    is_portable: bool = False  # for another library, which may flush subnormals, and has neither fma nor a host to call


class Part(NamedTuple):
    """`careful` holds where `doubt` does, and `quick` elsewhere."""

    quick: Node
    doubt: Node = FALSE
    careful: Node = ZERO

    @property
    def whole(self) -> Node:
        return self.quick if self.doubt is FALSE else rarely(self.doubt, self.careful, self.quick)


class Ways:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.conditions = setting, Conditions(setting.arguments)
        precision, self.allowed = PRECISIONS[setting.compute], allowed_units(setting.order)
        self.precision = precision.flushing() if setting.is_portable else precision
        self.plain = Plain(self.conditions, precision)
        self.by: Node | None = None  # the input by which the result in hand is a slope
        self._inputs: dict[Node, tuple[Node, ...]] = {}

    def inputs(self, root: Node) -> tuple[Node, ...]:
        for found in walk([root], self._inputs.__contains__):
            if found not in self._inputs:
                is_input = found.op == "var" and found not in self.setting.arguments
                read = (leaf for arg in found.args for leaf in self._inputs[arg])
                self._inputs[found] = (found,) if is_input else tuple(dict.fromkeys(read))
        return self._inputs[root]

    def _finished(self, *forms: Node, contracts: bool = True) -> list[Node]:
        done = with_unit_logarithms(folded(self.conditions.with_thresholds(forms, self.precision)))
        return contracted(spelt_out(done)) if contracts and not self.setting.is_portable else done

    def _masked(self, root: Node, value: Node) -> Node:
        """`value`, but plainly 0 where a choice makes the root so: there even an infinite seed gives 0."""
        masked = {ZERO: ZERO}
        for found in choices(root):
            if any(arm in masked for arm in found.args[1:]) and self.plain.steps(found.args[0]):
                then, otherwise = (masked.get(arm, value) for arm in found.args[1:])
                masked[found] = simpler(select(self._finished(found.args[0])[0], then, otherwise))
        return masked.get(root, value)

    def _as_it_stands(self, root: Node) -> Node:
        form = self.plain.form(root, () if self.setting.order else self.setting.learned)
        return self._finished(form, contracts=len(set(self.inputs(root)) - {*self.setting.seeds}) > 1)[0]

    def _with_arguments(self, root: Node, all_compiled: bool = False) -> tuple[Node, dict[Node, tuple[float, float]]]:
        """Terms often cancel at a default or a small half, so those are compiled in. Others stand for their octave.

        One that must move for a limit has a range of its value alone.
        """
        leaves, compiled, ranges = [leaf for leaf in walk([root]) if leaf in self.setting.arguments], {}, {}
        for leaf in leaves:
            value, special = self.setting.arguments[leaf], [*_HALVES, self.setting.defaults.get(leaf, 0)]
            if all_compiled or self.setting.is_portable or value in special or not 1e-300 < abs(value) < 1e300:
                compiled[leaf], test = value, node("eq", leaf, value)
                self.conditions.assumptions.append(test if value else test & (1 / leaf * math.copysign(1, value) > 0))
                continue
            least, size = math.ldexp(0.5, math.frexp(value)[1]), leaf if value > 0 else -leaf
            ranges[leaf] = (least, 2 * least) if value > 0 else (-2 * least, -least)
            others = [node("ne", leaf, each) for each in special if ranges[leaf][0] <= each <= ranges[leaf][1]]
            self.conditions.assumptions.append(reduce(Node.__and__, others, (least <= size) & (size < 2 * least)))
        if not compiled:
            return root, ranges
        function, moving = with_constants(root, compiled, self.setting.has_host, self.setting.order > 0)
        ranges |= {leaf: (compiled[leaf], compiled[leaf]) for leaf in moving}
        return respelt(self.conditions.settled([function]), self.inputs(function))[0], ranges

    def _ladder(self, root: Node, needed: Node, needs_truth: bool = False) -> Node:
        root, ranges = self._with_arguments(root)
        inputs, is_slope = sorted(self.inputs(root), key=repr), self.setting.order > 0  # Results share tests of them.
        root = with_limits(root, inputs if len(inputs) <= MAX_LIMITS and not needs_truth else (), self.by)
        allowed = self.allowed - self.setting.order
        return climbing(
            root, needed, inputs, typical(ranges), self.precision, allowed, is_slope, None, needs_truth, self.by
        )

    def _table(self, root: Node) -> Part | None:
        x, *others = self.inputs(root) or (ZERO,)
        if others or x not in self.setting.narrow or not is_worth_a_table(root):
            return None
        function, ranges = self._with_arguments(root)
        if ranges or not is_worth_a_table(function):
            return None
        table = Table(self._ladder(function, TRUE).value, self.setting.narrow[x])
        return Part(self._masked(root, node("table", x, value=table)))

    def _may_look_up(self, x: Node) -> bool:
        return self.setting.has_pieces and self.precision is SINGLE and x not in self.setting.learned

    def _plain_in_pieces(self, root: Node) -> Part | None:
        """Steps that are right as they stand may still cost more."""
        x, *others = self.inputs(root) or (ZERO,)
        if others or not self._may_look_up(x) or not self.plain.steps(root) or not may_cost_more(root):
            return None
        assumed, (function, ranges) = len(self.conditions.assumptions), self._with_arguments(root)
        own, *beside = substitute([function, *self.setting.beside], {x: X})
        if not ranges and (
            pieces := cheaper_pieces(own, Quick(own, FALSE, (), (own, own)), self.allowed, tuple(beside))
        ):
            return self._in_pieces(pieces, function, x, lambda needed: self._as_it_stands(root))
        del self.conditions.assumptions[assumed:]
        return None

    def _judged(
        self, function: Node, ranges: Mapping[Node, tuple[float, float]], x: Node, allowed: float
    ) -> Part | None:
        setting, (own, *beside) = self.setting, substitute([function, *self.setting.beside], {x: X})
        task = own, tuple(ranges.items()), self.precision, allowed * (_PORTABLE_SLACK if setting.is_portable else 1)
        if len(ranges) > _MAX_RANGED or any(low == high for low, high in ranges.values()):
            return None
        found = quick_form(*task, setting.order, setting.is_portable, tuple(beside), share_of_curvature(x))
        may_look_up = self._may_look_up(x) and not ranges
        last = partial(self._ladder, function)
        if may_look_up and (pieces := cheaper_pieces(own, found, allowed, tuple(beside))):

            def rest(needed: Node) -> Node:
                return self._guarded(found, x, lambda doubt: last(needed & doubt)).whole if found else last(needed)

            return self._in_pieces(pieces, function, x, rest)
        if may_look_up and found and (pieces := far_pieces(own, found, allowed)):
            return self._guarded(found, x, partial(_from_pieces, pieces, x, last))
        return found and self._guarded(found, x, last)

    def _in_pieces(self, pieces: Pieces, function: Node, x: Node, rest: _Careful) -> Part:
        quick = node("piece", x, value=pieces)
        doubt, values = node("ne", quick, quick), [quick, _from_pieces(pieces, x, rest, TRUE)]
        at_zero = known_at(0.0, Truth([pieces.root], (), self.precision, self.setting.order > 0))
        if not pieces.gives_at_zero(at_zero):
            values = [select(node("eq", x, 0), substitute([at_zero], {X: x})[0], each) for each in values]
        return Part(self._masked(function, values[0]), doubt, self._masked(function, values[1]))

    def _guarded(self, found: Quick, x: Node, rest: _Careful) -> Part:
        quick, doubt = substitute(self._finished(found.form, found.doubt), {X: x})
        if x not in self.inputs(quick):  # A constant still gives NaN for NaN.
            quick = select(node("ne", x, x), x, quick)
        if doubt is FALSE:
            return Part(quick)
        careful = rest(reduce(Node.__and__, [node("ne", x, point) for point, _ in found.known], doubt))
        for point, value in found.known:
            careful = select(node("eq", x, point), substitute([value], {X: x})[0], careful)
        return Part(quick, doubt, careful)


def _from_pieces(pieces: Pieces, x: Node, rest: _Careful, needed: Node) -> Node:
    filled = node("filled_piece", rounder(select(needed, x, math.nan)), value=pieces)  # No other lane makes work.
    is_left_out = node("ne", filled, filled)
    return select(is_left_out, rest(rounder(needed & is_left_out)), filled)


def choices(form: Node) -> list[Node]:
    """Those at its top, the innermost first."""
    return [found for found in walk([form], lambda found: found.op != "select") if found.op == "select"]
