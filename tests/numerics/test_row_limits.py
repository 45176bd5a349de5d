"""Limits along rows: zeros, masks, and a parameter at a removable point."""

import mpmath as mp
import numpy as np
import pytest

import opreg
from opreg import core, functional, workspace
from opreg.numerics import rows
from opreg.numerics.ladder import exact_evaluations
from tests.numerics.along_rows import DTYPES, mean, run, with_a_parameter


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [3, 70])
@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("X / (sqrt(sum(X**2)) + 0.001)", 1000),
        ("X * tanh(sqrt(sum(X**2))) / sqrt(sum(X**2))", 1),
        ("X * sum(X**4) / sum(X**2)", 0),
    ],
)
def test_a_row_of_zeros_gets_its_limit(text, slope, length, dtype):
    x = np.outer([1, 0, 2], np.linspace(1, 2, length)).astype(dtype)
    dy, g = x + 1, np.ones(length, dtype)
    y, dx, _ = run(text, x, g, dy)
    assert not y[1].any()
    np.testing.assert_allclose(dx[1], slope * dy[1], 1e-6)
    # Its neighbours keep their bits.
    np.testing.assert_array_equal(run(text, x[::2], g, dy[::2])[:2], [y[::2], dx[::2]])


def test_a_parameter_that_is_one_number_for_a_row_moves_as_one_in_a_limit(backend):
    opreg.define("Pooled(X, R)", "log(mean(exp(R * X))) / R")
    assert functional.pooled(np.float32([[1, 2.5, -2]]), np.float32([0])).tolist() == [[0.5] * 3]


@pytest.mark.parametrize(("row", "tops"), [([1, 3, 3], 2), ([1, 1, 3], 1), ([3, 3, 3], 3)])
def test_a_temperature_of_zero_has_the_slope_from_above_where_scores_tie(row, tops):
    y, _, by_temperature = with_a_parameter(
        "X - T * log(sum(exp(X / T)))", np.float32([row]), 0.0, np.ones((1, 3), "f")
    )
    assert y.tolist() == [[x - 3 for x in row]]
    assert np.sum(by_temperature) == pytest.approx(-3 * np.log(tops))


def test_rows_of_padding_stay_off_the_last_rung(monkeypatch):
    asked = []
    monkeypatch.setattr(rows, "_exact_row", lambda *given: asked.append(given))
    opreg.define("Unit", "X / (sqrt(sum(X**2)) + 0.5)")
    net = core.Net("padding")
    slope = net.AddGradientOperators({net.Unit("x", "y"): "dy"})["x"]
    workspace.blobs["x"], workspace.blobs["dy"] = np.zeros((2, 2), "f"), np.float32([[1, 2], [3, 4]])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob(slope).tolist() == [[2, 4], [6, 8]] and not asked


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("t", [0, 2.0**-60, 2.0**-40, 2.0**-20, 2.0**-10, 0.5])
@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("log(mean(exp(T * X))) / T", lambda x, t: mp.log(mean([mp.exp(t * each) for each in x])) / t),
        ("mean(X**T)**(1 / T)", lambda x, t: mean([each**t for each in x]) ** (1 / t)),
    ],
)
def test_the_gradient_by_a_pooling_exponent_holds_down_to_zero(text, function, t, dtype):
    x, dy = np.array([[1, 2.5, 0.25]], dtype), np.array([[1, -0.5, 2]], dtype)
    with mp.workdps(200):
        step, row = mp.mpf(10) ** -40, list(map(mp.mpf, x[0].tolist()))
        want = float((function(row, t + step) - function(row, t - step)) / (2 * step)) * dy.sum()
    np.testing.assert_allclose(with_a_parameter(text, x, t, dy)[2], want, 1e-6 if dtype == "float32" else 1e-8)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("length", "left"), [(5, 3), (5, 1), (70, 68), (70, 2)])
@pytest.mark.parametrize(
    "text",
    [
        "exp(X / T) / sum(exp(X / T))",
        "p = exp(T * X) / sum(exp(T * X)); sum(p * log(p))",
        "X * exp(T * X) / sum(exp(X))",
        "sqrt(exp(X / T) / sum(exp(X / T)))",
    ],
)
def test_a_score_of_minus_infinity_is_as_if_it_were_left_out(text, length, left, dtype):
    x, dy = np.random.default_rng(3).standard_normal((2, 2, length)).astype(dtype)
    x[:, left:], dy[:, left:] = -np.inf, 0
    x[1, :left] = 1  # Some gradients are then 0.
    (y, dx, dt), kept = with_a_parameter(text, x, 1.5, dy), with_a_parameter(text, x[:, :left], 1.5, dy[:, :left])
    for got, want in zip((y[:, :left], dx[:, :left], dt), kept):
        np.testing.assert_allclose(got, want, 1e-6, 1e-12)
    assert np.isfinite(y).all() and not dx[:, left:].any()


