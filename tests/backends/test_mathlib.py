import itertools
import os
import re
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import special

from opreg.backends import mathlib
from opreg.backends.cpu import CpuBackend
from opreg.backends.mathlib import exponential, gaussian, logarithm, power, trigonometric
from opreg.formula.evaluate import evaluate
from opreg.formula.functions import FUNCTIONS, HYPOT_ERROR, POWER_ERROR
from opreg.formula.nodes import substitute, var, walk
from opreg.formula.parser import parse
from opreg.ir.kernel import Access
from tests.backends.launches import X, Y, launch
from tests.numerics import reference as in_mpmath

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])

# The expansion, whose docstring states its bound; a float64 reference; an exact one.
REFERENCES = {
    "exp": (exponential.exp, np.exp, mpmath.exp),
    "expm1": (exponential.expm1, np.expm1, mpmath.expm1),
    "tanh": (exponential.tanh, np.tanh, mpmath.tanh),
    "sigmoid": (exponential.sigmoid, special.expit, mpmath.sigmoid),
    "log": (logarithm.log, np.log, mpmath.log),
    "log1p": (logarithm.log1p, np.log1p, mpmath.log1p),
    "erf": (gaussian.erf, special.erf, mpmath.erf),
    "ndtr": (gaussian.ndtr, special.ndtr, mpmath.ncdf),
    "sin": (trigonometric.sin, np.sin, mpmath.sin),
    "atan": (trigonometric.atan, np.arctan, mpmath.atan),
    "cos": (trigonometric.cos, np.cos, mpmath.cos),
}
# Where NumPy has no function of the name.
DOUBLES = {name: each[1] for name, each in REFERENCES.items()} | {"erfc": special.erfc}
DOUBLES |= {"asin": np.arcsin, "acos": np.arccos, "asinh": np.arcsinh, "acosh": np.arccosh}
DOUBLES |= {"sech2": lambda x: np.cosh(x) ** -2.0, "softplus": lambda x: np.logaddexp(0, x)}


@cache
def formula(text):
    return substitute([parse(text, ["x", "y"])], {var("x"): X, var("y"): Y})[0]


def run(text, *inputs):
    dtype, full, result = inputs[0].dtype.name, Access(0, (1,)), np.empty_like(inputs[0])
    case = launch(result.shape, dtype, [(dtype, full)] * len(inputs), [(dtype, full, formula(text))])
    binder = CpuBackend().prepare([(case, range(len(inputs) + 1))])
    binder([*inputs, result])()
    return result


def stated_bound(function):
    return float(re.match(r"Within ([\d.]+) ULP", function.__doc__)[1])


def ulps(found, high, low=0.0):
    """The distance from high + low, in units of the last place. A wrong NaN, infinity or sign is infinitely far."""
    info, nearest = np.finfo(found.dtype), high.astype(found.dtype)
    unit = np.spacing(np.minimum(abs(nearest), info.max * 0.75)).astype("d")
    same = (found == nearest) | (np.isnan(found) & np.isnan(nearest))
    distance = np.where(np.isfinite(nearest), abs((found - high) / unit - low), np.where(same, 0, np.inf))
    wrong_sign = ~np.isnan(nearest) & (np.signbit(found) != np.signbit(nearest))
    return np.where(wrong_sign | np.isnan(distance), np.inf, distance)


def exact_ulps(found, function, *inputs):
    with mpmath.workprec(120):
        exact = [function(*map(mpmath.mpf, row)) for row in zip(*(each.tolist() for each in inputs))]
        high = np.array([float(value) for value in exact])
        units = np.spacing(np.minimum(abs(high), 1e308))
        low = np.array([float((value - a) / unit) for value, a, unit in zip(exact, high.tolist(), units.tolist())])
    return ulps(found, high, low)


