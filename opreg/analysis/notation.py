"""A formula's text as LaTeX, or as MathML, which browsers typeset with no script or font to fetch.

SymPy's printers get unevaluated expressions, made from the text and not from nodes, so that named intermediates and
calls stay as their author wrote them. The text has passed the formula parser.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping
from functools import partial, reduce
from html import escape
from itertools import count
from typing import Any, NamedTuple, TypeGuard

import sympy
from sympy import Add, Basic, Eq, Function, Ge, Gt, Le, Lt, Mul, Ne, Symbol
from sympy.core.alphabets import greeks
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, accepted_latex_functions, latex_escape
from sympy.printing.mathml import MathMLPresentationPrinter
from sympy.printing.precedence import PRECEDENCE, precedence

from opreg.analysis.line_breaks import pieces
from opreg.formula.functions import FUNCTIONS
from opreg.formula.parser import unindented

_MINUS = sympy.S.NegativeOne
_DEEPEST = 40  # The printers recurse, so deeper parts get names.
_NAMES = {each: record.printed or name for name, record in FUNCTIONS.items() for each in (name, *record.aliases)}
_SIGNS = {"abs": sympy.Abs, "floor": sympy.floor, "ceil": sympy.ceiling, "sqrt": sympy.sqrt, "cbrt": sympy.cbrt}
_RELATIONS = {ast.Lt: Lt, ast.LtE: Le, ast.Gt: Gt, ast.GtE: Ge, ast.Eq: Eq, ast.NotEq: Ne}
_LETTER = re.compile(rf"([A-Za-z]|{'|'.join(greeks)})(|_?[0-9]+|_[A-Za-z])")  # with its subscript
_OR, _AND, _SUM, _PRODUCT, _POWER, _ATOM = (PRECEDENCE[kind] for kind in ("Or", "And", "Add", "Mul", "Pow", "Func"))

# What SymPy would rearrange or refuse: its precedence, its LaTeX and its MathML.
_PIECES = {
    "(brackets)": (_ATOM, r"\left({}\right)", "<mrow><mo>(</mo>{}<mo>)</mo></mrow>"),
    "(fraction)": (_POWER, r"\frac{{{}}}{{{}}}", "<mfrac>{}{}</mfrac>"),
    "(cases)": (0, r"\begin{{cases}} {} \end{{cases}}", "<mrow><mo>{{</mo><mtable>{}</mtable></mrow>"),
    "(if)": (0, r"{} & \text{{if }} {} \\ {}", "<mtr><mtd>{}</mtd><mtd><mtext>if&nbsp;</mtext>{}</mtd></mtr>{}"),
    "(otherwise)": (0, r"{} & \text{{otherwise}}", "<mtr><mtd>{}</mtd><mtd><mtext>otherwise</mtext></mtd></mtr>"),
    "(Or)": (_OR, r"{} \text{{ or }} {}", "<mrow>{}<mtext>&nbsp;or&nbsp;</mtext>{}</mrow>"),
    "(And)": (_AND, r"{} \text{{ and }} {}", "<mrow>{}<mtext>&nbsp;and&nbsp;</mtext>{}</mrow>"),
    "(not)": (_AND, r"\text{{not }} {}", "<mrow><mtext>not&nbsp;</mtext>{}</mrow>"),
    "ndtr": (_ATOM, r"\Phi\left({}\right)", "<mrow><mi>&Phi;</mi><mrow><mo>(</mo>{}<mo>)</mo></mrow></mrow>"),
    "(at)": (_ATOM, "{{{}}}_{{{}}}", "<msub>{}{}</msub>"),
    "(sum)": (_PRODUCT, r"\sum_{{{}}} {}", "<mrow><munder><mo>&sum;</mo>{}</munder>{}</mrow>"),
    **{
        f"({word})": (
            _PRODUCT,
            rf"\{word}_{{{{{{}}}}}} \left({{}}\right)",
            f"<mrow><munder><mi>{word}</mi>{{}}</munder><mrow><mo>(</mo>{{}}<mo>)</mo></mrow></mrow>",
        )
        for word in ("max", "min")
    },
}
_REDUCTIONS = {"sum": "(sum)", "mean": "(sum)", "amax": "(max)", "row_max": "(max)", "row_min": "(min)"}


class Rows(NamedTuple):
    """For subscripts, and for sums as signs: the names that vary along a row, and the name of its length."""

    varying: Collection[str]
    length: str


def mathml(text: str, result: str, labels: Mapping[str, str] | None = None, rows: Rows | None = None) -> str:
    """An equation for each line, in pieces that can wrap. `result`, such as Y or f(x), names a bare last line.

    `labels` gives lines other names than those that they assign to, such as dY/dX.
    """
    show, html = _MathML({"order": "none"}).doprint, ""
    lines = _Lines(text, result, labels or {}, rows)
    pending = lines.equations[::-1]
    while pending:
        name, value = pending.pop()
        lines.equations, parts = [], [f"{show(name)}<mo>=</mo><mrow></mrow>"]
        for number, (first, *rest) in enumerate(pieces(value, lines.named)):
            parts.append(show(Add(Symbol(""), first, evaluate=False) if number else first))
            parts += [f"<mrow></mrow><mo>&sdot;</mo>{show(factor)}" for factor in rest]
        pending += lines.equations[::-1]
        terms = "".join(f'<math displaystyle="true">{part}</math>' for part in parts)
        html += f'<div class="equation">{terms}</div>\n'
    return html.replace("<mo><<", "<mo>&lt;<").replace("<mo>-<", "<mo>&minus;<")


def latex(text: str) -> str:
    """The last line as an expression, and after it the intermediates that it names."""
    show = _Latex({"order": "none", "mul_symbol": "dot"}).doprint
    *named, (_, result) = _Lines(text, "f", {}).equations
    where = r",\; ".join(f"{show(name)} = {show(value)}" for name, value in named)
    return show(result) + (rf" \quad \text{{where}} \quad {where}" if where else "")


class _Lines:
    """Numbers are symbols too, so that SymPy computes nothing."""

    def __init__(self, text: str, result: str, labels: Mapping[str, str], rows: Rows | None = None) -> None:
        self.equations: list[tuple[Basic, Basic]] = []
        self._spare_names = (Symbol(f"u{n}") for n in count(1) if not re.search(rf"u_?{n}\b", text))
        self._rows, self._varying, self._level = rows, set(rows.varying if rows else ()), 0
        self._letters = [each for each in "ijklmpqrs" if not re.search(rf"\b{each}\b", text)]
        for line in ast.parse(unindented(text).strip()).body:
            assert isinstance(line, ast.Assign | ast.Expr)
            name = ast.unparse(line.targets[0]) if isinstance(line, ast.Assign) else result
            self._varying |= {name} if rows and self._varies(line.value) else set()
            parts = labels.get(name, name).split("/")
            # A line that has no index of its own leaves the first letter to its sums.
            self._level = 0 if self._varying.intersection([name, *parts]) else -1
            is_call = name.endswith(")")
            sides = [self._read(ast.parse(name, mode="eval").body)] if is_call else map(self._symbol, parts)
            label = reduce(Function("(fraction)"), sides)
            self.equations.append((label, self._read(line.value)))

    def _varies(self, tree: ast.AST) -> bool:
        if isinstance(tree, ast.Call):
            name = ast.unparse(tree.func)
            return name == "column" or (name not in _REDUCTIONS and any(map(self._varies, tree.args)))
        if isinstance(tree, ast.Name):
            return tree.id in self._varying
        return any(map(self._varies, ast.iter_child_nodes(tree)))

    def _index(self) -> Basic:
        """It differs from a symbol of the formula that has the same name."""
        letter = self._letters[self._level] if self._level < len(self._letters) else f"i{self._level}"
        return Symbol(letter, integer=True)

    def _symbol(self, name: str) -> Basic:
        symbol = Symbol("lambda" if name in ("lambd", "lam") else name)
        return Function("(at)")(symbol, self._index()) if name in self._varying else symbol

    def named(self, part: Basic) -> Basic:
        """A new name for it, with its index if it has one."""
        name = reduce(Function("(at)"), _free_indices(part), next(self._spare_names))
        self.equations.append((name, part))
        return name

    def _reduction(self, name: str, operand: ast.expr, depth: int) -> Basic:
        assert self._rows
        self._level += 1
        is_sum = name in ("sum", "mean")
        whole = Function(_REDUCTIONS[name])(self._index(), self._read(operand, _PRODUCT if is_sum else 0, depth + 1))
        self._level -= 1
        share = Function("(fraction)")(Symbol("1"), Symbol(self._rows.length))
        return _product(share, whole) if name == "mean" else whole

    def _read(self, tree: ast.expr, within: int = 0, depth: int = 0) -> Basic:
        """In brackets if its precedence is below `within`."""
        if depth > _DEEPEST and not isinstance(tree, ast.Name | ast.Constant):
            return self.named(self._read(tree))
        found = self._unbracketed(tree, depth)
        rank = _PIECES[found.name][0] if found.is_Function and found.func.__name__ in _PIECES else precedence(found)
        return found if rank >= within else Function("(brackets)")(found)

    def _unbracketed(self, tree: ast.expr, depth: int) -> Basic:
        read = partial(self._read, depth=depth + 1)
        match tree:
            case ast.Constant(value=int() | float() as value):
                digits, _, exponent = repr(value + 0).removesuffix(".0").partition("e")
                spelt = f"{digits} * 10**{int(exponent or 0)}".removeprefix("1 * ")
                return read(ast.parse(spelt, mode="eval").body) if exponent else Symbol(digits)
            case ast.Name(id=name):
                return sympy.oo if name == "inf" else self._symbol(name)
            case ast.UnaryOp(op=ast.USub()):
                return _product(_MINUS, read(tree.operand, _PRODUCT))
            case ast.UnaryOp():
                return Function("(not)")(read(tree.operand, _SUM)) if type(tree.op) is ast.Not else read(tree.operand)
            case ast.BinOp(op=ast.Div()):
                above, below = _over_one_bar(tree)
                return Function("(fraction)")(read(above), read(below, _ATOM if _is_quotient(below) else 0))
            case ast.BinOp(op=ast.Pow()):
                base = read(tree.left, _ATOM)
                # After a call's own brackets, the exponent might seem to be its argument's.
                is_call = isinstance(base, AppliedUndef) and not base.name.startswith("(")
                return sympy.Pow(Function("(brackets)")(base) if is_call else base, read(tree.right), evaluate=False)
            case ast.BinOp(op=ast.Mult()):
                left = read(tree.left, _SUM, depth=depth)
                return _product(Function("(brackets)")(left) if left.is_Add else left, read(tree.right, _PRODUCT))
            case ast.BinOp():
                terms, last = Add.make_args(read(tree.left, _SUM, depth=depth)), read(tree.right, _PRODUCT)
                if self._varies(tree.right):  # It must not seem to be part of a sum before it.
                    terms = (*terms[:-1], _closed(terms[-1]))
                return Add(*terms, _product(_MINUS, last) if type(tree.op) is ast.Sub else last, evaluate=False)
            case ast.BoolOp():
                return reduce(Function(f"({type(tree.op).__name__})"), [read(each, _AND) for each in tree.values])
            case ast.Compare():
                chain = read(tree.left, _SUM)
                for op, side in zip(tree.ops, tree.comparators):
                    chain = _RELATIONS[type(op)](chain, read(side, _SUM), evaluate=False)
                return chain
            case ast.IfExp(test, then, other) | ast.Call(func=ast.Name(id="where"), args=[test, then, other]):
                row, rest = (read(then), read(test, _OR)), read(other)
                later = rest.args[0] if rest.func == Function("(cases)") else Function("(otherwise)")(rest)
                return Function("(cases)")(Function("(if)")(*row, later))
            case ast.Call(func=ast.Name(id="fma"), args=[a, b, c]):
                return read(ast.BinOp(ast.BinOp(a, ast.Mult(), b), ast.Add(), c))
            case ast.Call(func=ast.Name(id=name), args=[operand]) if self._rows and name in _REDUCTIONS:
                return self._reduction(name, operand, depth)
            case ast.Call(func=ast.Name(id="column")) if self._rows:
                return self._index()
        assert isinstance(tree, ast.Call)
        name, args = ast.unparse(tree.func), [read(arg) for arg in tree.args]
        args += [Eq(Symbol(str(each.arg)), read(each.value, _SUM), evaluate=False) for each in tree.keywords]
        return _SIGNS[name](*args, evaluate=False) if name in _SIGNS else Function(_NAMES.get(name, name))(*args)


def _is_quotient(tree: ast.expr) -> TypeGuard[ast.BinOp]:
    return isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Div)


def _over_one_bar(tree: ast.expr) -> tuple[ast.expr, ast.expr]:
    """a / b / c as a and b * c, since two equal bars do not show which division comes first."""
    divisors: list[ast.expr] = []
    while _is_quotient(tree):
        divisors.insert(0, tree.right)
        tree = tree.left
    return tree, reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), divisors)


def _closed(term: Basic) -> Basic:
    *factors, last = Mul.make_args(term)
    return Mul(*factors, Function("(brackets)")(last), evaluate=False) if last.func.__name__ == "(sum)" else term


def _free_indices(part: Basic) -> set[Basic]:
    """At most one: what a sum adds up is indexed by that sum alone."""
    if part.func.__name__ in _REDUCTIONS.values():
        return set()
    return {part} if part.is_Symbol and part.is_integer else set().union(*map(_free_indices, part.args))


def _product(left: Basic, right: Basic) -> Basic:
    """A sum's sign reaches to the end of its product, so it goes last."""
    factors = sorted([*Mul.make_args(left), *Mul.make_args(right)], key=lambda each: each.func.__name__ == "(sum)")
    return Mul(*factors, evaluate=False)


