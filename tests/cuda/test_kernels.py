"""Generated kernels against the NumPy back end and exact values, on the host runner and on a GPU."""

import math
import mmap
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest

from opreg.backends.cuda import CudaBackend
from opreg.backends.cuda.emit import emit
from opreg.backends.cuda.schedule import schedule
from opreg.base import dtypes
from opreg.base.dtypes import numpy_dtype
from opreg.formula.nodes import TRUE, const, node, rarely, select
from opreg.ir.kernel import Access
from tests.backends.launches import (
    X,
    Y,
    access,
    around_the_ends,
    by_rows,
    cast,
    launch,
    leaky,
    make_buffers,
    product_and_sum,
)
from tests.cuda import fake_cupy, host_runner
from tests.cuda.cases import (
    FULL,
    LAYOUTS,
    as_if_large,
    cases,
    check_between_guards,
    compile_together,
    run,
    run_reference,
    two_reductions,
)
from tests.support import ROOT, needs_program

CASES = cases()


@pytest.fixture
def backend(cupy):
    return CudaBackend(0)


def apply(backend, values, compute, *inputs, dtype=None):
    """Each of `values`, element by element."""
    outputs = [np.zeros(len(inputs[0]), numpy_dtype(dtype or compute)) for _ in values]
    reads, writes = [(each.dtype.name, FULL) for each in inputs], [(dtype or compute, FULL, each) for each in values]
    return run(backend, launch(inputs[0].shape, compute, reads, writes), [*inputs, *outputs])[len(inputs) :]


def check_all(backend, shifts, names=CASES):
    compile_together(CASES[name] for name in names)
    for name in names:
        for shift in shifts:
            try:
                check_between_guards(backend, CASES[name], shift)
            except AssertionError as error:
                raise AssertionError(f"{name}, shifted by {shift}: {error}") from None


def test_kernels_match_the_reference_and_stay_inside_their_arrays(backend):
    check_all(backend, shifts=(0, 1))


def test_kernels_need_no_order_of_threads(fake):
    fake.runner.backwards = True
    check_all(CudaBackend(1), shifts=(2,))


def test_the_forms_for_large_tensors_match_the_reference(backend):
    with as_if_large():
        variants = {grid.variant for name in LAYOUTS for grid in schedule(CASES[name]).grids}
        assert {(each.index, each.traversal) for each in variants if each.depth > 1} == {
            ("uint64", traversal) for traversal in ("map", "columns", "teams", "rows")
        }
        check_all(backend, (0,), LAYOUTS)


def test_a_row_is_read_once_if_it_fits_and_shared_among_blocks_if_not():
    (held,) = schedule(by_rows(8, 16_384, "float32")).grids
    assert (held.variant.traversal, held.blocks, emit(held.variant).text.count("load_whole")) == ("rows", 8, 1)
    first, *_ = schedule(by_rows(1, 2**26, "float32")).grids
    assert first.blocks >= 2048


def test_a_careful_arm_gives_the_same_bits_whatever_its_neighbours_need(backend):
    x = np.random.default_rng(0).uniform(-1, 1, 203).astype("f")
    x[[0, 9, 10, 202]] = 50
    value = rarely(X > 2, node("exp", -X) * X, X * X + 1)
    found, expected = (apply(backend, [each], "float32", x)[0] for each in (value, select(*value.args)))
    assert found.tobytes() == expected.tobytes() and found[202] < 1e-19


@pytest.mark.parametrize(
    ("case", "numbers"),
    [
        (leaky(1027, "float16"), [0, 0]),
        (product_and_sum((5, 3, 3000), (0, 1, 0), "float32"), [0, 1, 0, 1]),
        (product_and_sum((900, 11), (0, 1), "float32"), [0, 1, 0, 1]),
        (two_reductions((40, 9), "float32"), [0, 1, 0, 3, 4]),
        (by_rows(3, 5000, "float32"), [0, 0, 2]),
    ],
    ids=["map", "teams", "columns", "two passes", "rows"],
)
def test_writes_may_overwrite_reads(backend, case, numbers):
    expected, given = make_buffers(case)[1], make_buffers(case)[1]
    run_reference(case, expected, numbers)
    for found, values in zip(run(backend, case, given, numbers), expected):
        np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize(("shape", "kept"), [((2, 90_001), (1, 0)), ((30_001, 6), (0, 1))])
