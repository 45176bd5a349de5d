"""Equations cut into pieces that fit a phone, since browsers break no line inside MathML.

A sum breaks before each term, and a wide product before each factor. What is still too wide gives a part a name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from sympy import Add, Basic, Mul
from sympy.core.alphabets import greeks

# In em, for DejaVu Math, which is a wide font. A browser test holds them to the pages.
WIDEST = 22.0  # A screen of 390 px has 23 for a piece.
_CHARACTER, _SIGN, _DOT, _BRACKETS, _WORD, _SCRIPT_SCALE = 0.62, 1.35, 0.8, 1.0, 2.9, 0.75
_WORTH_NAMING = 3.0  # A name with its subscripts takes 2.
_OTHERWISE, _BRACE_AND_GAPS = 5.2, 2.2
_GREEK = re.compile(rf"^({'|'.join(greeks)})(?=_?[0-9]*$)")  # It prints as one letter.


def width(part: Basic) -> float:
    kind = part.func.__name__
    if kind == "(cases)":
        values, conditions = zip(*_rows(part.args[0]))
        return _BRACE_AND_GAPS + max(values) + max(conditions)
    inner = [width(each) for each in part.args]
    if not inner:
        return _CHARACTER * len(_GREEK.sub("x", str(getattr(part, "name", part))))
    if kind == "(fraction)":
        return max(inner) + _DOT / 2
    if part.is_Pow or kind == "(at)":
        return inner[0] + _SCRIPT_SCALE * inner[1]
    if part.is_Add or part.is_Mul or part.is_Relational:
        return sum(inner) + (_DOT if part.is_Mul else _SIGN) * (len(inner) - 1)
    if kind.startswith("("):
        return sum(inner) + (_BRACKETS if kind == "(brackets)" else _WORD)
    return _CHARACTER * len(kind) + _BRACKETS + sum(inner) + _DOT * (len(inner) - 1)


def _rows(row: Basic) -> Iterator[tuple[float, float]]:
    while len(row.args) == 3:
        yield width(row.args[0]), _SIGN + width(row.args[1])
        row = row.args[2]
    yield width(row.args[0]), _OTHERWISE


def pieces(value: Basic, name: Callable[[Basic], Basic]) -> list[list[Basic]]:
    """For each term, the factors that may go on lines of their own. `name` gives a part an equation, and its name."""
    terms = Add.make_args(value)
    room = WIDEST - (_SIGN if len(terms) > 1 else _DOT)
    return [[term] if width(term) <= room else [_fitted(each, room, name) for each in _factors(term)] for term in terms]


def _factors(term: Basic) -> list[Basic]:
    """A minus sign stays with the first."""
    first, *rest = Mul.make_args(term)
    return [Mul(first, rest[0], evaluate=False), *rest[1:]] if first == -1 and rest else [first, *rest]


def _fitted(piece: Basic, room: float, name: Callable[[Basic], Basic]) -> Basic:
    while width(piece) > room:
        widest = max(_parts(piece), key=width, default=None)
        if widest is None or width(widest) < _WORTH_NAMING:
            break
        piece = _replaced(piece, widest, name(widest.args[0] if widest.func.__name__ == "(brackets)" else widest))
    return piece


def _parts(piece: Basic) -> Iterator[Basic]:
    """The largest that are numbers. A row of cases or a condition is none."""
    for each in piece.args:
        if each.is_Relational or each.func.__name__ in ("(if)", "(otherwise)", "(And)", "(Or)", "(not)"):
            yield from _parts(each)
        elif each.args and each.func.__name__ != "(at)":
            yield each


def _replaced(whole: Basic, part: Basic, name: Basic) -> Basic:
    """SymPy's own would compute with what it rebuilds."""
    if whole == part or not whole.args:
        return name if whole == part else whole
    args = [_replaced(each, part, name) for each in whole.args]
    return name if whole.func.__name__ == "(brackets)" and args == [name] else whole.func(*args, evaluate=False)
