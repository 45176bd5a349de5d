import html
import re
from xml.etree import ElementTree

import pytest

from opreg.catalogue.mathml import typeset
from opreg.formula.parser import MAX_DEPTH, parse
from opreg.registry import registry


def read_out(text):
    """The markup as one line, with [a/b] for a fraction and [a^b] for a power."""

    def flat(element):
        parts = [flat(child) for child in element]
        sign = {"mfrac": "/", "msup": "^", "msub": "_"}.get(element.tag)
        return f"[{sign.join(parts)}]" if sign else (element.text or "") + "".join(parts)

    markup = re.sub(r"&(?!lt|gt)\w+;", lambda entity: html.unescape(entity[0]), typeset(text, "Y"))
    return flat(ElementTree.fromstring(f"<all>{markup}</all>")).replace("\N{MINUS SIGN}", "-").replace("⋅", "*")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a - (b - c)", "Y=a-(b-c)"),
        ("(a - b) - c", "Y=a-b-c"),
        ("(a + b) * -c", "Y=(a+b)*(-c)"),
        ("(a + b) / (c * d)", "Y=[a+b/c*d]"),
        ("(-a) ** 2", "Y=[(-a)^2]"),
        ("-a ** 2", "Y=-[a^2]"),
        ("(a / b) ** (c + 1)", "Y=[([a/b])^c+1]"),
        ("2 * fma(a + b, c, d)", "Y=2*((a+b)*c+d)"),
        ("(a > 0) * a", "Y=(a>0)*a"),
        ("a if 0 < a < 1 or not (b and c) else 2", "Y={aif0<a<1ornot(bandc)2otherwise"),
        ("t1 = abs(pi)  # <b>\nmax(t1, 2.5e-7)", "[t_1]=|π|Y=max([t_1],2.5\N{MULTIPLICATION SIGN}[10^-7])"),
        ("0.7978845608028654 * 1000", "Y=0.797884…*1000"),
    ],
)
def test_the_meaning_survives(text, shown):
    assert read_out(text) == shown


def test_every_formula_is_well_formed():
    for schema in registry.schemas():
        for text in [schema.formula.text, *schema.formula.gradient_texts.values()] if schema.formula else ():
            assert "=" in read_out(text)


def test_the_deepest_formula_allowed_is_typeset():
    text = "abs(" * (MAX_DEPTH - 1) + "X" + ")" * (MAX_DEPTH - 1)
    parse(text, ["X"])
    assert typeset(text, "Y").count("|") == 2 * (MAX_DEPTH - 1)
