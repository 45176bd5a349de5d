"""ConvTranspose, Resize and the layers that treat each channel alone, against torch."""

import numpy as np
import pytest

from opreg import OpregError
from opreg.backends import indexing
from tests.ops.nn.oracle import compare, functional, normal, torch
from tests.support import run_op


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("image", "filters", "stride", "pad", "adj", "group", "dilation"),
    [
        ((2, 4, 3, 4), (4, 3, 3, 2), 2, 1, 1, 2, 1),
        ((1, 2, 5), (2, 3, 3), 3, 0, 2, 1, 2),
        ((2, 3, 4, 4), (3, 1, 4, 4), 2, 1, 0, 3, 1),
        ((1, 2, 20), (2, 2, 3), 1, 9, 0, 1, 1),
        ((1, 2, 4, 5), (2, 2, 3, 3), 1, 40, 0, 1, 40),
        ((2, 1, 2, 3, 2), (1, 2, 2, 1, 2), 5, 0, 4, 1, 1),
    ],
)
def test_conv_transpose(order, image, filters, stride, pad, adj, group, dilation, rng):
    shapes = {"X": image, "W": filters, "b": filters[1] * group}
    inputs = {name: normal(rng, shape, "float64") for name, shape in shapes.items()}

    def reference(*tensors):
        return getattr(functional, f"conv_transpose{len(image) - 2}d")(*tensors, stride, pad, adj, group, dilation)

    args = {"stride": stride, "pad": pad, "adj": adj, "group": group, "dilation": dilation}
    compare("ConvTranspose", inputs, reference, rng, order=order, twice=True, **args)


def test_conv_transpose_takes_an_empty_batch_and_refuses_an_empty_image():
    w = np.ones((2, 3, 2), "f")
    assert run_op("ConvTranspose", np.ones((0, 2, 4), "f"), w, stride=2).shape == (0, 3, 8)
    with pytest.raises(OpregError, match="leaves no output"):
        run_op("ConvTranspose", np.ones((1, 2, 1), "f"), w, pad=1)
    with pytest.raises(OpregError, match="less than the stride"):
        run_op("ConvTranspose", np.ones((1, 2, 4), "f"), w, adj=1)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_resize_nearest_channel_shuffle_and_affine_channel(order, rng):
    x = {"X": normal(rng, (2, 6, 4, 6), "float64")}

    def resized(x):
        return functional.interpolate(x, scale_factor=(2.5, 0.5))

    compare("ResizeNearest", x, resized, rng, order=order, twice=True, height_scale=2.5, width_scale=0.5)
    compare("ChannelShuffle", x, lambda x: torch.channel_shuffle(x, 2), rng, order=order, twice=True, group=2)
    x |= {"scale": normal(rng, 6, "float64"), "bias": normal(rng, 6, "float64")}
    compare(
        "AffineChannel", x, lambda x, s, b: x * s[:, None, None] + b[:, None, None], rng, order=order, is_learnable=1
    )


def test_a_tap_of_no_weight_passes_on_no_nan():
    mode = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    found = run_op("Resize", np.float32([1, np.inf, 3]), np.array([5]), **mode)
    np.testing.assert_array_equal(found, [1, np.inf, np.inf, np.inf, 3])


def test_rounding_picks_no_wrong_neighbour():
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for size, length in (7, 77), (49, 21), (21, 69):
        found = run_op("Resize", np.arange(size), np.array([length]), **floor)
        np.testing.assert_array_equal(found, np.arange(length) * size // length)
    assert run_op("Resize", np.arange(20), np.float32([1.1]), **floor)[11] == 10


def test_resize_and_its_gradient_in_blocks(rng, monkeypatch):
    monkeypatch.setattr(indexing, "_BLOCK", 7)
    x, sizes = torch.from_numpy(rng.normal(size=(2, 3, 9, 5))).requires_grad_(), np.array([2, 3, 4, 17])
    y = functional.interpolate(x, (4, 17), mode="bicubic")
    y.backward(dy := torch.from_numpy(rng.normal(size=y.shape)))
    np.testing.assert_allclose(run_op("Resize", x.detach(), sizes, mode="cubic"), y.detach(), 0, 1e-13)
    np.testing.assert_allclose(run_op("ResizeGradient", dy, x.detach(), sizes, mode="cubic"), x.grad, 0, 1e-13)


def test_names_with_a_rank(rng):
    inputs = {"X": normal(rng, (2, 2, 5), "float64"), "W": normal(rng, (3, 2, 2), "float64")}
    compare("Conv1D", inputs, lambda x, w: functional.conv1d(x, w, stride=2), rng, stride=2)
    compare("MaxPool1D", {"X": inputs["X"]}, lambda x: functional.max_pool1d(x, 2, 1), rng, twice=True, kernel=2)
    with pytest.raises(OpregError, match="and 2 other"):
        run_op("AveragePool2D", inputs["X"], kernel=2)
