"""The balls of the third rung enclose the truth, and are narrow enough to be of use."""

import ctypes
import random

import mpmath as mp
import numpy as np
import pytest

from opreg.backends.cpu.ball_steps import BallProgram
from opreg.backends.cpu.target import Target, host_target
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import substitute, var
from opreg.formula.parser import parse
from opreg.numerics.ladder import Ladder, operand
from opreg.numerics.precision import DOUBLE
from opreg.numerics.widening import SERIES, SERIES_ERROR, SERIES_SLOPE, coefficients
from tests.numerics.reference import random_text, sample, true_values

LANES = 32
both_targets = pytest.mark.parametrize(
    "target", [host_target(), Target(host_target().triple)], ids=["native", "oldest"]
)


def balls(text, points, target):
    """The middle and the radius for each point. The steps run one by one, so that the last ball can be read."""
    (root,) = substitute([parse(text, ["X", "W"])], {var("X"): operand(0), var("W"): operand(1)})
    program = BallProgram(Ladder(root, 2, (), DOUBLE, 8, False), LANES, target)
    steps = list(program._slots)
    slots = np.zeros((len(steps), 4, LANES))
    for step, slot, words in zip(steps, slots, program._words):
        slot[0] = points[:, step.value[0]] if step.op == "given" else 0
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(int(words[0]))(words.ctypes.data, slots.ctypes.data)
    with mp.workprec(3000):
        return [
            (mp.ldexp(mp.mpf(high) + low, int(exponent)), mp.ldexp(radius, int(exponent))) if radius == radius else None
            for high, low, exponent, radius in slots[-2].T.tolist()
        ]


def enclosing(text, points, target):
    """The relative radius of each ball that says something."""
    radii = []
    for at, ball, truth in zip(points.tolist(), balls(text, points, target), true_values(text, "XW", points)):
        if ball and mp.isfinite(truth):
            assert abs(ball[0] - truth) <= ball[1] + abs(truth) * mp.mpf(2) ** -500, (text, at, ball, truth)
            radii.append(ball[1] / abs(truth) if truth else ball[1])
    return radii


@both_targets
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_encloses_with_some_eighty_digits(name, target):
    points = sample("0.25, 0.42, 2.4, 0.5", 2, LANES, "float64", seed=len(name))
    radii = enclosing(f"{name}(X)", points, target) + enclosing(f"{name}(X / 3 + W * 1e-17)", points, target)
    assert len(radii) > LANES / 3 and np.median(radii) < 2**-80


@both_targets
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_encloses_from_a_wide_ball(name, target):
    points = np.random.default_rng(3).normal(size=(LANES, 2)) * np.geomspace([3, 1e3], [1e-3, 1e27], LANES)
    assert enclosing(f"{name}(X + W / 3 - W / 3 + {int(name == 'acosh')})", points, target)


@both_targets
def test_random_formulas_are_enclosed(target):
    rng, radii = random.Random(0), []
    for text in (random_text(rng, ["X", "W"], 3) for _ in range(30)):
        radii += enclosing(text, sample(text, 2, LANES, "float64"), target)
    assert len(radii) > 300


def test_a_tie_is_told_and_what_is_undefined_is_not_known():
    points = np.tile([0.375, -2.0], (LANES, 1))
    assert balls("X * W + 0.75", points, host_target())[0] == (0, 0)
    for text in ("log(W)", "sqrt(W)", "W**X", "asin(W)", "acosh(X)", "X / (W + 2)", "log1p(W)"):
        assert balls(text, points, host_target())[0] is None, text


@pytest.mark.skipif(not host_target().has_fma, reason="Only fma gives a product's low part exactly.")
@pytest.mark.parametrize("text", ["W - W * erf(X)", "1 - sqrt(tanh(4 * X))", "log(sigmoid(9 * X) / sigmoid(11 * X))"])
def test_a_small_term_keeps_its_digits_beside_a_short_number(text):
    points = np.random.default_rng(0).uniform(7, 11, (LANES, 2))
    radii = enclosing(text, points, host_target())
    assert len(radii) == LANES and max(radii) < 2**-45


def test_terms_cancel_before_an_operand_divides_them():
    points = np.tile([0.375, 3.0], (LANES, 1))
    assert float(balls("1 / W * X - (X * W) / W / W", points, host_target())[0][1]) == 0


def test_two_infinities_are_not_taken_for_one_number():
    points = np.tile([[np.inf, np.inf], [np.inf, 1]], (LANES // 2, 1))
    both, one = balls("X / (X + W)", points, host_target())[:2]
    assert both is None and float(one[0]) == 1


def test_an_exponent_that_float64_cannot_count_is_not_known():
    text = "t0 = X\n" + "".join(f"t{n + 1} = t{n} * t{n}\n" for n in range(60)) + "t60 * 2 / t60"
    assert balls(text, np.full((LANES, 2), 2.0), host_target())[0] is None


def _by_square(function):
    return lambda square: mp.re(function(mp.sqrt(square)) / mp.sqrt(square))


def _scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


MEANINGS = {name: _by_square(getattr(mp, name)) for name in ("atanh", "sin", "atan", "erf")}
MEANINGS |= {"expm1": lambda x: mp.expm1(x) / x, "cos": lambda x: mp.re(mp.cos(mp.sqrt(x))), "erfc": _scaled_erfc}


@pytest.mark.parametrize("name", SERIES)
def test_each_series_has_its_stated_error_and_slope(name):
    series = SERIES[name]
    with mp.workprec(200):
        terms = [mp.mpf(high) + low for high, low in reversed(coefficients(series))]
        for t in (mp.cos(mp.pi * (n + 0.01) / 150.03) for n in range(151)):
            value, slope = mp.polyval(terms, t, derivative=True)
            truth = MEANINGS[name]((t * (series.high - series.low) + series.high + series.low) / 2)
            rounding = len(terms) * sum(map(abs, terms)) * 2**-102  # of Horner's rule in pairs
            assert abs(value - truth) + rounding < SERIES_ERROR and abs(slope) < SERIES_SLOPE
