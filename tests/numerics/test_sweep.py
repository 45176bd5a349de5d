"""Values and derivatives against mpmath, at seeded points of every size, whatever the search does."""

import sys
from functools import cache

import numpy as np
import pytest

from opreg.formula.nodes import node, select
from opreg.numerics import search
from tests.numerics.reference import Case, sample

TWO = ("X", "W")
# Each with points that it must be tried at.
CASES = {
    "guarded quotient": (Case("X / W if W != 0 else 0", TWO), [[1, 0]]),
    "capped Mish": (Case("min(X * tanh(softplus(X)), 100)"), [[50], [100.5]]),
    "log cosh of a shift": (Case("log(cosh(X**2 - 100))"), [[2], [10.001]]),
    "far softplus pair": (Case("softplus(X - 40) - softplus(-X - 40)"), [[60], [-39]]),
    "leg of a triangle": (Case("sqrt(X * X - W * W)", TWO), [[0.1, 0.1], [3e30, 2e30]]),
    "kinks": (Case("max(abs(X - 3) - 0.1, tanh(X) - X) * clip(X, -1, 6)"), [[3], [3.1], [6]]),
    "patch": (Case("(exp(X) - 1 - X) / X**2 if X != 0 else 0.5"), [[1e-20]]),
    "rate with its shift multiplied out": (Case("(0.2 * X - 3) / (1 - exp(1.5 - 0.1 * X))"), [[15.001], [14.99999]]),
    "normal tail": (Case("log(ndtr(X))"), [[-15], [-40], [9]]),
    "small exponent": (Case("(abs(X)**p - 1) / p", args=(("p", 1e-7),)), [[0.5], [100]]),
    "tiny constants": (
        Case("h * X**3 / (exp(h * X / (k * 300)) - 1) * 1e-16", args=(("h", 6.626e-34), ("k", 1.38e-23))),
        [[1e11], [5e12], [4e14]],
    ),
    "negative argument": (Case("abs(a * X) * sigmoid(a * X - 7)", args=(("a", -2.7),)), [[-2.6]]),
    "overflowing steps": (Case("sigmoid(-exp(X) / exp(W))", TWO), [[710, 709], [90, 88]]),
    "saturated loss": (Case("p = W * sigmoid(X) + (1 - W) * sigmoid(-X); (1 - p)**1.5", TWO), [[18, 1], [-18, 0]]),
    "learned width": (Case("X / (1 - exp(-X / W))", TWO), [[-25, 10], [3, -10], [1e-9, 2]]),
    "learned scale": (Case("X * sigmoid(W * X)", TWO), [[30, -3], [1e30, 1e-30]]),
    "learned thresholds": (
        Case("r + a * (X - r) if X >= r else X if X > l else l + b * (X - l)", ("X", "r", "a", "l", "b")),
        [[-0.5, 1, 0.5, -1, 0.1]],
    ),
    "learned rational": (
        Case("(0.03 + 0.6 * X + a * X**3) / (1 + abs(1.2 * X) + abs(b * X**4))", ("X", "a", "b")),
        [[6, 3.07, -0.35]],
    ),
}


@cache
def points_and_truths(name, dtype):
    case, wanted = CASES[name]
    width = len(case.inputs)
    points = np.r_[np.array(wanted, dtype), sample(case.text, width, 4 + 36 // width, dtype)]
    return points, case.truths(points)


def forget_forms():
    for name, module in list(sys.modules.items()):
        if name.startswith(
            ("opreg.numerics", "opreg.schema.forms", "opreg.schema.learned", "opreg.ops.formulas.lowering")
        ):
            for each in vars(module).values():
                if hasattr(each, "cache_parameters") and each.cache_parameters()["maxsize"]:
                    each.cache_clear()


def wrong_spellings(found):
    """Each agrees with the truth at most points, or in all but the last digits."""
    if found.op in ("add", "sub", "div", "log", "exp", "abs", "sqrt"):
        operand = next((arg for arg in found.args if arg.op != "const"), found)
        yield from (found * 1.00001, select(operand < 39, found, 0), node("sqrt", 39 - operand) * 0 + found)


def wrong_proposals(root, judge, sample, is_value):
    x = judge.task.x
    yield (search.Piece(root * 1.00001),) * 2
    yield search.Piece(root), search.Piece(node("min", root, 45))
    yield (search.Piece(root, x, 0.5),) * 2
    yield (search.Piece(root + (node("sqrt", 5 - x) - node("sqrt", 5 - x))),) * 2
    # These two are equal to it over the reals, so only the judge can tell where they fail.
    yield (search.Piece((root + x * x * x) - x * x * x),) * 2
    yield (search.Piece(root * node("exp", x) / node("exp", x)),) * 2


SINGLE_FORMS = "far_form", "fit", "tail_spelling"
SEARCHES = {
    "off": dict.fromkeys(("proposals", "spellings"), lambda *args: ())
    | dict.fromkeys(SINGLE_FORMS, lambda *args: None),
    "wrong": {"proposals": wrong_proposals, "spellings": wrong_spellings}
    | dict.fromkeys(SINGLE_FORMS, lambda root, x, *args: root * 1.00001 + x),
}


@pytest.fixture(params=SEARCHES)
def other_search(request, monkeypatch):
    """Gives the list of the parts that have been asked."""
    asked = []
    for name, function in SEARCHES[request.param].items():
        monkeypatch.setattr(search, name, lambda *args, n=name, f=function: asked.append(n) or f(*args))
    forget_forms()
    yield asked
    forget_forms()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_a_formula_is_right_everywhere(name, dtype):
    CASES[name][0].assert_right(*points_and_truths(name, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("text", "side"), [("X**0.3", 1), ("(-X)**-0.7", -1)])
def test_it_is_right_at_the_least_number(text, side, dtype):
    Case(text).assert_right(np.array([side * np.finfo(dtype).smallest_subnormal], dtype), count=1)


@pytest.mark.parametrize("name", CASES)
def test_it_is_right_whatever_the_search_proposes(name, other_search, request):
    """The types take turns, so that each formula meets both."""
    turn = list(CASES).index(name) + (request.node.callspec.params["other_search"] == "off")
    CASES[name][0].assert_right(*points_and_truths(name, ("float32", "float64")[turn % 2]))
    assert "spellings" in other_search and ("proposals" in other_search or len(CASES[name][0].inputs) > 1)


@pytest.mark.parametrize("name", CASES)
def test_it_is_right_on_the_numpy_back_end(name, reference_backend):
    CASES[name][0].assert_right(*points_and_truths(name, ("float32", "float64")[list(CASES).index(name) % 2]))
