"""Formula text to nodes. Python's `ast` reads the text; nothing is ever executed."""

from __future__ import annotations

import ast
import math
import warnings
from collections.abc import Iterable
from functools import reduce

from opreg.errors import SchemaError, suggest
from opreg.formula.nodes import CONDITIONS, FUNCTIONS, ROW_REDUCTIONS, Node, const, node, select, var

MAX_CHARACTERS = 20_000
MAX_DEPTH = 150
MAX_TERMS = 2_000

CONSTANTS = {"pi": math.pi, "inf": math.inf}
_ARITY = dict.fromkeys((*FUNCTIONS, "abs", "signbit", "stored"), 1) | {"min": 2, "max": 2, "fma": 3}
_ROW_ARITY = dict.fromkeys(ROW_REDUCTIONS, 1) | {"column": 0}
_ARITHMETIC: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_COMPARISONS: dict[type, tuple[str, bool]] = {
    ast.Lt: ("lt", False),
    ast.LtE: ("le", False),
    ast.Gt: ("lt", True),
    ast.GtE: ("le", True),
    ast.Eq: ("eq", False),
    ast.NotEq: ("ne", False),
}
_ADVICE: dict[type, str] = {
    ast.Attribute: "attribute access is not part of the formula language; call a function by its bare name, as exp(X)",
    ast.Subscript: "indexing is not part of the formula language; a formula describes one element",
}


