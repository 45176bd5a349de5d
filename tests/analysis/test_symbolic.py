import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import sympy
from scipy import special

from opreg import OpregError, activation
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import var
from opreg.formula.parser import MAX_DEPTH, parse
from tests.support import needs

X = sympy.Symbol("X", real=True)


def nested(pattern, levels):
    before, after = pattern.split("@")
    return before * levels + "X" + after * levels


def chained(pattern, lines):
    return "\n".join(["t0 = X", *(f"t{n + 1} = {pattern.replace('@', f't{n}')}" for n in range(lines)), f"t{lines}"])


def test_the_expression_is_made_of_exact_numbers_and_sympys_functions():
    expected = X * sympy.tanh(sympy.exp(X)) / 10 + sympy.pi * sympy.Rational(1, 10**7) + sympy.E
    assert activation("a * X * tanh(exp(X)) + 1e-7 * pi + e", a=0.1).sympy() == expected
    assert sympy.integrate(activation("LeakyRelu", alpha=0.2).sympy(), (X, -1, 1)) == sympy.Rational(2, 5)
    assert sympy.simplify(activation("Swish").sympy().diff(X) - activation("Swish").derivative().sympy()) == 0


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("Gelu", 0, lambda x: x * special.ndtr(x)),
        ("Gelu", 1, lambda x: special.ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
        ("Mish", 0, lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Relu6", 1, lambda x: 0 < x < 6),
        ("Softsign", 2, lambda x: -2 * np.sign(x) / (1 + abs(x)) ** 3),
        ("cbrt(X) * cbrt(2) + round(X)", 0, lambda x: np.cbrt(2 * x) + np.rint(x)),
        (
            "X if max(X, 0) * (X < 3) > 1 or not X > -2 else hypot(X, 2)",
            0,
            lambda x: x if 1 < x < 3 or x <= -2 else np.hypot(x, 2),
        ),
    ],
)
def test_values_against_scipy(text, order, expected):
    expression = activation(text).derivative(order).sympy()
    for x in (-2.5, -0.5, 0.0, 1.5, 2.5, 6.0):
        assert float(expression.subs(X, sympy.Rational(x))) == pytest.approx(float(expected(x)), rel=1e-13)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_has_an_expression(name):
    x = 1.5 if name == "acosh" else 0.75
    assert float(activation(f"{name}(X)").sympy().subs(X, x)) == pytest.approx(FUNCTIONS[name].numpy(x), rel=1e-13)


@pytest.mark.parametrize(
    "text",
    [
        nested("abs(@)", MAX_DEPTH - 1),
        nested("1 / (1 + @)", MAX_DEPTH // 2 - 1),
        nested("tanh(1 / @)", 8),
        nested("(2 * @)**16", 10),
        chained("2.5 * @ * (1 - @)", 40),
        chained("@ + X", 600),
        "X / ((X + 1) * (X - 1) - X * X + 1) if X > 1 else X",
        "X * sqrt((X + 1) * (X - 1) - X * X)",
        "X * 9**9**9**9 + exp(1e300 * log(2 * X))",
        "X if " + " + ".join(f"(X > {k})" for k in range(30)) + " > 3 else 0",
    ],
    ids=lambda text: text[:24],
)
def test_a_formula_that_is_hard_for_sympy_is_still_shown(text):
    for f in map(activation(text).derivative, range(2)):
        np.testing.assert_allclose(*evaluate([parse(str(f), ["X"]), f.definition], {var("X"): 0.4}), atol=1e-9)
        assert f.latex().count("{") == f.latex().count("}")
        with suppress(OpregError):
            assert isinstance(f.sympy(), sympy.Expr)


def test_an_expression_that_could_not_be_written_out_is_refused():
    with pytest.raises(OpregError, match="20,000 symbols"):
        activation(chained("2.5 * @ * (1 - @)", 40)).sympy()


def test_computing_does_not_import_sympy():
    script = """
import sys, opreg
opreg.define("Lazy", "X * tanh(exp(X))")
f = opreg.activation("Lazy")
f(1.0), f.derivative()(1.0), opreg.functional.lazy(1.0), str(f)
assert not {"sympy", "mpmath"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_torch_bridge_adds_no_import_of_sympy():
    needs("torch")
    # PyTorch's compiler imports SymPy itself. Once it has, any further import is made to fail.
    script = "import sys, torch._dynamo; sys.modules['sympy'] = None; import opreg.torch"
    subprocess.run([sys.executable, "-c", script], check=True)
