"""The judge's and the guard's bounds are never below the real error, whatever the formula."""

import random

import mpmath as mp
import numpy as np
import pytest

from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.formula.parser import parse
from opreg.formula.simplify import simplify
from opreg.numerics.finish import folded
from opreg.numerics.guard import SCALE, Guard
from opreg.numerics.intervals import Spans
from opreg.numerics.judge import Judge, Task
from opreg.numerics.precision import DOUBLE, PRECISIONS
from opreg.numerics.screen import MODEST, screened
from opreg.numerics.taylor import is_close
from tests.numerics.reference import Case, random_text, sample, true_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, W = var("X"), var("W")
SECOND_ORDER = 1.02  # The bounds leave out products of two roundings.
TREACHEROUS = [
    "X * tanh(exp(X))",
    "X + sin(exp(X))",
    "X * X + tanh(exp(X) - exp(X - 1))",
    "1e20 + tanh(sin(X) * exp(X))",
    "1e20 + cos(log(X))",
    "X / exp(800)",
    "min(X, 1 / 3) - 0.3333333333333333",
    "X * X * X * exp(-X)",
    "exp(-(X * X / 1e308))",
    "atan(X * X * X * X * X * X * X * X * X * 1e-300 * 1e-9)",
    "cbrt(exp(-X))",
]
EDGES = [60, 88.5, 89, 104, 705, 711, 746, 1e19, 2.5e34, 1e38, 1.4e154, 2e154]


def parsed(text):
    return simplify([parse(text, ["X", "W"])])[0]


def texts(inputs, seed, count):
    rng = random.Random(seed)
    return [text for _ in range(count) if "X" in (text := random_text(rng, inputs, 3))]


def points_for(text, width, dtype):
    edges = np.array([each for each in EDGES if each < float(np.finfo(dtype).max)], dtype)
    return np.r_[sample(text, width, 24, dtype), np.repeat(np.r_[edges, -edges][:, None], width, 1)]


def step_by_step(root, x, dtype):
    return np.broadcast_to(evaluate(folded([root]), {X: x}, dtype)[0], x.shape).tolist()


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_span_holds_the_true_value_the_computed_one_and_their_distance(dtype):
    compared, faults = 0, []
    for text in TREACHEROUS + texts(["X"], 1, 40):
        root, x = parsed(text), points_for(text, 1, dtype)[:, 0]
        found, truths = step_by_step(root, x, dtype), true_values(text, "X", x)
        for width in (0, 1e-5, 0.3):
            ends = np.sort([x.astype("d") / (1 + width), x], 0)
            span = Spans({X: tuple(ends)}, PRECISIONS[dtype])[root]
            for at, value, truth, *bounds in zip(x, found, truths, *(np.broadcast_to(a, x.shape) for a in span[:5])):
                low, high, relative, absolute, is_undefined = map(float, bounds)
                if is_undefined:
                    holds = mp.isnan(truth) and value != value
                elif not mp.isfinite(truth) or not np.isfinite([low, high, relative, absolute]).all():
                    continue
                else:
                    is_near = abs(value - truth) <= SECOND_ORDER * (relative * abs(truth) + absolute)
                    holds, compared = low <= value <= high and low <= float(truth) <= high and is_near, compared + 1
                faults += [f"{text} at {at}, {width}: {value}, {mp.nstr(truth, 17)}, {bounds}"] * (not holds)
    assert not faults, "\n".join({each.split(" at ")[0]: each for each in faults}.values())
    assert compared > 2000


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    "text", ["exp(X) - 1", "log(1 + exp(X))", "X * (1 + erf(X))", "1 - cos(X)", "sqrt(X * X + 1) - X", *TREACHEROUS[:5]]
)
def test_outside_the_holes_a_form_is_within_its_bound(text, dtype):
    root, x = parsed(text), np.r_[sample(text, 1, 12, dtype, seed=1), points_for(text, 1, dtype)[:24]]
    holes = Judge([root], Task(X, {}, PRECISIONS[dtype], 8)).holes(root)
    x = x[[at != 0 and not any(low <= at <= high for low, high in holes) for at in x[:, 0].tolist()]]
    truth, unit = Case(text).truths(x)[:, 0].T
    errors = abs(step_by_step(root, x[:, 0], dtype) - truth)[np.isfinite(truth.astype(dtype))]
    assert len(errors) > 3 and (errors <= 8 * unit[np.isfinite(truth.astype(dtype))]).all()


