"""Row formulas, such as the usual norms, whose own float64 steps are right for narrower data, with no guard.

Where terms cancel, one of them has a factor that the other does not read, or they centre a row. So the error is as a
rounding of inputs. Only a gradient's terms may cancel otherwise, against a sum.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opreg.formula.bounds import is_positive
from opreg.formula.functions import FUNCTIONS, POWER_ERROR, edges_of
from opreg.formula.nodes import (
    CONDITIONS,
    ONE,
    ROW_REDUCTIONS,
    ZERO,
    Node,
    const,
    dependents,
    node,
    uses_rows,
    walk,
)
from opreg.numerics.tops import is_exact

_MAX_ROUNDINGS = 2.0**20  # of float64, which are a 512th of one of float32
_DECAY_CONDITION = 1500  # A function that decays has underflowed before its condition number is larger.
_POSITIVE, _NEGATIVE = frozenset[Node](), frozenset([const(-1)])


class _UnsteadyError(Exception):
    pass


class _Rounding(NamedTuple):
    """`absorbs` if a relative change of the result can be put down to such changes of what only it reads."""

    roundings: float = 0.0
    absorbs: bool = False
    sign: frozenset[Node] = frozenset()  # It has the sign of these numbers' product.
    has_cancelled: bool = False  # Its error was put down to its inputs, and may be large beside itself.


_UNSTABLE = _Rounding(math.inf)


class _Stability:
    """Stage by stage. The leaves of one are inputs, reductions, and the operands of maxima."""

    def __init__(self, root: Node, arguments: Collection[Node], seeds: Collection[Node]) -> None:
        self._arguments, self._seeds, seeded = arguments, set(seeds), dependents([root], seeds)
        reductions = [found for found in walk([root]) if found.op in ROW_REDUCTIONS]
        self._ranked = {found.args[0] for found in reductions if found.op != "row_sum"}
        self._after_seeded_sums = dependents([root], seeded.intersection(reductions))
        self._whole: dict[Node, _Rounding] = {}
        for stage in [*(found.args[0] for found in reductions), root]:
            self._whole[stage] = self._stage(stage)

    def _stage(self, root: Node) -> _Rounding:
        def is_leaf(found: Node) -> bool:
            return found.op in ROW_REDUCTIONS or (found in self._ranked and found is not root) or not found.args

        numbers = walk([root], lambda found: is_leaf(found) or found.op in CONDITIONS)
        uses = Counter(
            arg for found in numbers if not is_leaf(found) and found.op not in CONDITIONS for arg in {*found.args}
        )
        done: dict[Node, _Rounding] = {}
        for found in walk([root], is_leaf):
            made = self._leaf(found) if is_leaf(found) else self._step(found, [done[arg] for arg in found.args])
            if made.roundings > _MAX_ROUNDINGS:
                raise _UnsteadyError
            done[found] = made._replace(absorbs=made.absorbs and (uses[found] < 2 or found is ZERO))
        return done[root]

    def _leaf(self, found: Node) -> _Rounding:
        if found.op == "const":
            is_rounded = found.value % 1 != 0 and math.isfinite(found.value)
            return _Rounding(float(is_rounded), found is ZERO, _NEGATIVE if found.value < 0 else _POSITIVE)
        sign = _POSITIVE if is_positive(found) else frozenset([found])
        if not found.args or found is node("row_sum", ONE):
            is_fixed = found.op != "var" or found in self._arguments
            return _Rounding(float(found in self._arguments), not is_fixed, sign)
        if found.op not in ROW_REDUCTIONS:
            return self._whole.get(found) or self._stage(found)
        term = self._whole[found.args[0]]
        if found.op != "row_sum" or is_exact(found):
            return term._replace(sign=sign)
        if found in self._after_seeded_sums:
            return _Rounding(1, True, sign, True)
        is_mixed = term.sign not in (_POSITIVE, _NEGATIVE)
        if is_mixed and not self._is_like_an_input(found.args[0]):
            raise _UnsteadyError
        return _Rounding(
            term.roundings + 1, term.absorbs, sign if is_mixed else term.sign, term.has_cancelled or is_mixed
        )

    def _step(self, found: Node, args: Sequence[_Rounding]) -> _Rounding:
        op, numbers = found.op, args[found.op == "select" :]
        if op in CONDITIONS:
            return _Rounding() if _is_decided(found, args) else _UNSTABLE
        for operand, edge in edges_of(found):
            known = args[found.args.index(operand)]
            if known.has_cancelled and (edge or known.sign != _POSITIVE):
                return _UNSTABLE
        made = self._sum(found, *args) if op in ("add", "sub") else _rounding(found, numbers)
        if op in ("mul", "div") and found.args[0] is not found.args[1] and self._meet_in_a_row(found):
            made = made._replace(absorbs=False)  # As in X / amax(X), which the largest element does not move.
        return made._replace(has_cancelled=made.has_cancelled or any(each.has_cancelled for each in numbers))

    def _meet_in_a_row(self, found: Node) -> bool:
        """Whether both operands read some input, and one of them may do so through a reduction."""
        first, second = ({x for x in walk([arg]) if x.op == "var"} for arg in found.args)
        is_apart = first.intersection(second).issubset(self._arguments) or bool((first ^ second) & self._seeds)
        return not is_apart and uses_rows(walk([found]))

    def _sum(self, found: Node, a: _Rounding, b: _Rounding) -> _Rounding:
        (first, second), worst, both_absorb = found.args, max(a.roundings, b.roundings), a.absorbs and b.absorbs
        if a.sign ^ b.sign == (_POSITIVE if found.op == "add" else _NEGATIVE):
            return _Rounding(worst + 1, both_absorb, a.sign)
        is_gap = found.op == "sub" and second is node("row_max", first)
        is_centred = found.op == "sub" and second is node("row_sum", first) / node("row_sum", ONE)
        if is_gap or is_centred:
            is_absorbed = self._is_like_an_input(first)
        else:
            is_absorbed = (a.absorbs or b.absorbs) and not self._meet_in_a_row(found)
        if worst and not is_absorbed and found not in self._after_seeded_sums:
            return _UNSTABLE
        sign = _NEGATIVE if is_gap else frozenset([found])
        return _Rounding(worst + 1, both_absorb, sign, bool(worst) and not is_gap)

    def _is_like_an_input(self, term: Node) -> bool:
        """Its rounding is as one of each element's own inputs: it shifts none by a constant, and bends none."""
        steps = dependents([term], [x for x in walk([term]) if x.op == "var" and x not in self._arguments])
        are_shifts = (x.op in ("add", "sub") and not steps.issuperset(x.args) for x in steps)
        return self._whole[term].absorbs and not any(are_shifts) and FUNCTIONS.keys().isdisjoint(x.op for x in steps)


