"""The blocks of AlexNet, Inception, ResNet and DenseNet in one small net, against NumPy in float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.special import softmax

from opreg import core, workspace

SHAPES = {"data": (2, 4, 15, 15), "stem": (8, 2, 3, 3), "narrow": (3, 8, 1, 1), "wide": (5, 8, 3, 3)}
SHAPES |= {"scale": (8,), "shift": (8,), "mean": (8,), "variance": (8,), "w": (10, 16), "b": (10,)}


def build():
    net = core.Net("blocks")
    net.Conv(["data", "stem"], "features", kernel=3, pad=1, group=2)
    net.Relu("features", "features")
    net.LRN("features", "normal", size=3, alpha=0.3, beta=0.75)
    net.MaxPool("normal", "pooled", kernel=3, stride=2)
    net.Conv(["pooled", "narrow"], "left", kernel=1)
    net.Conv(["pooled", "wide"], "right", kernel=3, pad=1)
    net.Concat(["left", "right"], ["branch", "branch_sizes"], axis=1)
    net.SpatialBN(["branch", "scale", "shift", "mean", "variance"], "scaled", is_test=1, epsilon=1e-3)
    net.Sum(["scaled", "pooled"], "residual")
    net.Relu("residual", "residual")
    net.Concat(["pooled", "residual"], ["dense", "dense_sizes"], axis=1)
    net.AveragePool("dense", "average", global_pooling=1)
    net.FC(["average", "w", "b"], "logits")
    net.Softmax("logits", "chances")
    return net


def convolve(x, w):
    pad = w.shape[-1] // 2
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]), w.shape[2:], (2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, w)


def in_numpy(data, stem, narrow, wide, scale, shift, mean, variance, w, b):
    features = np.hstack([convolve(data[:, :2], stem[:4]), convolve(data[:, 2:], stem[4:])]).clip(0)
    squares = sliding_window_view(np.pad(features**2, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1)
    normal = features / (1 + 0.3 * squares.mean(-1)) ** 0.75
    pooled = sliding_window_view(normal, (3, 3), (2, 3))[:, :, ::2, ::2].max((4, 5))
    branch = np.hstack([convolve(pooled, narrow), convolve(pooled, wide)])
    scaled = ((branch.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-3) * scale + shift).transpose(0, 3, 1, 2)
    dense = np.hstack([pooled, (scaled + pooled).clip(0)])
    logits = dense.mean((2, 3)) @ w.T + b
    return {"pooled": pooled, "branch": branch, "dense": dense, "logits": logits, "chances": softmax(logits, 1)}


@pytest.fixture
def inputs(rng):
    arrays = {name: rng.normal(0, 0.5, shape).astype("f") for name, shape in SHAPES.items()}
    return arrays | {"variance": np.exp(arrays["variance"])}


def test_every_blob_has_its_shape_without_a_run(inputs):
    net, expected = build(), in_numpy(**inputs)
    shapes, types = workspace.InferShapesAndTypes([net], SHAPES)
    assert {blob for op in net.Proto().op for blob in (*op.input, *op.output)} <= shapes.keys() == types.keys()
    assert {blob: tuple(shapes[blob]) for blob in expected} == {blob: each.shape for blob, each in expected.items()}


@pytest.mark.parametrize("keep", [None, ["logits"]])
def test_values_match_numpys(inputs, keep):
    net, expected = build(), in_numpy(**{name: array.astype("d") for name, array in inputs.items()})
    for name, array in inputs.items():
        workspace.FeedBlob(name, array, copy=False)
    workspace.CreateNet(net, keep=keep)
    workspace.RunNet(net)
    for blob in keep or expected:
        assert_allclose(workspace.FetchBlob(blob), expected[blob], 1e-5, 1e-5, err_msg=blob)
