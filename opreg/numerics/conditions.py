"""Conditions that a kernel decides without error: those of an input against another, or against a threshold."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import count

from opreg.formula.derivative import derivative
from opreg.formula.functions import FUNCTIONS
from opreg.formula.lines import line_of
from opreg.formula.nodes import (
    COMPARISONS,
    CONDITIONS,
    FALSE,
    TRUE,
    ZERO,
    Node,
    node,
    replaced,
    rewrite,
    substitute,
    walk,
)
from opreg.formula.simplify import rounded, simpler, simplify
from opreg.numerics.precision import Precision
from opreg.numerics.uniform import exactly

_MAX_NODES = 40  # of a comparison that is solved


class Conditions:
    """`arguments` has their values. What is done here holds for others too, if they meet `assumptions`."""

    def __init__(self, arguments: Mapping[Node, float]) -> None:
        self.arguments, self.assumptions = arguments, list[Node]()
        self._uniform: dict[Node, bool] = {}

    def is_uniform(self, root: Node) -> bool:
        for found in walk([root], self._uniform.__contains__):
            if found not in self._uniform:
                is_derived = bool(found.args) and found.op[:4] != "row_" and all(map(self._uniform.get, found.args))
                self._uniform[found] = is_derived or found in self.arguments or found.op in ("const", "truth")
        return self._uniform[root]

    def holds(self, condition: Node) -> bool:
        """Of arguments. A decimal and a float64 are in the same order, so leaves compare as they are."""
        if all(not arg.args for arg in condition.args):
            return self.holds_as_computed(condition)
        verdict = exactly(condition)  # At a 0 / 0 without a limit there is none, and the steps decide.
        return self.holds_as_computed((verdict > 0) | (node("ne", verdict, verdict) & condition))

    def holds_as_computed(self, test: Node) -> bool:
        leaves = {leaf: node("const", value=float(self.arguments[leaf])) for leaf in walk([test]) if leaf.op == "var"}
        verdict = rounded(substitute([test], leaves))[0] is TRUE
        self.assumptions += [test if verdict else ~test] * bool(leaves)
        return verdict

    def settled(self, roots: Sequence[Node]) -> list[Node]:
        """Without the branches that arguments alone decide."""

        def is_test(found: Node) -> bool:
            return found.op in CONDITIONS and bool(found.args) and self.is_uniform(found)

        tests = [found for found in walk(roots, is_test) if is_test(found)]
        return simplify(replaced(roots, {test: TRUE if self.holds(test) else FALSE for test in tests}))

    def solved(self, roots: Sequence[Node]) -> list[Node]:
        """Comparisons that are linear in one input, as that input against a threshold."""
        return rewrite(roots, lambda found: self._solved(found.op, *found.args) if found.op in COMPARISONS else None)

    def _solved(self, op: str, a: Node, b: Node) -> Node:
        test = node(op, a, b)
        visits = count()
        nodes = walk([a, b], lambda _: next(visits) > _MAX_NODES)
        tensors = [found for found in nodes if found.op == "var" and found not in self.arguments]
        if len(tensors) != 1 or len(nodes) > _MAX_NODES or all(self.is_uniform(x) or _is_size(x) for x in (a, b)):
            return test
        for side, (inner, other) in enumerate(((a, b), (b, a)) if a is not b else ()):
            if inner.op == "select" and all(found.op != "select" for found in walk([other])):
                choice, *arms = inner.args
                first, second = (self._solved(op, *(arm, other)[:: 1 - 2 * side]) for arm in arms)
                if all(map(self._is_direct, (choice, first, second))):
                    return self.settled([(choice & first) | (~choice & second)])[0]
            if inner.op in ("max", "min") and op in ("lt", "le") and self.is_uniform(other):
                parts = [(each, other)[:: 1 - 2 * side] for each in inner.args]
                tests = self.settled([self._solved(op, *part) for part in parts])
                return simpler(node("and" if (inner.op == "max") != side else "or", *tests))
            if other is ZERO and (same_sign := self._with_sign_of(inner)):
                return self._solved(op, *(same_sign, ZERO)[:: 1 - 2 * side])
        (x,) = tensors
        is_linear = all(self.is_uniform(found) or found is x or self._is_linear_step(found) for found in nodes)
        return self._against_a_threshold(test, x) if is_linear else test

    def _against_a_threshold(self, test: Node, x: Node) -> Node:
        """Both of its sides are linear in `x`."""
        op, (a, b) = test.op, test.args
        slope, start = line = line_of(a - b, x)
        if not self.holds(abs(slope) + abs(start) < float("inf")):
            return test
        if not self.holds(abs(slope) > 0):  # Parallel lines, or a test for NaN
            (own_slope,) = simplify([derivative(a, x)])
            if not self.holds((abs(own_slope) > 0) & (abs(own_slope) < math.inf)):
                return test
            holds = op in ("le", "eq") if a is b else self.holds(node(op, start, ZERO))
            is_nan, is_number = node("ne", x, x), node("eq", x, x)
            return (TRUE if holds else is_nan) if op == "ne" else is_number if holds else FALSE
        return node(op, x, line.root) if self.holds(slope > 0) else node(op, line.root, x)

    def _is_direct(self, test: Node) -> bool:
        """Whether it compares only inputs and thresholds."""
        nodes = walk([test], lambda found: found.op not in CONDITIONS)
        return all(found.op in CONDITIONS or self.is_uniform(found) or _is_size(found) for found in nodes)

    def _with_sign_of(self, found: Node) -> Node | None:
        """Its operand, if it is a positive multiple of that, or a function that rises through 0 everywhere."""
        if record := FUNCTIONS.get(found.op):
            rises = record.shape == "rises" and record.domain == (-math.inf, math.inf)
            return found.args[0] if rises and not record.numpy(0.0) else None
        for factor, rest in (found.args, found.args[::-1]) if found.op == "mul" else ():
            if rest.op in FUNCTIONS and self.is_uniform(factor) and self.holds((factor > 0) & (factor < math.inf)):
                return rest
        return None

    def _is_linear_step(self, found: Node) -> bool:
        fixed = list(map(self.is_uniform, found.args))
        return (
            found.op in ("add", "sub", "neg") or (found.op == "mul" and any(fixed)) or (found.op == "div" and fixed[1])
        )

    def with_thresholds(self, roots: Sequence[Node], precision: Precision) -> list[Node]:
        """Each threshold as the number of the type that gives every input the true verdict."""

        def rule(found: Node) -> Node | None:
            fixed = list(map(self.is_uniform, found.args)) if found.op in COMPARISONS else []
            if fixed.count(True) != 1:
                return None
            threshold, x = found.args[:: 1 if fixed[0] else -1]
            if threshold.op == "const" and threshold.value in (0, float("inf"), float("-inf")):
                return None
            if found.op in ("lt", "le"):
                edge = exactly(threshold, precision, 1 if (found.op == "le") == fixed[0] else -1)
                return node(found.op, *(edge, x)[:: 1 if fixed[0] else -1])
            down, up = (exactly(threshold, precision, way) for way in (-1, 1))
            is_equal = node("eq", x, up) if up is down else (up <= x) & (x <= down)
            return is_equal if found.op == "eq" else node("ne", x, up) if up is down else ~is_equal

        return rewrite(roots, rule)


def _is_size(found: Node) -> bool:
    return found.op == "var" or (found.op in ("abs", "neg") and _is_size(found.args[0]))
