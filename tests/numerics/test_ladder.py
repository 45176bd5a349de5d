"""How kernels reach the rungs: from any thread, seldom, and whatever interrupts them."""

import numpy as np
import pytest

import opreg
from opreg.numerics.ladder import Ladder
from tests.base.test_forks import beside, holds_in_child
from tests.numerics.reference import Case, true_values

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")
SLOPE = "(exp(X) - exp(W)) / (X - W)"  # Where its inputs are equal, only the last rung can tell it.


@pytest.fixture
def threads():
    before = opreg.get_num_threads()
    yield opreg.set_num_threads
    opreg.set_num_threads(before)


def chord():
    opreg.define("Chord(X, W)", SLOPE)
    return opreg.functional.chord


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_lane_has_the_same_bits_whatever_its_neighbours_and_the_threads(dtype, threads, exact_calls, rng):
    x = rng.normal(0, 3, 300_000).astype(dtype)
    w = (x * (1 + rng.choice([0.5, 1e-3, 3e-7], len(x)))).astype(dtype)
    w[::1009] = x[::1009]
    function, order, results = chord(), rng.permutation(len(x)), []
    for count in (1, 2, 5):
        threads(count)
        results += [function(x, w).tobytes(), function(x[order], w[order])[order.argsort()].tobytes()]
    assert exact_calls and len(set(results)) == 1
    np.testing.assert_allclose(np.frombuffer(results[0], dtype)[::1009], np.exp(x[::1009]), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "case",
    [
        Case("sin(X) / tanh(a * X)", args=(("a", 0.7),)),
        Case("X * log(abs(X)) * exp(-X * X)"),
        Case("X / (1 - exp(-X / W))", ("X", "W")),
    ],
    ids=lambda case: case.text,
)
def test_a_tensor_of_one_special_number_seldom_reaches_the_last_rung(case, dtype, exact_calls):
    size = 100_000
    for special in (0, np.inf, -np.inf, np.nan):
        exact_calls.clear()
        case.computed(np.full((size, len(case.inputs)), special, dtype))
        assert len(exact_calls) < size / 100, special


@pytest.mark.parametrize("special", [0, np.inf, -np.inf, np.nan])
def test_nor_does_one_beside_a_usual_tensor(special, exact_calls, rng):
    points = np.float32([np.full(1000, special), rng.uniform(0.5, 2, 1000)]).T
    for text in ("X / (1 - exp(-X / W))", "X * sigmoid(W * X + 1)", "W * X if X * W > 1 else expm1(X) / W"):
        Case(text, ("X", "W")).computed(points)
        assert not exact_calls, text


def test_an_interrupt_in_the_last_rung_is_raised_and_spoils_nothing(monkeypatch):
    function, x, exact, interrupts = chord(), np.linspace(1, 2, 50), Ladder.exact, [KeyboardInterrupt]

    def interrupted(self, operands):
        if interrupts and operands[0] > 1.5:
            raise interrupts.pop()
        return exact(self, operands)

    monkeypatch.setattr(Ladder, "exact", interrupted)
    with pytest.raises(KeyboardInterrupt):
        function(x, x)
    np.testing.assert_allclose(function(x, x), np.exp(x), 5e-16)


def test_a_child_climbs_though_it_was_forked_while_another_thread_did(monkeypatch):
    function, x, exact, pauses = chord(), np.linspace(1, 2, 50), Ladder.exact, []

    def pausing(self, operands):
        while pauses:
            pauses.pop()()
        return exact(self, operands)

    monkeypatch.setattr(Ladder, "exact", pausing)
    assert beside(
        lambda pause: (pauses.append(pause), function(x, x)), lambda: np.allclose(function(-x, -x), np.exp(-x))
    )
    assert holds_in_child(lambda: np.allclose(function(x, x), np.exp(x)))


def chain(step, count):
    lines = (f"t{n + 1} = {step.replace('T', f't{n}')}" for n in range(count))
    return "\n".join(["t0 = X", *lines, f"t{count}"])


def test_forty_steps_of_the_logistic_map_are_right():
    Case(chain("2.5 * T * (1 - T)", 40)).assert_right(np.float32([1e-30, 1e-9, 0.3, 0.5, 0.999999]))


def test_so_are_steps_that_lose_every_digit():
    text, x = chain("4 * T * (1 - T)", 120), np.float32([0.1, 0.3, 0.77])
    np.testing.assert_allclose(Case(text).computed(x, 1)[0], np.float64(true_values(text, "X", x)), 1e-7)


@pytest.mark.parametrize(
    "text",
    [
        chain("max(T, X * T - 1)", 36),
        chain("T + 1", 600) + " / X",
        chain("T * 0.9 if T > 0.1 else 1 - T", 25),
        "1 / (2 + " * 70 + "X" + ")" * 70,
        "exp(1000) * X / exp(999)",
        "5e-324 * X / 1e-320",
        "X * 1e308 * 1e308 / 1e308 / 1e308",
        "min(X, 1e-50) * 1e25",
        "(1 + X / 1e12)**1e12",
        "erfc(max(X, 9)) * 1e30",
    ],
    ids=lambda text: text[:40],
)
def test_long_formulas_and_extreme_constants_are_right(text):
    Case(text).assert_right(np.float32([0.3, -0.7, 0.9, 1.01]), count=2)


def test_a_tower_of_powers_overflows_without_being_written_out():
    assert Case("2**(2**X) - X").computed(np.float32([2, 4e9, -4e9]), 1)[0].tolist() == [14, np.inf, 4e9]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("first", "second", "slopes"),
    [
        ("tanh(X)", "W", lambda x, w: (np.cosh(x) ** -2, 1)),
        ("0.1 * X + 0.3", "W * W", lambda x, w: (0.1, 2 * w)),
        ("exp(X)", "atan(W)", lambda x, w: (np.exp(x), 1 / (1 + w * w))),
    ],
)
def test_the_larger_of_two_rounded_terms_has_its_slopes_without_the_last_rung(
    first, second, slopes, dtype, exact_calls
):
    x, w = np.random.default_rng(0).normal(0, 3, (2, 500)).astype(dtype).astype("d")
    wins = eval(f"{first} > {second}", vars(np) | {"X": x, "W": w})
    _, by_x, by_w = Case(f"max({first}, {second})", ("X", "W")).computed(np.array([x, w], dtype).T)
    np.testing.assert_allclose(
        [by_x, by_w], [wins * slopes(x, w)[0], ~wins * slopes(x, w)[1]], 16 * np.finfo(dtype).eps
    )
    assert not exact_calls