def assert_within(errors, bound, *inputs):
    worst = errors.argmax()
    assert errors[worst] <= bound, f"{errors[worst]:.3g} ULP at {[each[worst] for each in inputs]}"


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.eps, 0.5, 1, 2, 3, 2.5]
    sizes += [1 - info.epsneg, 1 + info.eps, 1 / info.eps - 1, 1 / info.eps + 1, 2 / info.eps - 1, 2 / info.eps + 2]
    sizes = np.array([*sizes, 1e30, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def around(centres, dtype):
    patterns = np.array(centres, dtype).view(f"i{np.dtype(dtype).itemsize}")
    return (patterns[:, None] + np.arange(-2, 3, dtype=patterns.dtype)).ravel().view(dtype)


@cache
def sweep():
    patterns = np.arange(0, 2**32, 16_411).astype("u4").view("f")
    thresholds = around([np.log(np.finfo("f").max.item()), *(np.arange(1, 42_000) * np.pi / 2)], "f")
    ranges = [np.linspace(-end, end, 100_001, dtype="f") for end in (1.5, 15, 110, 70_000)]
    return np.concatenate([patterns, thresholds, edges("f"), *ranges])


@pytest.mark.parametrize("name", REFERENCES)
def test_float32_is_within_the_stated_bound(name):
    function, reference, _ = REFERENCES[name]
    x = sweep()
    assert_within(ulps(run(f"{name}(x)", x), reference(x.astype("d"))), stated_bound(function), x)


@pytest.mark.parametrize("name", REFERENCES)
def test_float64_is_within_the_stated_bound(name):
    function, _, exact = REFERENCES[name]
    rng = np.random.default_rng(0)
    scattered = np.ldexp(rng.uniform(-2, 2, 400), rng.integers(-1070, 1024 if "log" in name else 60, 400))
    thresholds = around([np.log(np.finfo("d").max), *(np.pi / 2 * np.geomspace(1, 2**33, 40).round())], "d")
    x = np.concatenate([scattered, thresholds, *(rng.uniform(-end, end, 500) for end in (1, 6, 40, 750))])
    x = x[x > {"log": 0, "log1p": -1}.get(name, -np.inf)]
    assert_within(exact_ulps(run(f"{name}(x)", x), exact, x), stated_bound(function), x)


@both_types
@pytest.mark.parametrize("name", REFERENCES)
def test_edges_match_the_c_library(name, dtype):
    x = edges(dtype)
    found, expected = run(f"{name}(x)", x), REFERENCES[name][1](x.astype("d"))
    assert_within(ulps(found, expected), stated_bound(REFERENCES[name][0]) + 2, x)  # The reference rounds too.
    limits = (x == 0) | (abs(x) > 1e29) if name not in ("log", "log1p", "sin", "cos") else x == 0
    np.testing.assert_array_equal(found[limits], expected[limits].astype(dtype))


@both_types
def test_pow_has_the_special_cases_of_c(dtype):
    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T.copy()
    assert_within(ulps(run("x ** y", x, y), np.power(x.astype("d"), y.astype("d"))), 1, x, y)


@both_types
def test_pow_is_within_the_stated_bound(dtype):
    rng, info, size = np.random.default_rng(0), np.finfo(dtype), 100_000 if dtype == "float32" else 1000
    exponents = rng.uniform(info.minexp - info.nmant, info.maxexp, (2, 3 * size))
    near_one = 1 + rng.uniform(-0.01, 0.01, size)
    x = np.concatenate([2 ** exponents[0, :size], rng.uniform(0.5, 2, size), near_one]).astype(dtype)
    y = (exponents[1] / np.log2(x)).astype(dtype)
    found = run("x ** y", x, y)
    errors = ulps(found, x.astype("d") ** y) if dtype == "float32" else exact_ulps(found, mpmath.power, x, y)
    assert_within(errors, stated_bound(power.general_power), x, y)


@both_types
def test_pow_is_exact_where_the_type_holds_the_result(dtype):
    limit = 2 / np.finfo(dtype).eps
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x) ** y <= int(limit)]
    cases += [(x * x, 0.5, x) for x in range(2000)]
    x, y, expected = np.array(cases, dtype).T.copy()
    np.testing.assert_array_equal(run("x ** y", x, y), expected)


@both_types
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("exp", "-abs(x)"),
        ("exp", "min(x, 20)"),
        ("exp", "min(x, 88)"),
        ("exp", "-0.5 * (x * x)"),
        ("expm1", "min(x, 0)"),
        ("expm1", "max(min(x, 80), -1)"),
        ("log1p", "exp(-abs(x))"),
        ("log1p", "max(min(x, 1000), -0.5)"),
        ("sigmoid", "-x"),
        ("ndtr", "-x"),
    ],
)
def test_knowing_the_argument_changes_no_bit(name, argument, dtype):
    x = np.concatenate([sweep()[::7].astype(dtype), edges(dtype), np.linspace(-750, 750, 9001, dtype=dtype)])
    together, apart = run(f"{name}({argument})", x), run(f"{name}(x)", run(argument, x))
    assert_within(ulps(together, apart.astype("d")), 0, x)


