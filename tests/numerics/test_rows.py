"""Formulas along rows against mpmath, with gradients from finite differences in many digits."""

import mpmath as mp
import numpy as np
import pytest

import opreg
from opreg import functional
from opreg.numerics import rows
from opreg.numerics.ladder import exact_evaluations
from tests.numerics.along_rows import DTYPES, mean, run


def norm(x):
    return mp.sqrt(mp.fsum(each**2 for each in x))


def softmax(x, rest=0):
    total = rest + mp.fsum(map(mp.exp, x))
    return [mp.exp(each) / total for each in x]


def centred(x):
    return [each - mp.fsum(x) / len(x) for each in x]


# Each is then multiplied by a vector G, whose gradient is a sum across rows.
FORMULAS = {
    "exp(X) / sum(exp(X))": softmax,
    "exp(X / 2) / (1 + sum(exp(X / 2)))": lambda x: softmax([each / 2 for each in x], 1),
    "X - log(sum(exp(X)))": lambda x: [mp.log(each) for each in softmax(x)],
    "log(exp(X) / sum(exp(X)))": lambda x: [mp.log(each) for each in softmax(x)],
    "X / sqrt(mean(X**2) + 0.000001)": lambda x: [a / mp.sqrt(norm(x) ** 2 / len(x) + mp.mpf("1e-6")) for a in x],
    "X / sqrt(sum(X**2))": lambda x: [each / norm(x) for each in x],
    "(X - mean(X)) / sqrt(sum((X - mean(X))**2))": lambda x: [each / norm(centred(x)) for each in centred(x)],
    "(X - tanh(X)) / amax(abs(X))": lambda x: [(a - mp.tanh(a)) / max(map(abs, x)) for a in x],
    "cosh(X) / sum(cosh(X))": lambda x: [mp.cosh(a) / mp.fsum(map(mp.cosh, x)) for a in x],
    "X * (sqrt(1 + sum(X**2)) - 1)": lambda x: [each * (mp.sqrt(1 + norm(x) ** 2) - 1) for each in x],
}


