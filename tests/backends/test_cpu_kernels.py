import os
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from opreg.backends.cpu import CpuBackend
from opreg.backends.cpu.emit import kernel_source
from opreg.backends.cpu.jit import compile_object
from opreg.backends.cpu.target import Target
from opreg.backends.reference import ReferenceBackend
from opreg.base.dtypes import numpy_dtype
from opreg.ir.kernel import Access
from tests.backends.launches import X, cases, launch, leaky, make_buffers

CASES = cases()


def run(backend, case, buffers, times=1):
    binder = backend.prepare([(case, range(len(buffers)))])
    for _ in range(times):
        binder(buffers)()


@pytest.mark.parametrize("name", CASES)
def test_kernel_matches_reference_and_stays_inside_its_arrays(name):
    (expected, theirs), (found, ours) = make_buffers(CASES[name], shift=1), make_buffers(CASES[name], shift=1)
    run(ReferenceBackend(), CASES[name], theirs)
    run(CpuBackend(), CASES[name], ours, times=2)
    for a, b in zip(found, expected):
        np.testing.assert_array_equal(a, b)


def converted(values, source, target, compute):
    full, result = Access(0, (1,)), np.empty(len(values), numpy_dtype(target))
    run(CpuBackend(), launch((len(values),), compute, [(source, full)], [(target, full, X)]), [values, result])
    return result


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_16_bit_conversions_round_to_nearest_even(dtype):
    every = np.arange(65536, dtype=np.uint16).view(numpy_dtype(dtype))
    wide = every.astype(np.float32)
    np.testing.assert_array_equal(converted(every, dtype, "float32", "float32"), wide)
    ties = wide[:-1] / 2 + wide[1:] / 2
    probes = np.concatenate(
        [wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), np.float32([65520, 1e9])]
    )
    found = converted(probes, "float32", dtype, "float32")
    np.testing.assert_array_equal(found.astype("f"), probes.astype(every.dtype).astype("f"))


def test_float64_is_rounded_to_float16_once():
    just_past_a_tie = np.array([1 + 2.0**-11 + 2.0**-40])
    assert converted(just_past_a_tie, "float64", "float16", "float64")[0] == 1 + 2.0**-10


@pytest.mark.parametrize("shift", [0, 3])
def test_streaming_stores_fall_back_on_unaligned_memory(shift):
    size, backend = 20_000_003, CpuBackend()
    x, y = np.resize(np.float32([-4, 3, 1]), size), backend.empty((size + shift,), "float32")[shift:]
    run(backend, leaky(size, "float32"), [x, y])
    assert np.array_equal(y, np.resize(np.float32([-1, 3, 1]), size))


@pytest.mark.parametrize(
    "target",
    [Target("aarch64-unknown-linux-gnu"), Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512bw,+fma,+f16c")],
    ids=["arm", "avx512"],
)
def test_kernels_compile_for_other_processors(target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for name in ("leaky-float16-9", "leaky-bfloat16-9", "sum-float32-(41, 13)-(0, 1)", "rows-float32-10"):
        assert compile_object(kernel_source(CASES[name].kernel, target, 1, streaming=True).text, target)


# LLVM splits wide vectors and masked accesses up, so any processor can run the code that AVX-512 gets.
AS_FOR_AVX512 = "from opreg.backends.cpu.target import Target; Target.has_masks = True"


@pytest.mark.parametrize("setup", ["", AS_FOR_AVX512], ids=["narrow", "masked"])
def test_generic_processor(setup):
    selection = ["-k", "matches_reference or 16_bit or once"]
    script = f"{setup}\nimport pytest; raise SystemExit(pytest.main())"
    command = [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", __file__, *selection]
    done = subprocess.run(command, env=os.environ | {"OPREG_CPU": "generic"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
