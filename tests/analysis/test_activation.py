import json

import ml_dtypes
import mpmath
import numpy as np
import pytest
from scipy import special

import opreg
from opreg import OpregError, activation, core, functional, workspace
from opreg.analysis.reading import full_size_inputs, is_elementwise
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.formula.parser import parse
from opreg.registry import registry
from tests.support import ROOT, cli

PUBLISHED = json.loads((ROOT / "tests" / "data" / "published_activations.json").read_text())
POINTS = np.float64([-6.5, -3, -2.5, -1, -0.5, -0.3, 0, 0.4, 0.5, 1, 2.5, 3, 6, 20])


def test_a_bare_formula_and_its_derivatives_are_called_and_not_registered():
    before, x = registry.names(), np.linspace(-3, 3, 7)
    f = activation("X * erf(a * exp(X))", a=0.75)
    for order in range(4):
        expected = [mpmath.diff(lambda t: t * mpmath.erf(0.75 * mpmath.exp(t)), each, order) for each in x]
        np.testing.assert_allclose(f.derivative(order)(x), np.float64(expected), rtol=1e-9, atol=1e-14)
    assert registry.names() == before


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_it_takes_the_arrays_that_functional_takes(dtype):
    x = np.linspace(-9, 9, 6000).astype(dtype).reshape(60, 100)
    for given in (x, x.T, x[::2, ::3], x[0, 0], x[:0]):
        np.testing.assert_array_equal(activation("Swish", alpha=2)(given), functional.swish(given, 2), strict=True)


def test_a_saturated_slope_is_exact():
    assert activation("Sigmoid").derivative()(np.float32(20)) == pytest.approx(special.expit(-20), rel=1e-6)


def test_first_derivatives_are_those_of_nets_also_at_kinks():
    for schema in filter(lambda each: is_elementwise(each) and each.family == "activation", registry.schemas()):
        if schema.min_input == len(full_size_inputs(schema)) == 1:
            net = core.Net("n")
            slope = net.AddGradientOperators([getattr(net, schema.name)("x", "y")], exact=True)["x"]
            workspace.FeedBlob("x", POINTS)
            workspace.RunNetOnce(net)
            found = activation(schema.name).derivative()(POINTS)
            np.testing.assert_allclose(found, workspace.FetchBlob(slope), 1e-12, 1e-15, err_msg=schema.name)


def test_a_surrogate_gradient_is_the_derivative(load):
    load("Spike: {doc: A., inputs: {X: In.}, outputs: {Y: Out.}, formula: X > 0, gradient: {X: dY / (1 + abs(X))**2}}")
    assert str(activation("Spike").derivative()) == "1 / (1 + abs(X))**2"
    assert activation("Spike").derivative(2)(1.0) == -0.25


def test_a_gradient_that_reads_the_output_settles_the_kink(load):
    load(
        "Ramp: {doc: A, inputs: {X: In}, outputs: {Y: O}, formula: 'X - clip(X, -1, 1)', gradient: {X: dY * (Y != 0)}}"
    )
    assert activation("Ramp").derivative()(np.float64([-2, -1, 0, 1, 2])).tolist() == [1, 0, 0, 0, 1]


def test_a_written_gradient_keeps_the_point_that_it_leaves_out(load):
    load("Pruned: {doc: A, inputs: {X: In}, outputs: {Y: O}, formula: X, gradient: {X: dY * (X != 0)}}")
    pruned, x = activation("Pruned"), np.float32([-1, 0, 1])
    assert pruned.derivative()(x).tolist() == activation(str(pruned.derivative()))(x).tolist() == [1, 0, 1]
    assert pruned.layer.run(pruned.layer.backward, [x, np.ones(3, "f")])[0].tolist() == [1, 0, 1]


@pytest.mark.parametrize("gradient", ["dY * (X != 0) * (log(abs(X)) + 1)", "0 if X == 0 else dY * (log(abs(X)) + 1)"])
def test_a_written_gradient_keeps_out_the_pole_that_it_masks(load, gradient):
    load(f"Ent: {{doc: A, inputs: {{X: I}}, outputs: {{Y: O}}, formula: X * log(abs(X)), gradient: {{X: {gradient}}}}}")
    assert activation("Ent").derivative()(np.float32([-1, 0, 1])).tolist() == [1, 0, 1]


def test_other_inputs_take_numbers():
    assert activation("PRelu")(-4.0) == -1 and activation("PRelu(Slope=0.5)")(-4.0) == -2
    assert str(activation("Div", A=3)) == "3 / X" and activation("Div", A=3).derivative()(2.0) == -0.75


@pytest.mark.parametrize(
    ("text", "order", "shown"),
    [
        ("LeakyRelu(alpha=0.2)", 1, "0.2 if X < 0 else 1"),
        ("Relu6", 1, "0 if X <= 0 else 1 if X < 6 else 0"),
        ("X*sigmoid(1*X) + 0", 0, "X * sigmoid(X)"),
        ("sign(X) * sqrt(2/pi)", 0, "sign(X) * sqrt(2 / pi)"),
        ("X / (1 + abs(X))", 1, "1 / (1 + abs(X))**2"),
        ("X / sqrt(1 + X**2)", 2, "-3 * X / (1 + X**2)**2.5"),
        ("X * tanh(exp(X))", 1, "tanh(exp(X)) + X * exp(X) / cosh(exp(X))**2"),
        ("X * clip(X + 3, 0, 6) / 6", 1, "0 if X <= -3 else 0.5 + X / 3 if X < 3 else 1"),
        ("max(0, X) + min(0, exp(X) - 1)", 1, "exp(X) if X <= 0 else 1"),
        ("(exp(X) - exp(-X)) / (exp(X) + exp(-X))", 1, "1 / cosh(X)**2"),
        ("log2(1 + 2**X)", 1, "2**X / (1 + 2**X)"),
        ("Gelu", 1, "ndtr(X) + X * exp(-0.5 * X**2) / sqrt(2 * pi)"),
        ("Mish", 1, "tanh(softplus(X)) + X * sigmoid(X) / cosh(softplus(X))**2"),
        ("Squareplus", 2, "2 / (4 + X**2)**1.5"),
        ("Clip", 1, "0 if X <= -inf else 1 if X < inf else 0"),
    ],
)
def test_text_is_tidy(text, order, shown):
    assert str(activation(text).derivative(order)) == shown


