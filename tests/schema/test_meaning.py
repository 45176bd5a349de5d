"""What each part of the schema format makes an operator do."""

import numpy as np
import pytest

from opreg import GradientError, OpregError, SchemaError, core, functional, workspace
from opreg.checks import check_operator
from opreg.registry import registry
from opreg.schema.arguments import resolve_arguments
from tests.support import run_op


def gradients(op_type, feeds, outputs=("Y",), ys=None, **args):
    for name, value in feeds.items():
        workspace.FeedBlob(name, value)
    net = core.Net("meaning")
    getattr(net, op_type)(list(feeds), list(outputs), **args)
    grads = net.AddGradientOperators(ys or list(outputs))
    workspace.RunNetOnce(net)
    return {name: workspace.FetchBlob(grads[name]) for name in feeds if name in grads}


def assert_conforms(schema):
    findings = {finding.check: finding for finding in check_operator(schema)}
    assert [finding for finding in findings.values() if finding.status == "failed"] == []
    assert findings["gradients"].note == "orders 1 to 3"


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_a_per_channel_input_is_broadcast_and_its_gradient_summed(load, rng, order):
    load("""
        Wave:
          doc: Learns a frequency and a gain.
          inputs: {X: Data., A: {per_channel: true}, G: {scalar: true}}
          outputs: {Y: Result.}
          formula: G * sin(A * X)
    """)
    x, a, g = rng.normal(size=(2, 3, 5, 3)), rng.normal(size=3), np.array([1.5])
    spread, axes = (a[:, None, None], (0, 2, 3)) if order == "NCHW" else (a, (0, 1, 2))
    found = gradients("Wave", {"X": x, "A": a, "G": g}, order=order)
    np.testing.assert_allclose(workspace.FetchBlob("Y"), g * np.sin(spread * x), atol=1e-14)
    np.testing.assert_allclose(found["X"], g * spread * np.cos(spread * x), atol=1e-14)
    np.testing.assert_allclose(found["A"], (g * x * np.cos(spread * x)).sum(axes))
    np.testing.assert_allclose(found["G"], [np.sin(spread * x).sum()])
    with pytest.raises(OpregError, match="input A must have one element, or the shape of the channel axes"):
        run_op("Wave", x, np.ones(4), g)


POLAR = """
    Polar:
      doc: From a radius and an angle.
      inputs: {R: Radius., T: Angle.}
      outputs: {U: Across., V: Up.}
      dtypes: float64
      formula: |
        U = R * cos(T)
        V = R * sin(T)
      example: {inputs: {R: [[1], [2]], T: [0, 1.5707963]}, outputs: {U: [[1, 0], [2, 0]], V: [[0, 1], [0, 2]]}}
"""


def test_several_inputs_broadcast_and_an_unused_output_needs_no_gradient(load, rng):
    (schema,) = load(POLAR)
    r, t = rng.normal(size=(3, 1)), rng.normal(size=4)
    np.testing.assert_allclose(functional.polar(r, t), [r * np.cos(t), r * np.sin(t)])
    found = gradients("Polar", {"R": r, "T": t}, outputs=["U", "V"], ys=["V"])
    np.testing.assert_allclose(found["R"], np.full((3, 1), np.sin(t).sum()))
    np.testing.assert_allclose(found["T"], r.sum() * np.cos(t))
    assert_conforms(schema)


def test_a_mask_of_another_type_and_an_optional_input(load):
    (schema,) = load("""
        Masked:
          doc: Fills where the mask is not set.
          inputs: {Mask: {dtypes: bool}, X: Data., Fill: {default: fill}}
          outputs: {Y: Result.}
          args: {fill: -1}
          dtypes: [float32, float64]
          formula: X * X if Mask else Fill
    """)
    mask, x = np.array([True, False]), np.array([3.0, 4])
    np.testing.assert_array_equal(run_op("Masked", mask, x), [9, -1])
    found = gradients("Masked", {"Mask": mask, "X": x, "Fill": np.array([7.0, 8])})
    np.testing.assert_array_equal(workspace.FetchBlob("Y"), [9, 8])
    assert {name: grad.tolist() for name, grad in found.items()} == {"X": [6, 0], "Fill": [0, 1]}
    assert_conforms(schema)


