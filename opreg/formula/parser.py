"""Formula text to nodes. Python's `ast` reads the text; nothing is ever executed."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Protocol

from opreg.base.forking import new_lock
from opreg.errors import OpregError, SchemaError, suggest
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import CONDITIONS, ROW_REDUCTIONS, Node, const, node, select, var, walk
from opreg.formula.shorthands import ALONG_LAST_AXIS, SPELLINGS, Spelling, as_number, power

MAX_CHARACTERS = 20_000
MAX_DEPTH = 150
MAX_TERMS = 2_000
MAX_CALLS = 200  # Each is inlined, and compiling time grows faster than a kernel does.

CONSTANTS = {"pi": math.pi, "inf": math.inf, "e": math.e}
_ARITY = dict.fromkeys((*FUNCTIONS, "abs", "signbit", "stored", "stop_gradient", "as_written"), 1)
_ARITY |= {"min": 2, "max": 2, "hypot": 2, "fma": 3}
_FUNCTIONS: dict[str, Spelling] = {name: (count, partial(node, name)) for name, count in _ARITY.items()} | SPELLINGS
_FUNCTIONS["where"] = 3, select
_ROW_NODES: dict[str, Spelling] = {name: (1, partial(node, name)) for name in ROW_REDUCTIONS}
_ROW_NODES["column"] = 0, partial(node, "column")
_ARITHMETIC: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_COMPARISONS: dict[type, tuple[str, bool]] = {
    ast.Lt: ("lt", False),
    ast.LtE: ("le", False),
    ast.Gt: ("lt", True),
    ast.GtE: ("le", True),
    ast.Eq: ("eq", False),
    ast.NotEq: ("ne", False),
}
_ADVICE: dict[type, str] = {
    ast.Subscript: "indexing is not part of the formula language; a formula describes one element",
    ast.BitXor: "^ is not part of the formula language. Did you mean **?",
    ast.BitAnd: "& is not part of the formula language. Did you mean `and`?",
    ast.BitOr: "| is not part of the formula language. Did you mean `or`?",
    ast.Invert: "~ is not part of the formula language. Did you mean `not`?",
    ast.Mod: "% is not part of the formula language; write a - b * floor(a / b)",
    ast.FloorDiv: "// is not part of the formula language; write floor(a / b)",
}
# How to write what other libraries have a name for.
_INSTEAD = {
    "power": "a ** b",
    "silu": "Swish(X)",
    "var": "mean((X - mean(X))**2)",
    "std": "sqrt(mean((X - mean(X))**2))",
    "amin": "-amax(-X)",
}
_silencing = new_lock(delays_fork=True)  # The filters of warnings belong to the whole process.
_CONTINUING = "to continue an expression on the next line, put parentheses around it"


class FormulaError(SchemaError):
    """`line` counts from 1 within the formula's text."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class Operators(Protocol):
    """Those that a formula may call."""

    @property
    def names(self) -> Callable[[], list[str]]: ...

    def inline(self, name: str, operands: Sequence[Node], keywords: Mapping[str, Node]) -> Node | None: ...


def parse(text: str, names: Iterable[str], *, rows: bool = False) -> Node:
    """The number that the last line gives. Earlier lines, `name = expression`, name intermediates."""
    return parse_outputs(text, names, ["the result"], rows=rows)[0]


def parse_condition(text: str, names: Iterable[str]) -> Node:
    reader = _Reader(names)
    statements = _statements(text)
    if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
        raise FormulaError("expected a single condition, such as alpha > 0")
    return reader.condition(statements[0].value, 0)