def test_a_weights_gradient_takes_the_limit_of_a_row_of_zeros():
    x, dy = np.float32([[3, 4], [0, 0]]), np.float32([[1, 2], [5, 7]])
    *_, dg = run("n = sqrt(sum(X**2)); X * tanh(n) / n", x, np.ones(2, "f"), dy)
    np.testing.assert_allclose(dg, np.tanh(5) / 5 * np.float32([3, 8]), 1e-6)


_P = "p = exp(X) / sum(exp(X)); "


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", [[2, 0, -1, 3.5], [2, 0, -1e9, 1], [40, 0, -3, 1]])
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (_P + "(1 - p**T) / T", _P + "-log(p)"),
        (_P + "log(sum(p**(T + 1))) / T", _P + "sum(p * log(p))"),
        ("(T * X - mean(T * X)) / T", "X - mean(X)"),
        ("(softplus(T * X) - mean(softplus(T * X))) / T", "(X - mean(X)) / 2"),
        ("(T * T * X - amax(T * T * X)) / (T * T)", "X - amax(X)"),
    ],
)
def test_a_parameters_limit_moves_the_sums_with_it(text, meant, row, dtype):
    x, dy = np.array([row], dtype), np.array([[1, -0.5, 2, 0.25]], dtype)
    y, dx, _ = with_a_parameter(text, x, 0.0, dy)
    want_y, want_dx, _ = with_a_parameter(meant + " + 0 * T", x.astype("d"), 0.0, dy.astype("d"))
    np.testing.assert_allclose(y, want_y, 1e-6)
    np.testing.assert_allclose(dx, want_dx, 1e-6, 1e-10)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "t", "row"),
    [
        (_P + "(1 - sum(p**T)) / (T - 1)", 1 + 2.0**-23, [2, 0, 1]),
        (_P + "sum((X > 0) * (1 - p**T) / T)", 0.0, [2, 0, 1]),
        (_P + "sum((X > 0) * (1 - p)**T * log(p))", 1.0, [3]),
    ],
)
def test_a_mask_leaves_a_learned_exponents_results_alone(text, t, row, dtype):
    x, dy = np.array([[[*row, -np.inf, -np.inf]], [[*np.ones(len(row)), 0, 0]]], dtype)
    (y, dx, dt), kept = with_a_parameter(text, x, t, dy), with_a_parameter(text, x[:, :-2], t, dy[:, :-2])
    for got, want in zip((y[:, :-2], dx[:, :-2], dt), kept):
        np.testing.assert_allclose(got, want, 1e-6, 1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "want"),
    [("exp(X) / (exp(T) + sum(exp(X)))", 0), ("log(T + sum(exp(X)))", 0), ("T * log(sum(exp(X)))", -np.inf)],
)
def test_a_row_that_is_all_masked_has_a_sum_of_zero(text, want, dtype):
    y, dx, _ = with_a_parameter(text, np.full((1, 3), -np.inf, dtype), 1.0, np.ones((1, 3), dtype))
    assert y.tolist() == [[want] * 3] and (want or not dx.any())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("score", [-1, -1e9, -np.inf])
def test_a_divergence_from_hard_labels_stays_off_the_last_rung(score, dtype):
    opreg.define("Divergence(X, T)", _P + "sum(T * log(T / p))")
    before = exact_evaluations()
    found = functional.divergence(np.array([[1, score, 0.5]], dtype), np.array([[1, 0, 0]], dtype))
    np.testing.assert_allclose(found, np.log1p(np.exp(score - 1.0) + np.exp(-0.5)), 4 * np.finfo(dtype).eps)
    assert exact_evaluations() == before


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "want"), [("-sum(G * log(X))", [0, -2, 0]), ("-sum(G * log(X / sum(X)))", [1, -1, 1])]
)
def test_a_probability_of_zero_without_a_label_has_its_own_slope(text, want, dtype):
    x, labels, dy = np.array([[0, 0.5, 0.5], [0, 1, 0], [0, 1, 0]], dtype)
    assert run(text, x[None], labels, dy[None])[1].tolist() == [want]


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_infinite_element_is_above_its_rows_mean(dtype):
    found = opreg.activation("where(X > mean(X), X, 0)")(np.array([[1, np.inf, 2, 0]], dtype))
    assert found.tolist() == [[0, np.inf, 0, 0]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sure_and_right_prediction_has_its_slope_at_either_label(dtype):
    x, labels = np.array([[1, 0.5, 0]], dtype), np.array([1, 1, 0], dtype)
    y, dx, _ = run("-sum(G * log(X) + (1 - G) * log(1 - X))", x, labels, np.array([[1, 0, 0]], dtype))
    np.testing.assert_allclose([y[0, 0], *dx[0]], [np.log(2), -1, -2, 1], 1e-6)


def test_a_learned_order_of_one_gives_shannons_entropy():
    p = np.float32([[0.5, 0.25, 0.125, 0.125]])
    y, _, by_order = with_a_parameter("(1 - sum(X**T)) / (T - 1)", p, 1.0, np.full_like(p, 0.25))
    assert (y[0, 0], np.sum(by_order)) == pytest.approx((1.75 * np.log(2), -np.sum(p * np.log(p) ** 2) / 2))
