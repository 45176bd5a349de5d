"""Derivatives and rewrites, against mpmath's reading of the same text."""

import random

import mpmath
import numpy as np
import pytest

from opreg.formula.derivative import derivative, pull_back
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import substitute, var, walk
from opreg.formula.parser import parse
from opreg.formula.simplify import count_flops, propagate_nan, simplify
from opreg.formula.uniform import hoist_scalars, settle_conditions
from opreg.numerics import Setting, checked_form

X, A = var("X"), var("a")
MPMATH = {name: getattr(mpmath, name, None) for name in FUNCTIONS}
MPMATH |= {"softplus": lambda x: mpmath.log1p(mpmath.exp(x)), "sech2": lambda x: mpmath.sech(x) ** 2}
MPMATH |= {"log2": lambda x: mpmath.log(x, 2), "round": mpmath.nint}
MPMATH |= {"ndtr": mpmath.ncdf, "fma": lambda a, b, c: a * b + c, "pi": mpmath.pi}
MPMATH |= {"cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), "where": lambda c, a, b: a if c else b}
WITHIN = {"asin": "({} - 5) / 6", "acos": "({} - 5) / 6", "acosh": "{} + 1"}  # their domains


def exact(text):
    return eval(f"lambda X, a: {text}", dict(MPMATH))


def at(root, x, a=1.5):
    return evaluate([root], {X: x, A: a})[0]


def slope(text, order=1):
    root = parse(text, ["X", "a"])
    for _ in range(order):
        root = derivative(root, X)
    return simplify([root])[0]


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(40):
        yield


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}({WITHIN.get(name, '{}').format('a * X * X + X')})" for name in FUNCTIONS),
        *(f"{name}(X - 1)" for name in FUNCTIONS if name not in ("log", "log2", "sqrt", *WITHIN)),
        "where(X > 1, X**3, sin(X))",
        *(
            "abs(X - 1) * X",
            "min(X**3, a, 2 * X)",
            "max(X * X, 1 - X)",
            "fma(X, sin(X), X * X)",
            "a / X",
            "X / (1 + X)",
        ),
        *("X**a", "a**X", "X**X", "X**-2", "X**0.5", "X**7", "(X - 3)**3", "X**0", "X**(1 / 3)", "-X - (a - X * X)"),
        "exp(X) if 0.5 < X < 2 else -X**2",
    ],
)
def test_three_derivatives_of_every_function(text):
    function = exact(text)
    for order in (1, 2, 3):
        for x in (0.13, 0.7, 1.2, 2.3):
            expected = mpmath.diff(lambda t: function(t, 1.5), mpmath.mpf(x), order)
            assert at(slope(text, order), x) == pytest.approx(float(expected), rel=1e-10, abs=1e-12)


def random_formula(choose, depth):
    if depth == 0:
        return choose(["X", "X", "a", "0", "1", "2", "-1", "0.3"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + cos({})))", "max({}, {} + 0.01)", "min({}, {} + 0.01)"]
    forms += ["({} if {} < 0.37 else {})", "({} if a > 1 and {} > 0.11 else {})", "(-{})", "({})**2", "abs({} + 0.07)"]
    forms += ["sin({})", "tanh({})", "sigmoid({})", "erf({})", "log1p(({})**2)", "(2 + sin({}))**({})"]
    return choose(forms).format(*(random_formula(choose, depth - 1) for _ in range(3)))


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_keep_their_values_and_slopes_through_every_rewrite(seed):
    chooser = random.Random(seed)
    text, x, a = random_formula(chooser.choice, 3), chooser.uniform(-2, 2), chooser.uniform(0, 2)
    root, function = parse(text, ["X", "a"]), exact(text)
    by_x, by_a = pull_back([root], [parse("1", [])], [X, A])
    roots = {(0, 0): root, (1, 0): by_x, (0, 1): by_a, (1, 1): derivative(by_x, A), (2, 0): derivative(by_x, X)}
    rewritten, scalars = hoist_scalars(settle_conditions(list(roots.values()), {A: a})[0], {A: a})
    leaves = {leaf: scalars[leaf.value] for leaf in walk(rewritten) if leaf.op == "scalar"}
    for orders, found in zip(roots, evaluate(rewritten, leaves | {X: x})):
        expected = mpmath.diff(lambda *point: mpmath.mpf(function(*point)), (mpmath.mpf(x), mpmath.mpf(a)), orders)
        assert found == pytest.approx(float(expected), rel=1e-9, abs=1e-11), (text, orders)
    assert np.isnan(at(propagate_nan(root, X), np.nan, a)), text
    assert at(propagate_nan(root, X), x, a) == at(root, x, a)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("max(X, 0)", 0, 0),
        ("max(0, X)", 0, 0),
        ("min(X, a)", 1.5, 0),
        ("abs(X)", 0, 0),
        ("X if X >= 0 else 0.1 * X", 0, 1),
        ("log(X) if X > 0 else X", -1, 1),
        ("sqrt(max(X, 0))", -1, 0),
        ("max(X, 0)**0.5", -1, 0),
        ("exp(min(X, 0))", np.inf, 0),
        ("X if X > 20 else log1p(exp(X))", 1000, 1),
        ("X**(a - 1.5)", 0, 0),
        ("0**X", 2, 0),
        ("erf(X) + sigmoid(X) + tanh(X)", np.inf, 0),
    ],
)
def test_slopes_at_kinks_and_where_an_untaken_branch_is_not_finite(text, x, expected):
    assert at(slope(text), x) == expected
    (curvature,), _ = checked_form([slope(text, 2)], Setting("float64", {A: 1.5}, order=2))
    assert np.isfinite(at(curvature, x))


@pytest.mark.parametrize(
    "text", ["X + 0", "X * 1", "X * 0", "X - X", "-(-X)", "abs(-X)", "X / 1", "X**1", "X**-1", "X**2"]
)
def test_simplifying_changes_no_bit(text):
    points, root = np.array([0.0, -0.0, 0.25, -3, np.inf, -np.inf, np.nan]), parse(text, ["X"])
    before, after = at(root, points), at(simplify([root])[0], points)
    np.testing.assert_array_equal(before, after)
    np.testing.assert_array_equal(np.signbit(before[~np.isnan(before)]), np.signbit(after[~np.isnan(after)]))


def test_derivatives_share_their_subexpressions():
    nested = X
    for _ in range(40):
        (nested,) = substitute([parse("sin(X) * X", ["X"])], {X: nested})
    assert count_flops([derivative(derivative(nested, X), X)]) < 30 * count_flops([nested])
