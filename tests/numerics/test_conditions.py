"""Comparisons of straight lines are solved beforehand, and hold as on the reals."""

import re
from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

from opreg.numerics import ways
from tests.numerics.reference import Case
from tests.numerics.test_sweep import forget_forms


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("case", "slopes"),
    [
        (Case("clip(0.2 * X + 0.5, 0, 1)"), [0, 0.2, 0.2, 0.2, 0]),
        (Case("clip(a * X + b, 0, 1)", args=(("a", 0.2), ("b", 0.5))), [0, 0.2, 0.2, 0.2, 0]),
        (Case("max(0.1 * (X + 1) - 1, min(0.1 * (X - 1) + 1, X))"), [0.1, 0.1, 1, 1, 0.1]),
    ],
    ids=["hard sigmoid", "with arguments", "PLU"],
)
def test_the_slope_of_straight_pieces_takes_no_ladder(case, slopes, dtype, monkeypatch):
    monkeypatch.setattr(ways, "climbing", climbed := Mock(wraps=ways.climbing))
    forget_forms()
    x = np.array([[-np.inf], [-2], [0], [0.5], [3], [np.nan]], dtype)
    np.testing.assert_allclose(case.computed(x, 2)[1], [*slopes, np.nan], 2 * np.finfo(dtype).eps)
    assert not any(is_slope for *_, is_slope in (call.args[:7] for call in climbed.call_args_list))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["<", "<=", "==", "!=", ">"])
@pytest.mark.parametrize(
    "sides", ["0.1 * X + 0.3 @ 0.1 * (X + 3)", "X / 3 @ X / 3 + 1e-30", "(X / 3 if X > 0.7 else 2 * X) @ X / 3"]
)
def test_parallel_lines_and_a_choice_among_lines_compare_as_on_the_reals(sides, op, dtype):
    x, test = np.array([-1e30, -2, 0, 0.7, 0.75, 3, 1e30, np.nan], dtype), sides.replace("@", op)
    exact = re.sub(r"[\d.]+(e-\d+)?", r"Fraction('\g<0>')", test)
    expected = [*(eval(exact, {"Fraction": Fraction, "X": Fraction(each)}) for each in x[:-1].tolist()), op == "!="]
    (found,) = Case(f"W if {test} else 0", ("X", "W")).computed(np.array([x, np.ones_like(x)]).T, 1)
    assert found.tolist() == expected


@pytest.mark.parametrize(("test", "holds"), [("a / b > 1", False), ("not a / b > 1", True), ("a / b != 1", True)])
def test_arguments_that_make_nan_fail_a_comparison(test, holds):
    case = Case(f"X if {test} else -X", args=(("a", 0.0), ("b", 0.0)))
    assert case.computed(np.float32([2]), 1)[0] == (2 if holds else -2)
