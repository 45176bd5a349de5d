import math
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest

from opreg import OpregError, activation
from tests.shipped import call_c, compiled
from tests.support import cli


def whole_codes(function, dtype, input, output, number):
    """`round` takes a tie to even."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    scale, output_scale = number(str(input[0])), number(str(output[0]))
    exact = (function((code - input[1]) * scale) / output_scale for code in range(low, high + 1))
    return [
        min(max(round(y if number is Fraction else Fraction(mpmath.nstr(y, 60))) + output[1], low), high) for y in exact
    ]


@pytest.mark.parametrize(
    ("text", "function", "dtype", "input", "output"),
    [
        ("Gelu", lambda x: x * mpmath.ncdf(x), "int8", (0.05, 3), (0.02, -120)),
        ("Sigmoid", lambda x: 1 / (1 + mpmath.exp(-x)), "uint8", (0.1, 128), (0.00390625, 0)),
        # From 37 on, float64 gives a tie at each odd code, and the truth lies just below it.
        ("Swish", lambda x: x / (1 + mpmath.exp(-x)), "int8", (1, 0), (2, 0)),
    ],
)
def test_each_entry_is_the_nearest_code(text, function, dtype, input, output):
    found = activation(text).table(dtype, input=input, output=output)
    with mpmath.workdps(70):
        assert found.dtype == dtype and found.tolist() == whole_codes(function, dtype, input, output, mpmath.mpf)


def test_int16():
    sides = (0.001, 5), (0.00003, -2)
    expected = whole_codes(lambda x: x / (1 + abs(x)), "int16", *sides, Fraction)
    assert activation("Softsign").table("int16", *sides).tolist() == expected


def test_ties_go_to_even_before_the_zero_point_is_added():
    sides = (0.1, 0), (0.2, 7)
    expected = whole_codes(lambda x: x if x > Fraction(3, 10) else 3 * x, "int8", *sides, Fraction)
    assert activation("X if X > 0.3 else 3 * X").table(np.int8, *sides).tolist() == expected


def test_a_scale_that_nobody_typed_is_its_float():
    scale = np.float32(0.0123)
    assert activation("X").table("int8", (scale, 0), (2 * scale, 0)).tolist() == [
        round(q / 2) for q in range(-128, 128)
    ]


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_rounds_to_even_and_saturates(dtype):
    kind = getattr(ml_dtypes, dtype)
    with np.errstate(invalid="ignore"):
        x, largest = np.arange(256, dtype="u1").view(kind).astype("f"), float(ml_dtypes.finfo(kind).max)
        expected = np.clip(np.where(x < 0, x / 16, 3 * x), -largest, largest).astype(kind)  # float32 holds these.
        found = activation("X / 16 if X < 0 else 3 * X").table(dtype, input=(0.5, 0), output=(0.5, 0))
        np.testing.assert_array_equal(found.astype("f"), expected.astype("f"))
    assert found.dtype == kind


@pytest.mark.parametrize(("dtype", "suffix", "codes"), [("int8", "i8", "i1"), ("float8_e5m2", "e5m2", "u1")])
def test_the_command_writes_the_table_and_its_loop(dtype, suffix, codes, tmp_path):
    zero = -100 * (dtype == "int8")
    done = cli(
        "source",
        "Elu",
        "--target",
        "c",
        "--dtype",
        dtype,
        "--input-scale",
        0.05,
        "--output-scale",
        0.03,
        "--output-zero-point",
        zero,
    )
    x = np.arange(np.iinfo(codes).min, np.iinfo(codes).max + 1).astype(codes)
    (y,) = call_c(getattr(compiled(done.stdout, tmp_path), f"elu_{suffix}"), [x], [np.empty_like(x)])
    assert y.tobytes() == activation("Elu").table(dtype, (0.05, 0), (0.03, zero)).tobytes()


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        ("Relu", ["int32"], "must be one of int8, uint8"),
        ("Relu", ["int8", 0.1], "a scale and a zero point"),
        ("Relu", ["int8", (math.nan, 0)], "input's scale must be positive"),
        ("Relu", ["uint8", (1, 0), (1, -1)], "output's zero point must be a whole number that uint8 holds"),
        ("Relu", ["float8_e5m2", (1, 2)], "must be 0"),
        ("sqrt(X)", ["int8"], "no value at the code -128"),
    ],
)
def test_mistakes_are_named(text, given, words):
    with pytest.raises(OpregError, match=words):
        activation(text).table(*given)


def test_the_command_refuses_what_has_no_table():
    assert "no function of one number" in cli("source", "SwiGlu", "--target", "c", "--dtype", "int8").stderr
    assert cli("source", "Relu", "--target", "torch", "--input-scale", 2).exit_code == 2
