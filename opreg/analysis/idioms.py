"""A formula's text as a paper would print it: with its flags decided, and without what only floating point needs.

The result is in the formula language too, so tests can compute with what a page shows.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opreg.formula.evaluate import evaluate
from opreg.formula.parser import parse_condition, unindented

Lines = dict[str, ast.expr]  # by the names that they give

# In a rule, a name of one letter stands for any expression.
IDENTITIES = (
    ("a + 0", "a"),
    ("1 * a", "a"),
    ("a * 1", "a"),
    ("a + -b", "a - b"),
    ("a + -b * c", "a - b * c"),
    ("-(a - b)", "b - a"),
    ("a * a", "a**2"),
    ("a**2 * a", "a**3"),
    ("a * b * b", "a * b**2"),
    ("stored(a)", "a"),
    ("as_written(a)", "a"),
    ("where(a, b, c)", "b if a else c"),
    ("expm1(a)", "exp(a) - 1"),
    ("log1p(a)", "log(1 + a)"),
    ("sech2(a)", "1 / cosh(a)**2"),
    ("hypot(a, b)", "sqrt(a**2 + b**2)"),
    ("rsqrt(a)", "1 / sqrt(a)"),
    ("square(a)", "a**2"),
    ("pow(a, b)", "a**b"),
    ("0.5 * (1 + erf(a / sqrt(2)))", "ndtr(a)"),
    ("(1 + erf(a / sqrt(2))) / 2", "ndtr(a)"),
    ("0.5 * b * (1 + erf(a / sqrt(2)))", "b * ndtr(a)"),
    ("b * 0.5 * (1 + erf(a / sqrt(2)))", "b * ndtr(a)"),
    ("b * (1 + erf(a / sqrt(2))) / 2", "b * ndtr(a)"),
    ("b / 2 * (1 + erf(a / sqrt(2)))", "b * ndtr(a)"),
    ("a < b and b < c", "a < b < c"),
    ("b > a and b < c", "a < b < c"),
    ("abs(1 / a) == inf", "a == 0"),
    ("0 if a <= 0 else a", "max(a, 0)"),
    ("a if b < c else d if b <= c else e", "a if b < c else d if b == c else e"),
    ("b if 1 and a else c", "b if a else c"),
    ("b if a and 1 else c", "b if a else c"),
    ("b if 0 and a else c", "c"),
    ("b if a and 0 else c", "c"),
)
# These hold only where every part is a finite number. Built-in formulas use them against NaN, 0 * inf and rounding,
# but a user's may mean something by them, as in `0 if X == 0 else X * log(X)`.
GUARDS = (
    ("a if a != a else b", "b"),
    ("0 if a == 0 else a * b", "a * b"),
    ("0 if a == 0 else -a * b", "-a * b"),
    ("0 if a == 0 else -a", "-a"),
    ("0 if a == 1 else (1 - a) * b", "(1 - a) * b"),
    ("b if a == 0 else b + a * c", "b + a * c"),
    ("exp(b * log(a))", "a**b"),
)


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


_TREES = {rule: (_expression(rule[0]), _expression(rule[1])) for rule in (*IDENTITIES, *GUARDS)}


def plain_lines(text: str, results: Sequence[str], flags: Mapping[str, bool], drops_guards: bool = False) -> Lines:
    """The lines that `results` need. A bare last line gives the first of those."""
    rules = _Rules([_TREES[rule] for rule in (*IDENTITIES, *(GUARDS if drops_guards else ()))])
    numbers: Lines = {name: ast.Constant(int(value)) for name, value in flags.items()}
    lines: Lines = {}
    for line in ast.parse(unindented(text).strip()).body:
        assert isinstance(line, ast.Assign | ast.Expr)
        name = ast.unparse(line.targets[0]) if isinstance(line, ast.Assign) else results[0]
        lines.setdefault(name, rules.visit(filled(line.value, numbers)))
    for name in results:  # Deciding a flag may leave `Y = fast`.
        if isinstance(alias := lines[name], ast.Name) and alias.id in lines.keys() - results:
            lines[name] = lines[alias.id]
    needed = set(results)
    for name in reversed(lines):
        needed |= names_in(lines[name]) if name in needed else set()
    return {name: value for name, value in lines.items() if name in needed}


def lines_text(lines: Lines) -> str:
    return "\n".join(f"{name} = {ast.unparse(value)}" for name, value in lines.items())


def names_in(tree: ast.AST) -> set[str]:
    """Those of functions too."""
    return {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}


def filled(tree: ast.expr, values: Mapping[str, ast.expr]) -> ast.expr:
    """With these in place of their names. A function keeps its name, which a value may share."""
    if isinstance(tree, ast.Name):
        return values.get(tree.id, tree)
    result: Any = copy.copy(tree)
    for field, part in ast.iter_fields(tree):
        if isinstance(part, list):
            setattr(result, field, [filled(each, values) for each in part])
        elif isinstance(part, ast.AST) and field != "func":
            setattr(result, field, filled(part, values))  # type: ignore[arg-type]
    return result


class _Rules(ast.NodeTransformer):
    def __init__(self, rules: Iterable[tuple[ast.expr, ast.expr]]) -> None:
        self._rules = list(rules)

    def visit(self, node: ast.AST) -> Any:
        tree = self.generic_visit(node)
        if isinstance(tree, ast.IfExp) and not names_in(tree.test):
            (holds,) = evaluate([parse_condition(ast.unparse(tree.test), [])], {})
            return tree.body if holds else tree.orelse
        for pattern, replacement in self._rules:
            bound: Lines = {}
            if _matches(pattern, tree, bound):
                return self.visit(filled(replacement, bound))
        return tree


def _matches(pattern: Any, tree: Any, bound: Lines) -> bool:
    if isinstance(pattern, ast.Name) and len(pattern.id) == 1:
        return bound.setdefault(pattern.id, tree) is tree or ast.dump(bound[pattern.id]) == ast.dump(tree)
    if isinstance(pattern, list):
        return len(pattern) == len(tree) and all(_matches(*pair, bound) for pair in zip(pattern, tree))
    if not isinstance(pattern, ast.AST):
        return pattern == tree
    return type(pattern) is type(tree) and all(
        _matches(part, getattr(tree, field, None), bound) for field, part in ast.iter_fields(pattern)
    )