def test_tidied_text_means_the_same():
    for entry in PUBLISHED:
        for order in range(2 + (len(entry["formula"]) < 30)):
            f = activation(entry["formula"], **entry.get("args", {})).derivative(order)
            found, expected = evaluate([parse(str(f), ["X"]), f.definition], {var("X"): POINTS[:-1] + 0.01})
            np.testing.assert_allclose(found + 0 * expected, expected + 0 * found, 1e-7, 1e-9, err_msg=str(f))


@pytest.mark.parametrize(
    "text",
    [
        "HardSwish",
        "ThresholdedRelu(alpha=0.1)",
        "max(X, 1e-7) + abs(X - 0.1) * pi",
        "clip(X / 0.1234567, -1, 1)",
        "X * X if X == 0.5 else min(3 * X, 1)",
        "2 * X if sqrt(X) > 1 else X",
        "log(abs(X) + 1) if X >= 0 else -log(abs(X) + 1)",
    ],
)
def test_the_text_means_the_same_at_kinks_and_ties(text):
    ties = np.float64([*POINTS, 0.1, 1e-7, 0.1234567, -0.1234567, 1 / 3])
    x = np.concatenate([ties, np.nextafter(ties[ties != 0], 99), np.nextafter(ties[ties != 0], -99)])
    for f in map(activation(text).derivative, range(2)):
        np.testing.assert_allclose(activation(f"0 * X + ({f})")(x), f(x), rtol=1e-13, atol=1e-15, err_msg=str(f))


def test_the_text_is_valid_for_define():
    slope = activation("Gelu", fast_gelu=True).derivative()
    opreg.define("Printed", str(slope))
    np.testing.assert_allclose(functional.printed(POINTS), slope(POINTS), atol=1e-14)


def test_a_formula_too_large_to_tidy_is_printed_as_it_is():
    f = activation(" * ".join(f"({k} + X + tanh({k} * X))" for k in range(1, 13))).derivative()
    np.testing.assert_allclose(*evaluate([parse(str(f), ["X"]), f.definition], {var("X"): POINTS}), 1e-9)


def test_a_notebook_shows_it_typeset_with_its_plot():
    html = activation("X * X").derivative()._repr_html_()
    assert "<mn>2</mn>" in html and "<svg" in html and activation("X / 2").latex() == r"\frac{X}{2}"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: activation("silu"), "Did you mean 'Swish'"),
        (lambda: activation("Softmax"), "not a pointwise"),
        (lambda: activation("LayerNorm"), "LayerNorm is not a pointwise formula"),
        (lambda: activation("Elu", learn="alpa"), "Did you mean 'alpha'"),
        (lambda: activation("a * X", a=1, learn="b"), "no float argument 'b' to learn"),
        (lambda: activation("a * X", learn=["a", "a"]), "different names"),
        (lambda: activation("Elu", inputs=["A"]), "names its own inputs"),
        (lambda: activation("SwiGlu").table("int8"), "needs a function of one number"),
        (lambda: activation("SwiGlu")(np.ones(2)), "expected A, B; found 1"),
        (lambda: activation("Relu").source("c", name="2 words"), "must be a letter"),
        (lambda: activation("Pow"), "needs a number for exponent"),
        (lambda: activation("a * X"), "unknown name 'a'"),
        (lambda: activation("Elu", alpa=1), "Did you mean 'alpha'"),
        (lambda: activation(3), "as a string"),
        (lambda: activation("Relu")(np.arange(3)), "found int64"),
        (lambda: activation("Relu").derivative(-1), "from 0 to 16"),
        (lambda: activation("Relu").source("keras"), "torch, jax, numpy"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises(OpregError, match=words):
        make()


def test_commands_for_a_function_of_one_number_refuse_others():
    assert "reduces along an axis" in cli("analyse", "X / mean(X)").stderr
    assert "needs a number for B" in cli("analyse", "SwiGlu").stderr


def test_several_inputs_and_learned_parameters_stay_open():
    x = np.float32([-2, 3])
    gated = activation(lambda gate, up, a=2.0: np.maximum(gate, a) * up, learn="a")
    assert gated.inputs == ("gate", "up", "a") and gated(x, x, 1.0).tolist() == [-2, 9]
    assert repr(activation("PRelu", learn="Slope")) == "activation('Slope * X if X < 0 else X', learn=['Slope'])"
    assert activation("PRelu")(x).tolist() == [-0.5, 3] and activation("learn * X", learn=2)(x).tolist() == [-4, 6]
    assert activation("X - mean(X)")(x).tolist() == [-2.5, 2.5]


def test_the_demo_trains_with_a_bare_formula():
    done = cli("demo", "--activation", "X * tanh(a * exp(X))", "--arg", "a=1.5", "--epochs", "6")
    assert done.exit_code == 0 and "X * tanh(a * exp(X)), a=1.5" in done.stdout and float(done.stdout.split()[-1]) > 0.8
    assert cli("demo", "--activation", "PRelu", "--epochs", "1").exit_code == 0
    assert "diverged" in cli("demo", "--activation", "sqrt(X)").stderr
