import json
import math
from math import inf, pi, sqrt

import pytest
from scipy import integrate, optimize, special, stats

from opreg import activation
from opreg.analysis.figures import figures
from opreg.analysis.report import report_rows
from tests.support import cli

CLOSED_FORMS = {
    "Relu": {
        "gain": sqrt(2),
        "mean": 1 / sqrt(2 * pi),
        "minimum": 0,
        "maximum": inf,
        "lipschitz": 1,
        "monotonic": True,
        "kinks": [0],
        "limits": [0, inf],
    },
    "LeakyRelu(alpha=0.2)": {"gain": sqrt(2 / 1.04), "minimum": -inf, "limits": [-inf, inf]},
    "Elu": {"minimum": -1, "lipschitz": 1, "kinks": [], "limits": [-1, inf]},
    "HardSwish": {"minimum": -0.375, "lipschitz": 1.5, "kinks": [-3, 3], "monotonic": False},
    "Hardshrink": {"lipschitz": inf, "kinks": [-0.5, 0.5], "monotonic": True, "mean": 0},
    "Sin": {"gain": sqrt(2 / (1 - math.exp(-2))), "minimum": -1, "maximum": 1, "limits": [None, None]},
    "Exp": {"gain": 1 / math.e, "mean": sqrt(math.e), "minimum": 0, "lipschitz": inf},
    "Floor": {"mean": -0.5, "kinks": None, "lipschitz": inf, "monotonic": True},
    "Log": {"gain": None, "mean": None, "minimum": -inf, "maximum": inf, "limits": [None, inf]},
    "-X**3": {"gain": 1 / sqrt(15), "monotonic": True, "limits": [inf, -inf]},
    "1 / X": {"gain": None, "mean": None, "minimum": -inf, "maximum": inf, "monotonic": False, "kinks": [0]},
    "X / (X * X - 2)": {"mean": None, "maximum": inf, "monotonic": False, "kinks": [-sqrt(2), sqrt(2)]},
    "exp(X * X / 3)": {"gain": None, "mean": sqrt(3), "minimum": 1},
    "exp(-50 * X * X)": {"gain": 201**0.25, "maximum": 1, "lipschitz": 10 / sqrt(math.e)},
    "X * sin(X)": {"mean": math.exp(-0.5), "maximum": inf, "lipschitz": inf, "limits": [None, None]},
    "X + 0.1 * sin(10 * X)": {"monotonic": True, "lipschitz": 2, "limits": [-inf, inf]},
    "sqrt(abs(X - 0.3))": {"minimum": 0, "lipschitz": inf, "kinks": [0.3]},
    "sqrt(1 - X * X)": {"gain": None, "maximum": 1, "monotonic": False},
    "5 if X == 0 else X": {"gain": 1, "lipschitz": inf, "kinks": [0], "monotonic": False},
    "X + stop_gradient(sign(X) - X)": {"gain": 1, "lipschitz": inf, "kinks": [0]},
    "0 * X": {"gain": inf, "lipschitz": 0},
}


@pytest.mark.parametrize("text", CLOSED_FORMS)
def test_figures_against_closed_forms(text):
    found = figures(activation(text))
    for key, expected in CLOSED_FORMS[text].items():
        assert found[key] == pytest.approx(expected), key


@pytest.mark.parametrize(
    ("text", "f"),
    [
        ("Gelu", lambda x: x * special.ndtr(x)),
        ("Mish", lambda x: x * math.tanh(math.log1p(math.exp(x)))),
        ("X * log1p(sigmoid(X))", lambda x: x * math.log1p(special.expit(x))),
    ],
)
def test_figures_against_scipy(text, f):
    def lowest(g, *bounds):
        return optimize.minimize_scalar(g, bounds=bounds, options={"xatol": 1e-10}).fun

    mean, square = (integrate.quad(lambda x, k: f(x) ** k * stats.norm.pdf(x), -12, 12, (k,))[0] for k in (1, 2))
    steepest = -lowest(lambda x: (f(x - 1e-5) - f(x + 1e-5)) / 2e-5, 0, 4)
    found = figures(activation(text))
    expected = {"gain": square**-0.5, "mean": mean, "minimum": lowest(f, -4, 0), "lipschitz": steepest}
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("HardSwish", "Kinks at -3 and 3"),
        ("Hardshrink", "Jumps at -0.5 and 0.5"),
        ("Log", "A pole at 0"),
        ("cbrt(X - 0.3)", "A pole of the slope at 0.3"),
        ("asin(X)", "Poles of the slope at -1 and 1"),
        ("1 / (X * X - 2)**2", "Poles at -1.4142 and 1.4142"),
        ("abs(X + 1) + sign(X)", "A kink at -1; a jump at 0"),
        ("exp(-1e6 * (X - 0.3)**2)", "none"),
        ("X**1.5", "none"),
    ],
)
def test_kinks_jumps_and_poles_are_told_apart(text, words):
    assert report_rows(figures(activation(text)))["kinks and poles"] == words


def test_analyse_sets_functions_side_by_side_and_tells_what_is_off():
    lines = [" ".join(line.split()) for line in cli("analyse", "Relu", "as_written(exp(X) - 1)").stdout.splitlines()]
    gain = (math.e**2 - 2 * sqrt(math.e) + 1) ** -0.5
    assert {"Relu: max(X, 0)", f"gain 1.4142 {gain:.5}", "maximum inf inf"} <= set(lines)
    assert any(line.startswith("as_written(exp(X) - 1) is off in float32: f is") for line in lines)


def test_analyse_as_strict_json():
    found = json.loads(cli("analyse", "max(X, a)", "--arg", "a=0.5", "--json").stdout, parse_constant=pytest.fail)
    assert (found["formula"], found["maximum"], found["kinks"], found["misses"]) == ("max(X, 0.5)", "inf", [0.5], [])
    assert found["errors"] == dict.fromkeys(["float16", "bfloat16", "float32", "float64"], 0)
    assert found["nanoseconds"] > 0