def _is_decided(test: Node, args: Sequence[_Rounding]) -> bool:
    """Whether the steps give the verdict that the truth does."""
    if all(not each.roundings or not arg.args for arg, each in zip(test.args, args)):
        return True
    if test.op == "eq" and test.args[1] is node("row_max", test.args[0]):
        return args[0].absorbs and not args[0].has_cancelled
    if any(arg.op == "const" and math.isinf(arg.value) for arg in test.args):
        return True
    return ZERO in test.args and all(each.sign == _POSITIVE or not each.has_cancelled for each in args)


def _rounding(found: Node, numbers: Sequence[_Rounding]) -> _Rounding:
    op = found.op
    a, b, worst, own = numbers[0], numbers[-1], max(each.roundings for each in numbers), frozenset([found])
    all_absorb, one_absorbs = (join(each.absorbs for each in numbers) for join in (all, any))
    if op in ("neg", "abs", "min", "max", "select"):
        signs = {each.sign for arg, each in zip(found.args[-2:], numbers) if arg is not ZERO or op != "select"}
        common = _POSITIVE if op == "max" and _POSITIVE in signs else signs.pop() if len(signs) == 1 else own
        return _Rounding(worst, all_absorb, {"abs": _POSITIVE, "neg": a.sign ^ _NEGATIVE}.get(op, common))
    if op in ("mul", "div"):
        return _Rounding(a.roundings + b.roundings + 1, one_absorbs, a.sign ^ b.sign)
    if op == "pow" and found.args[1].op == "const":
        power = found.args[1].value
        roundings = abs(power) * (worst + _DECAY_CONDITION * (power % 0.5 != 0)) + POWER_ERROR
        return _Rounding(roundings, a.absorbs, a.sign if power % 2 == 1 else _POSITIVE)
    if op not in FUNCTIONS or (FUNCTIONS[op].shape == "steps" and worst):
        return _UNSTABLE
    record = FUNCTIONS[op]
    condition = _DECAY_CONDITION if record.decays else record.condition
    condition = condition if a.sign else min(condition, record.condition_above_zero)
    moved = 0 if all_absorb or not worst + record.drift else (worst + record.drift) * condition
    keeps_sign = record.shape == "rises" and record.domain[0] < 0 and record.numpy(0.0) == 0
    sign = _POSITIVE if record.range[0] >= 0 else a.sign if keeps_sign else own
    is_rooted = op in ("log", "log2") and bool(worst)
    return _Rounding(moved + record.error, all_absorb and op in ("sqrt", "cbrt"), sign, is_rooted)


def is_stable(root: Node, arguments: Collection[Node], seeds: Collection[Node]) -> bool:
    try:
        _Stability(root, arguments, seeds)
    except _UnsteadyError:
        return False
    return True
