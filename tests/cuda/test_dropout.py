"""Dropout's generator: one mask on every back end, fused or not, that looks random and resumes."""

import numpy as np
import pytest

from opreg import core, workspace
from opreg.backends import CPU as HOST
from opreg.backends import backend_for
from opreg.backends.cuda import CudaBackend
from opreg.backends.reference import ReferenceBackend
from opreg.formula.nodes import node
from opreg.ir.kernel import Access
from tests.backends.launches import X, Y, access, launch
from tests.cuda.cases import run
from tests.cuda.operators import CPU, CUDA


def expected_draw(position, first, second):
    """In Python's own integers."""

    def finalise(x):
        x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
        x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
        return x ^ x >> 16

    return (
        finalise((finalise((position + first) % 2**32) + (position >> 32) * 0x9E3779B9) % 2**32 ^ second) >> 8
    ) / 2**24


def drawing(shape, compute, *more):
    keys = [("int32", Access(number, (0,) * len(shape))) for number in range(2)]
    return launch(shape, compute, keys, [(compute, access(shape, [1] * len(shape)), node("random", X, Y)), *more])


@pytest.mark.parametrize(("shape", "compute"), [((37,), "float64"), ((2, 3, 19), "float32"), ((2, 70_001), "float32")])
def test_every_back_end_draws_by_position(cupy, shape, compute):
    keys, kept = np.int32([2**24 - 1, 123_456]), [1] + [0] * (len(shape) - 1)
    # The sum makes a GPU visit the elements in another order.
    case = drawing(shape, compute, (compute, access(shape, kept), node("random", X, Y), "sum"))
    buffers = [keys, keys, np.zeros(shape, compute), np.zeros(shape[0], compute)]
    reference, *others = (
        run(each, case, buffers)[2] for each in (ReferenceBackend(), backend_for(HOST), CudaBackend(0))
    )
    for position in (0, 1, 36, case.size - 1):
        assert reference.flat[position] == expected_draw(position, *keys.tolist())
    for found in others:
        np.testing.assert_array_equal(found, reference)


def draws(shape, *keys):
    keys = np.int32(keys)
    return run(backend_for(HOST), drawing(shape, "float32"), [keys, keys, np.zeros(shape, "f")])[2].ravel()


@pytest.mark.parametrize("keys", [(0, 0), (9_000_001, 77)])
def test_draws_are_uniform_and_unrelated_to_their_neighbours_and_to_other_keys(keys):
    first, second = keys
    found = draws((2**20,), first, second)
    others = [np.roll(found, lag) for lag in (1, 2, 8, 256, 1024, 65_536)]
    for other in (*others, draws((2**20,), first + 1, second), draws((2**20,), first, second + 1)):
        cells = np.bincount((found * 32).astype(int) * 32 + (other * 32).astype(int))
        chi_square = ((cells - 1024) ** 2).sum() / 1024
        assert cells.size == 1024 and abs(chi_square - 1023) < 4 * (2 * 1023) ** 0.5


def masks(device, runs=2, state=None):
    workspace.ResetWorkspace()
    net = core.Net("dropping")
    with core.DeviceScope(device):
        workspace.FeedBlob("x", np.linspace(-1, 3, 6 * 50, dtype="e").reshape(6, 50))
        workspace.FeedBlob("slope", np.full(50, 0.5, "e"))
        net.Tanh(net.Dropout(net.PRelu(["x", "slope"], "h"), ["d", "mask"], ratio=0.3)[0], "y")
    if state is not None:
        workspace.FeedBlob("d_random_counter", state)
    workspace.CreateNet(net)
    found = []
    for _ in range(runs):
        workspace.RunNet(net)
        found.append(workspace.FetchBlob("mask"))
    return np.array(found)


def test_masks_are_the_same_on_both_devices_fused_or_not_and_resume_from_the_counter(cupy, monkeypatch):
    expected = masks(CPU, runs=3)
    assert abs(expected.mean() - 0.7) < 0.06 and abs((expected[0] == expected[1]).mean() - 0.58) < 0.1
    for mode in ("always", "never"):
        monkeypatch.setenv("OPREG_FUSION", mode)
        for device in (CPU, CUDA):
            np.testing.assert_array_equal(masks(device), expected[:2])
    np.testing.assert_array_equal(masks(CUDA, 1, workspace.FetchBlob("d_random_counter")), expected[2:])


def test_a_mask_is_the_same_between_convolutions_whatever_layout_they_prefer(monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    found = []
    for is_alone in (True, False):
        net = core.Net("between")
        with core.DeviceScope(CPU):
            workspace.FeedBlob("x", np.ones((2, 16, 5, 5), "f"))
            workspace.FeedBlob("w", np.ones((16, 16, 1, 1), "f"))
            h = "x" if is_alone else net.Relu(net.Conv(["x", "w"], "h", kernel=1), "h")
            net.Conv([net.Dropout(h, f"d{is_alone}"), "w"], "y", kernel=1)
        workspace.CreateNet(net, keep=None if is_alone else ["y"])
        workspace.RunNet(net)
        found.append(workspace.FetchBlob("y") / (1 if is_alone else 16))
    np.testing.assert_array_equal(*found)


def test_dropout_fuses_with_its_neighbours(fake, monkeypatch):
    monkeypatch.setenv("OPREG_FUSION", "always")
    masks(CUDA)
    fake.log.clear()
    workspace.RunNet(*workspace.Nets())
    assert [kind for kind, _ in fake.log] == ["launch", "launch"]  # the keys, and all the rest
