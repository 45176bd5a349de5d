"""Forward mode, `vmap`, autocast, channels and shards, against the same formula in PyTorch's operators."""

import pytest

import opreg
from tests.support import needs

torch = needs("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from opreg.torch import function, module  # noqa: E402


def snake(x, a):
    return x + torch.sin(a * x) ** 2 / a


def rms_norm(x, g):
    return g * x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 0.1)


@pytest.fixture(autouse=True)
def with_formulas(scratch_registry):
    torch.manual_seed(7)
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    opreg.define("Normed", "g * X / sqrt(mean(X**2) + 0.1)", g=1.0)


def summed(f):
    return lambda *inputs: f(*inputs).square().sum()


TRANSFORMS = {
    "jvp": lambda f, x, a: jvp(f, (x, a), (x.cos(), a.cos())),
    "vjp": lambda f, x, a: vjp(f, x, a)[1](x),
    "jacfwd": lambda f, x, a: jacfwd(f, (0, 1))(x, a),
    "hessian": lambda f, x, a: hessian(summed(f), (0, 1))(x, a),
    "forward over forward": lambda f, x, a: jacfwd(jacfwd(f, 1))(x, a),
    "reverse over forward": lambda f, x, a: jacrev(jacfwd(f))(x, a),
    "samples": lambda f, x, a: vmap(grad(summed(f), 1), (0, None))(x, a),
    "ensemble": lambda f, x, a: vmap(f, (None, 1))(x, torch.stack([a, 2 * a], 1)),
    "no samples": lambda f, x, a: vmap(f, (0, None))(x[:0], a),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("name", "learn", "formula"), [("Snake", "a", snake), ("Normed", "g", rms_norm)])
def test_torch_func(transform, name, learn, formula):
    layer, x, a = module(name, 3, learn), torch.randn(2, 3).double(), torch.rand(3).double() + 0.5
    found = TRANSFORMS[transform](lambda x, a: functional_call(layer, {learn: a}, x), x, a)
    torch.testing.assert_close(found, TRANSFORMS[transform](formula, x, a))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("name", "learn", "formula"), [("Snake", "a", snake), ("Normed", "g", rms_norm)])
def test_torch_func_on_an_exported_program(transform, name, learn, formula):
    x, a = torch.randn(2, 3).double(), torch.rand(3).double() + 0.5
    example = x[0] if "samples" in transform else x
    layer = torch.export.export(module(name, 3, learn).double(), (example,)).module()
    assert "opreg.run" in layer.code
    found = TRANSFORMS[transform](lambda x, a: functional_call(layer, {learn: a}, x), x, a)
    torch.testing.assert_close(found, TRANSFORMS[transform](formula, x, a))


