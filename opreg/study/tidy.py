"""Definition nodes as the text that a person would write. It is valid in the formula language."""

from __future__ import annotations

import ast
import math
from contextlib import suppress
from typing import NamedTuple

from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import (
    CONDITIONS,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    const,
    node,
    printed,
    rewrite,
    select,
    substitute,
    variables,
    walk,
)
from opreg.formula.spellings import SPELLINGS
from opreg.study.algebra import PI, Collector, TooLaborious, size

_LARGEST_TIDIED, _DEEPEST_CASES = 400, 5
_RISING = {  # values at 0
    name: float(each.numpy(0.0))
    for name, each in FUNCTIONS.items()
    if each.shape == "rises" and each.domain == (-math.inf, math.inf)
}
_FLIPPED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE}


def formula_text(root: Node, is_derived: bool = False) -> str:
    """A definition keeps its author's shape. A derivative is rearranged, and split into cases if that is shorter."""
    (root,) = rewrite([root], _plainer)
    if len(walk([root])) > _LARGEST_TIDIED:
        return repr(root)
    if is_derived:
        choices: list[Node] = []
        with suppress(TooLaborious):
            choices.append(Collector().collected(rewrite([root], _with_sign)[0]))
            choices.insert(0, _cases(root, {}, _DEEPEST_CASES, Collector()))
        root = min(choices, key=lambda each: size(each) + 8 * _nested_choices(each), default=root)
    (root,) = substitute([root], {const(math.pi): PI, const(-math.pi): -PI})
    lines, results = printed([root])
    return "; ".join(ast.unparse(_VariableFirst().visit(ast.parse(line))) for line in lines + results).replace(
        " ** ", "**"
    )


def _plainer(found: Node) -> Node | None:
    """Drops what an argument's value has made idle."""
    op, args = found.op, found.args
    if op in CONDITIONS and args and not variables([found]) and all(each.op != "sign" for each in walk(args)):
        return TRUE if evaluate([found], {})[0] else FALSE
    match op, args:
        case "stored", [x]:
            return x
        case "fma", [a, b, c]:
            return a * b + c
        case "select", [condition, a, b] if condition.op == "truth" or a is b:
            return b if condition is FALSE else a
        case "and" | "or", [a, b] if "truth" in (a.op, b.op):
            known, other = (a, b) if a.op == "truth" else (b, a)
            return other if known.value == (op == "and") else known
        case "add" | "sub", [a, b] if b is ZERO:
            return a
        case "add" | "sub", [a, b] if b.op == "const" and b.value < 0:
            return node("sub" if op == "add" else "add", a, -b.value)
        case "mul" | "div" | "pow", [a, b] if b is ONE:
            return a
        case "mul", [a, b] if a is ONE:
            return b
        case "select", [condition, *_] if condition.op == "lt" and found is SPELLINGS["sign"][1](condition.args[1]):
            return node("sign", condition.args[1])
        case "eq", [a, b] if a.op == "hypot" and b is ZERO and any(x.op == "const" and x.value for x in a.args):
            return FALSE
        case "neg", [x] if x.op == "const":
            return const(0 - x.value)
    return None


def _with_sign(found: Node) -> Node | None:
    """The slope of abs(x) comes as a choice among y, -y and 0."""
    if found.op == "select" and found.args[0].op == "lt" and found.args[0].args[0] is ZERO:
        x, y, rest = found.args[0].args[1], *found.args[1:]
        if rest.op == "select" and rest.args[::2] == (x < 0, ZERO) and Collector().collected(y + rest.args[1]) is ZERO:
            return node("sign", x) * y
    return None


def _nested_choices(root: Node) -> int:
    """Choices inside arithmetic or inside conditions, which are hard to read."""
    inside = [arg for each in walk([root]) for arg in (each.args[:1] if each.op == "select" else each.args)]
    return sum(each.op in ("select", "min", "max") for each in inside)


class _Range(NamedTuple):
    """Each end is a number, and -1, 0 or 1 for just below it, on it or just above it."""

    low: tuple[float, int] = (-math.inf, 0)
    high: tuple[float, int] = (math.inf, 0)


def _solved(left: Node, right: Node) -> tuple[Node, float, bool] | None:
    """Where `left < right`: a subject, its bound, and whether that is below the bound."""
    parts = [each for each in walk([left, right], _is_subject) if _is_subject(each)]
    if len(parts) != 1:
        return None
    (subject,) = parts
    start, end = (float(evaluate(substitute([left - right], {subject: at}), {})[0]) for at in (ZERO, ONE))
    if start == end or not math.isfinite(start - end):
        return None
    bound = float(f"{start / (start - end):.14g}") + 0.0
    if _RISING.get(subject.op) == bound:
        return _solved(*(subject.args[0], ZERO)[:: 1 if end > start else -1])
    return subject, bound, end > start


def _is_subject(found: Node) -> bool:
    """Whether it varies, and is no sum or multiple of other things."""
    varies = [bool(variables([arg])) for arg in found.args]
    is_linear = found.op in ("add", "sub", "neg") or (found.op, all(varies)) == ("mul", False)
    return found.op == "var" or (any(varies[found.op == "div" :]) and not is_linear)


