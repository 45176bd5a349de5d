"""Symbolic derivatives.

They are taken forwards, one input at a time, because the derivative of a choice is then a choice. Reverse mode
would multiply the branch that was not taken by zero, and 0 * inf is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce

from opreg.formula.bounds import is_positive
from opreg.formula.functions import FUNCTIONS, edges_of
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    replaced,
    rewrite,
    select,
    variables,
    walk,
)
from opreg.formula.shorthands import is_amax, with_lone_tops, with_plain_maxima
from opreg.formula.simplify import simpler

_MINUS_ONE = const(-1)
_MAX_PUSH_DEPTH = 4
_MAX_FLAT_DEPTH = 12  # A slope is as deep as its formula is long, and recursion must not be.
_STEP, _LEAST_STEP = 2.0**-40, 2.0**-200  # relative, and at 0; both stop short of the next float32
_STAIR_SCALE = 64  # Thousands of multiples of 1/64, up to 64, add exactly in float32.


def _plus(a: Node, b: Node) -> Node:
    return b if a is ZERO else a if b is ZERO else a + b


def _negated(a: Node) -> Node:
    if a.op == "const":
        return a if a is ZERO else simpler(-a)
    return a.args[0] if a.op == "neg" else -a


def _choose(condition: Node, a: Node, b: Node) -> Node:
    return a if a is b else select(condition, a, b)


def _is_mask(a: Node, depth: int) -> bool:
    return a is ZERO or (depth > 0 and a.op == "select" and any(_is_mask(arm, depth - 1) for arm in a.args[1:]))


def _times(a: Node, b: Node, depth: int = _MAX_PUSH_DEPTH) -> Node:
    if a is ZERO or b is ZERO:
        return ZERO
    for factor, other in ((b, a), (a, b)):
        if factor is ONE:
            return other
        if factor is _MINUS_ONE:
            return _negated(other)
    for factor, other in ((b, a), (a, b)):
        if _is_mask(factor, depth):  # Multiply inside the choice, so that its zero stays zero.
            condition, then, otherwise = factor.args
            return _choose(condition, _times(other, then, depth - 1), _times(other, otherwise, depth - 1))
    return simpler(a * b) if a.op == b.op == "const" else a * b


def masked_product(a: Node, b: Node) -> Node:
    """A product that is 0 wherever a choice makes one factor so, even if the other is infinite."""
    return _times(a, b)


def _over(a: Node, b: Node, depth: int = _MAX_PUSH_DEPTH) -> Node:
    if a is ZERO:
        return ZERO
    if _is_mask(a, depth):
        return _choose(a.args[0], _over(a.args[1], b, depth - 1), _over(a.args[2], b, depth - 1))
    return a / b


# The slope of y = f(x), given x and y, for what is not one of the FUNCTIONS.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "neg": lambda x, y: _MINUS_ONE,
    "abs": lambda x, y: select(x > 0, 1, select(x < 0, -1, 0)),
    "stop_gradient": lambda x, y: ZERO,
    "stored": lambda x, y: ONE,
}


def _power_rule(y: Node, d_base: Node, d_exponent: Node) -> Node:
    base, exponent = y.args
    if exponent.op == "const":
        lower = simpler(exponent - 1)
        return _times(d_base, _times(exponent, ONE if lower is ZERO else base if lower is ONE else base**lower))
    # Only 0 times infinity is masked, since a later step may divide by the exponent.
    is_flat = node("eq", exponent, 0) & node("eq", abs(1 / base), math.inf)
    is_zero = node("eq", base, 0)
    if ZERO not in (d_base, d_exponent):  # Both reach 0 together, as in X**X, and the slope is a limit.
        is_flat, is_zero = is_flat & ~is_zero, is_zero & node("ne", exponent, 0)
    by_base = select(is_flat, 0, exponent * base ** (exponent - 1))
    by_exponent = select(is_zero, 0, y * node("log", base))
    return _plus(_times(d_base, by_base), _times(d_exponent, by_exponent))


def _is_size(x: Node) -> bool:
    """Whether it is a sum or a mean, along a row, of absolute values or of even powers."""
    total = x.args[0] if x.op == "div" and x.args[1] is node("row_sum", ONE) else x
    term = total.args[0] if total.op == "row_sum" else ZERO
    is_even = term.op == "pow" and (
        term.args[0].op == "abs" or (term.args[1].op == "const" and term.args[1].value % 2 == 0)
    )
    return is_even or term.op == "abs" or (term.op == "mul" and term.args[0] is term.args[1])


@lru_cache(maxsize=4096)
def is_stairs(a: Node, depth: int = _MAX_FLAT_DEPTH) -> bool:
    """Whether it only chooses among constants, and adds them without rounding."""
    if a.op == "const":
        return abs(a.value) <= _STAIR_SCALE and a.value * _STAIR_SCALE % 1 == 0
    parts = a.args[1:] if a.op == "select" else a.args if a.op in ("neg", "add", "sub") else None
    return depth > 0 and parts is not None and all(is_stairs(x, depth - 1) for x in parts)


@lru_cache(maxsize=4096)
def flat_where(slope: Node, depth: int = _MAX_FLAT_DEPTH) -> Node:
    """Where choices make it 0 along a stretch, which a root of it does not."""
    if slope is ZERO or not depth:
        return TRUE if slope is ZERO else FALSE
    match slope.op, slope.args:
        case "select", [test, a, b]:
            return simpler(simpler(test & flat_where(a, depth - 1)) | simpler(~test & flat_where(b, depth - 1)))
        case "neg" | "div", [a, *_]:
            return flat_where(a, depth - 1)
        case "mul", [a, b]:
            return simpler(flat_where(a, depth - 1) | flat_where(b, depth - 1))
        case "add" | "sub", [a, b] if is_stairs(slope, depth):
            return node("eq", slope, 0)
        case "add" | "sub", [a, b]:
            return simpler(flat_where(a, depth - 1) & flat_where(b, depth - 1))
        case "max", [a, b] if ZERO in (a, b):
            return (a if b is ZERO else b) < 0
    return FALSE


def _may_be_upright(y: Node) -> bool:
    """Whether its slope can be infinite where an operand stands still, as a root's is at 0."""
    if y.op == "pow":
        return y.args[1].op != "const" or y.args[1].value < 1
    if y.op == "div":
        return y.args[1].op != "const"
    return y.op in ("sqrt", "cbrt", "asin", "acos", "acosh")