def truth(function, row, weights):
    """The values, the gradient of their weighted sum, and for each the sum of its terms' sizes."""
    x = list(map(mp.mpf, row.tolist()))
    values, slopes = function(x), []
    for column, each in enumerate(x):
        step = abs(each) * mp.mpf("1e-60")
        moved = function([*x[:column], each + step, *x[column + 1 :]])
        slopes.append([(new - old) / step for new, old in zip(moved, values)])
    sizes = [abs(y) + mp.fsum(abs(a * by[n]) for a, by in zip(x, slopes)) for n, y in enumerate(values)]
    gradient = [mp.fdot(weights.tolist(), by) for by in slopes]
    spread = [mp.fdot(abs(weights).tolist(), map(abs, by)) for by in slopes]
    return [[float(number) for number in each] for each in (values, sizes, gradient, spread)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("text", FORMULAS)
def test_rows_of_any_size(text, dtype):
    rng, info = np.random.default_rng(5), np.finfo(dtype)
    is_exponential = "exp" in text or "cosh" in text
    far = [] if is_exponential else [float(info.max) ** 0.6, float(info.max) ** -0.6]
    x = (
        rng.standard_normal((4 + len(far), 5)) * np.c_[[1, 1e-9, 1, 1, *far]]
        + np.c_[[0, 0, 900, -900, *[0] * len(far)]]
    )
    x, g, dy = (each.astype(dtype) for each in (x, rng.uniform(0.5, 2, 5), rng.standard_normal(x.shape)))
    with mp.workdps(900):
        found = [truth(FORMULAS[text], row, g.astype("d") * seed) for row, seed in zip(x, dy)]
    values, sizes, gradient, spread = np.moveaxis(found, 1, 0)
    y, dx, dg = run(text, x, g, dy)

    def assert_near(got, want, scale):
        with np.errstate(all="ignore"):
            is_near = abs(got - want) <= 8 * float(info.eps) * scale + float(info.tiny)
            assert (is_near & np.isfinite(got) | (got == want.astype(dtype))).all(), (got, want)

    assert_near(y, g * values, g * sizes)
    # The slopes of a row move with its inputs as its values do.
    moves = (abs(x).max(1, keepdims=True) + 1) if is_exponential or "mean(X))" in text else 1
    assert_near(dx, gradient, spread.max(1, keepdims=True) * np.minimum(moves, 1000))
    if (abs(values) < info.max).all():
        assert_near(dg, (dy * values).sum(0), (abs(dy) * sizes).sum(0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "name"), [("exp(X) / sum(exp(X))", "softmax"), ("X - log(sum(exp(X)))", "log_softmax")]
)
def test_a_softmax_means_the_same_built_in_or_not(text, name, dtype):
    x = np.array([[0, -30, -np.inf], [np.inf, 1, np.inf], [-1e9, -1e9, -1e9], [1, np.nan, 2], [-np.inf] * 3], dtype)
    tail = np.exp(-30.0)
    want = np.array([[1 / (1 + tail), tail / (1 + tail), 0], [0.5, 0, 0.5], [1 / 3] * 3, *[[np.nan] * 3] * 2])
    if name == "log_softmax":
        with np.errstate(divide="ignore"):
            want = np.log(want)
        want[0, 0] = -np.log1p(tail)
    opreg.define("Typed", text)
    for function in (functional.typed, getattr(functional, name)):
        np.testing.assert_allclose(function(x), want, 4 * np.finfo(dtype).eps)


def top_gap(function):
    return lambda x: [function(max(x) - each, each) for each in x]


def deviation(x):
    return norm(centred(x)) / mp.sqrt(len(x))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "function", "row"),
    [
        ("log(1 - exp(X) / sum(exp(X)))", lambda x: [mp.log(1 - each) for each in softmax(x)], [0.5, 40, 1]),
        (
            "log(1 - exp(3 * X) / sum(exp(3 * X)))",
            lambda x: [mp.log(1 - each) for each in softmax([3 * a for a in x])],
            [0.5, 14, 1],
        ),
        ("log(sum(X) - X)", lambda x: [mp.log(mp.fsum(x) - each) for each in x], [0.1, 1e20, 0.3]),
        ("X / sqrt(mean(X**2) - mean(X)**2)", lambda x: [a / deviation(x) for a in x], [1000.1, 1000.1, 1000.1001]),
        ("1 / (amax(X) - X + 1e-8)", top_gap(lambda gap, _: 1 / (gap + mp.mpf("1e-8"))), [-0.4, -1.2, 1.7]),
        ("sqrt(amax(X) - X + X**6)", top_gap(lambda gap, x: mp.sqrt(gap + x**6)), [1e-12, 3e-12, 7e-12]),
        ("sqrt(log(amax(exp(X))) - X)", top_gap(lambda gap, _: mp.sqrt(gap)), [0.9034702, 0.09, -0.7]),
        (
            "s = amax(X) / 127; sqrt(127 - X / s)",
            lambda x: [mp.sqrt(127 * (1 - each / max(x))) for each in x],
            [0.1, 0.5356694, 0.36],
        ),
        ("sqrt(1 - relu(X) / sum(relu(X)))", lambda x: [mp.mpf(each < 0) for each in x], [-1, 0.3, -2]),
    ],
)
def test_what_cancels_against_a_row_keeps_its_digits_under_a_root_or_a_pole(text, function, row, dtype):
    x, dy = np.array([row], dtype), np.array([[1, -2.5, 0.75]], dtype)
    with mp.workdps(300):
        values, _, gradient, _ = truth(function, x[0], dy[0].astype("d"))
    y, dx, _ = run(text, x, np.ones(3, dtype), dy)
    tolerance = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(y[0], values, tolerance)
    np.testing.assert_allclose(dx[0], gradient, 0, tolerance * max(map(abs, gradient)))