def _cases(root: Node, ranges: dict[Node, _Range], depth: int, collector: Collector) -> Node:
    """With its choices on the outside. `ranges` holds what the choices so far have said."""
    (root,) = rewrite([root], lambda found: _decided(found, ranges) or _plainer(found))
    test = _next_test(root, ranges) if depth else None
    if test is None:
        return collector.collected(root)
    if test.op in ("lt", "le") and (solved := _solved(*test.args)):
        subject, bound, is_below = solved
        is_closed = (test.op == "le") == is_below  # whether the bound belongs to the lower case
        known, test = ranges.get(subject, _Range()), node("le" if is_closed else "lt", subject, bound)
        sides = known._replace(high=(bound, is_closed - 1)), known._replace(low=(bound, int(is_closed)))
        return _chained(test, *(_cases(root, ranges | {subject: side}, depth - 1, collector) for side in sides))
    a, b = (_cases(_assuming(root, test, holds), ranges, depth - 1, collector) for holds in (True, False))
    return _chained(node(test.op, *map(collector.collected, test.args)), a, b)


def _next_test(root: Node, ranges: dict[Node, _Range]) -> Node | None:
    """A comparison that holds no choice itself."""
    nodes = walk([root])
    tests = [each for each in nodes if each.op in ("lt", "le")]
    tests += [each.args[0] < each.args[1] for each in nodes if each.op in ("min", "max")]
    for each in (each for each in nodes if each.op in ("eq", "ne")):
        (a, b), solved = each.args, _solved(*each.args)
        is_ranged = solved and solved[0] in ranges
        tests += [test for test in (a < b, a <= b) if not _decided(test, ranges)] if is_ranged else [each]
    return next((test for test in tests if all(n.op not in ("select", "min", "max") for n in walk([test]))), None)


def _chained(test: Node, a: Node, b: Node) -> Node:
    """A choice. Bounds on one subject come in rising order, and a chain of cases needs no brackets."""

    def goes_on(arm: Node) -> bool:
        bounds = (test, arm.args[0]) if arm.op == "select" else ()
        return {(each.op in ("lt", "le"), each.args[0], each.args[-1].op) for each in bounds} == {
            (True, test.args[0], "const")
        }

    if goes_on(a):
        return _chained(a.args[0], a.args[1], _chained(test, a.args[2], b))
    if a is b or (goes_on(b) and b.args[1] is a):
        return b
    if a.op == "select" and b.op != "select" and test.op in ("eq", "ne"):
        return select(node("ne" if test.op == "eq" else "eq", *test.args), b, a)
    if a.op == "select" and b.op != "select":
        return select(node("le" if test.op == "lt" else "lt", *test.args[::-1]), b, a)
    return select(test, a, b)


def _assuming(root: Node, test: Node, holds: bool) -> Node:
    lower, upper = test.args if holds else test.args[::-1]
    known = {test: TRUE if holds else FALSE}
    for pair in (test.args, test.args[::-1]) if test.op in ("lt", "le") else ():
        known |= {node("min", *pair): lower, node("max", *pair): upper}
    return substitute([root], known)[0]


def _decided(found: Node, ranges: dict[Node, _Range]) -> Node | None:
    if found.op not in ("lt", "le", "eq", "ne", "min", "max", "abs", "sign"):
        return None
    a, b = (*found.args, ZERO)[:2]
    if found.op in ("min", "max") and a.op == b.op == "const":
        return a if (a.value < b.value) == (found.op == "min") else b
    solved = _solved(a, b)
    if solved is None or solved[0] not in ranges:
        return None
    (low, high), bound = ranges[solved[0]], (solved[1], 0)
    possible = {-1 if solved[2] else 1: low < bound, 0: low <= bound <= high, 1 if solved[2] else -1: bound < high}
    signs = {sign for sign, can in possible.items() if can}  # that a - b can have
    if found.op in CONDITIONS:
        holding = {"lt": {-1}, "le": {-1, 0}, "eq": {0}, "ne": {-1, 1}}[found.op]
        return TRUE if signs <= holding else FALSE if not signs & holding else None
    if found.op == "sign":
        return const(*signs) if len(signs) == 1 else None
    if {-1, 1} <= signs:
        return None
    return (-a if -1 in signs else a) if found.op == "abs" else a if (-1 in signs) == (found.op == "min") else b


class _VariableFirst(ast.NodeTransformer):
    """Nodes know only `0 < X`, and people write `X > 0`."""

    def visit_Compare(self, tree: ast.Compare) -> ast.AST:
        self.generic_visit(tree)
        left, right = (
            any(isinstance(each, ast.Name) and not each.id[0].islower() for each in ast.walk(side))
            for side in (tree.left, tree.comparators[0])
        )
        flipped = _FLIPPED.get(type(tree.ops[0]))
        return ast.Compare(tree.comparators[0], [flipped()], [tree.left]) if flipped and right and not left else tree
