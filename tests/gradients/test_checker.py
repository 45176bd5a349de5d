import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import OpregError, core, workspace
from opreg.gradient_checker import GradientChecker

checker = GradientChecker(0.05, 0.005)


def test_it_gives_both_gradients_of_half_the_squared_output(rng, capsys):
    x, w, b = (rng.normal(size=shape).astype(np.float32) for shape in [(2, 3), (4, 3), (4,)])
    passed, analytic, numeric = checker.CheckSimple(core.CreateOperator("FC", ["x", "w", "b"], "y"), [x, w, b], 1, [0])
    assert passed is True and capsys.readouterr().out == ""
    assert_allclose(analytic, (x @ w.T + b).T @ x, 1e-5, strict=True)
    assert_allclose(numeric, analytic, 1e-3, 1e-4, strict=True)


def test_workspaces_and_inputs_stay_as_they_were():
    workspace.FeedBlob("x", np.arange(2))
    before, x = workspace.Workspaces(), np.array([-1.0, 2.0])
    own = GradientChecker(0.05, 0.005, workspace_name="default")
    assert own.CheckSimple(core.CreateOperator("LeakyRelu", "x", "x"), [x], 0, [0])[0]
    assert (workspace.Workspaces(), workspace.CurrentWorkspace(), workspace.Blobs()) == (before, "default", ["x"])
    assert workspace.FetchBlob("x").tolist() == [0, 1] and x.tolist() == [-1, 2]


@pytest.mark.parametrize(("op_type", "kink"), [("Relu", 0), ("Relu6", 6), ("ThresholdedRelu", 1), ("HardSigmoid", 2.5)])
def test_points_on_and_near_a_kink_or_jump_pass(op_type, kink):
    x = np.float32(kink) + np.array([-0.04, -0.01, 0, 0.01, 0.04], np.float32)
    assert checker.CheckSimple(core.CreateOperator(op_type, "x", "y"), [x], 0, [0])[0]


def test_a_wrong_gradient_fails_also_near_a_kink_and_is_printed(capsys):
    wrong = [core.CreateOperator("ReluNGradient", ["y", "y_grad"], "x_grad", n=5.0)]
    op = core.CreateOperator("Relu6", "x", "y")
    passed, analytic, numeric = checker.CheckSimple(op, [np.array([1.0, 5.5, 7.0])], 0, [0], grad_ops=wrong)
    assert (passed, analytic.tolist(), numeric.round(6).tolist()) == (False, [1, 0, 0], [1, 5.5, 0])
    assert "fails at 1 of 3 entries\n  [1]: analytic 0, numeric 5.5" in capsys.readouterr().out
    doubled = [core.CreateOperator("Scale", "y_grad", "x_grad", scale=0.75)]
    assert not checker.CheckSimple(op, [np.array([5.99])], 0, [0], grad_ops=doubled)[0]


def test_a_stopped_gradient_and_a_nan_fail():
    assert not checker.CheckSimple(core.CreateOperator("StopGradient", "x", "y"), [np.ones(1)], 0, [0])[0]
    assert not checker.CheckSimple(core.CreateOperator("Sqrt", "x", "y"), [-np.ones(1)], 0, [0])[0]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs"),
    [
        (core.CreateOperator("Mul", ["x", "x"], "y"), [np.array(0.5)] * 2, [0]),
        (core.CreateOperator("Reshape", "x", "x", shape=[-1]), [np.ones((2, 2))], [0]),
        (core.CreateOperator("Split", "x", ["a", "b"]), [[[1.0, 2.0]]], [1]),
        (core.CreateOperator("SoftmaxWithLoss", ["x", "label"], ["p", "loss"]), [np.eye(2), np.array([1, 1])], [1]),
        (core.CreateOperator("Dropout", "x", ["y", "mask"], is_test=0), [np.arange(20.0)], [0]),
        (core.CreateOperator("TanhGradient", ["y", "dy"], "dx"), [np.array([0.3]), np.array([1.0])], [0]),
        (core.CreateOperator("Relu", "x", "y"), [np.zeros((0, 2))], [0]),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_repeated_inputs_spare_outputs_random_masks_and_second_orders(op, inputs, outputs):
    assert checker.CheckSimple(op, inputs, 0, outputs)[0]


@pytest.mark.parametrize(
    ("inputs", "position", "outputs", "message"),
    [
        ([], 0, [0], "1 input"),
        ([np.ones(1)], 1, [0], "input_to_check"),
        ([np.ones(1)], 0, [], "outputs_with_grads"),
        ([np.ones(1, np.int32)], 0, [0], "floating-point"),
        ([np.full(1, 1e9, np.float32)], 0, [0], "does not change"),
    ],
)
def test_bad_requests(inputs, position, outputs, message):
    with pytest.raises(OpregError, match=message):
        checker.CheckSimple(core.CreateOperator("Negative", "x", "y"), inputs, position, outputs)


@pytest.mark.parametrize("stepsize", [0, -1, float("nan"), "small"])
def test_bad_steps(stepsize):
    with pytest.raises(OpregError, match="stepsize"):
        GradientChecker(stepsize, 0.1)
