import sys

import numpy as np
import pytest

import opreg
from opreg import OpregError, SchemaError, core, functional, workspace
from tests.support import cli, run_op

SNAKE = "X + sin(a * X)**2 / a"


def test_a_defined_operator_has_gradients_of_any_order(rng):
    opreg.define("Snake", SNAKE, a=1.0)
    x = rng.normal(size=37)
    workspace.FeedBlob("x", x)
    net = core.Net("snake")
    blobs = [net.Snake("x", "y", a=0.5)]
    for _ in range(4):
        blobs.append(net.AddGradientOperators([blobs[-1]])["x"])
    workspace.RunNetOnce(net)
    expected = [x + 2 * np.sin(x / 2) ** 2, 1 + np.sin(x), np.cos(x), -np.sin(x), -np.cos(x)]
    np.testing.assert_allclose(workspace.FetchBlobs(blobs), expected, atol=1e-14)


def test_a_formula_along_rows_is_not_said_to_take_each_element_alone():
    opreg.define("Rms", "X / sqrt(mean(X**2))")
    page = cli("doc", "Rms").stdout
    assert "Computes its formula." in page and "each element" not in page


def test_it_is_known_wherever_a_built_in_one_is():
    schema, line = opreg.define("SnakeBeta", SNAKE, a=1), sys._getframe().f_lineno
    assert (schema.file, schema.line) == (__file__, line)
    assert functional.snake_beta(np.float32([np.pi]), a=0.5) == pytest.approx(np.pi + 2)
    assert SNAKE in cli("doc", "SnakeBeta").stdout
    net = core.Net("shapes")
    net.SnakeBeta("x", "y")
    assert workspace.InferShapesAndTypes([net], {"x": [2, 5]})[0]["y"] == [2, 5]
    workspace.FeedBlob("x", np.full(10, np.pi / 2, np.float32))
    assert workspace.GetOperatorCost(net.Proto().op[0]) == (50, 40, 40)
    workspace.RunOperatorOnce(core.CreateOperator("SnakeBeta", "x", "x"))
    np.testing.assert_allclose(workspace.FetchBlob("x"), np.pi / 2 + 1, rtol=1e-6)


def test_defaults_may_be_whole_numbers_truth_values_or_numpy_scalars():
    formula = "k * X + shift if on else min(X, cap)"
    schema = opreg.define("Mixed", formula, k=2, on=True, shift=np.float32(0.2), cap=np.inf, far=10**30, off=np.False_)
    assert [repr(arg.default) for arg in schema.args] == ["2.0", "True", "0.2", "inf", "1e+30", "False"]
    assert run_op("Mixed", np.ones(1), k=0.5) == 0.7
    assert run_op("Mixed", np.ones(1), on=False) == 1


@pytest.mark.parametrize(("formula", "expected"), [("X", 2), ("3", 3), ("X > 1", 1), ("1 if X > 0 else -1", 1)])
def test_trivial_formulas_keep_the_shape_and_nan(formula, expected):
    opreg.define("Trivial", formula)
    np.testing.assert_array_equal(functional.trivial(np.float32([[2, np.nan]])), [[expected, np.nan]])


@pytest.mark.parametrize(
    ("name", "formula", "defaults", "message"),
    [
        ("Bad", "X + b", {"a": 1}, "unknown name 'b'"),
        ("Bad", "t = X\nt + sine(X)", {}, "line 2 of the formula: unknown function 'sine'. Did you mean 'sin'"),
        ("Bad", 3, {}, "the formula must be a string"),
        ("Bad", "X", {"a": "1"}, "must be a number, True or False"),
        ("Bad", "X", {"a": None}, "must be a number, True or False"),
        ("Bad", "X", {"a": np.nan}, "must be a number"),
        ("Bad", "X", {"a": 10**400}, "100 digits"),
        ("Bad", "X", {"X": 1}, "two meanings"),
        ("Bad", "X", {"engine": 1}, "keyword of CreateOperator"),
        (None, "X", {}, "the name must be a string"),
        ("_Bad", "X", {}, "cannot name an operator"),
        ("Bad(A, A)", "A", {}, "different names of inputs"),
        ("Bad(A, k=2)", "A", {}, "keywords of define"),
        ("Bad()", "1", {}, "names of inputs"),
        ("Bad(A)", "X", {}, "unknown name 'X'"),
        ("Proto", "X", {}, "have a method Proto"),
        ("Net", "X", {}, "have a method Net"),
    ],
)
def test_a_mistake_is_placed_at_the_call(name, formula, defaults, message):
    with pytest.raises(SchemaError, match=r"test_define\.py:\d+: ") as caught:
        opreg.define(name, formula, **defaults)
    assert message in str(caught.value)
    assert not core.IsOperator("Bad")


def test_the_name_may_list_the_inputs(rng):
    opreg.define("Gate(X, Y)", "X * sigmoid(k * Y)", k=1.0)
    a, b = rng.normal(size=(3, 4)), rng.normal(size=4)
    np.testing.assert_allclose(functional.gate(a, b, k=2), a / (1 + np.exp(-2 * b)))


def test_a_gradient_s_name_cannot_be_taken_first():
    opreg.define("LaterGradient", "X")
    with pytest.raises(SchemaError, match="would clash with the existing LaterGradient"):
        opreg.define("Later", "X")


def test_integers_are_refused():
    opreg.define("Half", "X / 2")
    with pytest.raises(OpregError, match="found int64"):
        functional.half(np.arange(3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_other_byte_order_is_converted_on_every_call(dtype):
    opreg.define("Scaled(A, B)", "A * B")  # A new function remembers no earlier call.
    native = np.array([-2, 1, 3], dtype)
    swapped = native.astype(native.dtype.newbyteorder())
    for a, b in [(swapped, swapped), (native, swapped), (native, native), (swapped, native)]:
        assert [functional.scaled(a, b).tolist() for _ in range(3)] == [[4, 1, 9]] * 3
