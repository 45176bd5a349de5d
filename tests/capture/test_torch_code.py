"""PyTorch functions as formulas, against PyTorch's own values and slopes."""

import math

import pytest

import opreg
from opreg import SchemaError
from tests.support import needs

torch = needs("torch")
import opreg.torch  # noqa: E402

F = torch.nn.functional
KINKS = [-6, -3, -1, -0.5, -0.1, 0, 0.1, 0.3, 0.5, 1, 3, 6]


def in_place(x):
    y = x.sigmoid()
    return (y * 2).mul_(x).add_(1).relu_()


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: -grad)


def frozen(x):
    with torch.no_grad():
        scale = x.abs()
    return x * scale


LAYERS = """relu relu6 leaky_relu elu selu celu gelu silu mish softplus logsigmoid hardsigmoid hardswish
    hardtanh hardshrink softshrink softsign tanhshrink"""
MATHEMATICS = "abs sign erf erfc expm1 exp2 atan asinh sinc square floor"
FUNCTIONS = {
    **{name: getattr(F, name) for name in LAYERS.split()},
    **{name: getattr(torch, name) for name in MATHEMATICS.split()},
    "tanh gelu": lambda x: F.gelu(x, approximate="tanh"),
    "softplus's threshold": lambda x: F.softplus(x, 2, 5),
    "threshold": lambda x: F.threshold(x, 0.1, -2),
    "clamp": lambda x: x.clamp(-0.1, 0.3) + torch.clamp_min(x, 1) - 2 * x.clip(max=-1),
    "crossed clamp": lambda x: x.clamp(1, -1) * x,
    "ties": lambda x: torch.max(x, torch.zeros_like(x)) + torch.minimum(x, x * x) + torch.min(x, torch.tensor(3.0)),
    "signed root": lambda x: x.sign() * (x.abs() + 1e-6).sqrt(),
    "signed root in a row": lambda x: F.normalize(x.sign() * (x.abs() + 1e-6).sqrt(), dim=-1) + x.amax(-1, True),
    "kinks that cancel": lambda x: F.relu(x) - F.relu(-x),
    "two rectifiers": lambda x: F.relu(x) - 0.25 * F.relu(-x),
    "masks": lambda x: torch.where((x > -1) & ~(x >= 3), x.sin(), 2.0) + x * (x > 0).float() + x.masked_fill(x < 0, 1),
    "straight through": lambda x: x + (x.round() - x).detach(),
    "in place": in_place,
    "arithmetic": lambda x: (
        torch.addcmul(1 - x, x, x, value=2) + 2**x + torch.lerp(x, x.cos(), 0.25) + x.add(x, alpha=3)
    ),
    "casts": lambda x: (x.double() * math.sqrt(2)).to(x.dtype).type_as(x),
    "root mean square": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
    "axis put back": lambda x: x / (x.square().sum(-1) + 1).sqrt().unsqueeze(-1) - x.amax(-1)[..., None],
    "spread": lambda x: x.var(-1, keepdim=True) * x + x.std(-1, unbiased=False, keepdim=True),
    "softmaxes": lambda x: x.softmax(-1) + F.log_softmax(x, -1) + x.logsumexp(-1, True),
    "normalize": lambda x: F.normalize(x, dim=-1),
    "steps": lambda x: x.trunc() + x % 1.5 + torch.logit(0.5 + x / 20),
    "norm": lambda x: x / x.norm(dim=-1, keepdim=True),
}


