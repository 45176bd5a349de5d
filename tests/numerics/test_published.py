"""Formulas as papers print them: right over the whole of float32, and on usual inputs without the last rung."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.numerics.reference import Case, sample

DATA = Path(__file__).parents[1] / "data"
ENTRIES = [
    entry for name in ("textbook", "published") for entry in json.loads((DATA / f"{name}_activations.json").read_text())
]
WITH_ARGUMENTS = [entry for entry in ENTRIES if entry.get("args")]
N = int(os.environ.get("N", 20_000))


def by_name(entries):
    return pytest.mark.parametrize("entry", entries, ids=[entry["name"] for entry in entries])


@by_name(ENTRIES)
def test_a_published_formula_is_right_to_the_second_derivative(entry, exact_calls, rng):
    args = tuple(entry.get("args", {}).items())
    case = Case(entry["formula"], args=args, defaults=args)
    case.computed(rng.normal(0, 3, N).astype("f"))
    assert not exact_calls
    case.assert_right(sample(case.text, 1, 24, "float32"))


@by_name(WITH_ARGUMENTS[:: int(os.environ.get("STEP", 4))])
def test_it_is_right_with_its_arguments_learned(entry, exact_calls, rng):
    case, start = Case(entry["formula"], ("X", *entry["args"])), [0, *entry["args"].values()]
    points = np.tile(np.float32(start), (N, 1))
    points[N // 2 :] += rng.normal(0, 0.3, (N // 2, len(start)))  # The other half has not yet been trained.
    points[:, 0] = rng.normal(0, 3, N)
    case.computed(points)
    assert not exact_calls
    case.assert_right(points[[0, 1, -2, -1]])
