"""Row formulas, such as the usual norms, whose own float64 steps are right for narrower data, with no guard.

Where terms cancel, one of them has a factor that is read only once, so the error is as a rounding of that factor.
And nothing leaves the range of float64 while the numbers that are the same all along a row are modest.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from opreg.formula.bounds import is_positive
from opreg.formula.functions import FUNCTIONS, POWER_ERROR
from opreg.formula.nodes import CONDITIONS, FALSE, ONE, ROW_REDUCTIONS, ZERO, Node, const, node, read_where, walk
from opreg.formula.simplify import rounder
from opreg.numerics.edges import edges
from opreg.numerics.precision import DOUBLE, Precision

LENGTH_OCTAVES = 40  # No row is longer than this power of two.
_MODEST_OCTAVES = (240, 120, 60, 40)  # The largest that will do is taken.
_HIGHEST, _UNDERFLOW, _DIGITS = 1020, -1074, 53
_MAX_ROUNDINGS = 2.0**20  # of float64, which are a 512th of one of float32
_DECAY_CONDITION = 1500  # A function that decays has underflowed before its condition number is larger.
_LOGARITHM_OCTAVES = 10
_POSITIVE, _NEGATIVE = frozenset[Node](), frozenset([const(-1)])


class _UnsteadyError(Exception):
    pass


class _Rounding(NamedTuple):
    """`absorbs` if a relative change of the result can be put down to such changes of what only it reads."""

    roundings: float = 0.0
    absorbs: bool = False
    sign: frozenset[Node] = frozenset()  # It has the sign of these numbers' product.


def _is_stable(root: Node, rounded_once: Collection[Node], arguments: Collection[Node]) -> bool:
    """Of one stage. Its leaves are inputs, reductions, and the operands of maxima."""

    def is_leaf(found: Node) -> bool:
        return found.op in ROW_REDUCTIONS or (found in rounded_once and found is not root) or not found.args

    numbers = walk([root], lambda found: is_leaf(found) or found.op in CONDITIONS)
    uses = Counter(
        arg for found in numbers if not is_leaf(found) and found.op not in CONDITIONS for arg in {*found.args}
    )
    done: dict[Node, _Rounding] = {}
    for found in walk([root], is_leaf):
        if found.op == "const":
            made = _Rounding(
                float(found.value % 1 != 0 and math.isfinite(found.value)),
                found is ZERO,
                _NEGATIVE if found.value < 0 else _POSITIVE,
            )
        elif is_leaf(found):
            is_fixed = found.op == "column" or found in arguments or found is node("row_sum", ONE)
            made = _Rounding(
                float(found in arguments), not is_fixed, _POSITIVE if is_positive(found) else frozenset([found])
            )
        elif (made := _rounding(found, [done[arg] for arg in found.args])).roundings > _MAX_ROUNDINGS:
            return False
        done[found] = made._replace(absorbs=made.absorbs and (uses[found] < 2 or found is ZERO))
    return True


def _rounding(found: Node, args: Sequence[_Rounding]) -> _Rounding:
    op, numbers, unstable = found.op, args[found.op == "select" :], _Rounding(math.inf)
    a, b, worst, own = numbers[0], numbers[-1], max(each.roundings for each in numbers), frozenset([found])
    all_absorb, one_absorbs = (join(each.absorbs for each in numbers) for join in (all, any))
    if op in CONDITIONS:
        is_plain = all(not each.roundings or not arg.args for arg, each in zip(found.args, args))
        return _Rounding() if is_plain or ZERO in found.args else unstable
    if op in ("neg", "abs", "min", "max", "select"):
        sign = {"abs": _POSITIVE, "neg": a.sign ^ _NEGATIVE}.get(op, a.sign if a.sign == b.sign else own)
        return _Rounding(worst, all_absorb, sign)
    if op in ("mul", "div"):
        return _Rounding(a.roundings + b.roundings + 1, one_absorbs, a.sign ^ b.sign)
    if op in ("add", "sub"):
        are_alike = a.sign ^ b.sign == (_POSITIVE if op == "add" else _NEGATIVE)
        is_safe = are_alike or one_absorbs or not worst
        return _Rounding(worst + 1, all_absorb, a.sign if are_alike else own) if is_safe else unstable
    if op == "pow" and found.args[1].op == "const":
        size = abs(found.args[1].value)
        return _Rounding(size * (worst + _DECAY_CONDITION) + POWER_ERROR, a.absorbs, a.sign and own)
    if op not in FUNCTIONS or (FUNCTIONS[op].shape == "steps" and worst):
        return unstable
    record = FUNCTIONS[op]
    condition = _DECAY_CONDITION if record.decays else record.condition
    condition = condition if a.sign else min(condition, record.condition_above_zero)
    moved = 0 if all_absorb or not worst + record.drift else (worst + record.drift) * condition
    return _Rounding(
        moved + record.error, all_absorb and op in ("sqrt", "cbrt"), own if record.range[0] < 0 else _POSITIVE
    )


class _Size(NamedTuple):
    """Powers of two: below its size unless that is 0, above it, and above its error from underflows."""

    low: float
    high: float
    lost: float = -math.inf


class _Sizes:
    """`doubts` are tests, each with the number in `shared` that it is of. They cost a row nothing."""

    def __init__(self, held: _Size, shared: Collection[Node], modest: float) -> None:
        self._held, self._shared, self._modest = held, shared, modest
        self._found: dict[Node, _Size] = {}
        self.doubts: dict[Node, Node] = {}

    def of(self, root: Node) -> _Size:
        for found in walk([root]):
            if found.op not in CONDITIONS:
                size = self._step(found)
                if size.low < _UNDERFLOW + _DIGITS and found.args:
                    size = size._replace(low=_UNDERFLOW, lost=max(size.lost, _UNDERFLOW) + 1)
                if size.high > self._modest and found in self._shared:
                    self.doubts[~(abs(found) < 2.0**self._modest)] = found
                    size = size._replace(high=self._modest)
                if size.high > _HIGHEST:
                    raise _UnsteadyError
                self._found[found] = size
            elif any(self._found[arg].lost > -math.inf for arg in found.args if arg in self._found):
                raise _UnsteadyError
        return self._found[root]

    def _not_tiny(self, found: Node) -> _Size:
        size = self._found[found]
        if (found.op == "const" and found.value) or found is node("row_sum", ONE):
            return size
        if found not in self._shared or size.lost > -self._modest - _DIGITS:
            raise _UnsteadyError
        self.doubts[abs(found) < 2.0**-self._modest] = found
        return _Size(-self._modest, size.high)

    def _step(self, found: Node) -> _Size:
        op = found.op
        if op == "const":
            octave = math.log2(abs(found.value)) if 0 < abs(found.value) < math.inf else 0
            return _Size(octave, octave)
        if op == "column" or found is node("row_sum", ONE):
            return _Size(0, LENGTH_OCTAVES)
        if not found.args:
            return _Size(-math.inf, math.inf) if found in self._shared else self._held
        args = [self._found[arg] for arg in found.args[op == "select" :]]
        a, b = args[0], args[-1]
        if op in ("neg", "abs", "min", "max", "select", "row_max", "row_min"):
            return _Size(min(a.low, b.low), max(a.high, b.high), max(a.lost, b.lost))
        if op in ("add", "sub", "row_sum"):
            more = LENGTH_OCTAVES if op == "row_sum" else 1
            return _Size(min(a.low, b.low) - _DIGITS, max(a.high, b.high) + more, max(a.lost, b.lost) + more)
        if op in ("mul", "div"):
            b = b if op == "mul" else _Size(-(divisor := self._not_tiny(found.args[1])).high, -divisor.low)
            return _Size(a.low + b.low, a.high + b.high, max(a.lost + b.high, b.lost + a.high) + 1)
        if op in ("sqrt", "cbrt", "pow"):
            power = {"sqrt": 1 / 2, "cbrt": 1 / 3}.get(op) or found.args[1].value
            a = self._not_tiny(found.args[0]) if power < 0 or a.lost > -math.inf else a
            return _Size(*sorted((a.low * power, a.high * power)))
        return self._function(found, a)

    def _function(self, found: Node, a: _Size) -> _Size:
        op, (least, most) = found.op, FUNCTIONS[found.op].range
        if op in ("log", "log2"):
            self._not_tiny(found.args[0])
            return _Size(-_DIGITS, _LOGARITHM_OCTAVES)
        if op == "exp" and _is_at_most_zero(found.args[0]):
            high = 0.0
        elif op == "softplus" or (op == "log1p" and is_positive(found.args[0])):
            high = max(a.high, 0) + 1
        elif math.isfinite(least + most) and FUNCTIONS[op].domain[0] == -math.inf:
            high = math.log2(max(-least, most))
        else:
            raise _UnsteadyError
        return _Size(-math.inf if FUNCTIONS[op].decays else min(a.low, -2 * _DIGITS), high, a.lost + 1)


def _is_at_most_zero(found: Node) -> bool:
    if found.op == "select":
        return all(map(_is_at_most_zero, found.args[1:]))
    is_gap = found.op == "sub" and found.args[1] is node("row_max", found.args[0])
    return is_gap or found is ZERO or (found.op == "neg" and is_positive(found.args[0]))


def _unless_masked(doubts: Mapping[Node, Node], root: Node, shared: Collection[Node]) -> list[Node]:
    """A norm's slope divides by 0 only in an arm that a row of zeros does not take."""
    tests = dict(zip(doubts, doubts))
    for mask in (x for x in walk([root]) if x.op == "eq" and x.args[0] in shared and x.args[1] is ZERO):
        read = {*read_where(root, {mask: True}), *walk([mask])}
        tests |= {doubt: tests[doubt] & ~mask for doubt, number in doubts.items() if number not in read}
    return list(tests.values())


def steady_unless(
    root: Node, shared: Collection[Node], arguments: Collection[Node], precision: Precision
) -> Node | None:
    """The rows in which its steps are not right, or None if that is too hard to tell. Its constants are folded."""
    reductions = [found for found in walk([root]) if found.op in ROW_REDUCTIONS]
    ranked = {found.args[0] for found in reductions if found.op != "row_sum"}
    stages = [root, *(found.args[0] for found in reductions)]
    if precision is DOUBLE or not all(_is_stable(stage, ranked, arguments) for stage in stages):
        return None
    near = edges(root, arguments)
    if any(edge.operand not in shared for edge in near):
        return None  # The doubt might hold in every row, as it does at the top in sqrt(127 - X / (amax(X) / 127)).
    held = _Size(math.log2(precision.underflow), math.log2(precision.largest))
    for modest in _MODEST_OCTAVES:
        try:
            if (sizes := _Sizes(held, {*shared, *arguments}, modest)).of(root).lost < held.low - 2:
                doubts = [*_unless_masked(sizes.doubts, root, shared), *(edge.doubt for edge in near)]
                return reduce(lambda a, b: rounder(a | b), doubts, FALSE)
        except _UnsteadyError:
            continue
    return None
