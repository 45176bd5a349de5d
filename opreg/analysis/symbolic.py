"""Nodes as SymPy expressions, and back.

SymPy gets to evaluate only arithmetic. All else is an undefined function named after its node, because SymPy's own
functions are complex-valued, and can take exponential time to build.
"""

from __future__ import annotations

import math
from functools import cmp_to_key, reduce

import sympy
from sympy import Expr, Rational
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair

from opreg.analysis.text import plainer
from opreg.errors import OpregError
from opreg.formula.functions import elementary
from opreg.formula.nodes import EULER, ONE, PI, Node, const, node, rewrite, select, var, walk
from opreg.formula.parser import MAX_DEPTH

_MOST_SYMBOLS = 20_000  # SymPy walks an expression as a tree, so a shared part counts each time.
_MOST_BITS = 1000  # in an exact power of a number; float64 ends near there

_SAME_NAMES = ("exp", "log", "tanh", "erf", "erfc", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh")
_CLASSES = {name: getattr(sympy, name) for name in (*_SAME_NAMES, "asinh", "acosh", "sqrt", "floor", "sign")}
_CLASSES |= {name: getattr(sympy, name.title()) for name in ("abs", "min", "max", "pow", "lt", "le", "eq", "ne")}
_CLASSES |= {"and": sympy.And, "or": sympy.Or, "not": sympy.Not, "ceil": sympy.ceiling}


def written(root: Node) -> tuple[int, int]:
    """Its symbols and its levels, when it is written out in full."""
    sizes: dict[Node, int] = {}
    depths: dict[Node, int] = {}
    for found in walk([root]):
        sizes[found] = 1 + sum(sizes[arg] for arg in found.args)
        depths[found] = 1 + max((depths[arg] for arg in found.args), default=0)
    return sizes[root], depths[root]


def to_sympy(root: Node) -> Expr:
    done: dict[Node, Expr] = {PI: sympy.pi, EULER: call("exp", 1)}
    for found in walk([root]):
        done.setdefault(found, _converted(found, [done[arg] for arg in found.args]))
    return done[root]


def call(name: str, *args: Expr) -> Expr:
    return sympy.Function(name, commutative=True)(*args)


def _converted(found: Node, args: list[Expr]) -> Expr:
    match found.op, args:
        case "const", _:
            return Rational(repr(found.value)) if math.isfinite(found.value) else sympy.Float(found.value)
        case "var", _:
            return sympy.Symbol(found.value)
        case "neg", [x]:
            return -x
        case "add" | "sub", [a, b]:
            return a + b if found.op == "add" else a - b
        case "mul" | "div", [a, b]:
            return a * (b if found.op == "mul" else _power(b, Rational(-1)))
        case "pow", [a, b]:
            return _power(a, b)
        case "sqrt", [x] if not (x.is_number and x.is_Mul):  # SymPy would take sqrt(2 * pi) apart.
            return _power(x, Rational(1, 2))
        case "hypot", [a, b]:
            return _power(a * a + b * b, Rational(1, 2))
        case "sech2", [x]:
            return call("cosh", x) ** -2
        case "min" | "max" | "abs", _ if all(arg.is_Rational for arg in args):
            return _CLASSES[found.op](*args)
        case "exp", [x] if x.free_symbols:
            return sympy.exp(x)
    return call(found.op, *args)


def _power(base: Expr, exponent: Expr) -> Expr:
    """Left as a call where SymPy would make a complex or a huge number."""
    bits = sum(math.log2(abs(each.p or 1) * each.q) for each in base.atoms(Rational))
    is_small = exponent.is_Rational and max(abs(exponent.p), exponent.q) < _MOST_BITS / max(bits, 1)
    is_real = not base.is_number or base.is_positive or (exponent.is_Integer and base != 0)
    return base**exponent if is_small and is_real else call("pow", base, exponent)


def to_node(expression: Expr) -> Node:
    """Raises `ArithmeticError` for a number that float64 cannot hold."""
    if expression.is_Symbol or expression is sympy.pi:
        return var(expression.name) if expression.is_Symbol else PI
    if expression.is_Function:
        return node(expression.func.__name__, *map(to_node, expression.args))
    if expression.is_Atom and not expression.is_Number:  # Cancelling may leave 1 / 0, sqrt(-1) or exp(1).
        raise ArithmeticError
    if not expression.is_Add:
        return _product(*expression.as_coeff_Mul())
    rising = reversed(expression.as_ordered_terms())  # 1 - x reads better than -x + 1.
    first, *rest = sorted(rising, key=lambda term: (term.could_extract_minus_sign(), term.count(sympy.Function)))
    total = to_node(first)
    for term in rest:
        total = total - to_node(-term) if term.could_extract_minus_sign() else total + to_node(term)
    return total


def _product(number: Expr, rest: Expr) -> Node:
    near = float(number)
    if math.isnan(near) or (number.is_Rational and number and not 0 < abs(near) < math.inf):
        raise ArithmeticError
    is_fraction = number.is_Rational and Rational(repr(near)) != number and max(abs(number.p), number.q) < 2**53
    above, below = ([const(number.p)], [const(number.q)]) if is_fraction else ([const(near)], [])
    factors = sorted(rest.as_ordered_factors(), key=lambda each: any(not x.name.islower() for x in each.free_symbols))
    for factor in factors:  # Constants and arguments come before inputs.
        base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
        side, size = below if exponent.is_negative else above, abs(exponent)
        if base != 1:
            side.append(node("sqrt", to_node(base)) if 2 * size == 1 else to_node(base) ** to_node(size))
    if len(above) > 1 and above[0].value == -1:
        above[:2] = [-above[1]]
    return rewrite([reduce(Node.__mul__, above) / reduce(Node.__mul__, below, ONE)], plainer)[0]


def definition(root: Node) -> Expr:
    """With SymPy's own functions, of real symbols."""
    (root,) = elementary([root], _own_meaning)
    symbols, levels = written(root)
    if symbols > _MOST_SYMBOLS or levels > MAX_DEPTH:
        raise OpregError(f"written out in full, the formula passes {_MOST_SYMBOLS:,} symbols or {MAX_DEPTH} levels")
    return _with_functions(to_sympy(root))


def _own_meaning(found: Node) -> Node | None:
    match found.op, found.args:
        case "as_written" | "stored", [x]:
            return x
        case "signbit", [x]:
            return x < 0
        case "round", [x]:
            above = node("floor", x + 0.5)
            return select(node("eq", above, x + 0.5), 2 * node("floor", above / 2), above)
    return found if found.op in _CLASSES else None


def _with_functions(expression: Expr) -> Expr:
    args = list(map(_with_functions, expression.args))
    if not args:
        return sympy.Symbol(expression.name, real=True) if expression.is_Symbol else expression
    if expression.is_Add or expression.is_Mul:  # SymPy's own order, so that equal expressions compare equal.
        args.sort(key=cmp_to_key(Expr.compare))
    if not isinstance(expression, AppliedUndef):
        return expression.func(*args, evaluate=False)
    if expression.name == "select":  # The constructors would multiply out the choices inside a condition.
        pairs = (args[1], args[0]), (args[2], sympy.true)
        return Expr.__new__(sympy.Piecewise, *(sympy.Tuple.__new__(ExprCondPair, *pair) for pair in pairs))
    is_quick = expression.name != "pow" and all(arg.is_Rational for arg in args)
    return _CLASSES[expression.name](*args, evaluate=is_quick)