def _is_upright_at_a_top(y: Node) -> Node:
    """As sqrt(amax(X) - X) is. The element and the maximum move together there, and their slopes would be inf - inf."""
    if y.op == "div" or not any(found.op == "row_max" for found in _reached(y.args[0])):
        return FALSE
    (x,) = with_plain_maxima(y.args[:1])
    tops = [found for found in _reached(x) if found.op == "row_max"]
    gap = abs(x) - 1 if y.op in ("asin", "acos", "acosh") else x
    is_upright = simpler(node("eq", gap, 0) & (simpler(y.args[1] < 1) if y.op == "pow" else TRUE))
    return reduce(Node.__or__, [_stands_still_at(top, gap) for top in tops]) & is_upright


def _cancelled(found: Node) -> Node | None:
    """An exact 0 that is left to run time takes the last rung."""
    match found.op, found.args:
        case "sub" | "div", [a, b] if a is b:
            return ZERO if found.op == "sub" else ONE
        case "div", [a, _] if a is ZERO:
            return ZERO
        case "add", [a, b]:
            return ZERO if a is _negated(b) else _plus(a, b)
        case "neg", [a]:
            return _negated(a)
    return None


def _stands_still_at(top: Node, gap: Node) -> Node:
    """Where an element is the largest, and the gap stays 0 when it moves a step and takes the maximum along."""
    (ranked,) = top.args
    (along,) = rewrite(replaced([gap], {top: ranked}), _cancelled)
    kept = {found: found for found in _reached(along) if found.op in ROW_REDUCTIONS}
    moved = {leaf: leaf + (leaf * _STEP + _LEAST_STEP) for leaf in _reached(ranked) if leaf.op == "var"}
    return node("eq", ranked, top) & node("eq", replaced([along], kept | moved)[0], 0)


def _rule(y: Node, d: list[Node]) -> Node:
    slope = _plain_rule(y, d)
    if _may_be_upright(y):
        flat = simpler(reduce(lambda a, b: simpler(a & b), map(flat_where, d)) | _is_upright_at_a_top(y))
        if slope.op != "select" or flat not in (slope.args[0], ~slope.args[0]):
            slope = simpler(select(flat, ZERO, slope))
    is_norm = y.op in ("sqrt", "cbrt", "pow") and _is_size(y.args[0])  # It is flat at the origin, as abs is.
    return _choose(node("eq", y.args[0], 0), ZERO, slope) if is_norm else slope


