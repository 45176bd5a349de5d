"""The prover accepts identities, and refuses near misses and what lacks a premise."""

import random

import mpmath as mp
import numpy as np
import pytest

from opreg.formula.nodes import var
from opreg.formula.parser import parse
from opreg.numerics.proof import are_equal, has_same_domain
from tests.numerics.reference import true_values

IDENTITIES = """
    1 / (1 + exp(-x)) = sigmoid(x)
    0.5 + 0.5 * tanh(x / 2) = sigmoid(x)
    log(1 + exp(x)) = max(x, 0) + log1p(exp(-abs(x)))
    log(cosh(x)) = abs(x) + log1p(exp(-2 * abs(x))) - log(2)
    (1 + erf(x / sqrt(2))) / 2 = ndtr(x)
    sqrt(x * x + 1) - x = 1 / (hypot(x, 1) + x)
    1 - cos(x) = 2 * sin(x / 2)**2
    sin(x + y) = sin(x) * cos(y) + cos(x) * sin(y)
    exp(0.1 * x) * exp(0.2 * x) = exp(0.3 * x)
    sqrt(x * x * 4) = 2 * abs(x)
    max(x, y) + min(x, y) = x + y
    atan(-2 * x) = -atan(2 * x)
    x * atan(1 / x) = abs(x) * pi / 2 - x * atan(x)
    (x * x + 1)**y = exp(y * log(x * x + 1))
    e**(2 * x) = exp(x)**2
    log(6 * exp(x)) = log(2) + log(3) + x
    floor(x) * 2 - floor(x) = floor(x)
"""
NOT_IDENTITIES = """
    sqrt(x * x) = x
    sqrt(x * y) * sqrt(x * y) = abs(x) * y
    sqrt(x * x * (y * y + 1)) = x * sqrt(y * y + 1)
    exp(log(x * x) / 2) = x
    (x * x)**1.5 = x**3
    cbrt(x) = abs(x)**(1 / 3)
    abs(x * y) = abs(x) * y
    abs(sin(x)) = sin(abs(x))
    atan(tan(x)) = x
    asin(sin(x)) = x
    acosh(cosh(x)) = x
    atan(1 / x) = pi / 2 - atan(x)
    sin(x + 3.14159265358979) = -sin(x)
    x * 0.3333333333333333 = x / 3
    min(x * tanh(softplus(x)), 100) = x * tanh(softplus(x))
    softplus(x - 40) - softplus(-x - 40) = exp(x - 40) - exp(-x - 40)
    tanh(x) + exp(-(x - 1000)**2) = tanh(x)
    (7 if x == 0 else x) = x
    (1 if x <= y else 0) = (1 if x < y else 0)
    (1 if x * x + y * y > 0 else 0) = 1
    (1 if sqrt(x * x) > 0 else 0) = 1
    (1 if (x - 1)**2 * exp(x) > 0 else 0) = 1
    (1 if x / y < 0 else 0) = (1 if x < 0 else 0)
    (1 if signbit(x) else 0) = (1 if x < 0 else 0)
    floor(x + 0.5) = round(x)
    floor(2 * x) = 2 * floor(x)
"""
SHAPES = "#+# #-# #*# #/# -# abs(#) sqrt(#) #**2 exp(#) log(#) max(#,#) sin(#) cos(#) #**1.5"


def pairs(table):
    return [line.strip().split(" = ") for line in table.strip().splitlines()]


def parsed(*texts):
    return [parse(text, ["x", "y"]) for text in texts]


@pytest.mark.parametrize(("a", "b"), pairs(IDENTITIES))
def test_an_identity_is_proved_and_its_near_misses_are_not(a, b):
    assert are_equal(*parsed(a, b)) and has_same_domain(*parsed(a, b))
    for miss in (f"({b}) + 1e-300", f"({b}) * (1 + 1e-30)", f"({b}) if x != 1234.5 else 0"):
        assert not are_equal(*parsed(a, miss)), miss


@pytest.mark.parametrize(("a", "b"), pairs(NOT_IDENTITIES))
def test_what_holds_only_in_places_is_refused(a, b):
    assert not are_equal(*parsed(a, b)) and not are_equal(*parsed(b, a))


@pytest.mark.parametrize(("a", "b"), [("sqrt(x * x)", "x"), ("abs(x * y)", "x * abs(y)"), ("max(x**3, 0)", "x**3")])
def test_a_sign_is_a_premise(a, b):
    assert [are_equal(*parsed(a, b), {var("x"): side}) for side in (1, -1)] == [True, False]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("sqrt(x)**2", "x"),
        ("log(x) - log(x)", "0"),
        ("log(x) - log(x + 1)", "log(x / (x + 1))"),
        ("log(x * x)", "2 * log(x)"),
        ("sqrt(x - 1) if x > 5 else x", "sqrt(x - 1) if x > 5 else sqrt(x - 1)**2 + 1"),
    ],
)
def test_equal_values_do_not_make_equal_domains(a, b):
    assert are_equal(*parsed(a, b)) and not has_same_domain(*parsed(a, b))


def test_whatever_is_proved_of_random_expressions_is_true():
    """Few ingredients make many expressions that are equal, and many that nearly are."""
    rng, points = random.Random(0), np.array([1.3, 0.4, -0.7, -2.2, 0, 1, -1])

    def grown(depth):
        shape = rng.choice(SHAPES.split()) if depth else rng.choice(["x", "x", "x", "1", "2"])
        return "(" + "".join(grown(rng.randrange(depth)) if each == "#" else each for each in shape) + ")"

    alike, proved = {}, 0
    for text in dict.fromkeys(grown(3) for _ in range(700)):
        values = true_values(text, "x", points)
        if not mp.isfinite(values[0]):
            continue
        for other, its in (earlier := alike.setdefault(mp.nstr(abs(values[0]), 12), []))[-3:]:
            if are_equal(*parsed(text, other)):
                proved += 1
                assert not any(abs(a - b) > 1e-50 for a, b in zip(values, its) if mp.isfinite(a + b)), (text, other)
                if has_same_domain(*parsed(text, other)) and "/" not in text + other and "log" not in text + other:
                    assert list(map(mp.isnan, values)) == list(map(mp.isnan, its)), (text, other)
        earlier.append((text, values))
    assert proved > 50


@pytest.mark.parametrize(("start", "step"), [("1.0000001", "T * T"), ("x", "exp(T)"), ("exp(x)", "T * T + T")])
def test_a_proof_that_would_grow_without_bound_is_given_up(start, step):
    lines = [f"t0 = {start}", *(f"t{n + 1} = {step.replace('T', f't{n}')}" for n in range(60))]
    a, b = parsed(*("\n".join([*lines, last]) for last in ("log(t60) * (x + 1)", "log(t60) * x + 1")))
    assert not are_equal(a, b) and has_same_domain(a, b)
