"""Fan-out, in-place operators, name reuse and broadcasting in random nets, against torch's autograd to order 3."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import workspace
from opreg.errors import GradientError
from tests.gradients.random_nets import TwinNet


def check_random_net(seed, length, orders, keeps_all):
    rng = np.random.default_rng(seed)
    while True:
        twin = TwinNet(rng, length)
        try:
            twin.net.Clone("trial").AddGradientOperators(list(twin.values)[-3:])
            break
        except GradientError as error:  # Only the first pass may refuse, and only for these reasons.
            assert "overwrites that blob" in str(error) or "no gradient is stopped" in str(error)
    expected = twin.differentiate(orders)
    workspace.CreateNet(twin.net, input_blobs=list(twin.inputs), keep=None if keeps_all else [g for g, _ in expected])
    for _ in range(2):  # Nothing may carry over from one run to the next.
        for name, value in twin.inputs.items():
            workspace.FeedBlob(name, value.detach().numpy())
        workspace.RunNet(twin.net)
        for (grad, _), slope in expected.items():
            assert_allclose(workspace.FetchBlob(grad), slope, 1e-8, 1e-9, err_msg=grad, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_on_the_reference_back_end(seed, reference_backend):
    check_random_net(seed, length=4 + seed % 9, orders=3, keeps_all=seed % 2)


@pytest.mark.parametrize("seed", range(100, 104))
def test_on_compiled_kernels(seed):
    check_random_net(seed, length=6, orders=2, keeps_all=seed % 2)
