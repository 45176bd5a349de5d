"""NumPy functions as formulas, against the functions themselves in float64."""

import math
import random
import time

import numpy as np
import pytest
from scipy import special

import opreg
from opreg import SchemaError, functional

X = np.linspace(-4, 4, 48).reshape(4, 12)
CALLS = []


def flagged(x, alpha=0.5, mirrored=False):
    if alpha <= 0:
        raise ValueError("alpha must be positive")
    y = np.exp(-alpha * x)
    y *= x
    return -y if mirrored else y


def along(x, axis=-1, eps=1e-3):
    return (x - x.mean(axis=axis, keepdims=True)) / np.sqrt(np.var(x, axis=axis, keepdims=True) + eps)


def polynomial(x):
    terms = []
    for power in range(4):
        terms.append(x**power / math.factorial(power))
    return sum(terms)


FUNCTIONS = [
    np.tanh,
    special.expit,
    flagged,
    along,
    polynomial,
    lambda x: x * (x > 0) + 0.1 * x * ~(x > 0),
    lambda x: np.where((x > -1) & (x < 2), np.clip(x, None, 1), np.maximum(x, -3)),
    lambda x: 0.5 * x * (1 + special.erf(x / np.sqrt(2))),
    lambda x: np.logaddexp(0, x.astype(np.float32)).astype(x.dtype) + np.sinc(x) + np.zeros_like(x),
    lambda x: np.exp(x - x.max(-1, keepdims=True)) / np.linalg.norm(x, axis=-1, keepdims=True),
    lambda x: ((x > 0) + (x > 1)) * np.heaviside(x, 0.5),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_gives_what_the_function_gives(function):
    opreg.define("Traced", function)
    np.testing.assert_allclose(functional.traced(X), function(X), 3e-7, 1e-7)


def test_keywords_are_arguments_and_branches_on_them_are_choices():
    schema = opreg.define("Flagged", flagged, alpha=2.0)
    assert {arg.name: arg.default for arg in schema.args} == {"alpha": 2.0, "mirrored": False}
    np.testing.assert_allclose(functional.flagged(X, alpha=0.3, mirrored=True), flagged(X, 0.3, True), 1e-14)
    assert list(opreg.define("Along", along).arguments) == ["eps"]


def test_inputs_have_the_functions_names_or_those_that_are_given():
    for name, inputs in (("Gate", ["gate", "up"]), ("Gate(A, B)", ["A", "B"])):
        schema = opreg.define(name, lambda gate, up: np.tanh(gate) * up)
        assert [port.name for port in schema.inputs] == inputs
    with pytest.raises(SchemaError, match="must take 1 input"):
        opreg.activation(lambda gate, up: gate * up, inputs=["X"])


def test_the_formula_is_right_where_the_code_overflows():
    f = opreg.activation(lambda x, beta=2.0: np.log(1 + np.exp(beta * x)) / beta)
    assert f(np.float32([500])).tolist() == [500] and str(f) == "log(1 + exp(2 * X)) / 2"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.cumsum(x), "cannot express cumsum"),
        (lambda x: x if x > 0 else 0 * x, "cannot branch on"),
        (lambda x: x - x.mean(), "last axis"),
        (lambda x: x[::2], "(indexing|slice)"),
        (lambda x: x * X, "single numbers"),
        (lambda x: math.exp(x), "not known beforehand"),
        (lambda x: x.astype(np.float16), "rounds"),
        (lambda x: np.exp(x, out=x), "side effect"),
        (lambda x: x + random.gauss(0, 1), "random"),
        (lambda x: x + np.random.rand(), "random"),
        (lambda x: x * time.time(), "another result each time"),
        (lambda x: CALLS.append(1) or x, "side effects"),
        (lambda x: print("traced") or x, "side effects"),
    ],
)
def test_what_is_no_formula_is_refused_with_its_line(function, message, capsys):
    with pytest.raises(SchemaError, match=f"test_numpy_code.py:{function.__code__.co_firstlineno}: .*{message}"):
        opreg.define("Refused", function)
    assert not CALLS and not capsys.readouterr().out


def test_code_that_tells_a_stand_in_from_an_array_is_refused():
    with pytest.raises(SchemaError, match="other values than its trace"):
        opreg.activation(lambda x: np.exp(x) if isinstance(x, np.ndarray) else np.sin(x))