@pytest.mark.parametrize("row", [[1.5], [0, -1e4, -1e4], [0, -1e9, -1e9]])
def test_a_clamp_holds_where_a_softmax_cancels_past_the_last_digit(row):
    opreg.define("Clamped", "max(log(1 - exp(X) / sum(exp(X))), -100)")
    assert functional.clamped(np.float32([row])).tolist() == [[-100] + [0] * (len(row) - 1)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "function", "row"),
    [
        ("log(mean(exp(X)))", lambda x: mp.log(mean(list(map(mp.exp, x)))), [1e-12, 3e-12, -2e-12]),
        ("log(mean(exp(r * X))) / r", lambda x: mp.log(mean([mp.exp(a / 10**12) for a in x])) * 10**12, [1, 2.5, -3]),
        ("mean(X**r)**(1 / r)", lambda x: mean([a ** mp.mpf("1e-12") for a in x]) ** 10**12, [1, 2, 3]),
        ("1 - exp(X) / sum(exp(X))", lambda x: 1 - softmax(x)[0], [40, 0, 1]),
        ("cos(X) - mean(cos(X))", lambda x: centred(list(map(mp.cos, x)))[0], [1e-6, 2e-6, 4e-6]),
        ("1 - amax(exp(X) / sum(exp(X)))", lambda x: 1 - softmax(x)[0], [45, 0, 1]),
        ("t = softplus(X); 1 if t == mean(t) else 2", lambda x: 1, [0.3] * 7),
        ("t = softplus(X); floor(t / mean(t))", lambda x: 1, [0] * 768),
        ("p = exp(X) / sum(exp(X)); (1 - p) * amax(p)", lambda x: (1 - softmax(x)[0]) * softmax(x)[0], [40, 0, 1]),
        ("p = exp(X) / sum(exp(X)); p / amax(p) if p > 0.2 else 2", lambda x: 2, [0.3] * 5),
        ("t = sqrt(X); 1 if t >= mean(t) else 2", lambda x: 1, [0.3] * 7),
        ("t = tanh(X); relu(t - mean(t))", lambda x: centred(list(map(mp.tanh, x)))[0], [22, 20, 21]),
        ("t = tanh(X); (t - mean(t))**2", lambda x: centred(list(map(mp.tanh, x)))[0] ** 2, [22, 20, 21]),
        ("mean(tanh(X))", lambda x: mean(list(map(mp.tanh, x))), [30, -31, 0]),
        ("s = tanh(X); sum((s - mean(s))**2)", lambda x: norm(centred(list(map(mp.tanh, x)))) ** 2, [15, 16, 18]),
    ],
)
def test_a_sum_whose_terms_forget_their_inputs_swamps_no_value(text, function, row, dtype, backend):
    x = np.array([row], dtype)
    opreg.define("Swamped", text, **({"r": 1e-12} if "/ r" in text else {}))
    with mp.workdps(60):
        want = float(function(list(map(mp.mpf, x[0].tolist()))))
    np.testing.assert_allclose(functional.swamped(x)[0, 0], want, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "text",
    ["c / (amax(t) - mean(t))", "c / sqrt(mean(c * c))", "c / amax(abs(c))", "relu(c)**1.5 / sum(relu(c)**1.5)"],
)
@pytest.mark.parametrize(("term", "row"), [("X", [0.7] * 3), ("sqrt(X)", [0.3] * 7)])
def test_a_row_without_a_value_is_nan_though_its_rounded_mean_would_give_one(text, term, row):
    opreg.define("Spread", f"t = {term}; c = t - mean(t); {text}")
    assert np.isnan(functional.spread(np.array([row]))).all()


def test_a_log_softmax_that_is_shifted_by_hand_keeps_its_smallest_result():
    opreg.define("Shifted", "X - amax(X) - log(sum(exp(X - amax(X))))")
    np.testing.assert_allclose(functional.shifted(np.float32([[3, -47]])), [[-np.exp(-50.0), -50]], 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "sqrt(amax(softplus(X)) - softplus(X))",
        "log(1 - exp(X) / sum(exp(X)))",
        "(X + amax(-X))**0.45",
        "s = exp(X / 3) / sum(exp(X / 3)); sqrt(amax(s) - s)",
        "t = tanh(X); sqrt((amax(t) - t) / mean(t * t))",
        "t = tanh(X); t - mean(t)",
        "t = round(X); t - mean(t)",
        "amax(sigmoid(X * 1000)) + amax(abs(tanh(X * 30)))",
        "p = exp(X) / sum(exp(X)); (X == amax(X)) + p - stop_gradient(p)",
        "p = exp(X * G * 1e4) / sum(exp(X * G * 1e4)); p * p",
        "t = tanh(X); floor(127 * t / amax(abs(t)))",
        "t = sigmoid(X / 1e6); t - mean(t)",
        "t = tanh(X); round(127 * t / amax(abs(t))) if t > mean(t) else t",
    ],
)
def test_usual_rows_stay_off_the_last_rung(text, monkeypatch):
    monkeypatch.setattr(rows, "_exact_row", lambda *_: pytest.fail("A row took the last rung."))
    x, dy = np.random.default_rng(2).standard_normal((2, 20, 70), "f")
    assert all(np.isfinite(each).all() for each in run(text, x, np.ones(70, "f"), dy))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "function", "row"),
    [
        ("mean(1 + X) - 1", lambda x: [mean(x)] * 3, [1e-12, 3e-12, -2e-12]),
        ("t = (1 + X) / 3; t - mean(t)", lambda x: [each / 3 for each in centred(x)], [1e-12, 3e-12, -2e-12]),
        ("1 if X >= mean(X) else 2", lambda x: [2, 2, 1, 2], [1, 1, 2, 1e-30]),
        ("sum(2 * tanh(X))", lambda x: [2 * mp.fsum(map(mp.tanh, x))] * 2, [20, -21]),
        ("sum(X) - X", lambda x: [mp.fsum(x) - each for each in x], [0.1, 1e20, 0.3]),
        ("1 - X / sqrt(sum(X**2))", lambda x: [1 - each / norm(x) for each in x], [0.1, 2e15, 0.3]),
        ("1 - X / amax(abs(X))", lambda x: [1 - each / x[1] for each in x], [4.1, 20.001220703125, -7]),
        ("mean(X**2) - mean(X)**2", lambda x: [deviation(x) ** 2] * 3, [4096.25, 4096.25, 4096.2505]),
        ("floor(7 * tanh(X) / amax(abs(tanh(X))))", lambda x: [7, -7, 2], [1.3, -1.3, 0.3]),
        ("p = X * X / sum(X * X); p * log(p)", lambda x: [0, -mp.log(2) / 2, -mp.log(2) / 2], [0, 0.3, -0.3]),
    ],
)
def test_a_value_that_cancels_against_a_row_keeps_its_digits(text, function, row, dtype, backend):
    x = np.array([row], dtype)
    opreg.define("Cancelling", text)
    with mp.workdps(90):
        want = list(map(float, function(list(map(mp.mpf, x[0].tolist())))))
    np.testing.assert_allclose(functional.cancelling(x)[0], want, 8 * np.finfo(dtype).eps)


