"""The bounds hold on the NumPy back end and on a processor without FMA, each in a process of its own."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.ops.activations import measure
from tests.ops.activations.definitions import BOUNDED
from tests.support import ROOT

X = np.concatenate([measure.sample(np.float32, 3000), np.float32([np.nan, np.inf, -np.inf, -3e38])])
ALONG_AN_AXIS = [(op, {}) for op in ("Softmax", "LogSoftmax", "Hardmax", "Glu", "CRelu", "Maxout")]
ALONG_AN_AXIS.append(("Maxout", {"pool_size": 20}))


def results():
    rows = X[:6000].reshape(-1, 40)
    found = {case.id: measure.derivatives(case, X, 1) for case in BOUNDED}
    for op, args in ALONG_AN_AXIS:
        found[f"{op}{args}"] = np.hstack(measure.value_and_gradients(op, [rows], **args))
    return found


@pytest.fixture(scope="module", params=["OPREG_BACKEND=numpy", "OPREG_CPU=generic"])
def theirs(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("back_end") / "results.npz"
    script = f"from tests.ops.activations.test_back_ends import *; np.savez({str(path)!r}, **results())"
    subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | dict([request.param.split("=")]), check=True
    )
    return dict(np.load(path))


@pytest.mark.parametrize("case", BOUNDED, ids=lambda case: case.id)
def test_pointwise(case, theirs):
    y, slope = theirs[case.id]
    measure.assert_at_most(measure.forward_errors(case, X, y, measure.with_limits(case, X)), case.ulps, X)
    np.testing.assert_allclose(slope, measure.derivatives(case, X, 1)[1], rtol=0, atol=1e-6)


def test_along_an_axis(theirs):
    ours = results()
    for name in (f"{op}{args}" for op, args in ALONG_AN_AXIS):
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-5, atol=1e-5, err_msg=name)
