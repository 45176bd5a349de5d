"""Reads typeset equations back, so that a test can compute with what a reader sees."""

import html
import re
import unicodedata
from xml.etree import ElementTree

from opreg.formula.parser import parse_outputs

SIGNS = {"\N{MINUS SIGN}": "-", "⋅": "*", "≤": "<=", "≥": ">=", "≠": "!=", "=": "==", "∞": "inf", "Φ": "ndtr"}
REDUCTIONS = {"∑": "row_sum", "max": "row_max", "min": "row_min"}
INDICES = "ijkl"


def _word(text):
    if len(text) == 1 and unicodedata.name(text).startswith("GREEK SMALL"):
        return unicodedata.name(text).split()[-1].lower().replace("lamda", "lambd")
    return "column()" if text in tuple(INDICES) else SIGNS.get(text, text)


def _text(element):
    children = list(element)
    parts, own = list(map(_text, children)), (element.text or "").strip()
    match element.tag, parts:
        case "mfrac", [above, below]:
            return f"(({above}) / ({below}))"
        case "msup", [base, exponent]:
            return f"({base})**({exponent})"
        case "msub", [base, script]:
            return base if script == "column()" else base + script
        case "msqrt", _:
            return f"sqrt({' '.join(parts)})"
        case "mroot", [operand, "3"]:
            return f"cbrt({operand})"
        case "mtable", _:
            return f"({' '.join(parts)})"
        case "mtr", [value, condition]:
            return f"({value})" if condition == "otherwise" else f"({value}) {condition} else"
        case "mrow", ["{", cases]:
            return cases
        case "mrow", [sign, operand] if children[0].tag == "munder":
            return f"{REDUCTIONS[sign.split()[0]]}({operand})"
        case "mrow", ["|" | "⌊" | "⌈" as sign, operand, _]:
            return f"{dict(zip('|⌊⌈', ['abs', 'floor', 'ceil']))[sign]}({operand})"
    return " ".join(parts) if parts else _word(own)


def equations_in(markup):
    """The text of each right side, by its left side, as in `dY/dX`."""
    markup = re.sub(r"&(?!lt|gt|amp)\w+;", lambda entity: html.unescape(entity[0]), markup)
    found = {}
    for equation in ElementTree.fromstring(f"<all>{markup}</all>").iterfind(".//div[@class='equation']"):
        left, _, right = _text(equation).partition("==")
        name = re.sub(r"[() ]", "", left)
        assert name not in found, f"{name} has two meanings"
        found[name] = right.strip()
    return found


def node_of(name, equations, given):
    """What `name` stands for, with the equations that it reads."""
    lines = {}

    def add(name):
        for word in re.findall(r"\w+", equations[name]):
            if word in equations and word not in lines:
                add(word)
        lines[name] = f"{name.replace('/', '_by_')} = {equations[name]}"

    add(name)
    return parse_outputs("\n".join(lines.values()), given, [name.replace("/", "_by_")], rows=True)[0]
