"""Formulas so plain that their own steps are within the bound, for all inputs: rectifiers, products and their like.

Each piece scales an input once and shifts it once, so every rounding is as one of an input or of the result.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

from opreg.formula.functions import FUNCTIONS, Function
from opreg.formula.nodes import CONDITIONS, ZERO, Node, is_nan_test, node, replaced, rewrite, select, walk
from opreg.formula.simplify import rational
from opreg.numerics.conditions import Conditions
from opreg.numerics.precision import Precision
from opreg.numerics.uniform import exactly

MODEST = 2.0**100  # A factor within this of 1 is a normal float32, and a shift below it brings back no overflow.
_STEP_UNITS = 2.0  # for a step and the rounding of its number


class Steps(NamedTuple):
    units: float = 0.0
    is_scaled: bool = False
    is_shifted: bool = False
    is_flat: bool = False  # Somewhere it is a constant, whose error no input would answer for after a shift.
    numbers: frozenset[Node] = frozenset()  # its factors and shifts, and the constants that those act on
    levels: frozenset[Node] = frozenset()  # the constants that it may be
    inputs: frozenset[Node] = frozenset()  # those that its value grows with
    tested: frozenset[Node] = frozenset()  # those that its choices depend on


def _joined(parts: Sequence[Steps]) -> Steps:
    units, is_scaled, is_shifted, is_flat, *sets = zip(*parts or [Steps()])
    united = (frozenset[Node]().union(*each) for each in sets)
    return Steps(max(units), any(is_scaled), any(is_shifted), any(is_flat), *united)


class Plain:
    def __init__(self, conditions: Conditions, precision: Precision) -> None:
        self._conditions, self._precision = conditions, precision
        self._found: dict[Node, Steps | None] = {}

    def steps(self, root: Node) -> Steps | None:
        """None unless it is plain. A condition is so if it is decided without error."""
        is_uniform = self._conditions.is_uniform
        for found in walk([root], lambda found: found in self._found or is_uniform(found)):
            if found not in self._found:
                self._found[found] = self._number(found) if is_uniform(found) else self._step(found)
        steps = self._found[root]
        # A lone factor need only be normal, and its reciprocal too.
        limit = MODEST if steps and steps.is_shifted else self._precision.largest / 8
        return steps if steps and all(self._is_within(number, limit) for number in steps.numbers) else None

    def _is_within(self, number: Node, limit: float) -> bool:
        size = abs(_computed(number))
        return self._conditions.holds_as_computed(node("eq", size, 0) | ((size > 1 / limit) & (size < limit)))

    def _number(self, found: Node) -> Steps:
        exact = rational(found)
        held = self._precision.rounded(float(exact)) if exact is not None and abs(exact) < MODEST else None
        units = float(held is None or Fraction(held) != exact)
        return Steps(units, is_flat=found is not ZERO, levels=frozenset([found]))

    def _step(self, found: Node) -> Steps | None:
        op, own = found.op, [self._found[arg] for arg in found.args]
        args = [each for each in own if each is not None]
        if len(args) < len(own):
            return None
        fixed = list(map(self._conditions.is_uniform, found.args))
        are_exact = not any(each.units for each, is_fixed in zip(args, fixed) if not is_fixed)
        joined = _joined(args)
        if op in CONDITIONS:
            return (
                Steps(numbers=joined.numbers, tested=joined.inputs | joined.tested)
                if are_exact or is_nan_test(found)
                else None
            )
        if op == "var":
            return Steps(inputs=frozenset([found]))
        if op in ("neg", "abs", "min", "max", "select") or (op == "add" and ZERO in found.args):
            return joined
        if op in FUNCTIONS and are_exact:
            return _of_function(FUNCTIONS[op], joined)
        if op not in ("add", "sub", "mul", "div"):
            return None
        return _with_number(found, args, fixed) if any(fixed) else _of_two(found, args, joined)

    def form(self, root: Node, learned: Collection[Node]) -> Node:
        """With its numbers exact. An argument of 0, or one of `learned`, times an infinite input is 0."""
        is_uniform, largest = self._conditions.is_uniform, self._precision.largest

        def strong(found: Node) -> Node | None:
            is_weight = [is_uniform(arg) or arg in learned for arg in found.args]
            if found.op != "mul" or is_weight.count(True) != 1:
                return None
            weight, tensor = found.args[:: 1 if is_weight[0] else -1]
            if weight not in learned and not self._conditions.holds_as_computed(node("eq", weight, 0)):
                return None
            bound = select(node("eq", weight, 0), largest, float("inf"))
            return weight * node("min", node("max", tensor, -bound), bound)  # The zero keeps its sign.

        nodes = walk([root], lambda found: is_uniform(found) or found.op in CONDITIONS)
        kept = {
            found: _computed(found) if is_uniform(found) else found
            for found in nodes
            if found.op in CONDITIONS or is_uniform(found)
        }
        return rewrite(replaced([root], kept), strong)[0]


def _of_function(record: Function, operand: Steps) -> Steps | None:
    if record.shape == "steps":
        return operand._replace(is_flat=True)
    if record.drift and operand.is_flat:  # No input would answer for the drift.
        return None
    return operand._replace(units=record.error + record.drift, is_scaled=True, is_shifted=True)


def _with_number(found: Node, args: list[Steps], fixed: list[bool]) -> Steps | None:
    steps, number = args[fixed[0]], found.args[not fixed[0]]
    levels = steps.levels if found.op in ("mul", "div") else ()
    steps = steps._replace(units=steps.units + _STEP_UNITS, numbers=steps.numbers.union([number], levels))
    if found.op in ("add", "sub"):
        is_exact_sum = not args[0].units and not args[1].units
        return None if steps.is_shifted or (steps.is_flat and not is_exact_sum) else steps._replace(is_shifted=True)
    if found.op == "div" and fixed[0]:  # A quotient magnifies the error of a shift.
        return None if steps.units > _STEP_UNITS else steps._replace(is_scaled=True)
    return None if steps.is_scaled else steps._replace(is_scaled=True)


def _of_two(found: Node, args: list[Steps], joined: Steps) -> Steps | None:
    """An input that stands on both sides may meet itself as 0 / 0, or as infinity times 0, and have a limit there."""
    is_doubling = found.op in ("add", "mul") and found.args[0] is found.args[1]
    first, second = (each.inputs | each.tested if found.op in ("mul", "div") else each.inputs for each in args)
    if not is_doubling and not first.isdisjoint(second):
        return None
    if not joined.units:
        return joined._replace(units=1.0, is_scaled=True, is_shifted=found.op in ("add", "sub"))
    products = [x for x, steps in zip(found.args, args) if x.op == "mul" and steps.units == 1 and not steps.numbers]
    is_fused = found.op in ("add", "sub") and products and args[0].units + args[1].units == 1
    return joined._replace(units=2.0, is_scaled=True, is_shifted=True) if is_fused and not joined.is_flat else None


def _computed(number: Node) -> Node:
    """A product of two arguments is near enough in float64. Anything else may cancel."""
    is_short = number.op in ("neg", "mul", "div") and not any(arg.args for arg in number.args)
    is_short = is_short or (number.op == "add" and number.args[1] is ZERO and not number.args[0].args)
    return number if is_short or not number.args else exactly(number)
