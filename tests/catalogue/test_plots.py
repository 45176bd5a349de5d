import sys

import numpy as np
import pytest
from scipy import special

from opreg import activation
from opreg.catalogue import curves as tracing
from opreg.catalogue.curves import fitting_span, value_span
from opreg.catalogue.figure import draw_figure
from tests.support import cli, needs


def curves(text, span=(-4, 4)):
    return tracing.curves(activation(text), span)


def test_a_smooth_function_and_its_derivative_are_unbroken():
    function, slope = curves("Gelu")
    x = function.x
    np.testing.assert_allclose(function.y, x * special.ndtr(x), rtol=1e-12)
    x = slope.x
    np.testing.assert_allclose(slope.y, special.ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi), atol=1e-12)
    assert function.jumps == slope.jumps == []


@pytest.mark.parametrize(
    ("text", "order", "jumps"),  # each: place, left limit, right limit, value
    [
        ("LeakyRelu(alpha=0.2)", 0, []),
        ("LeakyRelu(alpha=0.2)", 1, [(0, 0.2, 1, 1)]),
        ("LeakyRelu(alpha=-1)", 1, [(0, -1, 1, 1)]),
        ("Relu", 1, [(0, 0, 1, 0)]),
        ("PRelu(Slope=0.5)", 1, [(0, 0.5, 1, 1)]),
        ("PRelu", 1, [(0, 0.25, 1, 1)]),
        ("HardSigmoid", 1, [(-2.5, 0, 0.2, 0), (2.5, 0.2, 0, 0)]),
        ("ClippedRelu(z=1.23456789)", 1, [(0, 0, 1, 0), (1.23456789, 1, 0, 0)]),
        ("ThresholdedRelu(alpha=0.7)", 0, [(0.7, 0, 0.7, 0)]),
        ("Abs", 1, [(0, -1, 1, 0)]),
        ("Elu", 1, []),
        ("Swish(alpha=200)", 1, []),
    ],
)
def test_jumps_are_found_with_the_side_that_takes_the_value(text, order, jumps):
    curve = curves(text)[order]
    np.testing.assert_allclose(np.reshape(curve.jumps, (-1, 4)), np.reshape(jumps, (-1, 4)), atol=1e-5)
    assert np.isnan(curve.y).sum() == len(jumps)


def test_a_kink_on_a_sample_is_one_jump():
    assert [tuple(jump) for jump in curves("Abs", (-100, 379))[1].jumps] == [(0, -1, 1, 0)]


def test_the_axes_fit_kinks_and_ignore_poles():
    assert fitting_span([activation("Tanh")]) == (-4, 4)
    assert fitting_span([activation("Tanh"), activation("ClippedRelu")])[1] > 20
    slope = curves("Log")[1]
    assert np.isnan(slope.y[slope.x < 0]).all() and value_span([slope])[1] < 20


@pytest.mark.parametrize(
    ("text", "inside", "widest"),
    [
        ("exp(-(X - 10)**2)", [0, 7, 13], 24),
        ("exp(-X * X) + exp(-(X - 20)**2)", [-3, 23], 60),
        ("exp(-(X + 300)**2)", [-303, -297], 12),
        ("relu(X - 100)", [98, 102], 12),
        ("tanh(X / 20)", [-50, 50], 200),
        *((text, [-4, 4], 8) for text in ("Sin", "Exp", "sin(X) / X", "Log", "Softsign", "Floor")),
    ],
)
def test_the_axis_shows_where_a_function_bends(text, inside, widest):
    low, high = fitting_span([activation(text)])
    assert low <= min(inside) and max(inside) <= high <= low + widest


@pytest.mark.parametrize(
    ("text", "order", "top"),
    [("sigmoid(10 * X)", 1, 2.5), ("exp(-50 * X * X)", 0, 1), ("sigmoid(900 * (X - 0.31))", 1, 225)],
)
def test_a_peak_is_no_pole(text, order, top):
    curve = curves(text)[order]
    assert curve.y.max() == pytest.approx(top) and top < value_span([curve])[1] < 1.2 * top


def test_the_figure_breaks_its_line_and_marks_the_value():
    needs("matplotlib")
    slopes = draw_figure([activation("LeakyRelu(alpha=0.2)")], (-4, 4)).axes[1]
    (line,) = [line for line in slopes.lines if line.get_label() == "LeakyRelu(alpha=0.2)"]
    assert np.isnan(line.get_ydata()).sum() == 1
    dots = {dot.get_ydata()[0]: dot.get_markerfacecolor() for dot in slopes.lines if dot.get_marker() == "o"}
    assert dots == {0.2: "white", 1: line.get_color()}


@pytest.mark.parametrize(("name", "start"), [("out.png", b"\x89PNG"), ("out.SVG", b"<?xml")])
def test_plot_writes_the_format_that_is_named(tmp_path, name, start):
    needs("matplotlib")
    result = cli(
        "plot",
        "Gelu",
        "X * tanh(a * X)",
        "LeakyRelu(alpha=0.2)",
        "--arg",
        "a=2",
        "--range",
        "-3,3",
        "-o",
        tmp_path / name,
    )
    assert result.exit_code == 0 and (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["Gleu"], 1, "Did you mean"),
        (["LeakyRelu(alpa=1)"], 1, "Did you mean 'alpha'"),
        (["LeakyRelu(alpha='x')"], 1, "must be a number"),
        (["LeakyRelu(alpha=print(1))"], 1, "cannot read"),
        (["LeakyRelu(0.2)"], 1, "LeakyRelu(alpha=0.2)"),
        (["ClippedRelu(z=-1)"], 1, "z > 0"),
        (["PRelu(Slope='a')"], 1, "a number for Slope"),
        (["Clip(Max=1)"], 1, "a number for Min"),
        (["X * sine(X)"], 1, "Did you mean 'sin'"),
        (["Relu", "--arg", "a=1"], 2, "argument 'a'"),
        (["Softmax"], 1, "not a pointwise"),
        (["Relu", "--range", "2,1"], 2, "below HIGH"),
        (["Relu", "--range", "nan,1"], 2, "below HIGH"),
        (["Relu", "-o", "out.txt"], 2, ".png"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, monkeypatch, args, code, words):
    monkeypatch.chdir(tmp_path)
    result = cli("plot", "-o", "out.png", *args)
    assert result.exit_code == code and words in result.stderr and not list(tmp_path.iterdir())


def test_without_matplotlib_the_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = cli("plot", "Relu", "-o", tmp_path / "out.png")
    assert result.exit_code == 1 and "pip install matplotlib" in result.stderr
