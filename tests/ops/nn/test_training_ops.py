import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, workspace
from opreg.proto import caffe2_pb2
from tests.ops.nn.oracle import normal, torch
from tests.support import run_op

SEEDED = core.DeviceOption(caffe2_pb2.CPU, random_seed=3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dropout_scales_what_it_keeps_and_its_gradients_follow_the_mask(dtype, rng):
    given = {name: normal(rng, 10_000, dtype) for name in ("X", "dY", "ddX")}
    given["X"][::50] = np.inf
    for name, value in given.items():
        workspace.FeedBlob(name, value)
    net = core.Net("dropout")
    net.Dropout("X", ["Y", "mask"], ratio=0.75, device_option=SEEDED)
    first = net.AddGradientOperators({"Y": "dY"})
    second = net.AddGradientOperators({first["X"]: "ddX"})
    workspace.RunNetOnce(net)
    mask = workspace.FetchBlob("mask")
    assert mask.dtype == bool
    assert abs(mask.mean() - 0.25) < 0.02
    for blob, source in ("Y", "X"), (first["X"], "dY"), (second["dY"], "ddX"):
        assert_array_equal(workspace.FetchBlob(blob), np.where(mask, 4 * given[source], 0), strict=True)


def test_dropout_draws_anew_on_each_run_and_resumes_from_its_counter():
    workspace.FeedBlob("X", np.ones(64, "f"))
    net = core.Net("dropout")
    net.Dropout("X", ["Y", "mask"], device_option=SEEDED)
    workspace.CreateNet(net)

    def draw():
        workspace.RunNet(net)
        return workspace.FetchBlob("Y").tolist()

    first, counter, second = draw(), workspace.FetchBlob("Y_random_counter"), draw()
    workspace.FeedBlob("Y_random_counter", counter)
    assert first != second == draw()


@pytest.mark.parametrize(("args", "kept"), [({"ratio": 0.0}, True), ({"ratio": 1.0}, False), ({"is_test": 1}, True)])
def test_dropout_of_all_or_nothing(args, kept):
    y, mask = run_op("Dropout", np.full(40, 3, "f"), outputs=2, **args)
    assert (set(y), set(mask)) == ({3 * kept}, {kept})


def test_dropouts_gradient_needs_the_mask():
    net = core.Net("dropout")
    with pytest.raises(OpregError, match="second output"):
        net.AddGradientOperators([net.Dropout("X", ["Y"])])
    with pytest.raises(OpregError, match="needs a mask"):
        run_op("DropoutGrad", np.ones(3, "f"))


@pytest.mark.parametrize(
    ("op_type", "state", "args", "theirs"),
    [
        ("Adam", ["m1", "m2"], {"epsilon": 0.0}, {"eps": 0.0}),
        ("Adam", ["m1", "m2"], {"epsilon": 0.0, "beta1": 0.0}, {"eps": 0.0, "betas": (0.0, 0.999)}),
        ("Adagrad", ["m1"], {"epsilon": 0.01, "weight_decay": 0.1}, {"eps": 0.01, "weight_decay": 0.1}),
    ],
)
def test_steps_follow_torchs(op_type, state, args, theirs, rng):
    param = torch.tensor(normal(rng, 20, "float64"))
    optimizer = getattr(torch.optim, op_type)([param], lr=0.125, **theirs)
    fed = {"param": param.numpy(), "lr": np.float32([-0.125]), "iter": np.int64([0])}
    for name, value in (fed | {name: np.zeros(20) for name in (*state, "grad")}).items():
        workspace.FeedBlob(name, value)
    net = core.Net("steps")
    getattr(net, op_type)(["param", *state, "grad", "lr", *["iter"] * (op_type == "Adam")], ["param", *state], **args)
    net.Iter("iter", "iter")
    workspace.CreateNet(net)
    for _ in range(10):
        param.grad = torch.tensor(normal(rng, 20, "float64"))
        workspace.FeedBlob("grad", param.grad.numpy())
        workspace.RunNet(net)
        optimizer.step()
    assert_allclose(workspace.FetchBlob("param"), param.numpy(), 1e-12)


def test_adams_first_step_is_the_rate_even_where_beta_is_nearly_one():
    zero, one = np.zeros(1, "f"), np.ones(1, "f")
    step = run_op("Adam", zero, zero, zero, one, one, np.int64([0]), outputs=3, beta2=0.99999, epsilon=0.0)[0]
    assert_allclose(step, 1, 5e-7)


@pytest.mark.parametrize("inputs", [[], ["count"]], ids=["no input", "int32"])
def test_the_older_forms_of_iter_count_in_int64(inputs):
    if inputs:
        workspace.FeedBlob("count", np.int32([0]))
    net = core.Net("counting")
    net.LearningRate(net.Iter(inputs, "count"), "lr", base_lr=1.0, policy="exp", gamma=0.5)
    assert workspace.InferShapesAndTypes([net])[0]["count"] == [1]
    workspace.CreateNet(net)
    workspace.RunNet(net, 3)
    workspace.RunNetOnce(net)
    assert_array_equal(workspace.FetchBlob("count"), np.int64([4]), strict=True)
    assert workspace.FetchBlob("lr") == 1 / 16


def test_cast_takes_a_types_name():
    assert_array_equal(run_op("Cast", np.float32([1.5]), to="int32"), np.int32([1]), strict=True)
    assert run_op("Cast", np.float32([1.5]), to="DOUBLE").dtype == np.float64
    with pytest.raises(OpregError, match=r"must be a core\.DataType or its name, found 'real'"):
        run_op("Cast", np.float32([1.5]), to="real")
