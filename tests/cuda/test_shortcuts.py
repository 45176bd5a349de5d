"""16-bit results, for which kernels use approximate instructions. On the host those are given errors too."""

import numpy as np
import pytest

from opreg import core, workspace
from opreg.backends.cuda import CudaBackend, kernel_source
from opreg.backends.reference import ReferenceBackend
from opreg.base.dtypes import numpy_dtype
from opreg.formula.nodes import node
from opreg.registry import registry
from tests.backends.launches import X, Y, launch
from tests.cuda.cases import FULL, compile_together, run
from tests.cuda.operators import CPU, CUDA, jobs, launches_of, results

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NARROW = ["float16", "bfloat16"]


def every(dtype):
    return np.arange(65536, dtype=np.uint16).view(numpy_dtype(dtype))


def assert_within_a_place(found, exact, what):
    rounded = exact.astype(found.dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~is_finite].astype("d"), rounded[~is_finite].astype("d"), what)
    place = np.spacing(abs(rounded)).astype("d")
    errors = np.where(is_finite, abs(found.astype("d") - exact) / place, 0)
    assert errors.max() <= 1, f"{what} errs by {errors.max():.2f} ULP at element {errors.argmax()}"


@pytest.mark.parametrize("dtype", NARROW)
def test_each_shortcut_is_within_a_last_place_for_every_input(cupy, dtype):
    names = "exp", "sigmoid", "tanh", "sech2", "log", "log1p", "ndtr"
    values = [*(node(name, X) for name in names), node("sigmoid", -X), node("ndtr", -X), node("sqrt", abs(X)), 3 / -X]
    x, found = every(dtype), []
    for backend, compute, result in ((CudaBackend(0), "float32", dtype), (ReferenceBackend(), "float64", "float64")):
        case = launch(x.shape, compute, [(dtype, FULL)], [(result, FULL, value) for value in values])
        found.append(run(backend, case, [x, *np.zeros((len(values), x.size), numpy_dtype(result))])[1:])
    for value, ours, exact in zip(values, *found):
        assert_within_a_place(ours, exact, repr(value))


@pytest.mark.parametrize("dtype", NARROW)
def test_every_activation_with_a_shortcut_is_within_a_last_place_for_every_input(cupy, dtype):
    x, pointwise = every(dtype), {each.name for each in registry.pointwise() if each.family == "activation"}
    chosen = {job.type: job for job in jobs() if job.dtype == dtype and job.type in pointwise and len(job.inputs) == 1}
    chosen = [job._replace(inputs=[x], args={}, dtype="") for job in chosen.values()]
    chosen += [job._replace(args={"fast_gelu": True}) for job in chosen if job.type == "Gelu"]
    quick = [(case, job) for case, job in launches_of(chosen) if "= quick_" in kernel_source(case)]
    assert {"Gelu", "Mish", "Sigmoid", "Softplus", "Swish", "Tanh"} <= {job.type for _, job in quick}
    compile_together(case for case, _ in quick)
    for _, job in quick:
        (found,), (exact,) = results(job, CUDA), results(job._replace(inputs=[x.astype("d")]), CPU)
        is_bounded = (x > -87) | (abs(exact) < 1e-41) | np.isnan(exact)  # as docs/numerics.md says
        assert_within_a_place(found[is_bounded], exact[is_bounded], job.type)


def test_only_16_bit_results_take_shortcuts_and_no_jump_depends_on_a_rough_quotient():
    def is_quick(value, dtype="float16"):
        return "= quick_" in kernel_source(launch((8,), "float32", [(dtype, FULL)] * 2, [(dtype, FULL, value)]))

    assert is_quick(X / (1 + Y)) and is_quick(node("exp", X)) and not is_quick(node("exp", X), "float32")
    assert not any(
        map(is_quick, [X / Y, node("sqrt", X), node("floor", node("log", X)), node("select", X / Y < 1, X, Y)])
    )


def test_fusing_changes_no_bit(cupy, monkeypatch):
    found = []
    for mode in ("never", "always"):
        monkeypatch.setenv("OPREG_FUSION", mode)
        workspace.ResetWorkspace()
        net = core.Net("chain")
        with core.DeviceScope(CUDA):
            workspace.FeedBlob("x", every("float16"))
            smooth = net.Div([net.Gelu("x", "a"), net.Sigmoid("x", "b")], "c")
            net.Tanh(net.Cast(smooth, "wide", to=core.DataType.FLOAT), "y")
        workspace.RunNetOnce(net)
        found.append(np.array(workspace.FetchBlobs(["a", "b", "c", "y"]), "f"))
    np.testing.assert_array_equal(*found)