def value_and_slope(function, x):
    y = function(x := x.clone().requires_grad_())
    return y.detach(), torch.autograd.grad(y, x, torch.linspace(1, 2, x.numel(), dtype=x.dtype).view_as(x))[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes_are_pytorchs_at_kinks_too(name):
    ours = opreg.torch.function(FUNCTIONS[name])
    for dtype, tolerance in ((torch.float64, 1e-12), (torch.float32, 1e-5)):
        x = torch.tensor([KINKS, [each * 1.3 + 0.05 for each in KINKS]], dtype=dtype)
        found, expected = (value_and_slope(each, x) for each in (ours, FUNCTIONS[name]))
        tolerance = max(tolerance, 1e-7 * (name == "hardsigmoid"))  # Its slope in PyTorch is a float32.
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def with_keywords(x, slope=0.2, limit=7.0, beta=1.5, doubled=False, dim=-1):
    y = F.leaky_relu(x, slope) + x.clamp(min=-limit, max=limit) + F.softplus(x, beta) + F.hardtanh(x, -limit, limit)
    return 2 * y if doubled else y * beta**0.5


def test_keywords_stay_arguments_also_where_pytorch_takes_plain_numbers():
    schema, x = opreg.define("Keywords", with_keywords), torch.linspace(-4, 4, 17, dtype=torch.float64)
    assert {"slope", "limit", "beta", "doubled"} <= schema.arguments.keys()
    for args in ({}, {"slope": -0.3, "limit": 1.5, "beta": 0.4}, {"doubled": True}):
        torch.testing.assert_close(opreg.torch.function("Keywords", **args)(x), with_keywords(x, **args))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.cumsum(x, -1), "cannot express cumsum"),
        (lambda x: x - torch.mean(x, 0, keepdim=True), "mean except along the last axis"),
        (lambda x: x.tanh().mean(-1), "mean without keepdim=True"),
        (lambda x: x.tanh().mean(-1, keepdim=True), "mean unless the result keeps the rows' length"),
        (lambda x: x.relu() if x.sum() > 0 else x, "cannot express sum|cannot branch"),
        (lambda x: x.relu() * x.sigmoid().item(), "not known beforehand"),
        (lambda x, a=2.0: x.relu() * math.sqrt(a), "not known beforehand"),
        (lambda x: F.dropout(x, 0.5), "random|empty_like"),
        (lambda x: x + torch.randn_like(x), "random"),
        (lambda x: x.half().float(), "rounds"),
        (lambda x: x.long().float(), "rounds"),
        (lambda x: torch.where((x.sin() / x).isnan(), 5, x), "test for a step's NaN"),
        (lambda x: x.relu_(), "side effect"),
        (lambda x: x.register_hook(print) and x, "side effects"),
        (lambda x: Reversed.apply(torch.sin(x)), "gradient of its own"),
        (lambda x: torch.mul(*x.chunk(2, -1)), "inputs of their own"),
    ],
)
def test_what_is_no_formula_is_refused_with_the_operation_and_its_line(function, message):
    with pytest.raises(SchemaError, match=f"test_torch_code.py:{function.__code__.co_firstlineno}: .*({message})"):
        opreg.define("Refused", function)


def test_so_is_what_a_trace_alone_would_misread():
    with pytest.raises(SchemaError, match="differ between the libraries"):
        opreg.define("Spread", lambda x: x / x.std(-1, keepdims=True))
    with pytest.raises(SchemaError, match="without gradients"):
        opreg.define("Frozen", frozen)
    with pytest.raises(SchemaError, match="depends on its input's sizes"):
        opreg.define("Counted", lambda x: torch.sum(x, -1, keepdim=True) / x.shape[-1] * x)


def test_a_test_of_an_arguments_type_or_of_the_inputs_keeps_its_meaning():
    x = torch.linspace(-1, 1, 4, dtype=torch.float64)
    assert opreg.define("Fast", lambda x, fast=True: x.exp() if fast is True else x.tanh()).formula.text == "exp(X)"
    for function in (
        lambda x, a=2.0: torch.exp(x) * (a if isinstance(a, float) else 1),
        lambda x, cap=7.0: cap * torch.tanh(x / cap) if isinstance(cap, float) else x,
        lambda x: x.sin() * x.ndim,
        lambda x: F.rms_norm(x * 1e-4, x.shape[-1:]),
    ):
        with pytest.raises(SchemaError, match=r"other values than its trace|sizes or type"):
            opreg.define("Typed", function)
        torch.testing.assert_close(opreg.torch.module(function)(x), function(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)).type_as(x),
        lambda x: x * torch.sigmoid(x.float()).to(x.dtype) * torch.where(x > 0, 1.0, 0.01),
        lambda x: x.float().clamp(min=1e-6).log().to(x.dtype),
    ],
)
def test_casts_to_float32_and_back(function):
    x = torch.linspace(-2, 2, 9).bfloat16()
    torch.testing.assert_close(opreg.torch.function(function)(x), function(x).bfloat16())
