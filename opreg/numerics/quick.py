"""Decides on a form for a function of one variable: each piece is proved, and the judge tells where the whole holds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from opreg.formula.derivative import derivative
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import FALSE, ZERO, Node, const, node, replaced, select, substitute, walk
from opreg.formula.simplify import rounder, simpler, simplify
from opreg.numerics import search
from opreg.numerics.finish import folded
from opreg.numerics.identities import holds_on_side
from opreg.numerics.judge import USUAL, Hole, Judge, Task, share_of_inputs, share_of_wide_inputs, typical
from opreg.numerics.precision import Precision
from opreg.numerics.proof import are_equal
from opreg.numerics.sides import SIDES, choice, on_side
from opreg.numerics.taylor import FIT_ROUNDINGS, is_close
from opreg.numerics.truth import Truth

X = node("var", value=("the variable",))
ZEROS = 0.0, -0.0
Ranges = tuple[tuple[Node, tuple[float, float]], ...]

_MAX_NODES, _MAX_PROPOSALS, _MAX_JUDGED = 300, 8, 2
# Of usual inputs, in the holes: so few that no other form is tried, and so many that the ladder alone is quicker.
_FEW, _TOO_MANY = 0.003, 0.03
_MAX_HOLES = 3  # besides the two ends of the line; each costs a test
_WORTH_A_FIT, _WIDEST_FIT = 0.002, 3.0  # of usual inputs; and the width beyond which a fit needs too many terms
_CENTRE_STEP, _BEYOND_THE_HOLE = 2.0**-6, 1.01  # Every type holds the centre, and the proof covers the ends.
_NEXT_TO_ZERO = 1e-44  # No float32 but 0 and a few subnormals is smaller.
_NEAR_ZERO = 5e-4  # A hole within this is made symmetric, which saves a test.


class Quick(NamedTuple):
    """`form` holds unless `doubt` does. `known` has values at some of the points where it does not."""

    form: Node
    doubt: Node
    known: tuple[tuple[float, Node], ...]
    sides: tuple[Node, ...] = ()  # Over the reals these equal the function, below 0 and above it.
    wide_share: float = 0.0  # of the inputs that `doubt` holds for


def _is_proved(piece: search.Piece, root: Node, side: int, task: Task) -> bool:
    signs = {leaf: 1 if low > 0 else -1 for leaf, (low, _) in task.ranges.items()}
    if not holds_on_side(piece.form, root, X, side, signs):
        return False
    end = side * piece.radius * (1 + 2 * task.precision.rounding)
    return not piece.fitted or _is_close(piece.fitted, on_side(root, X, side), end, task.precision)


@lru_cache(maxsize=256)
def _is_close(fitted: Node, root: Node, end: float, precision: Precision, centre: float = 0.0) -> bool:
    """X is the distance from `centre`. Next to a root, a unit is mostly what a rounding of the input costs."""
    sizes = fitted, simpler(X + centre) * derivative(root, X)
    return any(is_close(fitted, root, X, end, precision, FIT_ROUNDINGS[precision.name], size) for size in sizes)


def _fitted_on(hole: Hole, root: Node, precision: Precision) -> Node | None:
    centre = round(sum(hole) / 2 / _CENTRE_STEP) * _CENTRE_STEP
    ends = [(end - centre) * _BEYOND_THE_HOLE for end in hole]
    (moved,) = substitute([on_side(root, X, 1 if centre > 0 else -1)], {X: X + centre})
    fitted = search.fit(moved, X, 0, max(map(abs, ends)), precision)
    if not fitted or not all(_is_close(fitted, moved, end, precision, centre) for end in ends):
        return None
    return substitute([fitted], {X: X - centre})[0]


def _patched(form: Node, holes: list[Hole], root: Node, task: Task) -> tuple[float, Node, list[Hole]]:
    """With a fit in place of each hole that so many usual inputs meet that the ladder would cost more."""
    judge, left = Judge([root], task._replace(allowed=task.allowed - FIT_ROUNDINGS[task.precision.name])), []
    for low, high in holes:
        is_worth_it = share_of_inputs(low, high) > _WORTH_A_FIT and low * high > 0 and high - low < _WIDEST_FIT
        fitted = _fitted_on((low, high), root, task.precision) if is_worth_it and not task.ranges else None
        if fitted and not judge.holes(fitted, (low, high)):
            form = select((low <= X) & (high >= X), fitted, form)
        else:
            left.append((low, high))
    return sum(share_of_inputs(*each) for each in left), form, left


def _joined(below: search.Piece, above: search.Piece) -> Node:
    def with_fit(piece: search.Piece) -> Node:
        return choice(abs(X) < piece.radius, piece.fitted, piece.form) if piece.fitted else piece.form

    if below[1:] == above[1:]:
        return with_fit(above._replace(form=choice(X < 0, below.form, above.form)))
    return choice(X < 0, with_fit(below), with_fit(above))


def _merged(holes: list[Hole], largest: float) -> list[Hole]:
    """Those beyond the usual inputs reach to the end. Of the others, the closest are joined."""
    below, above = [high for _, high in holes if high < -USUAL], [low for low, _ in holes if low > USUAL]
    usual = [(low, high) for low, high in holes if high >= -USUAL and low <= USUAL]
    holes = [*((-largest, high) for high in below[-1:]), *usual, *((low, largest) for low in above[:1])]
    while len(holes) > 1:
        gaps = [(a[1], b[0]) for a, b in pairwise(holes)]
        low, high = min(gaps, key=lambda gap: share_of_inputs(*gap))
        is_around_zero = -_NEXT_TO_ZERO <= low < 0 < high <= _NEXT_TO_ZERO
        if sum(max(map(abs, each)) < largest for each in holes) <= _MAX_HOLES and not is_around_zero:
            break
        n = gaps.index((low, high))
        holes[n : n + 2] = [(holes[n][0], holes[n + 1][1])]
    return holes


def _inside(holes: list[Hole], precision: Precision) -> Node:
    """A hole at an end of the line takes in the infinity."""
    largest, least, tests = precision.largest, float(np.finfo(precision.name).smallest_subnormal), []
    ends = [abs(high if low <= -largest else low) for low, high in holes if -low >= largest or high >= largest]
    if len(ends) == 2 and min(ends) > 2 * USUAL and holes[0][1] < 0 < holes[-1][0]:
        holes, tests = holes[1:-1], [abs(X) >= min(ends)]
    for low, high in holes:
        # An end is read as a decimal, and may so drop out. The next box holds it, but there is none towards 0.
        above, below = X > 0 if low == least else low <= X, X < 0 if high == -least else high >= X
        if low < 0 < high and max(-low, high) < _NEAR_ZERO:
            tests.append(abs(X) <= max(-low, high, 2 * least))
        elif low <= -largest < high < largest:
            tests.append(below)
        else:
            tests.append(above if high >= largest else above & below)
    return reduce(lambda a, b: rounder(a | b), tests, FALSE)


def _at(root: Node, point: float, precision: Precision) -> float:
    return float(evaluate(folded([root]), {X: point}, precision.name)[0])


def _is_right(form: Node, truth: Node, point: float, precision: Precision) -> bool:
    """Only by luck does a form give so near a value at 0 or an infinity, but then it is right, too."""
    pairs = [(_at(form, x, precision), _at(truth, x, precision)) for x in ([point] if point else ZEROS)]
    return all(math.isclose(a, b, rel_tol=2 * precision.rounding) or (a != a and b != b) for a, b in pairs)


def known_at(point: float, truth: Truth) -> Node:
    """Its value where X equals the point. `signbit` and a division tell -0 from 0."""
    (value,) = truth.at({X: point})
    (other,) = [value] if point else truth.at({X: -0.0})
    is_upright = truth.is_slope and math.isinf(value) and math.isinf(other)  # A root rises at -0 too.
    if is_upright or np.array_equal(value, other, equal_nan=True):
        return const(value)
    return select(node("signbit", X), other, value)


def _with_ends(form: Node, doubt: Node, truth: Truth, precision: Precision) -> Quick:
    """0 and the infinities, which no box holds. Where a form fails at one, the largest number may do in its place."""
    known = []
    for point in (0.0, -math.inf, math.inf):
        value = known_at(point, truth)
        if _at(doubt, point, precision):
            known.append((point, value))
        elif not _is_right(form, value, point, precision):
            held = node("max" if point < 0 else "min", X, math.copysign(precision.largest, point))
            # Calls that keep their operands are shared between a value and its slope.
            calls = {found: found for found in walk([form]) if found.op in FUNCTIONS}
            clamped = [replaced([form], kept | {X: held})[0] for kept in (calls, {})]
            if point and (right := [x for x in clamped if _is_right(x, value, point, precision)]):
                form = right[0]
            elif point:
                doubt, known = rounder(doubt | node("eq", X, point)), [*known, (point, value)]
            else:
                form = select(node("eq", X, 0), value, form)
    return Quick(form, doubt, tuple(known))


def _with_open_ends(form: Node, doubt: Node, root: Node, judge: Judge) -> Quick:
    """With arguments, whose values at 0 and the infinities are left to the ladder."""
    found, wanted = simplify(substitute([form, root], {X: ZERO}))
    reads_the_sign = any(each.op == "signbit" for each in walk([root]))
    if reads_the_sign or not judge.holds_at_zero(form) or not are_equal(found, wanted):
        doubt = rounder(doubt | node("eq", X, 0))
    is_covered = all(_at(doubt, side * math.inf, judge.task.precision) for side in SIDES)
    return Quick(form, doubt if is_covered else rounder(doubt | node("eq", abs(X), math.inf)), ())


def _judged(
    root: Node, task: Task, pairs: Iterable[tuple[search.Piece, search.Piece]]
) -> Iterable[tuple[float, Node, list[Hole], tuple[Node, ...]]]:
    seen = set()
    for pair in pairs:
        if pair not in seen and all(_is_proved(piece, root, side, task) for piece, side in zip(pair, SIDES)):
            spent = FIT_ROUNDINGS[task.precision.name] * any(piece.fitted for piece in pair)
            form, judge = (
                _joined(*pair),
                Judge(
                    [root, choice(X < 0, *(each.form for each in pair))], task._replace(allowed=task.allowed - spent)
                ),
            )
            holes = _merged(judge.holes(form), task.precision.largest)
            yield sum(share_of_inputs(*each) for each in holes), form, holes, tuple(each.form for each in pair)
        seen.add(pair)


@lru_cache(maxsize=1024)
def quick_form(
    root: Node,
    ranges: Ranges,
    precision: Precision,
    allowed: float,
    order: int,
    is_last_resort: bool,
    beside: tuple[Node, ...] = (),
    curvature: float = 1.0,
) -> Quick | None:
    """Of X. With `is_last_resort` there is no ladder to leave it to, so a form is better than none."""
    if len(walk([root])) > _MAX_NODES:
        return None
    task, best = Task(X, dict(ranges), precision, allowed, beside, curvature), None
    judge, written = Judge([root], task), (search.Piece(root),) * 2
    with np.errstate(all="ignore"):
        proposed = islice(search.proposals(root, judge, typical(task.ranges), not order), _MAX_PROPOSALS)
        for found in islice(_judged(root, task, chain(proposed, [written])), _MAX_JUDGED):
            best = found if best is None or found[0] < best[0] else best
            if best[0] < _FEW:
                break
        if best is None:
            return None
        share, form, holes = _patched(*best[1:3], root, task)
    if share > _TOO_MANY and not is_last_resort:
        return None
    doubt, wide_share = _inside(holes, precision), sum(share_of_wide_inputs(*each) for each in holes)
    if ranges:
        return _with_open_ends(form, doubt, root, judge)
    return _with_ends(form, doubt, Truth([root], (), precision, order > 0), precision)._replace(
        sides=best[3], wide_share=wide_share
    )