class FormulaError(SchemaError):
    """`line` counts from 1 within the formula's text."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def parse(text: str, names: Iterable[str], *, rows: bool = False) -> Node:
    """The number that the last line gives. Earlier lines, `name = expression`, name intermediates."""
    return parse_outputs(text, names, ["the result"], rows=rows)[0]


def parse_condition(text: str, names: Iterable[str]) -> Node:
    reader = _Reader(names, rows=False)
    statements = _statements(text)
    if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
        raise FormulaError("expected a single condition, such as alpha > 0")
    return reader.condition(statements[0].value, 0)


def parse_outputs(text: str, names: Iterable[str], outputs: list[str], *, rows: bool = False) -> list[Node]:
    """One number for each output: what is assigned to its name or, for a lone output, the last line."""
    reader = _Reader(names, rows)
    statements = _statements(text)
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if name in reader.given or name in reader.named:
                    raise FormulaError(f"{name!r} already has a meaning; choose another name", statement.lineno)
                reader.named[name] = reader.number(value, 0) if name in outputs else reader.read(value, 0)
            case ast.Expr(value=value) if statement is statements[-1] and len(outputs) == 1:
                return [reader.number(value, 0)]
            case _:
                raise FormulaError(
                    "each line must be `name = expression`, except that the last may be the result", statement.lineno
                )
    for name in outputs:
        if name not in reader.named:
            raise FormulaError(f"the formula does not give {name}", statements[-1].lineno)
    return [reader.named[name] for name in outputs]


def _statements(text: str) -> list[ast.stmt]:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"the formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    import textwrap

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(textwrap.dedent(text))
    except SyntaxError as error:
        raise FormulaError(f"cannot read the formula: {error.msg}", error.lineno or 1) from None
    except ValueError as error:
        raise FormulaError(f"cannot read the formula: {error}") from None
    except (RecursionError, MemoryError):
        raise FormulaError(f"the formula is nested too deeply; the limit is {MAX_DEPTH} levels") from None
    if not tree.body:
        raise FormulaError("the formula is empty")
    return tree.body


class _Reader:
    def __init__(self, names: Iterable[str], rows: bool) -> None:
        self.given = set(names)
        self.named: dict[str, Node] = {}
        self.arity = _ARITY | _ROW_ARITY if rows else _ARITY
        self.terms = 0

    def number(self, tree: ast.expr, depth: int) -> Node:
        found = self.read(tree, depth)
        return select(found, 1, 0) if found.op in CONDITIONS else found

    def condition(self, tree: ast.expr, depth: int) -> Node:
        found = self.read(tree, depth)
        return found if found.op in CONDITIONS else node("ne", found, 0)

    def read(self, tree: ast.expr, depth: int) -> Node:
        depth += 1
        self.terms += 1
        if depth > MAX_DEPTH:
            raise FormulaError(f"the formula is nested too deeply; the limit is {MAX_DEPTH} levels", tree.lineno)
        if self.terms > MAX_TERMS:
            raise FormulaError(f"the formula is too long; the limit is {MAX_TERMS:,} terms", tree.lineno)
        match tree:
            case ast.Constant(value=int() | float() as value):
                if abs(value) > 1.7976931348623157e308:
                    raise FormulaError("a number is beyond the range of float64; for infinity write inf", tree.lineno)
                return const(value)
            case ast.Name(id=name):
                return self._name(name, tree.lineno)
            case ast.UnaryOp(op=ast.USub()):
                operand = self.number(tree.operand, depth)
                return const(-operand.value) if operand.op == "const" else -operand
            case ast.UnaryOp(op=ast.UAdd()):
                return self.number(tree.operand, depth)
            case ast.UnaryOp(op=ast.Not()):
                return ~self.condition(tree.operand, depth)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return node(_ARITHMETIC[type(op)], self.number(tree.left, depth), self.number(tree.right, depth))
            case ast.BinOp(op=ast.BitXor()):
                raise FormulaError("^ is not part of the formula language. Did you mean **?", tree.lineno)
            case ast.BoolOp():
                return self._join(tree, depth)
            case ast.Compare() if all(type(op) in _COMPARISONS for op in tree.ops):
                return self._compare(tree, depth)
            case ast.IfExp():
                test = self.condition(tree.test, depth)
                return select(test, self.number(tree.body, depth), self.number(tree.orelse, depth))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, tree, depth)
        culprit = tree.func if isinstance(tree, ast.Call) else tree
        kind = type(getattr(culprit, "op", culprit)).__name__
        general = (
            f"this Python ({kind}) is not part of the formula language; "
            "use numbers, names, + - * / **, comparisons, and, or, not, `a if c else b` and its functions"
        )
        raise FormulaError(_ADVICE.get(type(culprit), general), tree.lineno)

    def _name(self, name: str, line: int) -> Node:
        if name in self.named:
            return self.named[name]
        if name in self.given:
            return var(name)
        if name in CONSTANTS:
            return const(CONSTANTS[name])
        known = sorted(self.given | set(self.named))
        advice = suggest(name, [*known, *CONSTANTS]) or f" Known names: {', '.join(known)}."
        raise FormulaError(f"unknown name {name!r}.{advice}", line)

    def _join(self, tree: ast.BoolOp, depth: int) -> Node:
        parts = [self.read(value, depth) for value in tree.values]
        if not any(part.op in CONDITIONS for part in parts) and any(part.op != "var" for part in parts):
            # Python would give one of the numbers, and we would give 0 or 1.
            raise FormulaError("`and` and `or` join conditions; to choose a number write `a if c else b`", tree.lineno)
        conditions = [part if part.op in CONDITIONS else node("ne", part, 0) for part in parts]
        return reduce(Node.__and__ if isinstance(tree.op, ast.And) else Node.__or__, conditions)

    def _compare(self, tree: ast.Compare, depth: int) -> Node:
        sides = [self.number(side, depth) for side in (tree.left, *tree.comparators)]
        links = []
        for op, left, right in zip(tree.ops, sides, sides[1:]):
            name, swap = _COMPARISONS[type(op)]
            links.append(node(name, right, left) if swap else node(name, left, right))
        return reduce(Node.__and__, links)

    def _call(self, name: str, tree: ast.Call, depth: int) -> Node:
        if name not in self.arity:
            advice = suggest(name, self.arity) or f" Known functions: {', '.join(sorted(self.arity))}."
            raise FormulaError(f"unknown function {name!r}.{advice}", tree.lineno)
        args = [self.number(arg, depth) for arg in tree.args]
        if name in ("min", "max") and len(args) > 2 and not tree.keywords:
            return reduce(lambda left, right: node(name, left, right), args)
        if tree.keywords or len(args) != self.arity[name]:
            raise FormulaError(f"{name} takes {self.arity[name]} positional argument(s)", tree.lineno)
        return node(name, *args)
