"""Runs kernels that were built with ASan and UBSan. A test starts this with ASan's library preloaded."""

import sys

import numpy as np

from opreg.backends.cuda import CudaBackend
from opreg.ir.kernel import Access
from opreg.registry import registry
from tests.backends.launches import X, Y, launch, leaky, make_buffers
from tests.cuda import fake_cupy
from tests.cuda.cases import FULL, LAYOUTS, as_if_large, cases, compile_together, on_device, run, run_reference
from tests.cuda.formulas import formula_jobs
from tests.cuda.host_runner import SANITIZERS, HostRunner
from tests.cuda.operators import CUDA, jobs, launches_of, results


def run_layouts(backend):
    chosen = cases()
    integers = [("int64", FULL, value) for value in (X / Y, X * Y, X + Y, X - Y, -X, abs(X))]
    overflows = launch((3,), "int64", [("int64", FULL)] * 2, integers)
    saturates = launch((3,), "float32", [("float32", FULL)], [("int32", FULL, X)])
    compile_together([*chosen.values(), overflows, saturates])
    run(backend, overflows, [np.int64([-(2**63), 2**63 - 1, 1]), np.int64([-1, -5, 0]), *np.zeros((6, 3), np.int64)])
    run(backend, saturates, [np.float32([np.nan, np.inf, -1e30]), np.zeros(3, np.int32)])
    run_to_the_ends(backend, chosen.values(), (0, 1))
    with as_if_large():
        backend.prepare([(chosen[name], range(len(chosen[name].accesses))) for name in LAYOUTS])
        run_to_the_ends(backend, [chosen[name] for name in LAYOUTS], (0,))


def run_to_the_ends(backend, chosen, shifts):
    for case in chosen:
        for shift in shifts:  # Each view ends where its allocation does.
            expected = make_buffers(case)[1]
            whole = [on_device(backend, np.concatenate([np.zeros(shift, each.dtype), each])) for each in expected]
            views = [
                backend.view(array, values.dtype.name, values.shape, Access(shift, (1,)))
                for array, values in zip(whole, expected)
            ]
            backend.prepare([(case, range(len(views)))])(views)()
            run_reference(case, expected)
            for view, values in zip(views, expected):
                np.testing.assert_array_equal(backend.to_host(view), values)


def run_activations(backend):
    """One type is enough: the other types' packs and conversions are in `run_layouts`."""
    indexing = ("Gather", "GatherElements", "GatherND", "CumSum", "Dropout")
    chosen = [job for job in jobs() if job.type in indexing or registry.schema(job.type).family == "activation"]
    chosen = [job for job in chosen if job.dtype == "float32"] + formula_jobs(["float32"])
    compile_together(launch for launch, _ in launches_of(chosen))
    for job in chosen:
        for aligned, shifted in zip(results(job, CUDA), results(job, CUDA, shift=1)):
            np.testing.assert_array_equal(aligned, shifted)


def run_short(backend):
    run(backend, leaky(1027, "float32"), [np.zeros(1026, "f"), np.zeros(1027, "f")])


def run_odd(backend):
    array = backend.empty((100,), "float32")
    odd = fake_cupy.ndarray((9,), np.float32, array.data + 1)
    backend.prepare([(leaky(9, "float32"), [0, 1])])([odd, array])()


if __name__ == "__main__":
    with fake_cupy.installed(HostRunner(SANITIZERS)):
        globals()["run_" + sys.argv[1]](CudaBackend(0))
