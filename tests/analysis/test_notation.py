import html
import re
from xml.etree import ElementTree

import pytest

from opreg.analysis.notation import latex, mathml
from opreg.formula.parser import MAX_DEPTH, parse
from opreg.registry import registry


def read_out(text):
    """The markup as one line, with [a/b] for a fraction and [a^b] for a power."""

    def flat(element):
        parts = [flat(child) for child in element]
        sign = {"mfrac": "/", "msup": "^", "msub": "_"}.get(element.tag)
        return f"[{sign.join(parts)}]" if sign else (element.text or "") + "".join(parts)

    markup = re.sub(r"&(?!lt|gt)\w+;", lambda entity: html.unescape(entity[0]), mathml(text, "Y"))
    return (
        flat(ElementTree.fromstring(f"<all>{markup}</all>"))
        .replace("\N{MINUS SIGN}", "-")
        .replace("⋅", "*")
        .replace("\xa0", "")
    )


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
        ("t1 = abs(pi)  # <b>\nmax(t1, 2.5e-7)", "[t_1]=|π|Y=max([t_1],2.5*[10^-7])"),
        (
            "beta_1 + alpha_p + weight_decay + Elu(X, alpha=2)",
            "Y=[β_1]+[\N{GREEK SMALL LETTER ALPHA}_p]+weight_decay+Elu(X,\N{GREEK SMALL LETTER ALPHA}=2)",
        ),
        ("2 * where(a, b, where(c, 1, 0)) + arcsinh(a)", "Y=2*({bifa1ifc0otherwise)+arsinh(a)"),
        ("a * (-b * c * d)", "Y=a*(-b*c*d)"),
        ("0.7978845608028654 * 1000", "Y=0.7978845608028654*1000"),
        ("a * 2 * 2 * a", "Y=a*2*2*a"),
        ("a - -b + -(a + b) - (a + b) * c", "Y=a-(-b)+(-(a+b))-(a+b)*c"),
        ("1e-7**a + (a**b)**c + sqrt(a)**2 + sin(a)**-1", "Y=[([10^-7])^a]+[([a^b])^c]+[(a)^2]+[(sin(a))^-1]"),
        ("s**2 / a / (b + c) / d + a / (b / c)", "Y=[[s^2]/a*(b+c)*d]+[a/([b/c])]"),
        ("ndtr(a)**2 + abs(a)**2", "Y=[(Φ(a))^2]+[|a|^2]"),
        ("(a < b) == (c or not a and b)", "Y=(a<b)=(cornotaandb)"),
        ("1 if (a if b else c) > 0 else -inf", "Y={1if({aifbcotherwise)>0-∞otherwise"),
    ],
)
def test_the_meaning_survives(text, shown):
    assert read_out(text) == shown


def test_every_formula_is_well_formed():
    for schema in registry.schemas():
        for text in [schema.formula.text, *schema.formula.gradient_texts.values()] if schema.formula else ():
            assert "=" in read_out(text)


def test_a_name_is_escaped():
    assert "<b>" not in mathml("X", "<b>") and "&lt;b&gt;" in mathml("X", "<b>")


def test_the_deepest_formula_allowed_is_typeset():
    text = "abs(" * (MAX_DEPTH - 1) + "X" + ")" * (MAX_DEPTH - 1)
    parse(text, ["X"])
    assert mathml(text, "Y").count("|") == 2 * (MAX_DEPTH - 1)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("X * tanh(softplus(X))", r"X \cdot \tanh\left(\operatorname{softplus}\left(X\right)\right)"),
        ("(1 + X / 2)**-beta_1", r"\left(1 + \frac{X}{2}\right)^{- \beta_{1}}"),
        (
            "floor(X) if X <= 1e-9 else 0",
            r"\begin{cases} \left\lfloor{X}\right\rfloor & \text{if } X \leq 10^{- 9} \\ "
            r"0 & \text{otherwise} \end{cases}",
        ),
        ("t1 = sqrt(my_gain); t1 * t1", r"t_{1} \cdot t_{1} \quad \text{where} \quad t_{1} = \sqrt{\mathit{my\_gain}}"),
        ("a - (b - c) * -d", r"a - \left(b - c\right) \cdot \left(- d\right)"),
        (
            "sin(xabs)**-1 * My_op(a__b)",
            r"\left(\sin\left(\mathit{xabs}\right)\right)^{- 1} \cdot "
            r"\operatorname{My\_op}\left(\mathit{a\_\_b}\right)",
        ),
    ],
)
def test_latex(text, shown):
    assert latex(text) == shown
