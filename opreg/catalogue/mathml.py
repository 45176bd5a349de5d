"""A formula's text as MathML, which browsers typeset with no script or font to fetch.

It works on the text, not on nodes, so that named intermediates stay as their author wrote them. The text has passed
the formula parser, which bounds its depth and its grammar.
"""

from __future__ import annotations

import ast
import re
import textwrap
import unicodedata
from html import escape

_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(9)

_GREEK = ("alpha", "beta", "gamma", "delta", "epsilon", "theta", "kappa", "mu", "rho", "sigma", "tau", "omega", "pi")
_SYMBOLS = {name: unicodedata.lookup(f"GREEK SMALL LETTER {name}") for name in _GREEK}
_SYMBOLS |= {"lambd": "\N{GREEK SMALL LETTER LAMDA}", "inf": "\N{INFINITY}"}
_FUNCTIONS = {"ndtr": "\N{GREEK CAPITAL LETTER PHI}", "log": "ln"}
_COMPARISONS = {ast.Lt: "&lt;", ast.LtE: "&le;", ast.Gt: "&gt;", ast.GtE: "&ge;", ast.Eq: "=", ast.NotEq: "&ne;"}
_MINUS = "<mo>&minus;</mo>"


def typeset(text: str, result: str) -> str:
    """One equation for each line. `result` names a last line that is a bare expression."""
    equations = []
    for statement in ast.parse(textwrap.dedent(text).strip()).body:
        assert isinstance(statement, ast.Assign | ast.Expr)
        name = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else result
        equations.append(f'<math displaystyle="true">{_name(name)}<mo>=</mo>{_within(statement.value, _CHOICE)}</math>')
    return "\n".join(equations)


def _row(*parts: str) -> str:
    return f"<mrow>{''.join(parts)}</mrow>"


def _fenced(inner: str, left: str = "(", right: str = ")") -> str:
    stretchy = "true" if re.search("<mfrac|<mtable", inner) else "false"
    left, right = (f'<mo stretchy="{stretchy}" lspace="0" rspace="0">{fence}</mo>' for fence in (left, right))
    return _row(left, inner, right)


def _word(text: str) -> str:
    return f'<mspace width="0.35em"></mspace><mtext>{text}</mtext><mspace width="0.35em"></mspace>'


def _name(name: str) -> str:
    stem, digits = re.fullmatch(r"(.+?)(\d*)", name).groups()  # type: ignore[union-attr]
    shown = _SYMBOLS.get(stem, stem)
    identifier = f'<mi class="name">{escape(shown)}</mi>' if len(shown) > 1 else f"<mi>{escape(shown)}</mi>"
    return f"<msub>{identifier}<mn>{digits}</mn></msub>" if digits else identifier


def _number(value: float) -> tuple[str, int]:
    digits, _, exponent = repr(value + 0).partition("e")
    shortened = re.sub(r"(\.0*\d{6})\d{3,}", r"\1&hellip;", digits.removesuffix(".0"))
    plain = f"<mn>{shortened}</mn>"
    if not exponent:
        return plain, _ATOM
    power = f"<msup><mn>10</mn><mn>{str(int(exponent)).replace('-', '&minus;')}</mn></msup>"
    return (power, _POWER) if digits == "1" else (_row(plain, "<mo>&times;</mo>", power), _PRODUCT)


def _within(tree: ast.expr, level: int) -> str:
    """In parentheses if it binds less tightly than `level`."""
    markup, own = _markup(tree)
    return markup if own >= level else _fenced(markup)


def _markup(tree: ast.expr) -> tuple[str, int]:
    match tree:
        case ast.Constant(value=int() | float() as value):
            return _number(value)
        case ast.Name(id=name):
            return _name(name), _ATOM
        case ast.UnaryOp(op=ast.USub()):
            return _row(_MINUS, _within(tree.operand, _PRODUCT)), _SUM
        case ast.UnaryOp(op=ast.Not()):
            return _row(_word("not"), _within(tree.operand, _NOT)), _NOT
        case ast.UnaryOp():
            return _markup(tree.operand)
        case ast.BinOp():
            return _arithmetic(tree)
        case ast.BoolOp():
            word, level = ("and", _AND) if isinstance(tree.op, ast.And) else ("or", _OR)
            return _row(_word(word).join(_within(value, _NOT) for value in tree.values)), level
        case ast.Compare():
            links = zip(tree.ops, tree.comparators)
            rest = [f"<mo>{_COMPARISONS[type(op)]}</mo>{_within(side, _SUM)}" for op, side in links]
            return _row(_within(tree.left, _SUM), *rest), _COMPARISON
        case ast.IfExp():
            return _cases(tree), _CHOICE
    assert isinstance(tree, ast.Call)
    return _call(ast.unparse(tree.func), tree.args)


def _arithmetic(tree: ast.BinOp) -> tuple[str, int]:
    match tree.op:
        case ast.Div():
            return f"<mfrac>{_within(tree.left, _CHOICE)}{_within(tree.right, _CHOICE)}</mfrac>", _POWER
        case ast.Pow():
            return f"<msup>{_within(tree.left, _ATOM)}{_within(tree.right, _CHOICE)}</msup>", _POWER
        case ast.Mult():
            is_negated = isinstance(tree.left, ast.UnaryOp) and isinstance(tree.left.op, ast.USub)
            left = _within(tree.left, _SUM if is_negated else _PRODUCT)
            return _row(left, "<mo>&sdot;</mo>", _within(tree.right, _PRODUCT)), _SUM if is_negated else _PRODUCT
    sign = "<mo>+</mo>" if isinstance(tree.op, ast.Add) else _MINUS
    return _row(_within(tree.left, _SUM), sign, _within(tree.right, _PRODUCT)), _SUM


def _cases(tree: ast.expr) -> str:
    rows = []
    while isinstance(tree, ast.IfExp):
        rows.append((tree.body, _word("if") + _within(tree.test, _OR)))
        tree = tree.orelse
    rows.append((tree, _word("otherwise")))
    cells = [f"<mtr><mtd>{_within(value, _CHOICE)}</mtd><mtd>{_row(when)}</mtd></mtr>" for value, when in rows]
    return _row("<mo>{</mo>", f"<mtable>{''.join(cells)}</mtable>")


def _call(name: str, args: list[ast.expr]) -> tuple[str, int]:
    if name == "fma":
        return _markup(ast.BinOp(ast.BinOp(args[0], ast.Mult(), args[1]), ast.Add(), args[2]))
    inner = _row("<mo>,</mo>".join(_within(arg, _CHOICE) for arg in args))
    if name == "sqrt":
        return f"<msqrt>{inner}</msqrt>", _POWER
    if name in ("abs", "floor"):
        return _fenced(inner, *(("|", "|") if name == "abs" else ("&lfloor;", "&rfloor;"))), _ATOM
    return _row(f'<mi mathvariant="normal">{escape(_FUNCTIONS.get(name, name))}</mi>', _fenced(inner)), _ATOM
