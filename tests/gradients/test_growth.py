"""High orders and many inputs. Work is counted, never timed."""

import cProfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, load_schemas, workspace
from opreg.errors import GradientError
from opreg.formula import derivative
from opreg.registry import registry
from opreg.registry.signatures import make_signature
from opreg.schema import forms


@pytest.fixture
def visits(monkeypatch):
    """The lengths of all walks that differentiation makes."""
    lengths, walk = [], derivative.walk

    def counted(*args):
        lengths.append(len(found := walk(*args)))
        return found

    monkeypatch.setattr(derivative, "walk", counted)
    return lengths


def test_sine_reaches_order_sixteen_and_no_further(reference_backend):
    net, x = core.Net("sine"), np.array([0.3, 2.0])
    slopes = [net.Sin("x", "y")]
    for _ in range(16):
        slopes.append(net.AddGradientOperators([slopes[-1]])["x"])
    with pytest.raises(GradientError, match="limits are order 16"):
        net.AddGradientOperators([slopes[-1]])
    workspace.FeedBlob("x", x)
    workspace.RunNetOnce(net)
    for order, slope in enumerate(slopes):
        assert_allclose(workspace.FetchBlob(slope), np.sin(x + order * np.pi / 2))


@pytest.mark.parametrize("root", ["Sin", "Mish", "Softmax", "Max"])
def test_a_long_name_with_few_inputs_is_refused_cheaply(root, visits):
    name = root + "Gradient" * 16
    assert registry.schema(name).gradient_of == root + "Gradient" * 15
    with pytest.raises(OpregError, match=r"number of inputs must be more than \d+, found 2"):
        make_signature(name, {}, 2, 1)
    assert sum(visits) < 500_000


def test_too_many_steps_are_refused_before_they_are_taken(monkeypatch):
    monkeypatch.setattr(forms, "MAX_STEPS", 5)
    with pytest.raises(GradientError, match=r"order 2 of Sin is too large.* 5 steps"):
        forms.higher_gradient_form.__wrapped__(make_signature("SinGradient", {}, 2, 1).form, ())


@pytest.mark.parametrize("op_type", ["Max", "Min", "WeightedSum"])
def test_differentiation_is_linear_in_the_inputs(op_type, visits):
    def work(count):
        visits.clear()
        net, names = core.Net("many"), [f"x{index}" for index in range(count)]
        first = net.AddGradientOperators({getattr(net, op_type)(names, "y"): "dy"})
        net.AddGradientOperators([first[name] for name in names[::2]])
        return sum(visits)

    assert work(422) < 12 * work(42)


@pytest.fixture
def peak(scratch_registry, tmp_path):
    (path := tmp_path / "peak.yaml").write_text("""
        Peak:
          doc: The largest square.
          family: math
          inputs: {X: {doc: The candidates., variadic: true}}
          outputs: {Y: Their largest square.}
          shape: broadcast
          formula: X * X
          fold: max
    """)
    load_schemas(path)


@pytest.mark.parametrize("count", [1, 2, 20])
def test_a_users_fold_gives_the_first_winner_its_slopes(count, peak, rng):
    net, values = core.Net("peak"), rng.integers(-4, 5, (count, 50)).astype("d")
    names = [f"x{index}" for index in range(count)]
    first = net.AddGradientOperators([net.Peak(names, "y")])
    second = net.AddGradientOperators([first[name] for name in names])
    for name, value in zip(names, values):
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)
    wins = np.arange(count)[:, None] == abs(values).argmax(0)
    assert_array_equal(workspace.FetchBlobs([first[name] for name in names]), 2 * values * wins)
    assert_array_equal(workspace.FetchBlobs([second[name] for name in names]), 2 * wins)


@pytest.mark.parametrize("op_type", ["Max", "Min", "WeightedSum", "Peak"])
def test_planning_a_gradient_is_linear_in_the_inputs(op_type, peak, reference_backend):
    def calls(count):
        net, names = core.Net("many"), [f"x{index}" for index in range(count)]
        net.AddGradientOperators([getattr(net, op_type)(names, "y")])
        for name in names:
            workspace.FeedBlob(name, np.ones(1, "f"))
        with cProfile.Profile() as profile:
            workspace.RunNetOnce(net)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(160) < 5 * calls(40)


@pytest.mark.parametrize(("op_type", "pick"), [("Max", np.argmax), ("Min", np.argmin)])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_first_winner_of_many_takes_the_gradient(op_type, pick, dtype, rng):
    values = rng.integers(0, 20, (40, 3, 5)).astype(dtype)
    values[[7, 30], 0, 0], values[20] = np.nan, values[20, 0]
    names, dy = [f"x{index}" for index in range(len(values))], rng.integers(1, 9, (3, 5)).astype(dtype)
    for name, value in zip([*names, "dy", "x20"], [*values, dy, values[20, 0]]):
        workspace.FeedBlob(name, value)
    net = core.Net("many")
    grads = net.AddGradientOperators({getattr(net, op_type)(names, "y"): "dy"})
    workspace.RunNetOnce(net)
    for index, name in enumerate(names):
        expected = np.where(pick(values, 0) == index, dy, 0)
        assert_array_equal(workspace.FetchBlob(grads[name]), expected.sum(0) if index == 20 else expected, strict=True)