def _plain_rule(y: Node, d: list[Node]) -> Node:
    x = y.args
    match y.op:
        case "add":
            return _plus(d[0], d[1])
        case "sub":
            return d[0] - d[1] if ZERO not in d else _plus(d[0], _negated(d[1]))
        case "mul" | "fma":
            product = _plus(_times(d[0], x[1]), _times(x[0], d[1]))
            return _plus(product, d[2]) if y.op == "fma" else product
        case "div":
            return _over(_plus(d[0], _negated(_times(y, d[1]))), x[1])
        case "hypot":
            # It is flat at the origin, as abs is.
            return _choose(node("eq", y, 0), ZERO, _plus(_times(d[0], x[0] / y), _times(d[1], x[1] / y)))
        case "as_written":
            return node(y.op, d[0])
        case "pow":
            return _power_rule(y, d[0], d[1])
        case "select" | "rarely":
            return _choose(x[0], d[1], d[2])
        case "min" | "max":
            # At a tie the operand that does not vary wins, whichever side it is on: max(0, X) is flat at 0.
            first, second = (1, 0) if d[0] is ZERO else (0, 1)
            wins = x[first] < x[second] if y.op == "min" else x[first] > x[second]
            return _choose(wins, d[first], d[second])
        case op if op in FUNCTIONS:
            divisor = FUNCTIONS[op].divisor
            return _over(d[0], divisor(x[0], y)) if divisor else _times(d[0], FUNCTIONS[op].slope_at(x[0], y))
    return _times(d[0], _SLOPES[y.op](x[0], y))


def _is_opaque(current: Node) -> bool:
    return current.op in ROW_REDUCTIONS or current.op in CONDITIONS


def _reached(expression: Node) -> list[Node]:
    return walk([expression], _is_opaque)


def derivative(expression: Node, by: Node) -> Node:
    """The partial derivative by a leaf or a row reduction. Other row reductions count as constants."""
    slopes: dict[Node, Node] = {}
    for current in _reached(expression):
        d = [] if _is_opaque(current) else [slopes.get(arg, ZERO) for arg in current.args]
        if current is by:
            slopes[current] = ONE
        elif any(slope is not ZERO for slope in d):
            slopes[current] = _rule(current, d)
    return slopes.get(expression, ZERO)


def _tops_at_edges(outputs: Sequence[Node]) -> set[Node]:
    """As in 1 / (amax(X) - X + 1e-8). The largest element's two slopes must cancel there before either is magnified."""
    tops, nodes = set[Node](), walk(outputs)
    operands = {operand for found in nodes for operand, _ in edges_of(found)} if any(map(is_amax, nodes)) else ()
    for gap in _beside_maxima(operands):
        if gap.op in ("add", "sub") and not is_amax(gap) and not is_positive(gap):
            parts = _beside_maxima([gap])
            read = {found.value for found in parts if found.op == "var"}
            tops.update(found.args[0] for found in parts if is_amax(found) and read & variables([found]))
    return tops


def _beside_maxima(roots: Iterable[Node]) -> list[Node]:
    return walk(roots, lambda found: _is_opaque(found) or is_amax(found))


def pull_back_steps(outputs: Sequence[Node], inputs: Sequence[Node], limit: int) -> int:
    """How many nodes `pull_back` visits, apart from row sums. Counting stops once it is past `limit`."""
    steps, wanted = 0, set(inputs)
    for reached in map(_reached, outputs):
        steps += len(reached) * (1 + len(wanted.intersection(reached)))
        if steps > limit:
            break
    return steps


def pull_back(
    outputs: Sequence[Node],
    output_grads: Sequence[Node],
    inputs: Sequence[Node],
    slope: Callable[[Node, Node], Node] = derivative,
) -> list[Node]:
    """The gradient of sum(outputs * output_grads) by each input; `ZERO` where there is none."""
    outputs = with_lone_tops(outputs, tops) if (tops := _tops_at_edges(outputs)) else outputs
    # row_max and row_min are left out: they only ever shift a row for stability, or pick an index.
    totals = [found for found in walk(outputs) if found.op == "row_sum"]
    # With hundreds of inputs and outputs, most outputs depend on few inputs.
    seeds: dict[Node, list[tuple[Node, Node]]] = {by: [] for by in (*inputs, *totals)}

    def add_seed(output: Node, grad: Node) -> None:
        for by in filter(seeds.__contains__, _reached(output)):
            seeds[by].append((output, grad))

    def gradient(by: Node) -> Node:
        return reduce(_plus, (_times(grad, slope(output, by)) for output, grad in seeds[by]), ZERO)

    for output, grad in zip(outputs, output_grads):
        add_seed(output, grad)
    for total in reversed(totals):
        if (spread := gradient(total)) is not ZERO:
            add_seed(total.args[0], node("row_sum", spread))
    return [gradient(leaf) for leaf in inputs]