def test_the_judge_finds_a_fault_that_samples_would_miss():
    root = parsed("X + exp(-(1e4 * (X - 2.345))**2) * 1e9 - exp(-(1e4 * (X - 2.345))**2) * 999999999")
    holes = Judge([root], Task(X, {}, PRECISIONS["float32"], 8)).holes(root)
    assert [(round(low, 2), round(high, 2)) for low, high in holes if 0.01 < low < 100] == [(2.34, 2.35)]


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_guard_bounds_the_error_of_each_lane(dtype):
    compared, faults = 0, []
    octaves = np.log2([PRECISIONS[dtype].underflow, PRECISIONS[dtype].largest]).tolist()
    tricky = ["sigmoid(-exp(X) / exp(W - 2))", "exp(-X * W / 1e308)", "(X - W)**(X * 1e-30 + 1 - 1)"]
    for text in TREACHEROUS + tricky + texts(["X", "W"], 2, 70):
        bounded = Guard({X: octaves, W: octaves}, (), has_digits_to_spare=dtype == "float32")[parsed(text)]
        points = points_for(text, 2, dtype)
        roots = [bounded.value, bounded.absolute, bounded.is_undefined]
        found = np.broadcast_arrays(*evaluate(roots, {X: points[:, 0], W: points[:, 1]}), points[:, 0])
        for at, truth, value, absolute, is_undefined, _ in zip(points, true_values(text, "XW", points), *found):
            if is_undefined:
                holds = mp.isnan(truth) and value != value
            elif not mp.isfinite(truth) or not np.isfinite([value, absolute]).all():
                continue
            else:
                bound = bounded.roundings * DOUBLE.rounding * abs(mp.mpf(value)) + mp.mpf(absolute) / SCALE
                holds, compared = abs(value - truth) <= SECOND_ORDER * bound, compared + 1
            faults += [f"{text} at {at.tolist()}: {value}, {mp.nstr(truth, 17)}, {absolute / SCALE}"] * (not holds)
    assert not faults, "\n".join({each.split(" at ")[0]: each for each in faults}.values())
    assert compared > 1200


CANCELLING = [
    "X * W * 0.1 - X / 10 * W + 1e-30",
    "1 / (0.1 * X - W / 10)",
    "1 + 1e-30 / (X * 0.3 - W * 0.3 + 1e-20)",
    "1 if 0.1 * X > W / 10 else 2",
    "max(X * 0.7 - W * 0.7, 0) + min(X / 3, W * 0.1)",
    "exp(1e9 * (0.1 * X - 0.1 * W))",
    "sin(0.1 * X * W) + log(X * 0.1 / (W * 0.1))",
    "sqrt(0.1 * X - W / 10)",
    "exp(-X) * W**7 * 1e50",
    "1 / sigmoid(X * W)",
    "1 if exp(-X * X) > 0 else W",
    "X**9 * W**9 / (X**8 * W**8)",
    "log(X) * W if X > 0 else 0",
    "tanh(X * 0.1 - W * 0.1) - erf(X / 3 - W / 3)",
    "ndtr(-X * W) * exp(X * X / 2)",
]


def test_what_a_screen_passes_is_as_good_as_float32_needs():
    passed, faults, tolerance, negligible = 0, [], 2.0**-25, 2.0**-151
    for text in CANCELLING + TREACHEROUS + texts(["X", "W"], 3, 200):
        if found := screened(parsed(text), (), tolerance, negligible):
            points = points_for(text, 2, "float32")
            points = points[(abs(points) < 2**MODEST).all(1)]
            value, doubt, _ = np.broadcast_arrays(*evaluate(found, {X: points[:, 0], W: points[:, 1]}), points[:, 0])
            points, value = points[~doubt], value[~doubt]
            for at, each, truth in zip(points, value, true_values(text, "XW", points) if len(points) else ()):
                holds, passed = abs(each - truth) <= tolerance * abs(truth) + negligible, passed + 1
                faults += [f"{text} at {at.tolist()}: {each}, {mp.nstr(truth, 17)}"] * (not holds)
    assert not faults, "\n".join({each.split(" at ")[0]: each for each in faults}.values())
    assert passed > 1500


@pytest.mark.parametrize(
    "text", ["W * tanh(0.3 * X) + 0.1", "X + sin(W * X)**2 / (W + 1e-9)", "log(X) * W + X if X > 0 else expm1(X) - X"]
)
def test_a_screen_passes_usual_lanes(text):
    x, w = np.random.default_rng(0).standard_normal((2, 100_000), np.float32)
    assert evaluate(screened(parsed(text), (), 2.0**-25, 2.0**-151), {X: 3 * x, W: w})[1].mean() < 1e-4


@pytest.mark.parametrize(
    ("definition", "form", "end", "holds"),
    [
        ("sin(X) / X", "1 - X**2 / 6 + X**4 / 120", 0.2, True),  # The next term is 1.3e-8,
        ("sin(X) / X", "1 - X**2 / 6 + X**4 / 120", -0.3, False),  # and here 1.4e-7.
        ("exp(X) - 1 - X", "X**2 * (1 / 2 + X / 6 + X**2 / 24)", -0.01, True),
        ("exp(X) - 1 - X", "X**2 * (1 / 2 + X / 6 + X**2 / 24) + 1e-60", 0.01, False),
        ("abs(X)", "X", 1, True),
        ("abs(X)", "X", -1, False),
        ("min(X, 0.7)", "X", 1, False),
        ("1 + exp(-(1e6 * (X - 0.123))**2)", "1", 1, False),
        ("1 + floor(X * 1.001)", "1", 1, False),
        ("(X * X + exp(-900)) / (X * X)", "1", 1, False),
    ],
)
def test_a_fit_is_accepted_only_if_it_is_close_everywhere(definition, form, end, holds):
    assert is_close(parsed(form), parsed(definition), X, end, PRECISIONS["float32"], 1) == holds
