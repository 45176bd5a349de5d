"""The ways round a processor's stalls on subnormal numbers change no bit."""

import numpy as np
import pytest

from opreg.backends import cpu
from opreg.backends.cpu import emit
from opreg.backends.cpu.target import Target, host_target
from opreg.formula.nodes import node
from opreg.ir.kernel import Access
from tests.backends.launches import X, launch
from tests.backends.test_mathlib import formula

FULL = Access(0, (1,))
TINY = np.finfo(np.float32).tiny


def computed(value, *inputs, stalls, monkeypatch):
    monkeypatch.setattr(Target, "stalls_on_subnormals", stalls)
    cpu._kernel_code.cache_clear()
    result = np.empty_like(inputs[0])
    case = launch(result.shape, "float32", [("float32", FULL)] * len(inputs), [("float32", FULL, value)])
    cpu.CpuBackend().prepare([(case, range(len(inputs) + 1))])([*inputs, result])()
    cpu._kernel_code.cache_clear()
    return np.where(np.isnan(result), np.float32("nan"), result)


def assert_same_bits(value, *inputs, monkeypatch):
    plain, careful = (computed(value, *inputs, stalls=each, monkeypatch=monkeypatch) for each in (False, True))
    np.testing.assert_array_equal(careful.view(np.uint32), plain.view(np.uint32))
    return plain


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}({sign}exp(x))" for name in ("expm1", "log1p", "tanh", "atan", "sin", "erf") for sign in "+-"),
        "sech2(exp(x)) + cos(sigmoid(x)) + exp(-(exp(x) * exp(x)))",
        "0.3 * x * exp(-8 * x * x) / (1 + x * x)",
        "softplus(x)",
        "sigmoid(x) * x * tanh(softplus(x)) * exp(x / 9)",
        "ndtr(4 * x) * x",
    ],
)
def test_tails_keep_their_bits(text, monkeypatch):
    x = np.float32([*np.linspace(-120, 20, 50_001), 0, -0.0, np.inf, -np.inf, np.nan])
    found = assert_same_bits(formula(text), x, monkeypatch=monkeypatch)
    assert "cos" in text or ((abs(found) < TINY) & (found != 0)).any()


@pytest.mark.parametrize("op", ["mul", "div", "fma"])
def test_a_step_in_float64_rounds_as_in_float32(op, rng, monkeypatch):
    if op == "fma" and not host_target().has_fma:
        op = "mul"
    a, b, c = rng.integers(0, 2**32, (3, 200_000), np.uint32).view(np.float32)
    # Products that lie midway between two numbers, and sums that leave them by far less than float64 can tell
    a[:1000], b[:1000] = 2 * rng.integers(2**11, 2900, (2, 1000)) + 1
    c[:1000] = rng.choice([-1e-20, 1e-20], 1000)
    a[-4:], b[-4:], c[-4:] = [0, -0.0, np.inf, 3e38], [1, 1, 1, 2], [-0.0, -0.0, 1, -3e38]
    inputs = (a, b, c)[: 2 + (op == "fma")]
    monkeypatch.setattr(emit, "stalling_steps", lambda roots, moving: emit.Stalls(frozenset(roots)))
    assert_same_bits(node(op, *(node("load", value=n) for n in range(len(inputs)))), *inputs, monkeypatch=monkeypatch)


@pytest.mark.parametrize(("rate", "is_widened"), [(-8, True), (-0.5, False)])
def test_only_steps_that_usual_inputs_make_subnormal_are_widened(rate, is_widened):
    roots = emit.mathlib.expand([X * node("exp", rate * X * X)], "float32", True)
    assert (roots[0] in emit.stalling_steps(roots, [X]).usual) == is_widened