def dual_tangent(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent


DERIVATIVES = {
    "jvp": lambda f, x: jvp(f, (x,), (torch.ones(3),)),
    "dual": dual_tangent,
    "dual, trained on": lambda f, x: torch.autograd.grad(dual_tangent(f, x.requires_grad_()).sum(), x),
    "grad": lambda f, x: grad(summed(f))(x),
    "functionalized": lambda f, x: grad(torch.func.functionalize(summed(f)))(x),
    "third": lambda f, x: jacfwd(hessian(summed(f)))(x),
    "traced jvp": lambda f, x: make_fx(lambda x: jvp(f, (x,), (x.cos(),)))(x + 1)(x),
    "traced dual": lambda f, x: make_fx(lambda x: dual_tangent(f, x))(x + 1)(x),
    "compiled jvp": lambda f, x: torch.compile(lambda x: jvp(f, (x,), (x.cos(),)), backend="aot_eager")(x),
    "compiled dual": lambda f, x: torch.compile(lambda x: dual_tangent(f, x), backend="aot_eager")(x),
    "captured dual": lambda f, x: torch.compile(lambda x: dual_tangent(f, x), backend="eager")(x),
}


@pytest.mark.parametrize("way", DERIVATIVES)
def test_an_exported_program_loses_no_derivative(way):
    x = torch.tensor([-1.0, 0.5, 1.0])
    ours = torch.export.export(module("X * sigmoid(X)"), (x,)).module()
    torch.testing.assert_close(*(DERIVATIVES[way](f, x.clone()) for f in (ours, lambda x: x * x.sigmoid())))


@pytest.mark.filterwarnings("ignore:`torch.jit.* is deprecated")
@pytest.mark.parametrize("way", ["jvp", "dual", "grad", "third"])
def test_nor_does_a_trace(way):
    x = torch.tensor([-1.0, 0.5, 1.0])
    ours = torch.jit.trace(module("X * sigmoid(X)"), x)
    torch.testing.assert_close(*(DERIVATIVES[way](f, x) for f in (ours, lambda x: x * x.sigmoid())))


def test_a_tangent_can_be_trained_on():
    layer, x = module("Snake", 3, "a", a=0.7), torch.randn(2, 3)
    losses = [jvp(f, (x,), (torch.ones(2, 3),))[1].square().sum() for f in (layer, lambda x: snake(x, layer.a))]
    torch.testing.assert_close(*(torch.autograd.grad(loss, layer.a) for loss in losses))


def test_vmap_along_an_axis():
    x = torch.randn(2, 3, 4)
    torch.testing.assert_close(vmap(function("Softmax", axis=-1), 1)(x), x.softmax(-1).transpose(0, 1))
    torch.testing.assert_close(vmap(hessian(summed(function("Glu"))))(x), vmap(hessian(summed(torch.nn.GLU())))(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_parameters_and_their_gradients_stay_float32(dtype):
    layer, x = module("Snake", 2, "a", a=[1.003, 20.06]), torch.linspace(4, 6, 80_000).to(dtype).view(-1, 2)
    with torch.autocast("cpu", dtype):
        y = layer(x.requires_grad_())
    y.backward(torch.ones_like(y))
    wide, a = x.detach().double().requires_grad_(), layer.a.detach().double().requires_grad_()
    snake(wide, a).sum().backward()
    torch.testing.assert_close(y, snake(wide, a).to(dtype))
    torch.testing.assert_close(x.grad, wide.grad.to(dtype), atol=1e-4, rtol=1e-2)
    assert a.grad.abs().max() > torch.finfo(torch.float16).max
    torch.testing.assert_close(layer.a.grad, a.grad.float(), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("shape", "channels", "args", "aligned"),
    [
        ((2, 3, 3), 3, {}, (3, 1)),
        ((2, 3, 3), 3, {"channel_axis": -1}, (3,)),
        ((2, 3, 3), 3, {"order": "NHWC"}, (3,)),
        ((3, 3, 3), 3, {"channel_axis": -3}, (3, 1, 1)),
        ((2, 3, 4, 3), (3, 4), {"channel_axis": -2}, (3, 4, 1)),
        ((3,), 3, {}, (3,)),
        ((3,), 3, {"channel_axis": -1}, (3,)),
        ((), 1, {}, ()),
    ],
)
def test_where_the_channels_are(shape, channels, args, aligned):
    layer, x = module("Snake", channels, "a", **args), torch.randn(shape)
    torch.nn.init.uniform_(layer.a, 0.5, 2)
    results = layer(x), snake(x, layer.a.view(aligned))
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), layer.a) for y in results))


def test_arguments_are_attributes():
    layer, x = module("Snake"), torch.randn(3, 3)
    assert layer.a == 1
    layer.a = 0.5
    assert (layer.a, repr(layer)) == (0.5, "Operator(Snake, a=0.5)")
    torch.testing.assert_close(layer(x), snake(x, 0.5))
    layer = module("Snake", 3, "a", a=[1, 2, 3], order="NHWC")
    assert layer.channel_axis == -1
    layer.channel_axis = 0
    torch.testing.assert_close(layer(x), snake(x, layer.a[:, None]))