def test_the_error_of_a_guarded_sum_does_not_grow_with_its_row():
    opreg.define("Total", "sum(tanh(X))")
    np.testing.assert_allclose(functional.total(np.full((1, 2**20), 0.1))[0, 0], 2**20 * np.tanh(0.1), 1e-15)


@pytest.mark.parametrize("length", [3, 70])
def test_a_row_in_doubt_is_settled_in_pairs_and_leaves_its_neighbours_alone(length, monkeypatch):
    monkeypatch.setattr(rows, "_exact_row", lambda *_: pytest.fail("A row took the last rung."))
    opreg.define("Others", "log(1 - exp(X / 3) / sum(exp(X / 3)))")
    x = np.random.default_rng(4).standard_normal((11, length), "f")
    usual, x[5, 1] = functional.others(x).copy(), 105
    with mp.workdps(60):
        usual[5] = [float(mp.log(1 - p)) for p in softmax([mp.mpf(each) / 3 for each in x[5].tolist()])]
    np.testing.assert_array_equal(functional.others(x), usual)


def test_a_quantiser_decides_no_tie_at_its_largest_element():
    x, dy = np.random.default_rng(6).standard_normal((2, 4, 70), "f")
    before = exact_evaluations()
    _, dx, _ = run("s = amax(abs(X)) / 7; clip(X / s, -7, 7) * s", x, np.ones(70, "f"), dy)
    np.testing.assert_allclose(dx, dy, 1e-6)
    assert exact_evaluations() == before


def test_steps_as_written_round_to_float32_in_a_row_too():
    opreg.define("Rounded", "as_written((X + 12582912) - 12582912) * amax(X)")
    assert functional.rounded(np.float32([[1.3, 2.6, 4]])).tolist() == [[4, 12, 16]]


@pytest.mark.parametrize("shape", [(1, 203, 5), (3, 70, 40), (2, 7, 3000)])
def test_rows_in_doubt_are_found_anywhere_among_others(shape):
    opreg.define("Rest(X, G)", "G * log(1 - exp(X) / sum(exp(X)))")
    rng = np.random.default_rng(8)
    x, g = rng.standard_normal(shape).astype("f"), rng.uniform(1, 2, (shape[0], 1, shape[2])).astype("f")
    x[..., 0] = np.where(rng.random(shape[:2]) < 0.3, 50, 0)
    x[:, 3, 1], x[:, -1, 0] = -np.inf, 50
    terms = np.exp(x.astype("d"))
    want = g[..., 0] * -np.log1p(terms[..., 0] / terms[..., 1:].sum(-1))
    np.testing.assert_allclose(functional.rest(x, g)[..., 0], want, 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("text", "row", "want"),
    [
        ("log(1 - exp(X) / sum(exp(X)))", [200, 1, -np.inf], -199),
        ("1 - amax(exp(X) / sum(exp(X)))", [40, 1, -np.inf], np.exp(-39.0)),
        ("1 - sigmoid(X) / sum(sigmoid(X))", [0, -40, -np.inf], 2 * np.exp(-40.0)),
        ("sigmoid(X) / sum(sigmoid(X))", [-800, -810, -np.inf], 1 / (1 + np.exp(-10.0))),
        ("z = X if X > 0 else 0; 1 - z / sum(z)", [1, 2.0**-70, np.nan], 2.0**-70),
    ],
)
def test_a_row_in_doubt_is_mended_beside_an_input_that_is_not_finite(text, row, want, dtype):
    np.testing.assert_allclose(opreg.activation(text)(np.array([row], dtype))[0, 0], want, 8 * np.finfo(dtype).eps)