def parse_outputs(
    text: str, names: Iterable[str], outputs: list[str], *, rows: bool = False, operators: Operators | None = None
) -> list[Node]:
    """One number for each output: what is assigned to its name or, for a lone output, the last line.

    With `operators` it may call those, and reduce along the last axis. `rows` admits the bare row nodes too.
    """
    reader = _Reader(names, rows, operators)
    statements = _statements(text)
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if name in reader.given or name in reader.named:
                    raise FormulaError(f"{name!r} already has a meaning; choose another name", statement.lineno)
                reader.named[name] = reader.number(value, 0) if name in outputs else reader.read(value, 0)
            case ast.Expr(value=value) if statement is statements[-1] and len(outputs) == 1:
                if outputs[0] in reader.named and ast.unparse(value) != outputs[0]:
                    raise FormulaError(f"{outputs[0]} is given already; {_CONTINUING}", statement.lineno)
                return [_result(reader, statement, text)]
            case _:
                raise FormulaError(
                    "each line must be `name = expression`, except that the last may be the result", statement.lineno
                )
    for name in outputs:
        if name not in reader.named:
            raise FormulaError(f"the formula does not give {name}", statements[-1].lineno)
    return [reader.named[name] for name in outputs]


def _result(reader: _Reader, statement: ast.Expr, text: str) -> Node:
    result = reader.number(statement.value, 0)
    unread = [name for name in reader.named if name not in reader.read_names]
    if unread and re.split(r"\r\n?|\n", text)[statement.lineno - 1].lstrip().startswith(("+", "-")):
        raise FormulaError(
            f"this line would be the whole result, without {unread[-1]}; {_CONTINUING}", statement.lineno
        )
    return result


def unindented(text: str) -> str:
    """The first line of a triple-quoted string may start at the quotes, and the others further in."""
    import textwrap

    first, newline, rest = text.partition("\n")
    return textwrap.dedent(text) if first[:1].isspace() else first + newline + textwrap.dedent(rest)


def _statements(text: str) -> list[ast.stmt]:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"the formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    try:
        with _silencing, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(unindented(text))
    except SyntaxError as error:
        problem = f"an unexpected indent; {_CONTINUING}" if isinstance(error, IndentationError) else error.msg
        if "too many nested" in problem:
            problem = f"it is nested too deeply; the limit is {MAX_DEPTH} levels"
        raise FormulaError(f"cannot read the formula: {problem}", error.lineno or 1) from None
    except ValueError as error:
        raise FormulaError(f"cannot read the formula: {error}") from None
    except (RecursionError, MemoryError):
        raise FormulaError(f"the formula is nested too deeply; the limit is {MAX_DEPTH} levels") from None
    if not tree.body:
        raise FormulaError("the formula is empty")
    return tree.body