def test_sums_are_exact_and_have_the_same_bits_however_they_are_fused_or_aligned(backend, shape, kept):
    full, part, x = access(shape, [1, 1]), access(shape, kept), np.random.default_rng(0).normal(size=shape)
    total, totals = ("float64", part, X, "sum"), np.zeros(shape[kept.index(1)])
    alone = run(backend, launch(shape, "float64", [("float64", full)], [total]), [x, totals])[1]
    fused = launch(shape, "float64", [("float64", full._replace(offset=1))], [total, ("float16", full, X)])
    assert run(backend, fused, [np.append(0, x), totals, x.astype("e")])[1].tobytes() == alone.tobytes()
    np.testing.assert_allclose(alone, [math.fsum(line) for line in (x if kept[0] else x.T)], rtol=1e-13)


def test_float32_sums_accumulate_in_float64(backend):
    x = np.float32([2**30, *[1] * 50_000, -(2**30)])
    case = launch(x.shape, "float32", [("float32", FULL)], [("float32", Access(0, (0,)), X, "sum")], divisor=4.0)
    assert run(backend, case, [x, np.zeros(1, "f")])[1] == 12_500


@pytest.mark.parametrize("kept", [(1, 0), (0, 1)])
def test_a_nan_stays_in_a_maximum(backend, kept):
    x = np.ones((200, 200), "e")
    x[[0, 77, 199], [199, 0, 78]] = np.nan
    case = product_and_sum(x.shape, kept, "float16", "max")
    found = run(backend, case, [x, np.zeros(200, "e"), x, np.zeros(200, "e")])[3]
    np.testing.assert_array_equal(found, x.max(kept.index(0)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_16_bit_conversions_round_once_to_nearest_even(backend, dtype):
    every = np.arange(65536, dtype=np.uint16).view(numpy_dtype(dtype))
    wide = every.astype("f")
    np.testing.assert_array_equal(apply(backend, [X], "float32", every)[0], wide)
    ties = wide[:-1] / 2 + wide[1:] / 2
    probes = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.float32(65520)]])
    found = apply(backend, [X], "float32", probes, dtype=dtype)[0]
    np.testing.assert_array_equal(found.astype("f"), probes.astype(every.dtype).astype("f"))
    finite = np.isfinite(ties)
    found = apply(backend, [X], "float64", ties[finite].astype("d") * (1 + 2.0**-45), dtype=dtype)[0]
    np.testing.assert_array_equal(found.astype("f"), wide[1:][finite])


@pytest.mark.parametrize("source", dtypes.FLOATS)
def test_floats_saturate_on_their_way_to_integers(source, backend):
    compile_together(cast(source, target) for target in dtypes.INTEGERS)
    for target in dtypes.INTEGERS:
        x, expected = around_the_ends(source, target)
        assert apply(backend, [X], dtypes.compute_type(source), x, dtype=target)[0].tolist() == expected


