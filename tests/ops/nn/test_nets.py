"""Layers together: fusion around their partial writes, and the memory that they take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opreg import core, workspace
from tests.ops.nn.oracle import normal


def random_net(rng, order):
    """Feeds the inputs, and gives the net, its result and every gradient."""
    net, channels, size = core.Net("layers"), 2, int(rng.integers(6, 20))
    fed = {"X": normal(rng, (2, channels, size, size) if order == "NCHW" else (2, size, size, channels))}
    blob = net.Tanh("X")
    for layer in range(4):
        kind = rng.choice(["Conv", "Conv", "MaxPool", "AveragePool", "SpatialBN", "LRN"])
        kernel, stride = int(rng.integers(1, min(size, 3) + 1)), int(rng.choice([1, 1, 2]))
        args, parameters = {"kernel": kernel, "stride": stride, "pad": int(rng.integers(kernel))}, []
        if kind == "Conv":
            args["group"] = int(rng.integers(1, 3))
            depth, channels = channels // args["group"], int(rng.choice([2, 4]))
            shape = (channels, depth, kernel, kernel) if order == "NCHW" else (channels, kernel, kernel, depth)
            parameters = [normal(rng, shape), normal(rng, channels)][: rng.integers(1, 3)]
        elif kind == "SpatialBN":
            args, parameters = {"is_test": 1}, [np.exp(normal(rng, channels)) for _ in range(4)]
        elif kind == "LRN":
            args = {"size": 3, "alpha": 0.5, "beta": 0.75}
        size = (size + 2 * args["pad"] - kernel) // stride + 1 if "pad" in args else size
        names = [f"p{layer}_{index}" for index in range(len(parameters))]
        fed |= dict(zip(names, parameters))
        blob = getattr(net, kind)([blob, *names], 1, order=order, **args)
        blob = net.LeakyRelu(blob) if rng.integers(2) else blob
    for name, value in fed.items():
        workspace.FeedBlob(name, value)
    grads = net.AddGradientOperators([blob])
    return net, [blob, *(grads[name] for name in fed if name in grads)]


@pytest.mark.parametrize("seed", range(4))
def test_fusing_layers_and_dropping_their_blobs_changes_no_bit(seed, monkeypatch):
    results = []
    for mode in ("never", "always"):
        monkeypatch.setenv("OPREG_FUSION", mode)
        workspace.ResetWorkspace()
        net, wanted = random_net(np.random.default_rng(seed), ["NCHW", "NHWC"][seed % 2])
        workspace.CreateNet(net, keep=wanted if mode == "always" else None)
        workspace.RunNet(net, 2)
        results.append(workspace.FetchBlobs(wanted))
    for unfused, fused in zip(*results):
        assert_array_equal(fused, unfused)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_predictor_takes_at_most_twice_its_weights_and_50_mb():
    """Its blobs come to 150 MB, so they must share memory."""
    init, net, blob, blocks = core.Net("init"), core.Net("residual"), "data", 8
    for block in range(blocks):
        vectors = [init.ConstantFill([], 1, shape=[16], value=1.0) for _ in range(4)]
        branch = net.Conv([blob, init.MSRAFill([], 1, shape=[16, 16, 3, 3])], f"conv{block}", kernel=3, pad=1)
        blob = net.Relu(net.Sum([net.SpatialBN([branch, *vectors], 1, is_test=1), blob]))
    net.AveragePool(blob, "features", global_pooling=1)
    image, weight_bytes = np.ones((1, 16, 272, 272), "f"), 4 * blocks * (16 * 16 * 9 + 4 * 16)

    def serve():
        predictor = workspace.Predictor(init, net)
        assert [predictor.run({"data": image})[0].shape for _ in range(2)] == [(1, 16, 1, 1)] * 2

    assert peak_bytes(serve) <= 2 * weight_bytes + 50e6


@pytest.mark.parametrize("shape", [(64, 4, 64, 64), (1, 4, 512, 512)], ids=["many images", "one large image"])
def test_patches_are_gathered_a_part_at_a_time(shape):
    """All the patches at once would take 200 MB, and their gradient as much again."""
    workspace.FeedBlob("X", np.ones(shape, "f"))
    workspace.FeedBlob("W", np.ones((1, 4, 7, 7), "f"))
    net = core.Net("wide")
    net.AddGradientOperators([net.Conv(["X", "W"], "Y", pad=3)])
    assert peak_bytes(lambda: workspace.RunNetOnce(net)) < 50e6