class _Latex(LatexPrinter):
    def _print_Symbol(self, symbol: Symbol) -> str:
        if _LETTER.fullmatch(symbol.name):
            return super()._print_Symbol(symbol)
        return symbol.name if symbol.name[0].isdigit() else rf"\mathit{{{latex_escape(symbol.name)}}}"

    def _print_Function(self, call: Function, exp: str | None = None) -> str:
        name, args = latex_escape(call.name), [self._print(arg) for arg in call.args]
        head = rf"\{name}" if name in (*accepted_latex_functions, "exp") else rf"\operatorname{{{name}}}"
        text = _PIECES[name][1].format(*args) if name in _PIECES else rf"{head}\left({', '.join(args)}\right)"
        return f"{text}^{{{exp}}}" if exp else text


class _MathML(MathMLPresentationPrinter):
    """SymPy writes text nodes as they are, so they can hold markup."""

    def _print_Symbol(self, symbol: Symbol) -> Any:
        if _LETTER.fullmatch(symbol.name):
            return super()._print_Symbol(symbol)
        pattern = "<mn>{}</mn>" if symbol.name[:1].isdigit() else '<mi class="name">{}</mi>'
        return self.dom.createTextNode(pattern.format(escape(symbol.name)))

    def _print_Function(self, call: Function) -> Any:
        if call.name in _PIECES:
            return self.dom.createTextNode(_PIECES[call.name][2].format(*map(self.doprint, call.args)))
        args = self._paren_comma_separated(*call.args).toxml()
        return self.dom.createTextNode(f'<mrow><mi mathvariant="normal">{escape(call.name)}</mi>{args}</mrow>')

    def _print_Mul(self, product: Mul) -> Any:
        """SymPy's own sorts the factors, and drops the sign between equal ones."""
        sign, factors = ("<mo>-</mo>", product.args[1:]) if product.args[0] == -1 else ("", product.args)
        return self.dom.createTextNode(f"<mrow>{sign}{'<mo>&sdot;</mo>'.join(map(self.doprint, factors))}</mrow>")
