"""A formula's text as LaTeX, or as MathML, which browsers typeset with no script or font to fetch.

It works on the text, not on nodes, so that named intermediates stay as their author wrote them. The text has passed
the formula parser, which bounds its depth and its grammar.
"""

from __future__ import annotations

import ast
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from opreg.formula.functions import FUNCTIONS

_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(9)

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi rho sigma tau phi chi psi omega pi"
# Each symbol as a character, and in LaTeX.
_SYMBOLS = {name: (unicodedata.lookup(f"GREEK SMALL LETTER {name}"), f"\\{name}") for name in _GREEK.split()}
_SYMBOLS |= dict.fromkeys(("lambd", "lam"), ("\N{GREEK SMALL LETTER LAMDA}", r"\lambda"))
_SYMBOLS |= {"inf": ("\N{INFINITY}", r"\infty"), "ndtr": ("\N{GREEK CAPITAL LETTER PHI}", r"\Phi")}
_SIGNS = {
    **{"<": ("&lt;", "<"), "<=": ("&le;", r"\le"), ">": ("&gt;", ">"), ">=": ("&ge;", r"\ge"), "!=": ("&ne;", r"\ne")},
    **{"-": ("&minus;", "-"), "*": ("&sdot;", r"\cdot"), "x": ("&times;", r"\times")},
    **{sign: (sign, sign) for sign in "+=,()|"},
    **{"floor[": ("&lfloor;", r"\lfloor "), "floor]": ("&rfloor;", r"\rfloor")},
    **{"ceil[": ("&lceil;", r"\lceil "), "ceil]": ("&rceil;", r"\rceil")},
}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=", ast.NotEq: "!="}
_FENCES = {"abs": ("|", "|"), "floor": ("floor[", "floor]"), "ceil": ("ceil[", "ceil]")}
_PRINTED = {each: record.printed or name for name, record in FUNCTIONS.items() for each in (name, *record.aliases)}
_ROOTS = {"sqrt": "root", "cbrt": "cube root"}
_LATEX_COMMANDS = "arccos arcsin arctan cos cosh cot coth csc exp lg ln log max min sec sin sinh tan tanh"


def mathml(text: str, result: str) -> str:
    """One equation for each line, whose terms can wrap. `result` names a last line that is a bare expression."""
    notation = _MathML()
    equations = []
    for name, tree in _equations(text, result):
        first, *rest = notation.terms(tree)
        parts = [f"{notation.name(name)}<mo>=</mo>{first}", *(f"<mrow></mrow>{term}" for term in rest)]
        equations.append("".join(f'<math displaystyle="true">{part}</math>' for part in parts))
    return "\n".join(f'<div class="equation">{each}</div>' for each in equations)


def latex(text: str) -> str:
    """The last line as an expression, and after it the intermediates that it names."""
    notation = _Latex()
    *named, (_, result) = [
        (notation.name(name), notation.within(tree, _CHOICE)) for name, tree in _equations(text, "f")
    ]
    where = r",\; ".join(f"{name} = {value}" for name, value in named)
    return result + (rf" \quad \text{{where}} \quad {where}" if where else "")


def _equations(text: str, result: str) -> Iterator[tuple[str, ast.expr]]:
    for statement in ast.parse(textwrap.dedent(text).strip()).body:
        assert isinstance(statement, ast.Assign | ast.Expr)
        name = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else result
        yield name, _with_choices(statement.value)


def _with_choices(tree: ast.expr) -> ast.expr:
    """`where(c, a, b)` as `a if c else b`, so that both are typeset as cases."""

    def plain(part: Any) -> Any:
        match part:
            case ast.Call(func=ast.Name(id="where"), args=[test, then, otherwise]):
                return ast.IfExp(test, then, otherwise)
        return list(map(plain, part)) if isinstance(part, list) else part

    for parent in reversed(list(ast.walk(tree))):
        for name, part in ast.iter_fields(parent):
            setattr(parent, name, plain(part))
    return plain(tree)


