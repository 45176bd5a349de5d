import math
import subprocess

import mpmath
import numpy as np
import pytest

from opreg import OpregError, activation
from tests.shipped import BUILT_IN, LAYERS, POINTWISE, assert_like_float64, c_in_torch, call_c, compiled, drawn, named
from tests.support import needs, needs_program

FUNCTIONS = "exp(X) + log(abs(X)) + abs(X)**0.3 + atan(X) + cos(X) + floor(X) + erf(X) + tanh(X) * log1p(X * X)"


def library_of(f, folder, *options):
    return compiled(f.source("c", name="f"), folder, *options)


@pytest.mark.parametrize("name", [*BUILT_IN, *POINTWISE])
def test_it_passes_the_audit(name, tmp_path):
    kernel = c_in_torch(library_of(f := named(name), tmp_path))
    # Where SnakeBeta's product overflows float64, there is nothing wider to take it.
    for dtype in ["float32", "float64"][: 1 if name == "snake_beta" else 2]:
        verdict = f.audit(kernel, dtype, "torch")
        assert verdict.status == "ok" and "slopes passed" in repr(verdict), verdict


@pytest.mark.parametrize(
    ("text", "x"),
    [("(sqrt(X*X + 4) - 2) / X + log2(1 + X*X)", np.float32([-4.76e-6])), ("(1 - cos(X)) / X", np.float64([-8e-160]))],
)
def test_a_fit_near_zero_reaches_to_where_the_steps_hold(text, x, tmp_path):
    function = getattr(library_of(f := activation(text), tmp_path), f"f_f{8 * x.itemsize}")
    np.testing.assert_allclose(call_c(function, [x], [np.empty_like(x)])[0], f(x), 4 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("name", ["poly_norm", "log_softmax"])
def test_a_row_agrees_with_float64(name, tmp_path):
    kernel = c_in_torch(library_of(f := named(name), tmp_path, "clang"))
    for size, dtype in ((2, "float32"), (129, "float32"), (1000, "float64")):
        assert_like_float64(kernel, LAYERS[name][2], drawn([(size,), *[()] * len(f.starts)], dtype))


@pytest.mark.parametrize("name", ["X + sin(X)**2", "Tanhshrink", *POINTWISE])
def test_clang_has_no_warning_either(name, tmp_path):
    assert library_of(named(name), tmp_path, "clang", ["-O0"]).f_backward_f64


def test_a_row_of_float32_cannot_overflow(tmp_path):
    norm = library_of(activation("X / sqrt(mean(X * X))"), tmp_path).f_f32
    assert call_c(norm, [np.float32([3e30, -3e30])], [np.zeros(2, "f")])[0].tolist() == [1, -1]


def test_a_row_loses_nothing_that_its_steps_keep(tmp_path):
    x, dy = np.float32([[400, 402, 390], [1, 0.5, -2]])
    backward = library_of(activation("exp(X) / (1 + sum(exp(X)))"), tmp_path).f_backward_f32
    p = np.exp(x.astype("d")) / np.exp(x.astype("d")).sum()
    np.testing.assert_allclose(call_c(backward, [x, dy], [np.empty_like(x)])[0], p * (dy - p @ dy), 1e-6)


def test_a_quotient_of_one_is_exact_under_a_function(tmp_path):
    angle = library_of(activation("acos(X / sqrt(sum(X * X)))"), tmp_path).f_f32
    assert call_c(angle, [np.float32([49, 0])], [np.zeros(2, "f")])[0][0] == 0


def test_no_compiler_or_contraction_changes_a_bit(tmp_path, rng):
    f, x = activation(f"as_written({FUNCTIONS})"), rng.normal(0, 9, 999) * 10.0 ** rng.integers(-9, 9, 999)
    builds = [("gcc", ["-O0"]), ("gcc", ["-O3", "-march=native", "-ffp-contract=fast"])]
    builds += [("clang", ["-O2", "-ffp-contract=off"]), ("clang", ["-O3", "-march=native", "-ffp-contract=fast"])]
    results = []
    for library in (library_of(f, tmp_path, *build) for build in builds):
        pairs = (library.f_f32, x.astype("f")), (library.f_f64, x)
        results.append([call_c(function, [each], [np.empty_like(each)])[0].tobytes() for function, each in pairs])
    assert all(each == results[0] for each in results)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_roots_and_floors_are_the_instructions(dtype, tmp_path, rng):
    kind = np.dtype(dtype)
    exact = np.r_[np.arange(-9, 99) ** 2, -0.0, np.inf, -0.5, -np.inf].astype(kind)
    x = np.concatenate([np.frombuffer(rng.bytes(1 << 18), kind), exact])
    for text, function, steps in (("sqrt(X)", np.sqrt, 1), ("floor(X)", np.floor, 0)):
        library = library_of(activation(f"as_written({text})"), tmp_path)
        (found,) = call_c(getattr(library, f"f_f{8 * kind.itemsize}"), [x], [np.empty_like(x)])
        with np.errstate(invalid="ignore"):
            expected = function(x)
        np.testing.assert_array_max_ulp(found, expected, steps)
        assert np.sum((found != expected) & ~np.isnan(expected)) <= steps * x.size / 1000
        assert found[-exact.size :].tobytes() == np.where(np.isnan(expected), found, expected)[-exact.size :].tobytes()


def test_an_output_may_be_an_input_also_where_lanes_are_in_doubt(tmp_path):
    x = np.float32([0.5, 1e6, -3e30] * 100)
    expected = [float(mpmath.sin(each)) for each in x.tolist()]
    call_c(library_of(activation("sin(X)"), tmp_path).f_f32, [x], [x])
    np.testing.assert_allclose(x, expected, 3e-7)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_loops_are_vectorised_and_fast_math_is_refused(compiler):
    source = named("Squareplus").source("c")
    report = "-fopt-info-vec-optimized" if compiler == "gcc" else "-Rpass=loop-vectorize"

    def build(*flags):
        command = [needs_program(compiler), *flags, "-xc", "-", "-S", "-o", "-"]
        return subprocess.run(command, input=source, text=True, capture_output=True)

    remarks = build("-O3", "-march=native", report).stderr
    loops = [number for number, line in enumerate(source.splitlines(), 1) if "for (" in line and "_usual_f32" in line]
    assert len(loops) == 2 and all(f"<stdin>:{number}:" in remarks for number in loops), remarks
    for flag in ("-ffast-math", "-Ofast", "-ffinite-math-only"):
        assert (done := build(flag)).returncode and "without fast-math" in done.stderr


def test_two_files_can_be_pasted_into_one_kernel(tmp_path):
    gelu, swiglu = (named(name).source("c") for name in ("Gelu", "SwiGlu"))
    fused = "void fused(const float *x, float *y, size_t n) { y[n - 1] = swiglu_one_f32(gelu_one_f32(x[0]), 3); }"
    (y,) = call_c(compiled(gelu + swiglu + fused, tmp_path).fused, [np.float32([1])], [np.zeros(1, "f")])
    gate = (1 + math.erf(0.5**0.5)) / 2
    assert y[0] == pytest.approx(3 * gate / (1 + math.exp(-gate)), 1e-6)


def test_the_scalar_function_is_device_code():
    needs("cuda.bindings")
    from opreg.backends.cuda import nvrtc

    call = "y[threadIdx.x] = f_one_f32(y[threadIdx.x], 2, 3) + f_one_f64(y[0], 2, 3);"
    source = named("snake_beta").source("c", name="f") + f'extern "C" __global__ void fused(float *y) {{ {call} }}'
    done = nvrtc.compile_source(source, "sm_90")
    assert done.cubin.startswith(b"\x7fELF") and done.log == ""
    with pytest.raises(OpregError, match="without fast-math"):
        nvrtc.compile_source(source, "sm_90", "--use_fast_math")