def test_variadic_inputs_are_folded(load):
    load("""
        SumOfSquares:
          doc: Adds squares.
          inputs: {X: {variadic: true}}
          outputs: {Y: Result.}
          formula: X * X
          fold: add
    """)
    found = gradients("SumOfSquares", {name: np.array([value]) for name, value in zip("ABC", (1.0, 2.0, 3.0))})
    assert workspace.FetchBlob("Y") == 14
    assert found == {"A": 2, "B": 4, "C": 6}


def test_a_written_gradient_reads_the_output_where_it_holds(load):
    load("""
        Grow:
          doc: An exponential.
          inputs: {X: In.}
          outputs: {Y: Out.}
          args: {k: 2}
          inplace: {Y: X}
          formula: exp(k * X)
          gradient:
            X: dX = k * Y * dY
            requires: k > 0
    """)
    (op,), _ = core.GradientRegistry.GetGradientForOp(core.CreateOperator("Grow", "X", "X"), ["X_grad"])
    assert (op.type, list(op.input)) == ("GrowGradient", ["X", "X_grad"])
    with pytest.raises(GradientError, match="only if k > 0"):
        core.GradientRegistry.GetGradientForOp(core.CreateOperator("Grow", "X", "X", k=-1.0), ["X_grad"])
    for k in (3.0, -1.0):
        np.testing.assert_allclose(gradients("Grow", {"X": np.ones(1)}, k=k)["X"], k * np.exp(k))


def test_gradient_none_stops_the_gradient(load):
    load("Step: {doc: A step., inputs: {X: In.}, outputs: {Y: Out.}, formula: X > 0, gradient: none}")
    assert gradients("Step", {"X": np.ones(2)}) == {}
    assert not core.IsOperator("StepGradient")


def test_an_instance_fixes_arguments_and_keeps_its_base_s_conditions(load):
    load("""
        Leaky5:
          doc: A fixed slope.
          instance_of: {LeakyRelu: {alpha: 1 / 5}}
        Capped:
          doc: Twice the cap.
          args: {half: 1}
          instance_of: {ClippedRelu: {z: 2 * half}}
    """)
    np.testing.assert_allclose(gradients("Leaky5", {"X": np.array([-1.0, 1])})["X"], [0.2, 1])
    assert functional.capped(np.array([9.0]), half=3) == 6
    with pytest.raises(OpregError, match=r"\(2 \* half\) > 0"):
        functional.capped(np.ones(1), half=-1)
    with pytest.raises(SchemaError, match="ClippedRelu needs -1 > 0"):
        load("Sunk: {doc: Wrong., instance_of: {ClippedRelu: {z: -1}}}")


@pytest.fixture
def typed(load):
    load("""
        Typed:
          doc: Has an argument of each kind.
          inputs: {X: In.}
          outputs: {Y: Out.}
          ignores: [legacy]
          args:
            rate: {default: 1, check: rate <= n}
            n: {type: int, default: 2}
            flag: false
            mode: {type: string, default: 1, choices: [1, fast]}
            knots: {type: floats, default: [0, 1e-5]}
            axes: {type: ints, optional: true}
            needed: {type: float}
    """)
    return lambda **given: resolve_arguments(registry.schema("Typed"), {"needed": 1} | given)


def test_arguments_take_their_declared_types(typed):
    found = typed(n=np.int8(3), flag=1, axes=2, legacy="x", needed=10**30)
    assert found.pop("knots").tolist() == [0, 1e-5]
    assert repr(found) == "{'rate': 1.0, 'n': 3, 'flag': True, 'mode': '1', 'axes': (2,), 'needed': 1e+30}"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rat": 1}, "Did you mean 'rate'"),
        ({"rate": 3}, "rate <= n"),
        ({"rate": "1"}, "must be a number"),
        ({"rate": np.nan}, "must be a number"),
        ({"n": 2.5}, "whole number"),
        ({"n": 2**70}, "whole number"),
        ({"mode": "fats"}, "Did you mean 'fast'"),
        ({"axes": [1, 2.5]}, "list of whole numbers"),
        ({"needed": None}, "is required"),
    ],
)
def test_a_wrong_argument_is_named(typed, given, message):
    with pytest.raises(OpregError, match=message):
        typed(**given)