class _Notation:
    """Decides the layout and the brackets. A subclass has a pattern of markup for each kind of piece."""

    patterns: dict[str, str]
    column: int  # of _SYMBOLS and _SIGNS
    space: str

    def put(self, kind: str, *parts: str) -> str:
        return self.patterns[kind].format(*parts)

    def row(self, *parts: str) -> str:
        return self.put("row", self.space.join(parts))

    def sign(self, sign: str) -> str:
        return self.put("sign", _SIGNS[sign][self.column])

    def fenced(self, inner: str, left: str = "(", right: str = ")") -> str:
        is_tall = re.search(r"<mfrac|<mtable|\\frac|\\begin", inner)
        return self.put("tall" if is_tall else "fenced", _SIGNS[left][self.column], inner, _SIGNS[right][self.column])

    def word(self, text: str, kind: str) -> str:
        if text in _SYMBOLS:
            return self.put("letter", _SYMBOLS[text][self.column])
        return self.put("letter" if len(text) == 1 else kind, self.escaped(text))

    def escaped(self, text: str) -> str:
        return escape(text)

    def name(self, name: str) -> str:
        """`beta_1`, `beta1` and `alpha_p` have a subscript, and `weight_decay` has none."""
        if name.startswith("d/d"):
            return self.put(
                "fraction", *(self.row(self.put("letter", "d"), self.name(each)) for each in name[3:].split())
            )
        if parts := re.fullmatch(r"(.*?[^\d_])_?(\d+)", name):
            return self.put("subscript", self.word(parts[1], "name"), self.put("number", parts[2]))
        stem, _, index = name.partition("_")
        if index.isalnum() and (len(stem) == 1 or stem in _SYMBOLS):
            return self.put("subscript", self.word(stem, "name"), self.word(index, "name"))
        return self.word(name, "name")

    def number(self, value: float) -> tuple[str, int]:
        digits, _, exponent = repr(value + 0).partition("e")
        plain = self.put(
            "number", re.sub(r"(\.0*\d{6})\d{3,}", lambda m: m[1] + self.put("dots"), digits.removesuffix(".0"))
        )
        if not exponent:
            return plain, _ATOM
        size = self.put("number", str(int(exponent)).replace("-", _SIGNS["-"][self.column]))
        power = self.put("power", self.put("number", "10"), size)
        return (power, _POWER) if digits == "1" else (self.row(plain, self.sign("x"), power), _PRODUCT)

    def within(self, tree: ast.expr, level: int) -> str:
        """In parentheses if it binds less tightly than `level`."""
        markup, own = self.markup(tree)
        return markup if own >= level else self.fenced(markup)

    def terms(self, tree: ast.expr) -> list[str]:
        later = []
        while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
            later.append(
                self.sign("+" if isinstance(tree.op, ast.Add) else "-") + self.space + self.within(tree.right, _PRODUCT)
            )
            tree = tree.left
        return [self.within(tree, _SUM if later else _CHOICE), *reversed(later)]

    def markup(self, tree: ast.expr) -> tuple[str, int]:
        match tree:
            case ast.Constant(value=int() | float() as value):
                return self.number(value)
            case ast.Name(id=name):
                return self.name(name), _ATOM
            case ast.UnaryOp(op=ast.USub()):
                return self.put("row", self.sign("-") + self.within(tree.operand, _PRODUCT)), _SUM
            case ast.UnaryOp(op=ast.Not()):
                return self.row(self.put("text", "not"), self.within(tree.operand, _NOT)), _NOT
            case ast.UnaryOp():
                return self.markup(tree.operand)
            case ast.BinOp(op=ast.Div()):
                return self.put("fraction", self.within(tree.left, _CHOICE), self.within(tree.right, _CHOICE)), _POWER
            case ast.BinOp(op=ast.Pow()):
                return self.put("power", self.within(tree.left, _ATOM), self.within(tree.right, _CHOICE)), _POWER
            case ast.BinOp(op=ast.Mult()):
                level = _SUM if _is_negated(tree.left) else _PRODUCT
                return self.row(self.within(tree.left, level), self.sign("*"), self.within(tree.right, _PRODUCT)), level
            case ast.BinOp():
                return self.row(*self.terms(tree)), _SUM
            case ast.BoolOp():
                word, level = ("and", _AND) if isinstance(tree.op, ast.And) else ("or", _OR)
                return self.row(self.put("text", word).join(self.within(value, _NOT) for value in tree.values)), level
            case ast.Compare():
                links = zip(tree.ops, tree.comparators)
                rest = [
                    each for op, side in links for each in (self.sign(_COMPARISONS[type(op)]), self.within(side, _SUM))
                ]
                return self.row(self.within(tree.left, _SUM), *rest), _COMPARISON
            case ast.IfExp():
                return self.cases(tree), _CHOICE
        assert isinstance(tree, ast.Call)
        return self.call(ast.unparse(tree.func), tree.args, tree.keywords)

    def cases(self, tree: ast.expr) -> str:
        rows = []
        while isinstance(tree, ast.IfExp):
            rows.append((tree.body, self.row(self.put("text", "if"), self.within(tree.test, _OR))))
            tree = tree.orelse
        rows.append((tree, self.row(self.put("text", "otherwise"))))
        return self.put("cases", "".join(self.put("case", self.within(value, _CHOICE), when) for value, when in rows))

    def call(self, name: str, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> tuple[str, int]:
        if name == "fma":
            return self.markup(ast.BinOp(ast.BinOp(args[0], ast.Mult(), args[1]), ast.Add(), args[2]))
        parts = [self.within(arg, _CHOICE) for arg in args]
        parts += [self.row(self.name(str(k.arg)), self.sign("="), self.within(k.value, _CHOICE)) for k in keywords]
        inner = self.row((self.sign(",") + self.space).join(parts))
        if name in _ROOTS:
            return self.put(_ROOTS[name], inner), _POWER
        if name in _FENCES:
            return self.fenced(inner, *_FENCES[name]), _ATOM
        return self.put("row", self.word(_PRINTED.get(name, name), "function") + self.fenced(inner)), _ATOM


def _is_negated(tree: ast.expr) -> bool:
    """Whether a product begins with a minus."""
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult):
        tree = tree.left
    return isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub)


