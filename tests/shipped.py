"""Exported files, loaded as their users would load them; and published layers with their PyTorch code."""

import ctypes
import importlib.util
import itertools
import os
import subprocess

import numpy as np

from opreg import activation
from opreg.analysis.reading import is_elementwise
from opreg.registry import registry
from tests.support import needs, needs_program

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
TRITON_DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
_numbers = itertools.count()


def _norm(x):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def _xielu(x, p, n):
    above, below = (1 + p.exp()).log(), 0.5 + (1 + n.exp()).log()
    return (above * x * x).where(x > 0, (x.clamp(max=-1e-6).expm1() - x) * below) + 0.5 * x


# The formula, the keywords of `activation`, and the same on tensors
LAYERS = {
    "xielu": (
        "(softplus(p) * X * X if X > 0 else (expm1(min(X, -1e-6)) - X) * (0.5 + softplus(n))) + 0.5 * X",
        {"learn": ["p", "n"], "p": 0.2, "n": -1.05},
        _xielu,
    ),
    "clamped_swiglu": (
        "g = min(gate, limit); g * sigmoid(1.702 * g) * (clip(up, -limit, limit) + 1)",
        {"inputs": ["gate", "up"], "limit": 7.0},
        lambda gate, up: (g := gate.clamp(max=7)) * (1.702 * g).sigmoid() * (up.clamp(-7, 7) + 1),
    ),
    "snake_beta": (
        "X + sin(alpha * X)**2 / (beta + 1e-9)",
        {"learn": ["alpha", "beta"]},
        lambda x, alpha, beta: x + (alpha * x).sin() ** 2 / (beta + 1e-9),
    ),
    "poly_norm": (
        " + ".join(f"w{n} * X**{n} / sqrt(mean(X**{2 * n}) + 1e-6)" for n in (1, 2, 3)) + " + b",
        {"learn": ["w1", "w2", "w3", "b"]},
        lambda x, w1, w2, w3, b: w1 * _norm(x) + w2 * _norm(x**2) + w3 * _norm(x**3) + b,
    ),
    "log_softmax": ("LogSoftmax(axis=-1)", {}, lambda x: x.log_softmax(-1)),
}
POINTWISE = ["xielu", "clamped_swiglu", "snake_beta"]
BUILT_IN = [
    each.name
    for each in registry.schemas()
    if each.family == "activation"
    and is_elementwise(each)
    and not each.gradient_of
    and not registry.is_users(each.name)
]


def named(name):
    text, options, _ = LAYERS.get(name, (name, {}, None))
    return activation(text, **options)


def in_python(f, target, folder, name="f"):
    needs(target)
    path = folder / f"module{next(_numbers)}.py"
    path.write_text(f.source(target, name=name))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def in_large_tiles(module):
    """The interpreter's time goes by the number of programs."""

    def f(x, *others):
        module._TILE_BYTES = max(2048, x.element_size() << x.numel().bit_length() - 1 if x.numel() else 0)
        return module.f(x, *others)

    return f if TRITON_DEVICE == "cpu" else module.f


def compiled(source, folder, compiler="gcc", flags=("-O3", "-march=native")):
    path = folder / f"library{next(_numbers)}.so"
    command = [needs_program(compiler), *STRICT, *flags, "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return ctypes.CDLL(path)


def call_c(function, inputs, outputs):
    """An input without axes goes by value."""
    given = [ctypes.c_void_p(x.ctypes.data) if x.ndim else np.ctypeslib.as_ctypes(x) for x in inputs]
    function(*given, *(ctypes.c_void_p(y.ctypes.data) for y in outputs), ctypes.c_size_t(inputs[0].size))
    return outputs


def c_in_torch(library):
    """Its array functions, named f, as one function of vectors that has a gradient."""
    torch = needs("torch")

    def run(stem, tensors, count):
        arrays = [x.detach().contiguous().numpy() for x in tensors]
        function = getattr(library, f"{stem}_f{8 * arrays[0].itemsize}")
        return tuple(map(torch.from_numpy, call_c(function, arrays, [np.full_like(x, np.nan) for x in arrays[:count]])))

    class InC(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return run("f", inputs, 1)[0]

        @staticmethod
        def backward(ctx, dy):
            return run("f_backward", [*ctx.saved_tensors, dy], len(ctx.saved_tensors))

    return InC.apply


def assert_like_float64(function, in_torch, inputs, tolerance=None):
    """The value and every gradient."""
    torch = needs("torch")
    wide = [x.detach().cpu().double().requires_grad_() for x in inputs]
    inputs, expected = [x.detach().requires_grad_() for x in inputs], in_torch(*wide)
    found = function(*inputs)
    seed = torch.randn(expected.shape, generator=torch.Generator().manual_seed(1)).to(found)
    ours, theirs = torch.autograd.grad(found, inputs, seed), torch.autograd.grad(expected, wide, seed.cpu().double())
    for got, want, like in zip([found, *ours], [expected, *theirs], [inputs[0], *inputs], strict=True):
        bound = tolerance or max(8 * torch.finfo(got.dtype).eps, 1e-13) / (8 if got.element_size() == 2 else 1)
        assert got.dtype == like.dtype
        largest = want.abs().max().item() if want.numel() else 0
        torch.testing.assert_close(got.detach().cpu().double(), want.detach(), rtol=bound, atol=bound * largest)


def drawn(shapes, dtype="float32", device="cpu"):
    """Data reach past a clamp at 7. Parameters, which have fewer axes or elements, stay float32 and near 1."""
    torch = needs("torch")
    draws, kind = torch.Generator().manual_seed(0), getattr(torch, dtype)
    return [
        (4 * torch.randn(shape, generator=draws)).to(device, kind)
        if shape == shapes[0]
        else (0.5 + torch.rand(shape, generator=draws)).to(device, torch.promote_types(kind, torch.float32))
        for shape in shapes
    ]
