"""What follows from a function's record, against mpmath."""

import math
import re
from pathlib import Path

import mpmath
import numpy as np
import pytest

import opreg
from opreg.analysis.figures import figures
from opreg.catalogue.mathematics import formula_section, typical_plot, with_plot
from opreg.formula.functions import FUNCTIONS
from opreg.formula.shorthands import SPELLINGS
from tests.support import cli

INF, PI = math.inf, math.pi
# Each: its value, points, LaTeX, and its minimum, maximum and limits.
CASES = {
    "asin(X)": (mpmath.asin, [-0.999, -1e-20, 0.3], r"\arcsin\left(X\right)", [-PI / 2, PI / 2, None, None]),
    "arccos(X)": (mpmath.acos, [-0.999, 1e-20, 0.99999], r"\arccos\left(X\right)", [0, PI, None, None]),
    "acosh(X)": (mpmath.acosh, [1.00001, 3, 1e12], r"\operatorname{arcosh}\left(X\right)", [0, INF, None, INF]),
    "cbrt(X)": (lambda x: x / mpmath.cbrt(x * x), [-27, 1e-9, 1e12], r"\sqrt[3]{X}", [-INF, INF, -INF, INF]),
    "where(X > 1, 1 / X, exp(X))": (
        lambda x: 1 / x if x > 1 else mpmath.exp(x),
        [-3, 0.5, 2],
        r"\begin{cases} \frac{1}{X} & \text{if } X > 1 \\ \exp\left(X\right) & \text{otherwise} \end{cases}",
        [0, math.e, 0, 0],
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("text", CASES)
def test_values_derivatives_and_their_printed_texts(text, dtype):
    (exact, points, *_), f = CASES[text], opreg.activation(text)
    x = np.array(points, dtype)
    for order in range(3):
        with mpmath.workdps(80):
            expected = [float(mpmath.diff(exact, mpmath.mpf(each), order)) for each in x.tolist()]
        np.testing.assert_allclose(f.derivative(order)(x), expected, rtol=64 * np.finfo(dtype).eps)
        if dtype == "float64":
            np.testing.assert_allclose(opreg.activation(str(f.derivative(order)))(x), expected, rtol=1e-13)


@pytest.mark.parametrize("text", CASES)
def test_latex_and_figures(text):
    f, (*_, latex, expected) = opreg.activation(text), CASES[text]
    found = figures(f)
    assert f.latex() == latex and [found["minimum"], found["maximum"], *found["limits"]] == pytest.approx(expected)


def test_an_operator_made_of_them_is_checked_documented_and_drawn():
    text = "where(X > 0, acosh(2 + X), cbrt(X - 1)) + asin(0.5 * tanh(X)) * acos(0.5)"
    schema = opreg.define("Inverses", text)
    verdict = opreg.check("Inverses")
    assert verdict.status == "ok", verdict
    assert text in cli("doc", "Inverses").stdout
    page = with_plot(formula_section(schema), typical_plot(schema))
    assert all(part in page for part in ("<mroot>", "<mtable>", ">arcosh<", ">arcsin<", ">arccos<", "<svg"))


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs" / "custom-operators.md").read_text()
    table = manual.split("## The formula language")[1].split("\n\n")[2]
    assert {*FUNCTIONS, *SPELLINGS, "where"} <= set(re.findall(r"\w+", table))
