"""For each result, the quickest way that is known to be right. It is taken apart into factors where that helps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, zip_longest
from typing import NamedTuple

from opreg.formula.derivative import masked_product
from opreg.formula.functions import FUNCTIONS, spelt_out
from opreg.formula.meetings import apart_from_meetings
from opreg.formula.nodes import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    all_finite,
    is_frozen,
    is_rounding,
    node,
    rarely,
    replaced,
    rewrite,
    select,
    substitute,
    uses_rows,
    walk,
)
from opreg.formula.shorthands import with_plain_maxima
from opreg.formula.simplify import rounder, simpler, simplify, weakened
from opreg.numerics.common_slopes import Slope, common_slope
from opreg.numerics.edges import inside_only
from opreg.numerics.exponentials import shifted
from opreg.numerics.factors import factors_of
from opreg.numerics.finish import folded
from opreg.numerics.guard import Guard
from opreg.numerics.identities import passed_through, respelt
from opreg.numerics.intervals import Spans
from opreg.numerics.judge import typical
from opreg.numerics.ladder import Stage, climbing
from opreg.numerics.limits import with_limits
from opreg.numerics.plain import MODEST
from opreg.numerics.precision import DOUBLE, SINGLE
from opreg.numerics.row_guard import Context
from opreg.numerics.rows import row_forms
from opreg.numerics.stretches import Stretch, stretch_of
from opreg.numerics.uniform import is_short_decimal
from opreg.numerics.ways import MAX_LIMITS, Part, Setting, Ways, choices

_MAX_FACTORS = 3
# Beside others that are together below this power of two, a factor's negligible error stays below the least unit.
_MODEST_OCTAVES = 11
_SPARE_ROUNDING = 0.5  # for data that is narrower than the float64 in which rows are computed


class _Product(NamedTuple):
    """`quick` holds unless a step `is_lost` to an underflow or an overflow, and the cheaper `doubt` holds too."""

    quick: Node
    doubt: Node
    is_lost: Node


def checked_form(values: Sequence[Node], setting: Setting) -> tuple[list[Node], list[Node]]:
    """The forms, which still name the arguments, and conditions under which other arguments may use them too."""
    former = _Former(setting)
    forms = former.forms(with_plain_maxima(values), setting.slopes_by)
    return spelt_out(forms), list(dict.fromkeys(former.conditions.assumptions))


def _scaled_within(found: Node) -> Node | None:
    """X * (X > 0) is a rectifier."""
    for x, choice in (found.args, found.args[::-1]) if found.op == "mul" else ():
        if x.op == "var" and choice.op == "select" and x in choice.args[0].args:
            test, *arms = choice.args
            if not any(arm.args for arm in arms):
                flat = select(node("ne", x, x), x, 0)
                return select(test, *(flat if arm is ZERO else masked_product(arm, x) for arm in arms))
    return None


class _Former(Ways):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._widened_calls: set[tuple[str, tuple[Node, ...]]] = set()  # Earlier results need these in float64 anyway.
        self._opaque: dict[Node, Node] = {}

    def forms(self, values: Sequence[Node], slopes_by: Sequence[Node | None] = ()) -> list[Node]:
        """What is rounded on purpose counts as an input."""
        opaque = [found for found in walk(values, is_rounding) if is_rounding(found)]
        leaves = {
            found: self._opaque.setdefault(found, node("var", value=("rounded", len(self._opaque)))) for found in opaque
        }
        values = replaced(values, leaves)
        # The search for common slopes must see what is frozen. A row's have been found already.
        may_tie = any(slopes_by) and not uses_rows(walk(values))
        values = self._prepared(values if may_tie else rewrite(values, passed_through))
        forms = self._along_rows(values, slopes_by) if uses_rows(walk(values)) else self._pointwise(values, slopes_by)
        stored = [found for found in opaque if found.op == "stored" and not self.conditions.is_uniform(found)]
        inner = dict(zip(stored, self.forms([found.args[0] for found in stored]) if stored else ()))
        meanings = {leaves[x]: node("stored", inner[x], value=x.value) if x in inner else x for x in opaque}
        return substitute(forms, meanings)

    def _prepared(self, values: Sequence[Node]) -> list[Node]:
        values = self.conditions.settled(values)
        values = respelt(values, {leaf for value in values for leaf in self.inputs(value)})
        if uses_rows(walk(values)):
            return values
        return self.conditions.solved(rewrite(rewrite(values, self._seeded_within), _scaled_within))

    def _seeded_within(self, found: Node) -> Node | None:
        """Settled arguments may have laid a mask bare, where even an infinite seed gives 0."""
        return masked_product(*found.args) if found.op == "mul" and found.args[0] in self.setting.seeds else None

    def _pointwise(self, values: Sequence[Node], slopes_by: Sequence[Node | None]) -> list[Node]:
        """The masks of many inputs' gradients share their steps, so they are finished together."""
        masks: dict[Node, Node] = {}
        forms = [self._within_masks(value, by, masks) for value, by in zip_longest(values, slopes_by)]
        return substitute(forms, dict(zip(masks.values(), self._finished(*masks))))

    def _within_masks(self, root: Node, by: Node | None, masks: dict[Node, Node]) -> Node:
        is_masked = root.op == "select" and root.args[2] is ZERO and self.plain.steps(root.args[0])
        if not is_masked or not set(self.inputs(root.args[1])).isdisjoint(self.inputs(root.args[0])):
            return self._form(root, by)
        tested = self.inputs(root.args[0])
        if by and by in tested and len(tested) <= MAX_LIMITS and self._common_slope(root, by) != Slope(root):
            return self._form(root, by)
        mask = masks.setdefault(root.args[0], node("var", value=("mask", len(masks))))
        return select(mask, self._within_masks(root.args[1], by, masks), ZERO)

    def _common_slope(self, slope: Node, by: Node) -> Slope:
        arguments = self.setting.arguments
        return common_slope(slope, by, tuple((x, arguments[x]) for x in walk([slope]) if x in arguments))

    def _along_rows(self, values: Sequence[Node], slopes_by: Sequence[Node | None]) -> list[Node]:
        if self.setting.is_portable:
            return folded(shifted(values))
        return row_forms(
            values,
            slopes_by,
            Context(self.conditions, self.setting.seeds, self.precision, self._stage, self.setting.has_host),
        )

    def _stage(self, root: Node, needed: Node, stage: Stage) -> Node:
        allowed = self.allowed - self.setting.order if self.precision is DOUBLE else _SPARE_ROUNDING
        steps = Guard(stage.octaves, self.setting.arguments)[root]
        if (
            needed is TRUE
            and steps.absolute is ZERO
            and steps.roundings * DOUBLE.rounding <= allowed * stage.precision.rounding
            and steps.is_in_range
        ):
            return steps.value
        root, ranges = self._with_arguments(root)
        inputs = self.inputs(root)
        root = with_limits(root, inputs if len(inputs) <= MAX_LIMITS else ())
        return climbing(root, needed, inputs, typical(ranges), stage.precision, allowed, self.setting.order > 0, stage)

    def _form(self, root: Node, by: Node | None) -> Node:
        """A gradient is its seed times a slope, which is rounded by itself."""
        self.by = by
        seeds = [leaf for leaf in self.inputs(root) if leaf in self.setting.seeds]
        factors = factors_of(root, lambda leaf: leaf if leaf in seeds else "rest" if self.inputs(leaf) else None, True)
        if not factors or any(factors.get(seed) is not seed for seed in seeds):
            factors, seeds = {"rest": root}, []
        core = simpler(factors.get(None, ONE) * factors.get("rest", ONE))
        slope, doubt, careful = self._common_slope(core, by) if by and by in self.inputs(core) else Slope(core)
        if any(map(is_frozen, walk([root]))):
            root, core, slope, doubt, careful = rewrite([root, core, slope, doubt, careful], passed_through)
            root, core, slope = self._prepared([root, core, slope])
        elif slope is not core:
            (slope,) = self.conditions.solved(self.conditions.settled([slope]))
        (doubt,) = self.conditions.settled([doubt])
        table = self._table(slope) or self._plain_in_pieces(slope)
        if not table and slope is core and doubt is FALSE and self.plain.steps(root):
            return self._as_it_stands(root)
        calls = {(FUNCTIONS[x.op].family or x.op, x.args) for x in walk([slope]) if x.op in FUNCTIONS}
        is_paid_for = calls and calls <= self._widened_calls
        usual, meet = (slope, FALSE) if table else apart_from_meetings(slope)
        if not (part := table or (None if is_paid_for else self._quick(usual, self.allowed))):
            part = Part(self._masked(usual, self._ladder(usual, TRUE)))
            self._widened_calls |= calls if self.setting.has_pieces and self.precision is SINGLE else set()
        if meet is not FALSE:
            _, is_met = self._asked(meet)
            part = Part(
                part.quick, rounder(is_met | part.doubt), select(is_met, self._ladder(slope, is_met), part.whole)
            )
        part = self._with_edges(part, slope, by) if by else part
        seed, whole = reduce(Node.__mul__, seeds) if seeds else ONE, part.whole
        if seeds and _has_flat_part(part.quick):
            careful_part = masked_product(seed, self._masked(slope, part.careful))
            whole = Part(masked_product(seed, part.quick), part.doubt, careful_part).whole
        elif seeds:
            whole = masked_product(seed, whole)
        return whole if doubt is FALSE else self._with_tie(whole, seed, doubt, careful)

    def _with_edges(self, part: Part, slope: Node, by: Node) -> Part:
        inputs = self.inputs(slope)
        gate = inside_only(self.setting.differentiated, by, {*inputs}, self.conditions)
        if gate is ONE:
            return part
        (steps,), is_infinite = self._finished(gate), node("eq", abs(part.whole), math.inf)
        needed = is_infinite & node("ne", steps, steps) & all_finite(inputs)
        inside = self._ladder(slope * gate, needed, needs_truth=True)
        careful = select(needed & node("eq", abs(inside), math.inf), inside, part.whole)
        return Part(part.quick, rounder(part.doubt | node("eq", abs(part.quick), math.inf)), careful)

    def _asked(self, test: Node) -> tuple[Node, Node]:
        """Where it may hold, as far as a cheap test tells, and where it does."""
        (may_hold,) = self._finished(weakened(test, self.plain.steps))
        if self.plain.steps(test):
            return may_hold, may_hold
        if all(found.op != "eq" for found in walk([may_hold])):  # Nearly all lanes pass, and a call costs more.
            holds = self._ladder(select(test, 1, 0), TRUE) > 0
            return holds, holds
        return may_hold, may_hold & (self._ladder(select(test, 1, 0), may_hold) > 0)

    def _with_tie(self, usual: Node, seed: Node, doubt: Node, careful: Node) -> Node:
        may_be_tied, is_tied = self._asked(doubt)
        common = self._ladder(careful, is_tied, needs_truth=True)
        return rarely(
            may_be_tied, select(is_tied & node("eq", common, common), masked_product(seed, common), usual), usual
        )

    def _quick(self, root: Node, allowed: float) -> Part | None:
        if (steps := self.plain.steps(root)) and steps.units <= allowed:
            return Part(self._as_it_stands(root))
        inputs = self.inputs(root)
        if len(inputs) == 1:
            return self._of_one(root, inputs[0], allowed)
        if len(inputs) > _MAX_FACTORS:
            return None
        if root.op == "select" and ZERO in root.args and self.plain.steps(root.args[0]):
            return self._beside_zero(root, allowed)
        compiled, ranges = self._with_arguments(root)
        (compiled,) = respelt([compiled], inputs)
        if made := self._product(compiled, allowed):
            return self._doubting(root, made, TRUE)
        stretch = stretch_of(
            compiled, sorted(inputs, key=lambda leaf: leaf in self.setting.learned), ranges, self.precision
        )
        return self._stretched(root, stretch, allowed - 1) if stretch else None

    def _beside_zero(self, root: Node, allowed: float) -> Part | None:
        test, then, otherwise = root.args
        if (part := self._quick(otherwise if then is ZERO else then, allowed)) is None:
            return None
        (is_taken,) = self._finished(~test if then is ZERO else test)
        return Part(select(is_taken, part.quick, 0), rounder(part.doubt & is_taken), part.careful)

    def _of_one(self, root: Node, x: Node, allowed: float) -> Part | None:
        """A form that serves other values of the arguments too comes first."""
        function, ranges = self._with_arguments(root)
        if (found := self._judged(function, ranges, x, allowed)) or not ranges:
            return found
        are_modest = all(1 / MODEST < abs(low) < MODEST for low, _ in ranges.values())
        if len(ranges) == 1 and are_modest and (stretch := stretch_of(function, [x, *ranges], ranges, self.precision)):
            return self._stretched(root, stretch, allowed - 2)  # The argument is rounded, then the product.
        if not self.conditions.holds_as_computed(reduce(Node.__and__, map(is_short_decimal, ranges))):
            return None  # A sweep or a schedule would compile for each value.
        assumed = len(self.conditions.assumptions)
        if not (found := self._judged(*self._with_arguments(root, all_compiled=True), x, allowed)):
            del self.conditions.assumptions[assumed:]  # They were for a form, and there is none.
        return found

    def _stretched(self, root: Node, stretch: Stretch, allowed: float) -> Part | None:
        joint, leaf, function, a, power, low, high = stretch
        made = self._product(function, allowed - 2 * abs(power), simplify([a**power] * bool(power)))
        if made is None:
            return None
        quick, doubt, is_factor_lost = substitute(made, {leaf: joint})
        (x,) = {*joint.args} - {a}
        is_zero = node("eq", x, 0) & node("eq", joint, 0) & node("ne", a, 0)
        is_lost = ~((abs(joint) >= low) & (abs(joint) < high)) & ~is_zero
        made = _Product(quick, rounder(doubt | is_lost), rounder(is_factor_lost | is_lost))
        return self._doubting(root, made, node("ne", a, 0) & (abs(a) < math.inf))

    def _product(self, root: Node, allowed: float, others: Sequence[Node] = ()) -> _Product | None:
        """Of functions of one input each."""
        factors = factors_of(root, lambda leaf: leaf if self.inputs(leaf) else None)
        if factors is None:
            return None
        number, functions = factors.pop(None, ONE), sorted(factors.values(), key=lambda each: -len(walk([each])))
        if not functions:
            return None
        functions[0] = simpler(number * functions[0])
        plain = {each: steps.units for each in functions if (steps := self.plain.steps(each))}
        count = len(functions) + len(others)
        spare = allowed - sum(plain.values()) - (count - 1)
        share = spare / max(len(functions) - len(plain), 1)
        parts = (
            [self._table(each) or self._quick(each, plain.get(each, share)) for each in functions]
            if spare >= 0
            else [None]
        )
        values = [*(part.whole for part in parts if part), *others]
        if len(values) < count:
            return None
        *so_far, quick = accumulate(values, Node.__mul__)
        least, most = self.precision.negligible / self.precision.rounding, self.precision.largest / 2
        are_lost = [~((least <= abs(each)) & (abs(each) < most)) for each in (*so_far, *values[1:])]
        return _Product(quick, self._immodest(values, functions[0]), reduce(Node.__or__, are_lost) if so_far else FALSE)

    def _immodest(self, factors: Sequence[Node], first: Node) -> Node:
        if len(factors) == 1:
            return FALSE
        if len(factors) == 2 and factors[1].op == "var" and self._never_overflows(first):
            return abs(factors[1]) > 2.0**_MODEST_OCTAVES  # An input has not underflowed.
        squares = reduce(lambda total, each: node("fma", each, each, total), factors[1:], factors[0] * factors[0])
        return squares > 4.0 ** (_MODEST_OCTAVES // (len(factors) - 1))

    def _never_overflows(self, root: Node) -> bool:
        largest, leaves = self.precision.largest, [found for found in walk([root]) if found.op == "var"]
        return bool(Spans(dict.fromkeys(leaves, (-largest, largest)), self.precision)[root].size <= largest)

    def _doubting(self, root: Node, made: _Product, follows_ieee: Node) -> Part:
        """With an infinite input, a product of functions is that of their limits."""
        is_infinite = reduce(Node.__or__, [node("eq", abs(leaf), math.inf) for leaf in self.inputs(root)])
        quick, doubt, is_lost = made
        needed = doubt & is_lost & ~rounder(is_infinite & follows_ieee)
        careful = self._ladder(root, needed)
        if not self.setting.has_host:  # There the ladder is only the steps, which may overflow on their way.
            needed &= (abs(careful) < math.inf) | node("ne", quick, quick)
        return Part(quick, doubt, select(needed, careful, quick))


def _has_flat_part(form: Node) -> bool:
    return form is ZERO or any(ZERO in found.args for found in choices(form))
