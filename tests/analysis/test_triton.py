"""Exported modules in Triton's interpreter, or on a GPU where there is one; and in its compiler."""

import json
import os
import subprocess
import sys

import mpmath
import pytest

from opreg import activation
from tests.shipped import (
    BUILT_IN,
    LAYERS,
    POINTWISE,
    TRITON_DEVICE,
    assert_like_float64,
    drawn,
    in_large_tiles,
    in_python,
    named,
)
from tests.support import ROOT, needs

torch = needs("torch")
needs("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter computes in NumPy.

CALLER = """

@triton.jit
def caller(x_at, y_at, slope, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.store(y_at + places, f_one(tl.load(x_at + places), slope))
    tl.store(y_at + SIZE, f_one(tl.load(x_at), slope))


@triton.jit
def with_literal(x_at):
    places = tl.arange(0, 2)
    tl.store(x_at + places, f_one(tl.load(x_at + places), 0.1))
"""
# One of each kind of step, in each type. OPREG_TEST_EVERY_EXPORT=1 takes them all, which needs some minutes.
AUDITED = [("Gelu", "bfloat16"), ("Hardshrink", "float16"), ("Squareplus", "float64")]
AUDITED += [("xielu", "float32"), ("clamped_swiglu", "float32")]
COMPILED = ["Gelu:float32", "snake_beta:bfloat16", "poly_norm:float16"]
if os.environ.get("OPREG_TEST_EVERY_EXPORT"):
    AUDITED = [(name, dtype) for name in (*BUILT_IN, *POINTWISE) for dtype in ("float32", "bfloat16")]
    COMPILED = [f"{name}:{dtype}" for name in (*BUILT_IN, *LAYERS) for dtype in ("float32", "bfloat16")]


@pytest.mark.parametrize(("name", "dtype"), AUDITED)
def test_it_passes_the_audit(name, dtype, tmp_path):
    f = named(name)
    verdict = f.audit(in_large_tiles(in_python(f, "triton", tmp_path)), dtype, "torch", device=TRITON_DEVICE)
    assert verdict.status == "ok" and "slopes passed" in repr(verdict), verdict


@pytest.mark.parametrize(
    ("name", "shapes", "dtype"),
    [
        ("poly_norm", [(3, 5, 7), (), (1,), (7,), (5, 1)], "float32"),
        ("poly_norm", [(3, 1100), (), (), (1100,), ()], "bfloat16"),
        ("snake_beta", [(2, 3, 40), (3, 1), (3, 1)], "float32"),
        ("log_softmax", [(2, 300)], "float64"),
    ],
)
def test_layers_agree_with_float64(name, shapes, dtype, tmp_path):
    module = in_python(named(name), "triton", tmp_path)
    assert_like_float64(module.f, LAYERS[name][2], drawn(shapes, dtype, TRITON_DEVICE))


@pytest.fixture(scope="module")
def affine(tmp_path_factory):
    return in_python(activation("a * X * X + b", learn=["a", "b"]), "triton", tmp_path_factory.mktemp("affine"))


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(0, 3), (3,), ()],
        [(1300,), (), (1,)],
        [(70, 24), (24,), (70, 1)],
        [(2, 3, 5, 7), (3, 1, 1), (3, 1, 7)],
        [(4, 3, 600), (3, 1), (600,)],
        [(4, 1, 6), (5, 1), (4, 1, 1)],
    ],
    ids=str,
)
def test_parameters_broadcast_and_their_gradients_are_summed(shapes, affine, monkeypatch):
    monkeypatch.setattr(affine, "_GROUPS", 2)  # So a program takes several steps.
    assert_like_float64(affine.f, lambda x, a, b: a * x * x + b, drawn(shapes, "float32", TRITON_DEVICE))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.chunk(2, -1)[1],
        lambda x: x.permute(0, 2, 3, 1),
        lambda x: x[..., 1::3],
        lambda x: x[:, :1].expand(x.shape),
    ],
)
def test_views_are_taken_and_a_layout_is_kept(view, affine):
    (x,) = drawn([(2, 3, 4, 18)], device=TRITON_DEVICE)
    assert_like_float64(lambda x: affine.f(view(x), 2.0, 0.5), lambda x: 2 * view(x) ** 2 + 0.5, [x])
    assert affine.f(view(x), 2.0, 0.5).stride() == torch.empty_like(view(x)).stride()