class _Reader:
    def __init__(self, names: Iterable[str], rows: bool = False, operators: Operators | None = None) -> None:
        self.given, self.operators = set(names), operators
        self.named: dict[str, Node] = {}
        self.functions = _FUNCTIONS | (_ROW_NODES if rows else {}) | (ALONG_LAST_AXIS if operators else {})
        self.read_names: set[str] = set()
        self.calls: set[Node] = set()
        self.terms = 0

    def number(self, tree: ast.expr, depth: int) -> Node:
        return as_number(self.read(tree, depth))

    def condition(self, tree: ast.expr, depth: int) -> Node:
        found = self.read(tree, depth, is_test=True)
        return found if found.op in CONDITIONS else node("ne", found, 0)

    def read(self, tree: ast.expr, depth: int, is_test: bool = False) -> Node:
        depth += 1
        self._add_terms(1, tree.lineno)
        if depth > MAX_DEPTH:
            raise FormulaError(f"the formula is nested too deeply; the limit is {MAX_DEPTH} levels", tree.lineno)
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
            case ast.BinOp(op=ast.Pow()):
                return self._counted(power(self.number(tree.left, depth), self.number(tree.right, depth)), tree.lineno)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return node(_ARITHMETIC[type(op)], self.number(tree.left, depth), self.number(tree.right, depth))
            case ast.BoolOp():
                return self._join(tree, depth, is_test)
            case ast.Compare() if all(type(op) in _COMPARISONS for op in tree.ops):
                return self._compare(tree, depth)
            case ast.IfExp():
                test = self.condition(tree.test, depth)
                return select(test, self.number(tree.body, depth), self.number(tree.orelse, depth))
            case ast.Call(func=ast.Name(id="where"), args=[test, then, otherwise], keywords=[]):
                return select(self.condition(test, depth), self.number(then, depth), self.number(otherwise, depth))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, tree, depth)
        raise FormulaError(self._refusal(tree.func if isinstance(tree, ast.Call) else tree), tree.lineno)

    def _add_terms(self, count: int, line: int) -> None:
        self.terms += count
        if self.terms > MAX_TERMS:
            raise FormulaError(f"the formula is too long; the limit is {MAX_TERMS:,} terms", line)

    def _counted(self, found: Node, line: int) -> Node:
        if found.op in (*FUNCTIONS, *ROW_REDUCTIONS, "pow", "hypot"):
            self.calls.add(found)
            if len(self.calls) > MAX_CALLS:
                raise FormulaError(f"the formula has too many functions and powers; the limit is {MAX_CALLS}", line)
        return found

    def _refusal(self, culprit: ast.expr) -> str:
        if isinstance(culprit, ast.Attribute):
            name = culprit.attr
            is_known = name in self.functions or name in CONSTANTS
            advice = f" Did you mean {name!r}, by itself?" if is_known else self._offer(name)
            return f"attribute access (.{name[:60]}) is not part of the formula language.{advice}"
        kind = type(getattr(culprit, "op", culprit))
        return _ADVICE.get(kind) or (
            f"this Python ({kind.__name__}) is not part of the formula language; "
            "use numbers, names, + - * / **, comparisons, and, or, not, `a if c else b` and its functions"
        )

    def _offer(self, function: str) -> str:
        if function.lower() in _INSTEAD:
            return f" Write {_INSTEAD[function.lower()]}."
        known = [*(self.operators.names() if self.operators else ()), *self.functions]
        return suggest(function, known) or f" Known functions: {', '.join(sorted(self.functions))}."

    def _name(self, name: str, line: int) -> Node:
        if name in self.named:
            self.read_names.add(name)
            return self.named[name]
        if name in self.given:
            return var(name)
        if name in CONSTANTS:
            return const(CONSTANTS[name])
        if name in self.functions:
            raise FormulaError(f"{name} is a function; call it, as in {name}(X)", line)
        known = sorted(self.given | set(self.named))
        advice = suggest(name, [*known, *CONSTANTS]) or f" Known names: {', '.join(known[:30]) or 'none'}."
        raise FormulaError(f"unknown name {name[:60]!r}.{advice}", line)

    def _join(self, tree: ast.BoolOp, depth: int, is_test: bool) -> Node:
        parts = [self.read(value, depth, is_test) for value in tree.values]
        results = parts[-1:] if isinstance(tree.op, ast.And) else parts
        if not is_test and any(part.op not in CONDITIONS for part in results):
            # Python would give one of the numbers, and we would give 0 or 1.
            raise FormulaError(
                "`and` and `or` join conditions, such as flag != 0; to choose a number write `a if c else b`",
                tree.lineno,
            )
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
        args = [self.number(arg, depth) for arg in tree.args]
        if name in ("min", "max") and len(args) > 2 and not tree.keywords:
            return reduce(lambda left, right: node(name, left, right), args)
        if name in self.functions:
            count, make = self.functions[name]
            if tree.keywords or len(args) != count:
                advice = "; it runs along the last axis" if name in ALONG_LAST_AXIS else ""
                advice = "; along the last axis, write amax(X)" if name == "max" and len(args) == 1 else advice
                raise FormulaError(f"{name} takes {count} positional argument(s){advice}", tree.lineno)
            result = make(*args)
        else:
            keywords = {each.arg or "**": self.number(each.value, depth) for each in tree.keywords}
            if len(keywords) < len(tree.keywords):
                raise FormulaError(f"the call of {name[:60]} gives an argument twice", tree.lineno)
            result, args = self._inline(name, args, keywords, tree.lineno), [*args, *keywords.values()]
        added = [found for found in walk([result], args.__contains__) if found not in args]
        self._add_terms(max(len(added) - 1, 0), tree.lineno)
        for found in added:
            self._counted(found, tree.lineno)
        return result

    def _inline(self, name: str, args: list[Node], keywords: dict[str, Node], line: int) -> Node:
        try:
            result = self.operators.inline(name, args, keywords) if self.operators else None
        except OpregError as error:
            raise FormulaError(f"cannot call {name}: {error}", line) from None
        if result is None:
            raise FormulaError(f"unknown function {name[:60]!r}.{self._offer(name)}", line)
        return result
