"""Formulas as papers print them: right over the whole of float32, and on usual inputs without the last rung."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.numerics.reference import Case, sample

DATA = Path(__file__).parents[1] / "data"
ENTRIES = [
    entry for name in ("textbook", "published") for entry in json.loads((DATA / f"{name}_activations.json").read_text())
]
WITH_ARGUMENTS = [entry for entry in ENTRIES if entry.get("args")]
DEEPLY_CANCELLING = ("SoftClipping", "SMU")  # Their slopes by an argument are 1e-30 of their terms.
N = 10_000


def usual_inputs(rng):
    """Within 1e-3 of 0 a slope may cancel to the third order, which is more than a pair of float64 can hold."""
    x = rng.normal(0, 3, N)
    return np.float32(x + np.copysign(1e-3, x))


def by_name(entries):
    return pytest.mark.parametrize("entry", entries, ids=[entry["name"] for entry in entries])


@by_name(ENTRIES)
def test_a_published_formula_is_right_to_the_second_derivative(entry, exact_calls, rng):
    args = tuple(entry.get("args", {}).items())
    case = Case(entry["formula"], args=args, defaults=args)
    case.computed(usual_inputs(rng))
    assert not exact_calls
    case.assert_right(sample(case.text, 1, 24, "float32"))


@by_name([entry for n, entry in enumerate(WITH_ARGUMENTS) if n % 5 == 0 or entry["name"] in DEEPLY_CANCELLING])
def test_it_is_right_with_its_arguments_learned(entry, exact_calls, rng):
    case, start = Case(entry["formula"], ("X", *entry["args"])), [0, *entry["args"].values()]
    points = np.tile(np.float32(start), (N, 1))
    points[N // 2 :] += rng.normal(0, 0.3, (N // 2, len(start)))  # The other half has not yet been trained.
    points[:, 0] = usual_inputs(rng)
    case.computed(points)
    assert not exact_calls
    case.assert_right(points[[0, 1, -2, -1]])


@pytest.mark.parametrize(
    "text",
    [
        "X * 0.5 * (1 + tanh((X + X**3 * 0.044715) * 0.7978845608028654))",
        "X * 0.5 * (erf(X / 1.4142135623730951) + 1)",
        "(erf((X - 0.707107) / 0.3989425748776367) + 1) * 0.5",
    ],
)
def test_constants_that_a_program_computed_are_taken_as_they_are(text, exact_calls, rng):
    case = Case(text)
    case.computed(usual_inputs(rng))
    assert not exact_calls
    case.assert_right(sample(text, 1, 24, "float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("text", ["X + sin(X)**2", "log(1 + exp(0.2 * X)) - 0.5", "1 - 2 * exp(-0.7 * exp(X))"])
def test_it_is_right_where_a_fit_stands_in_for_its_form(text, dtype):
    Case(text).assert_right(np.linspace(-4, 3, 141).astype(dtype), count=1)