def test_wrong_inputs_are_refused(tmp_path):
    module, x = in_python(named("SwiGlu"), "triton", tmp_path), torch.ones(2, device=TRITON_DEVICE)
    for inputs in ((x, x.double()), (x.int(), x.int())):
        with pytest.raises(TypeError, match="one type"):
            module.f(*inputs)


def test_bfloat16_is_rounded_to_nearest_even(tmp_path):
    x = torch.arange(-(2**15), 2**15, device=TRITON_DEVICE).short().view(torch.bfloat16)
    found = in_large_tiles(in_python(activation("1.5 * X"), "triton", tmp_path))(x)
    torch.testing.assert_close(found, (1.5 * x.float()).bfloat16(), rtol=0, atol=0, equal_nan=True)


def test_waves_are_right_however_far_out(tmp_path):
    x = torch.tensor([1.0, 5e9, -7e15, 1e22, 3e150, -1.7e308, 2.0**1023, 0], dtype=torch.float64, device=TRITON_DEVICE)
    found = in_python(activation("cos(X)"), "triton", tmp_path).f(x)
    assert found.tolist() == pytest.approx([float(mpmath.cos(each)) for each in x.tolist()], abs=1e-14)


def test_another_kernel_can_call_the_scalar_function(tmp_path):
    from opreg.torch.in_triton import loaded

    module = loaded(activation("X / (1 - exp(-a * X))", learn="a").source("triton", name="f") + CALLER)
    x, y = torch.tensor([0.0, 1.0, -200.0, torch.inf], device=TRITON_DEVICE), torch.empty(5, device=TRITON_DEVICE)
    module["caller"][1,](x, y, 2.0, 4)
    assert y.tolist() == pytest.approx([0.5, float(1 / (1 - mpmath.exp(-2))), 0, torch.inf, 0.5], 1e-6)


def test_a_literal_parameter_keeps_its_digits():
    from opreg.torch.in_triton import loaded

    x = torch.tensor([1.0, 2.0], dtype=torch.float64, device=TRITON_DEVICE)
    loaded(activation("a * X", learn="a").source("triton", name="f") + CALLER)["with_literal"][1,](x)
    assert x.tolist() == [0.1, 0.2]


def test_a_second_derivative_is_refused(affine):
    x = torch.tensor([1.0, 2.0], device=TRITON_DEVICE, requires_grad=True)
    (slopes,) = torch.autograd.grad(affine.f(x, 2.0, 0.5).sum(), x, create_graph=True)
    assert slopes.tolist() == [4, 8]
    with pytest.raises(NotImplementedError, match="one derivative"):
        (slopes.square() + x).sum().backward()
    with pytest.raises(NotImplementedError, match="one derivative"):
        torch.autograd.functional.hessian(lambda x: affine.f(x, 2.0, 0.5).sum(), x)


def test_a_lazy_negation_counts(affine):
    minus_two = torch.tensor(1 + 2j, device=TRITON_DEVICE).conj().imag.requires_grad_()
    (y := affine.f(minus_two, minus_two, minus_two)).backward(minus_two.detach())
    assert (y.item(), minus_two.grad.item()) == (-10, -26)


def test_the_kernels_compile_well_for_both_makers(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.triton_compiler", *COMPILED]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    kernels = list(map(json.loads, done.stdout.splitlines()))
    assert len(kernels) == 2 * len(COMPILED), done.stderr
    wanted = {"spilt_bytes": 0, "has_wide_loads": True, "inexact": [], "is_for_amd": True}
    assert [each for each in kernels if each | wanted != each] == []
