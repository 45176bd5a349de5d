"""Gradient operators called by hand: ties, and inputs that do not fit each other."""

import numpy as np
import pytest

import opreg
from opreg import OpregError, core, workspace
from tests.gradients.test_orders import CASES
from tests.support import run_op


def test_the_first_input_takes_a_tie_and_the_others_get_an_exact_zero():
    a, b, c = np.array([[1, 0, 0, np.nan], [1, 2, 0, 5], [1, 2, 3, 5]])
    grads = run_op("MaxGradient", np.zeros(4), np.full(4, np.inf), a, b, c, outputs=3)
    assert np.array_equal(grads, np.where([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]], np.inf, 0))


def test_many_candidates_share_out_the_whole_gradient(rng):
    candidates = rng.integers(3, size=(20, 50)).astype(np.float32)
    grads = run_op("MinGradient", candidates.min(0), np.ones(50, np.float32), *candidates, outputs=20)
    assert np.array_equal(grads, np.eye(20)[candidates.argmin(0)].T)


def test_a_tie_between_two_inputs_of_a_formula_loses_no_gradient(tmp_path):
    (tmp_path / "ops.yaml").write_text("TiedMax: {doc: d, inputs: {A: a, B: b}, outputs: {Y: y}, formula: 'max(A, B)'}")
    opreg.load_schemas(tmp_path / "ops.yaml")
    ones = np.ones(1)
    assert np.array_equal(run_op("TiedMaxGradient", ones, ones, ones, outputs=2), [[0], [1]])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_gradient_of_the_wrong_shape_is_refused(case, reference_backend):
    op_type, inputs, args, outputs, seeded = case + (1, (0,))[len(case) - 3 :]
    names, results = [f"x{index}" for index in range(len(inputs))], [f"y{index}" for index in range(outputs)]
    for name, given in zip(names, inputs):
        workspace.FeedBlob(name, np.ones(given) if isinstance(given, tuple) else given)
    op = core.CreateOperator(op_type, names, results, **args)
    workspace.RunOperatorOnce(op)
    workspace.FeedBlob("seed", np.ones((7, 11)))
    ops, grads = core.GradientRegistry.GetGradientForOp(op, ["seed" if i in seeded else None for i in range(outputs)])
    keeps_shape = op_type in ("Trilu", "CumSum", "ScatterElements") or args.get("reduction") == "add"
    if keeps_shape or (ops[-1].type in ("CopyOnDeviceLike", "Transpose", "ExpandDims") and not args.get("axes")):
        workspace.RunOperatorsOnce(ops)  # These see the gradient alone, and take any shape.
        assert workspace.FetchBlob(grads[0]).size == 77
    else:
        with pytest.raises(OpregError, match=r"shape|\(7, 11\)|dimension"):
            workspace.RunOperatorsOnce(ops)
        assert not workspace.HasBlob("x0_grad")


@pytest.mark.parametrize(
    ("op_type", "shapes", "outputs", "args", "message"),
    [
        ("MulGradient", [(3,), (3,)], 2, {}, "number of inputs must be 3"),
        ("MulGradient", [(3,)] * 3, 1, {}, "number of outputs must be 2"),
        ("MulGradientGradient", [(3,)] * 4 + [(2,)], 3, {}, "must have shape"),
        ("MulGradientGradient", [(3,)] * 4, 3, {"no_output_grads_2": [2]}, "no_output_grads_2"),
        ("MulGradientGradient", [(3,)] * 3, 3, {"no_output_grads_2": [0, 1]}, "not all"),
        ("MaxGradientGradient", [(3,)] * 6, 1, {"forward_inputs": 10**9}, "number of inputs"),
        ("MaxGradientGradient", [(3,)] * 6, 1, {"forward_inputs": -1}, "number of inputs"),
        ("WeightedSumGradient", [(3,), (3,), (3,)], 1, {}, "one element"),
        ("ReduceSumGradient", [(2, 1), (2, 3), (3, 1)], 1, {"axes": [1]}, "must have shape"),
        ("MatMulGradient", [(2, 3), (3, 4), (4, 2)], 2, {}, "output's shape"),
        ("MatMulGradient", [(2, 3), (3, 4), (2, 4)], 1, {}, "number of outputs must be 2"),
        ("ConcatGradient", [(2, 2), (2, 1), (2, 1)], 1, {}, "number of outputs must be 2"),
        ("SoftmaxWithLossGradient", [(2, 3), (2, 3), (3, 2), ()], 1, {"label_prob": 1}, "P must have"),
    ],
)
def test_definitions_that_do_not_add_up(op_type, shapes, outputs, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, *map(np.ones, shapes), outputs=outputs, **args)


def test_an_activation_s_gradient_takes_a_dy_without_the_leading_ones():
    workspace.blobs["y"], workspace.blobs["dy"] = np.array([[0.0, 2.0]]), np.array([3.0, 4.0])
    workspace.RunOperatorOnce(core.CreateOperator("ReluGradient", ["y", "dy"], "dy"))
    assert workspace.FetchBlob("dy").tolist() == [[0, 4]]