class _MathML(_Notation):
    column, space = 0, ""
    patterns = {  # noqa: RUF012
        "row": "<mrow>{}</mrow>",
        "sign": "<mo>{}</mo>",
        "number": "<mn>{}</mn>",
        "dots": "&hellip;",
        "letter": "<mi>{}</mi>",
        "name": '<mi class="name">{}</mi>',
        "function": '<mi mathvariant="normal">{}</mi>',
        "text": '<mspace width="0.35em"></mspace><mtext>{}</mtext><mspace width="0.35em"></mspace>',
        "subscript": "<msub>{}{}</msub>",
        "power": "<msup>{}{}</msup>",
        "fraction": "<mfrac>{}{}</mfrac>",
        "root": "<msqrt>{}</msqrt>",
        "cube root": "<mroot>{}<mn>3</mn></mroot>",
        "cases": "<mrow><mo>{{</mo><mtable>{}</mtable></mrow>",
        "case": "<mtr><mtd>{}</mtd><mtd>{}</mtd></mtr>",
        **{
            kind: "<mrow><mo {0}>{{}}</mo>{{}}<mo {0}>{{}}</mo></mrow>".format(
                f'stretchy="{stretchy}" lspace="0" rspace="0"'
            )
            for kind, stretchy in (("fenced", "false"), ("tall", "true"))
        },
    }


class _Latex(_Notation):
    column, space = 1, " "
    patterns = {  # noqa: RUF012
        **dict.fromkeys(("row", "sign", "number", "letter"), "{}"),
        "dots": r"\ldots",
        "name": r"\mathit{{{}}}",
        "function": r"\operatorname{{{}}}",
        "text": r"\text{{ {} }}",
        "subscript": "{}_{{{}}}",
        "power": "{}^{{{}}}",
        "fraction": r"\frac{{{}}}{{{}}}",
        "root": r"\sqrt{{{}}}",
        "cube root": r"\sqrt[3]{{{}}}",
        "cases": r"\begin{{cases}} {}\end{{cases}}",
        "case": r"{} & {} \\ ",
        "fenced": "{}{}{}",
        "tall": r"\left{}{}\right{}",
    }

    def word(self, text: str, kind: str) -> str:
        return f"\\{text}" if kind == "function" and text in _LATEX_COMMANDS.split() else super().word(text, kind)

    def escaped(self, text: str) -> str:
        return text.replace("_", r"\_")
