"""Formulas as papers print them, over the whole of float32 and to the second derivative, against mpmath."""

import json
import random
from pathlib import Path

import pytest

import opreg
from opreg.conformance.accuracy import audit

DATA = Path(__file__).parents[1] / "data"
TEXTBOOK, PUBLISHED = (
    json.loads((DATA / f"{name}_activations.json").read_text()) for name in ("textbook", "published")
)
# Terms cancel away from 0, or a step overflows just before the result would.
BEYOND_REPAIR = {"ShiftedSinc", "DecayingSine", "Laplace", "SafePade", "SoftExponential", "XIELU", "StarReLU"}

WRAPPERS = """
    exp({0}); tanh({0}); sigmoid({0}); log(1 + exp({0})); erf({0}); atan({0}); sqrt(1 + ({0})**2); asinh({0});
    log(cosh({0})); (exp({0}) - 1); (1 - tanh({0})); exp(-({0})**2); log(1 + ({0})**2); 1 / (1 + exp(-({0})));
    ({0}) / (1 + abs({0})); max({0}, 0); (-({0})); (0.5 * {0}); (2 * {0}); (1 + erf({0}))
"""
JOINS = ["({} * {})", "({} + {})", "({} * {})", "({} / (1 + ({})**2))"]


def composed(rng, depth):
    if not depth:
        return "X"
    if rng.random() < 0.6:
        return rng.choice(WRAPPERS.split(";")).strip().format(composed(rng, depth - 1))
    return rng.choice(JOINS).format(composed(rng, rng.randrange(depth)), composed(rng, depth - 1))


def misses(formula, args):
    return [str(each) for each in audit(opreg.define("Typed", formula, **args), types=["float32"]) if not each.holds]


@pytest.mark.parametrize("entry", TEXTBOOK + PUBLISHED, ids=lambda entry: entry["name"])
def test_a_published_formula_holds_or_the_audit_says_where_it_does_not(entry):
    found = misses(entry["formula"], entry.get("args", {}))
    assert bool(found) == (entry["name"] in BEYOND_REPAIR), found


@pytest.mark.parametrize("seed", range(12))
def test_a_random_composition_holds(seed):
    formula = composed(random.Random(seed), 2)
    assert not misses(formula, {}), formula
