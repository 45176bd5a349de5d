"""A net that has run often is replayed as CUDA graphs, and nothing but its time changes."""

from unittest.mock import Mock

import numpy as np
import pytest

from opreg import OpregError, brew, core, model_helper, optimizer, workspace
from opreg.backends.cuda import graphs
from opreg.proto import caffe2_pb2

GPU = core.DeviceOption(caffe2_pb2.CUDA, random_seed=3)
OFTEN = graphs.RUNS_BEFORE_RECORDING + 2


def layers():
    """Two kinds of product, and a sum whose partial results need room."""
    net = core.Net("layers")
    with core.DeviceScope(GPU):
        hidden = net.Relu(net.FC(["x", "w", "b"], "fc"), "hidden")
        net.BatchMatMul(["stack", "stack"], "squares")
        net.SumElements("long", "total")
        net.Softmax(hidden, "y")
    return net


def feed(rng, rows=4):
    shapes = {"x": (rows, 3), "w": (5, 3), "b": (5,), "stack": (2, 3, 3), "long": (70_000,)}
    values = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
    for name, value in values.items():
        workspace.FeedBlob(name, value, GPU)
    return {name: value.astype("d") for name, value in values.items()}


def check(given):
    powers = np.exp(np.maximum(given["x"] @ given["w"].T + given["b"], 0))
    np.testing.assert_allclose(workspace.FetchBlob("y"), powers / powers.sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(workspace.FetchBlob("squares"), given["stack"] @ given["stack"], 1e-5, 1e-5)
    np.testing.assert_allclose(workspace.FetchBlob("total"), given["long"].sum(), 1e-6)


def run_often(rng):
    given, net = feed(rng), layers()
    workspace.CreateNet(net)
    workspace.RunNet(net, OFTEN)
    check(given)
    return net


def test_a_replay_sees_new_values_and_new_shapes(cupy, rng, monkeypatch):
    net = run_often(rng)
    with monkeypatch.context() as patch:
        patch.setattr(graphs.Replayed, "_one_by_one", Mock(side_effect=AssertionError("it was not replayed")))
        given = feed(rng)
        workspace.RunNet(net)
    check(given)
    given = feed(rng, rows=7)
    workspace.RunNet(net)
    check(given)


def test_a_replay_is_one_launch_on_the_current_stream(fake, rng):
    net = run_often(rng)
    fake.log.clear()
    with fake.cuda.Stream() as stream:
        workspace.RunNet(net)
    assert fake.log == [("graph", stream)]


def test_a_caller_may_record_a_net_in_a_graph_of_their_own(cupy, rng):
    net = run_often(rng)
    with (
        cupy.cuda.Stream(non_blocking=True) as stream,
        cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc),
    ):
        stream.begin_capture()
        workspace.RunNet(net)
        graph = stream.end_capture()
    given = feed(rng)
    graph.launch()
    check(given)
    del pool


def test_a_net_goes_on_if_the_driver_will_not_record_it(fake, rng, monkeypatch):
    monkeypatch.setattr(fake.cublas_library, "cublasGemmEx", lambda *args: 15)
    run_often(rng)
    assert "graph" not in dict(fake.log)


def train(rng):
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    with core.DeviceScope(GPU):
        hidden = brew.dropout(model, brew.relu(model, brew.fc(model, "x", "fc", 3, 8), "h"), "d", is_test=0)
        scores = brew.fc(model, hidden, "scores", 8, 4)
        model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, "label"], ["p", "loss"])[1]])
    optimizer.build_adam(model, 0.1)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["x", "label"])
    for _ in range(OFTEN + 2):
        workspace.FeedBlob("x", rng.normal(size=(6, 3)).astype("f"), GPU)
        workspace.FeedBlob("label", rng.integers(0, 4, 6), GPU)
        workspace.RunNet(model.net)
    weights = workspace.FetchBlob("fc_w").tobytes()
    workspace.FeedBlob("label", np.full(6, 4), GPU)
    with pytest.raises(OpregError, match="label"):
        workspace.RunNet(model.net)
    return weights


def test_training_gives_the_same_bits_and_still_checks_its_labels(cupy, monkeypatch):
    replayed = train(np.random.default_rng(0))
    monkeypatch.setattr(graphs, "RUNS_BEFORE_RECORDING", 10**9)
    assert train(np.random.default_rng(0)) == replayed