@pytest.mark.parametrize(
    ("text", "reference", "bound"),
    [
        ("x * sigmoid(x)", lambda x: x * special.expit(x), 4),
        ("max(x, 0) + log1p(exp(-abs(x)))", lambda x: np.logaddexp(0, x), 4),
        ("1.7580993408473766 * expm1(min(x, 0))", lambda x: 1.7580993408473766 * np.expm1(np.minimum(x, 0)), 4),
        ("x * ndtr(x)", lambda x: x * special.ndtr(x), 16),
    ],
    ids=["swish", "softplus", "selu", "gelu"],
)
def test_activations_have_room_for_their_own_rounding(text, reference, bound):
    x = sweep()[np.isfinite(sweep()) & (sweep() > -87)]
    expected = reference(x.astype("d"))
    assert_within(np.where(abs(expected) >= np.finfo("f").tiny, ulps(run(text, x), expected), 0), bound, x)


@both_types
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_kernel_keeps_the_error_and_the_range_of_its_record(name, dtype):
    """The judge and the guard count on these."""
    record, info, rng = FUNCTIONS[name], np.finfo(dtype), np.random.default_rng(0)
    rounding, count = float(info.epsneg), 40_000 if dtype == "float32" else 60
    near_one = 1 + rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant, 0, count)
    sizes = [rng.uniform(0, end, count) for end in (1, 3, 10, 40, -1.05 * np.log(info.smallest_subnormal))]
    sizes += [near_one, 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, count)]
    x = (np.concatenate(sizes) * rng.choice([-1, 1], 7 * count)).astype(dtype)
    is_outside, found = (x < record.domain[0]) | (x > record.domain[1]), run(f"{name}(x)", x)
    assert (np.isnan(found) == is_outside).all()
    assert not (found < record.range[0]).any() and not (found > record.range[1]).any()
    x, found = x[~is_outside], found[~is_outside].astype("d")
    if dtype == "float32":
        truth = DOUBLES.get(name, getattr(np, name, None))(x.astype("d"))
        errors = abs(found - truth)
    else:
        with mpmath.workprec(120):
            exact = [in_mpmath.FUNCTIONS[name](mpmath.mpf(at)) for at in x.tolist()]
            truth, errors = np.array([[float(y), float(abs(y - value))] for y, value in zip(exact, found.tolist())]).T
    slopes = evaluate([record.slope_at(X, Y)], {X: x, Y: truth})[0] if record.drift else 0
    allowed = rounding * (record.error * abs(truth) + record.drift * abs(x * slopes)) + float(info.smallest_subnormal)
    overflows = abs(truth) > info.max * (1 - 8 * rounding)
    assert_within(np.where(overflows, abs(found) < info.max * (1 - 16 * rounding), errors / allowed), 1, x)
    assert (np.sign(found[overflows]) == np.sign(truth[overflows])).all()


@both_types
def test_hypot_and_pow_keep_their_stated_errors(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    x = 2 ** rng.uniform(info.minexp, info.maxexp - 3, 400)
    cases = [("hypot(x, y)", mpmath.hypot, HYPOT_ERROR, x * rng.uniform(-2, 2, 400))]
    cases.append(("x ** y", mpmath.power, POWER_ERROR, rng.uniform(-0.9, 0.9, 400)))
    for text, function, bound, y in cases:
        x, y = x.astype(dtype), y.astype(dtype)
        with mpmath.workprec(120):
            rows = zip(run(text, x, y).tolist(), x.tolist(), y.tolist())
            errors = np.array([float(abs(found / function(a, b) - 1)) for found, a, b in rows])
        assert_within(errors / info.epsneg, bound, x, y)


def expanded(*texts):
    return walk(mathlib.expand([formula(text) for text in texts], "float32", True))


@pytest.mark.parametrize(
    ("first", "second", "extra"),
    [("sigmoid(x)", "sigmoid(-x)", 4), ("ndtr(x)", "ndtr(-x)", 1), ("sin(x)", "cos(x)", 9)],
)
def test_twins_share_their_work(first, second, extra):
    assert len(expanded(first, second)) - len(expanded(first)) <= extra


def test_only_sin_and_cos_reach_the_c_library():
    nodes = expanded("x ** y", *(f"{name}(x)" for name in FUNCTIONS))
    assert {found.value for found in nodes if found.op == "libm"} == {"sin", "cos"}
    assert {found.op for found in nodes}.isdisjoint({"pow", *REFERENCES})


def test_coefficients_are_what_the_script_derives():
    script = runpy.run_path(str(Path(__file__).parents[2] / "tools/derive_coefficients.py"))
    assert script["source"](script["derive"]()) == script["OUTPUT"].read_text(encoding="utf-8")


def test_without_fused_multiply_add():
    selection = ["-k", "stated or edges or pow or no_bit or activations or record"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, *selection]
    done = subprocess.run(command, env=os.environ | {"OPREG_CPU": "generic"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
