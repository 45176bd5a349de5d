import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import OpregError, core, workspace
from opreg.backends import CPU
from opreg.ir.tensor import Spec
from opreg.planner.joining import build_program
from opreg.planner.operations import Operations
from opreg.planner.plan import Plan
from tests.ops.nn.oracle import assert_close, compare, functional, normal, torch
from tests.support import run_op

TRAINING_OUTPUTS = ("Y", "mean", "var", "saved_mean", "saved_inv_std")


def batch_norm_inputs(rng, shape, dtype="float32", parameter_type="float32"):
    vectors = {name: normal(rng, shape[1], parameter_type) for name in ("scale", "bias", "mean", "var")}
    return {"X": normal(rng, shape, dtype), **vectors, "var": np.exp(vectors["var"])}


@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize(
    ("shape", "order", "types"),
    [
        ((3, 4, 5, 6), "NCHW", ()),
        ((3, 4, 2, 5, 3), "NHWC", ()),
        ((9, 4), "NCHW", ()),
        ((3, 4, 5), "NCHW", ("float16", "float32")),
        ((3, 4, 5), "NCHW", ("float64", "float64")),
    ],
)
def test_batch_norm_matches_torch(shape, order, types, is_test, rng):
    inputs, running = batch_norm_inputs(rng, shape, *types), {}

    def reference(x, scale, bias, mean, var):
        running.update(mean=mean, var=var)
        return functional.batch_norm(x, mean, var, scale, bias, not is_test, 0.25, 0.01)

    args = {"is_test": is_test, "momentum": 0.75, "epsilon": 0.01, "order": order}
    args["twice"] = not types
    outputs = ("Y",) if is_test else TRAINING_OUTPUTS
    compare("SpatialBN", inputs, reference, rng, outputs=outputs, constants=("mean", "var"), **args)
    for name, expected in running.items():
        assert_close(workspace.FetchBlob(name), expected.numpy(), inputs[name].dtype.name)


def test_a_large_mean_does_not_cancel_the_variance(rng):
    inputs = batch_norm_inputs(rng, (64, 2, 8))
    inputs["X"] += 10_000
    inverse = run_op("SpatialBN", *inputs.values(), outputs=5, epsilon=0.0)[4]
    assert_close(inverse, 1 / inputs["X"].astype("d").std((0, 2)), "float32")


def test_an_empty_batch_leaves_the_running_statistics(rng):
    inputs = batch_norm_inputs(rng, (0, 3, 2))
    y, mean, var, *saved = run_op("SpatialBN", *inputs.values(), outputs=5)
    assert y.shape == (0, 3, 2)
    assert_array_equal([mean, var], [inputs["mean"], inputs["var"]])
    assert not np.any(saved)
    assert not np.any(run_op("SpatialBNGradient", y, inputs["scale"], y, *saved, outputs=3)[1:])


def test_test_mode_batch_norm_is_one_pass_with_its_neighbours(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    net, shape = core.Net("block"), (2, 8, 16, 16)
    net.Tanh("X", "before").SpatialBN(["scale", "bias", "mean", "var"], "Y", is_test=1).Sum(["skip"], "Y").Relu([], "Y")
    shapes = {"X": shape, "skip": shape}
    program = build_program(Operations(net.Proto().op), 0, lambda n: Spec(shapes.get(n, (8,)), "float32", CPU), None)
    assert [step.work.size for step in Plan(program, {"Y"}).steps] == [8, 4096]


@pytest.mark.parametrize(
    ("change", "args", "message"),
    [
        ({"mean": np.ones(2, "f")}, {"is_test": 1}, "mean must have one element for each of the 3 channels"),
        ({}, {"is_test": 1, "order": "NHWC"}, "4 channels of X"),
        ({"X": np.ones(3, "f")}, {"is_test": 1}, "a channel axis"),
        ({}, {}, "1 output with is_test and 5 without"),
        ({}, {"is_test": 1, "epsilon": -1.0}, "epsilon >= 0"),
    ],
)
def test_bad_batch_norms_are_refused(change, args, message, rng):
    with pytest.raises(OpregError, match=message):
        run_op("SpatialBN", *(batch_norm_inputs(rng, (2, 3, 4)) | change).values(), **args)


@pytest.mark.parametrize(
    ("shape", "size", "order", "dtype"),
    [
        ((2, 7, 3, 4), 5, "NCHW", "float32"),
        ((2, 7, 3, 4), 3, "NHWC", "float64"),
        ((2, 2, 5), 9, "NCHW", "float16"),
        ((1, 80, 2), 71, "NCHW", "float32"),
    ],
)
def test_lrn_matches_torch(shape, size, order, dtype, rng):
    beta = 0.75 if size > 5 else 1.25
    reference = torch.nn.LocalResponseNorm(size, 0.5, beta, 2.0)
    args = {"size": size, "alpha": 0.5, "beta": beta, "bias": 2.0}
    compare("LRN", {"X": normal(rng, shape, dtype)}, reference, rng, order=order, **args)


def test_lrn_takes_empty_batches_and_only_odd_sizes():
    assert run_op("LRN", np.ones((0, 3, 2, 2), "f"), size=3).shape == (0, 3, 2, 2)
    with pytest.raises(OpregError, match="must be odd"):
        run_op("LRN", np.ones((1, 3, 2, 2), "f"), size=2)
