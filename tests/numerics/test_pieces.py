"""Costly functions of one float32 input, which are looked up in cubic pieces, against mpmath and float64."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from scipy import special

import opreg
from opreg import core, workspace
from opreg.backends import cpu
from opreg.backends.cpu import emit
from opreg.backends.cpu.jit import compile_object
from opreg.backends.cpu.target import Target
from opreg.formula.nodes import substitute, var
from opreg.formula.parser import parse
from opreg.numerics.pieces import REACH, Pieces
from opreg.numerics.quick import X
from tests.numerics.reference import Case
from tests.numerics.test_sweep import forget_forms

SERF = "X * erf(log(1 + exp(X)))"
COSTLY = [
    SERF,
    "X * tanh(X * ndtr(X))",  # A double root at 0, and a tail that underflows
    "(0.03 + 0.62 * X + 2.32 * X**2 + 3.05 * X**3) / (1 + abs(1.14 * X + 4.39 * X**2 + 0.87 * X**3))",  # Kinks
    "erf(softplus(X)) - 0.3 if X > 0 else tanh(exp(X)) * atan(X - 0.7)",  # A jump at 0
    "log(1 + erf(X)**2 * exp(X)) / X**2",  # A removable point
    "sin(X - pi) / (X - pi) * erf(X) + atan(exp(X))",  # One elsewhere
    "exp(X) * erf(X) * atan(X)",  # It overflows.
]


@pytest.fixture
def kernels(monkeypatch):
    """Those that are compiled from now on."""
    seen, source = [], cpu.kernel_source
    monkeypatch.setattr(cpu, "kernel_source", lambda kernel, *args: seen.append(kernel) or source(kernel, *args))
    cpu._kernel_code.cache_clear()
    yield seen
    cpu._kernel_code.cache_clear()


def looks_up(kernels):
    return any(found.op == "piece" for kernel in kernels for found in kernel.nodes)


def pieces_of(text, order=0, step=2**-5):
    (root,) = substitute([parse(text, ["X"])], {var("X"): X})
    return Pieces(root, (root, root), order, step, 4 + order)


def with_slope(x):
    return Case(SERF).computed(x, 2)


@pytest.mark.parametrize("text", COSTLY)
def test_values_and_slopes_are_right(text, backend, kernels):
    rng, edges = np.random.default_rng(0), np.float32([2**-7, 2**-4, 1, 16, REACH])
    sizes = [
        0,
        1e-44,
        1e-30,
        1e-6,
        0.27,
        np.pi,
        13.6,
        88.8,
        95,
        1e4,
        *edges,
        *np.nextafter(edges, 0),
        *rng.uniform(0, 6, 8),
    ]
    Case(text).assert_right(np.float32([*sizes, *np.negative(sizes)]), count=2)
    assert backend == "numpy" or looks_up(kernels)


def test_a_condition_that_is_constant_in_a_second_derivative():
    Case("sqrt(0.01 + X**2) / (1 + abs(asinh(max(1 * X, 0))))").assert_right(np.float32([-1, 0.3, 2, 100]), count=3)


def test_every_piece_is_within_a_few_ulp():
    x = np.float32([*np.linspace(-300, 300, 400_001), *np.geomspace(1e-45, 1, 2000), *-np.geomspace(1e-45, 1, 2000)])
    truth = x * special.erf(np.logaddexp(0, x.astype(float)))
    assert (abs(with_slope(x)[0] - truth) <= 4 * np.spacing(abs(truth).astype(np.float32))).all()


def test_nan_infinities_and_zeros():
    value, slope = with_slope(np.float32([np.nan, -np.inf, np.inf, -0.0, 0.0] * 13))
    assert list(map(str, value[2:6])) == ["inf", "-0.0", "0.0", "nan"] and value[1] == 0
    np.testing.assert_allclose(slope[:4], [np.nan, 0, 1, special.erf(np.log(2))], 2e-7)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("1 + exp(-(1e5 * (X - 2.345))**2)", 2.345),
        ("1 if X != 2.5 else 2", 2.5),
        ("1 + 1e-3 * abs(X - 0.7)", 0.7),
        ("1 + 0 * log(X + 3)", -3.5),
        ("1 + 1e-9 / (X - 40.01)", 40.01),
        ("1e30 + X", 1),
    ],
)
def test_no_cubic_hides_what_samples_would_miss(text, place):
    assert np.isnan(pieces_of(text).evaluate([np.array([place])], ())).all()


def test_a_far_section_is_proved_only_when_a_lane_reaches_it():
    pieces = pieces_of("X * sigmoid(X)", 1)
    assert pieces.evaluate([np.array([100.0])], ()) == 100
    assert np.isfinite(pieces.entries.view(np.float32)).all(-1).sum() == 16 / pieces.step


def test_the_bits_depend_on_neither_neighbours_nor_history():
    x = np.float32(60 * np.random.default_rng(1).standard_normal(70_001))
    x[::1000] = np.nan
    forget_forms()
    cpu._kernel_code.cache_clear()
    serf = opreg.activation(SERF)
    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(serf, [x] * 4))
    others = [serf(x[::-1])[::-1], with_slope(x)[0], np.r_[[serf(each) for each in x[:50]], serf(x[50:])]]
    for each in first + others:
        np.testing.assert_array_equal(each, first[0])


def test_a_flat_part_has_the_same_zero_before_and_after_its_section_is_proved(kernels):
    f = opreg.activation("sigmoid(X) * atan(X * X + 1) * erf(X) if X > -3 else 0")
    assert [str(f(np.float32([-50]))[0]) for _ in range(2)] == ["0.0", "0.0"] and looks_up(kernels)


def fused(x):
    opreg.define("Serf", SERF)
    workspace.blobs["x"], workspace.blobs["dy"], net = x, x, core.Net("both")
    kept = ["y", net.AddGradientOperators({net.Serf("x", "y"): "dy"})["x"]]
    workspace.CreateNet(net, keep=kept)
    workspace.RunNet(net)
    return np.array(list(map(workspace.FetchBlob, kept)))


def test_the_way_round_subnormal_numbers_changes_no_bit(kernels, monkeypatch):
    x, results, find, found = np.linspace(-130, 20, 50_001, dtype=np.float32), [], emit.stalling_steps, []
    monkeypatch.setattr(emit, "stalling_steps", lambda *args: found.append(find(*args)) or found[-1])
    for stalls in (False, True):
        monkeypatch.setattr(Target, "stalls_on_subnormals", stalls)
        forget_forms()
        workspace.ResetWorkspace()
        cpu._kernel_code.cache_clear()
        results.append(fused(x))
    np.testing.assert_array_equal(*results)
    assert any(each.far for each in found) == cpu.host_target().has_fma


def test_look_ups_compile_for_arm(kernels):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    fused(np.ones(99, np.float32))
    target = Target("aarch64-unknown-linux-gnu")
    assert looks_up(kernels) and all(compile_object(emit.kernel_source(each, target).text, target) for each in kernels)


@pytest.mark.parametrize("has_masks", [False, True], ids=["4 lanes", "16 lanes"])
def test_other_widths_without_fma(has_masks, monkeypatch):
    monkeypatch.setenv("OPREG_CPU", "generic")
    setup = f"from opreg.backends.cpu.target import Target; Target.has_masks = {has_masks}"
    script = f"{setup}\nimport pytest; raise SystemExit(pytest.main())"
    command = [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", __file__, "-k", "few_ulp or infinities"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