def test_integers_wrap_and_division_truncates(backend):
    low = -(2**63)
    a, b = np.int64([7, -7, 7, low, 5, 2**62]), np.int64([2, 2, -1, -1, 0, 4])
    quotient, product, size = (each.tolist() for each in apply(backend, [X / Y, X * Y, abs(X)], "int64", a, b))
    assert quotient == [3, -3, -7, low, 0, 2**60]
    assert product == [14, -14, -7, low, 0, 0]
    assert size == [7, 7, 7, low, 5, 2**62]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_only_fma_nodes_are_fused_and_subnormals_survive(backend, dtype):
    info = np.finfo(dtype)
    x, y = np.array([1 + info.eps, info.tiny], dtype), np.array([1 - info.eps, 0.25], dtype)
    apart, fused, product = apply(backend, [X * Y - 1, node("fma", X, Y, -1), X * Y], dtype, x, y)
    assert (apart[0], fused[0], product[1]) == (0, -(info.eps**2), info.tiny / 4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bit_operations_and_constants(backend, dtype):
    width = np.dtype(dtype).itemsize
    a, b = np.random.default_rng(0).integers(0, 256, (2, 40 * width), np.uint8).view(f"u{width}")
    constants = [0.1, -0.0, -1e-45, 5e-324, 1e300, -math.inf, 1 / 3]
    with np.errstate(over="ignore"):
        expected = {const(value): np.array(value, dtype).view(a.dtype) for value in constants}
    expected |= {
        node("bit_and", X, Y): a & b,
        node("bit_or", X, Y): a | b,
        node("bit_xor", X, node("bits", value=-2)): a ^ ~a.dtype.type(1),
        node("bit_add", X, Y): a + b,
        node("bit_sub", X, Y): a - b,
        node("shl", X, value=9): a << 9,
        node("shr", X, value=9): a >> 9,
        node("sar", X, value=9): (a.view(f"i{width}") >> 9).view(a.dtype),
    }
    for found, bits in zip(apply(backend, list(expected), dtype, a.view(dtype), b.view(dtype)), expected.values()):
        np.testing.assert_array_equal(found.view(a.dtype), bits)


def test_library_functions_are_used_only_where_needed(backend):
    values = [node("libm", X > 1, 7, X, value="exp"), node("libm", TRUE, 0, X, 3, value="pow")]
    found = apply(backend, values, "float32", np.float32([0, 2]))
    np.testing.assert_allclose(found, [[7, math.exp(2)], [0, 8]], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_sine_and_cosine_of_huge_angles(backend, dtype):
    rng, exponents = np.random.default_rng(0), np.arange(np.finfo(dtype).maxexp)
    x = np.ldexp(rng.uniform(1, 1.99, exponents.size) * rng.choice([-1, 1], exponents.size), exponents)
    nearest_to_a_right_angle = np.ldexp(6381956970095103, 797)
    x = np.append(x, [nearest_to_a_right_angle, np.finfo(dtype).max, np.inf, np.nan]).astype(dtype)
    finite = np.isfinite(x)
    for found, exact in zip(apply(backend, [node("sin", X), node("cos", X)], dtype, x), (mpmath.sin, mpmath.cos)):
        assert np.isnan(found[~finite]).all()
        np.testing.assert_array_max_ulp(found[finite], np.array([exact(float(each)) for each in x[finite]], dtype), 3)


def test_indexes_have_64_bits(fake):
    """Only the grid's last block runs, on memory that is mapped but otherwise never touched."""
    shape, backend = (5, 7, 2**28 + 3), CudaBackend(0)
    reads = [("int8", access(shape, [1, 0, 0])), ("int8", access(shape, [0, 1, 0]))]
    case = launch(shape, "int64", reads, [("int8", access(shape, [1, 1, 1]), X + Y)])
    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = np.frombuffer(mmap.mmap(-1, case.size, flags), np.int8)
    result = fake.ndarray(shape, np.int8, fake.MemoryPointer(memory, 0, 0))
    (step,) = schedule(case).grids
    fake.runner.only_blocks = slice(step.blocks - 1, None)
    backend.prepare([(case, range(3))])(
        [fake.asarray(np.int8(range(10, 60, 10))), fake.asarray(np.int8(range(7))), result]
    )()
    assert case.size > 2**33 and memory[-20:].tolist() == [56] * 20


@pytest.mark.parametrize(
    ("sound", "broken", "report"),
    [
        ("= total;\n    __syncthreads();", "= total;", "not equal"),
        ("  if (team > WARP) {", "  if (team > WARP && threadIdx.x) {", "diverged"),
    ],
    ids=["missing", "divergent"],
)
def test_the_host_runner_sees_a_faulty_barrier(monkeypatch, sound, broken, report):
    needs_program("g++")
    runner, build = host_runner.HostRunner(), host_runner.build
    monkeypatch.setattr(host_runner, "build", lambda source, flags: build(source.replace(sound, broken), flags))
    with fake_cupy.installed(runner), pytest.raises(AssertionError, match=report):
        check_between_guards(CudaBackend(0), CASES["team-2500"], 0)


def sanitized(*arguments):
    compiler = needs_program("g++")
    library = subprocess.run([compiler, "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    environment = os.environ | {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "tests.cuda.sanitized", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("kernels", ["layouts", "activations"])
def test_kernels_are_clean_under_asan_and_ubsan(kernels):
    done = sanitized(kernels)
    assert done.returncode == 0 and "runtime error" not in done.stderr, done.stderr[-4000:]


@pytest.mark.parametrize(("fault", "report"), [("short", "heap-buffer-overflow"), ("odd", "misaligned address")])
def test_the_sanitizers_see_faults(fault, report):
    done = sanitized(fault)
    assert done.returncode != 0 and report in done.stderr
