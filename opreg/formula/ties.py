"""What a kink compares, which branches it has, and which of them takes a tie."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import reduce

from opreg.formula.nodes import (
    CONDITIONS,
    ONE,
    ZERO,
    Node,
    const,
    is_nan_test,
    node,
    rewrite,
    select,
    substitute,
    walk,
)

_BRANCHING = ("max", "min", "abs", "select")
_MAX_NESTED_KINKS = 3  # Each doubles the pieces.


def settle_ties(values: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """Where both sides of a max or min vary, the second takes a tie; else each input would leave it to the other."""
    varying = set(inputs)

    def as_choice(found: Node) -> Node | None:
        if varying.isdisjoint(found.args):
            return None
        if found.op in ("max", "min") and varying.issuperset(found.args):
            first, second = found.args
            choice = select(first > second if found.op == "max" else first < second, first, second)
            found = select(node("ne", first, first), first, choice)
        varying.add(found)
        return found

    return rewrite(values, as_choice)


def is_condition(found: Node) -> bool:
    return found.op in CONDITIONS


def sides_of(found: Node) -> tuple[Node, ...]:
    """What a kink compares. Where the first is less, it holds, or takes its first branch. Other steps have none."""
    match found.op, found.args:
        case "abs", [x]:
            return ZERO, x
        case "min" | "max", sides:
            return sides if found.op == "min" else sides[::-1]
        case "lt" | "le", sides if not is_nan_test(found):
            return sides
        case "floor" | "ceil", [x]:
            return found, x
        case "hypot" | "sqrt", _ if legs := legs_of(found):
            return ZERO, reduce(lambda a, b: node("max", a, b), map(abs, legs))
    return ()


def legs_of(norm: Node) -> list[Node]:
    """What is 0 at the origin of a `hypot`, or of a root of squares, if it has an origin."""
    if norm.op not in ("hypot", "sqrt"):
        return []
    legs = norm.args if norm.op == "hypot" else [_squared_in(term) for term in _terms_of(norm.args[0])]
    found = [leg for leg in legs if leg and (leg.op != "const" or not leg.value)]
    return found if len(found) == len(legs) else []


def _terms_of(total: Node) -> list[Node]:
    """Of a sum, which may have a constant weight, as a mean has."""
    match total.op, total.args:
        case "mul" | "div", [inner, weight] if weight.op == "const" and inner.op == "add":
            total = inner
        case "mul", [weight, inner] if weight.op == "const" and inner.op == "add":
            total = inner
    return [term for term in walk([total], lambda found: found.op != "add") if term.op != "add"]


def _squared_in(term: Node) -> Node | None:
    """As X is in X**2, X * X, a * X * X or X**2 / a."""
    weighted = term.args if term.op == "mul" else term.args[:1] if term.op == "div" else ()
    for found in (term, *weighted):
        match found.op, found.args:
            case "pow", [base, exponent] if exponent is const(2):
                return base
            case "mul", [a, b] if a is b or (a.op == "mul" and b in a.args):
                return b
    return None


def held_in_turn(root: Node, tests: Collection[Node]) -> list[set[Node]]:
    """For each try at a limit, the tests that stay as they are at the point: all but a sign's, all, or equalities."""
    return [{*tests} - _tests_of_signs(root), {*tests}, {test for test in tests if test.op in ("eq", "ne")}]


def _tests_of_signs(root: Node) -> set[Node]:
    """The comparisons that only `sign` reads. Its 0 is no mask, so `sign(X) * log1p(abs(X)) / X` is 1 at 0."""
    nodes = walk([root])
    choices = [found for found in nodes if found.op == "select"]
    signs = [x for x in choices if x.args[1] is ONE and x.args[2].op == "select" and x.args[2].args[1] is const(-1)]
    steps = {*signs, *(x.args[2] for x in signs)}
    return {x.args[0] for x in steps}.difference(arg for found in nodes if found not in steps for arg in found.args)


def _branches(found: Node) -> tuple[Node, ...]:
    if found.op in ("floor", "ceil"):  # at a whole number, from above and from below
        return (found, found - 1) if found.op == "floor" else (found + 1, found)
    return (found.args[0], -found.args[0]) if found.op == "abs" else found.args[-2:]


def taking(is_first: Node, kink: Node) -> Node:
    return is_first if kink.op in CONDITIONS else select(is_first, *_branches(kink))


def chosen(test: Node, then: Node, otherwise: Node) -> Node:
    return (test & then) | (~test & otherwise) if otherwise.op in CONDITIONS else select(test, then, otherwise)


def pieces_of(value: Node, leaf: Node) -> list[Node]:
    """With each of its kinks replaced by either branch."""
    pieces = [value]
    for _ in range(_MAX_NESTED_KINKS):
        inner = [
            next((x for x in walk([piece], is_condition) if x.op in _BRANCHING and leaf in walk([x])), None)
            for piece in pieces
        ]
        pieces = [
            each
            for piece, kink in zip(pieces, inner)
            for each in ([substitute([piece], {kink: arm})[0] for arm in _branches(kink)] if kink else [piece])
        ]
    return pieces
