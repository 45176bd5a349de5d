"""Every built-in activation, as PyTorch's users expect it to behave."""

import numpy as np
import pytest

from opreg import core, workspace
from opreg.registry import registry
from tests.support import needs

torch = needs("torch")

from opreg.torch import function, module  # noqa: E402

F = torch.nn.functional
SCHEMAS = [x for x in registry.schemas() if x.family == "activation" and not x.gradient_of]
every_activation = pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)


def inputs_for(schema):
    torch.manual_seed(3)
    shapes = [(2,) if port.per_channel else (2, 2) for port in schema.inputs if not port.optional]
    return [(2 * torch.randn(shape, dtype=torch.float64)).requires_grad_() for shape in shapes]


@every_activation
def test_gradcheck_in_both_modes_and_to_second_order(schema):
    f, inputs = function(schema.name), inputs_for(schema)
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("schema", [x for x in SCHEMAS if x.is_pointwise and x.min_input == 1], ids=lambda x: x.name)
def test_kinks_have_the_slopes_that_nets_give_them(schema):
    x = np.array([-np.inf, -3, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 2.5, 3, 6, 20, np.inf, np.nan])
    net = core.Net("kinks")
    slope = net.AddGradientOperators([getattr(net, schema.name)("x", "y")])["x"]
    workspace.FeedBlob("x", x)
    workspace.RunNetOnce(net)
    tensor = torch.tensor(x, requires_grad=True)
    function(schema.name)(tensor).backward(torch.ones_like(tensor))
    np.testing.assert_allclose(tensor.grad, workspace.FetchBlob(slope), atol=1e-12)


@pytest.mark.parametrize("schema", [x for x in SCHEMAS if x.name not in ("Relu", "Softmax", "LogSoftmax")], ids=str)
def test_the_result_may_be_changed_in_place(schema):
    f, inputs = function(schema.name), inputs_for(schema)
    expected = torch.autograd.grad((2 * f(*inputs)).sum(), inputs)
    torch.testing.assert_close(torch.autograd.grad(f(*inputs).mul_(2).sum(), inputs), expected)


@pytest.mark.parametrize(
    ("name", "slope"),
    [
        ("Sigmoid", lambda x: 0.25 / torch.cosh(x / 2) ** 2),
        ("Tanh", lambda x: torch.cosh(x) ** -2),
        ("Elu", lambda x: torch.exp(x.clamp(max=0))),
        ("Softplus", torch.sigmoid),
    ],
)
def test_a_saturated_slope_keeps_its_digits(name, slope):
    x = torch.tensor([-20.0, 20.0], requires_grad=True)
    function(name)(x).sum().backward()
    torch.testing.assert_close(x.grad, slope(x.detach().double()).float(), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("name", "learn", "formula"),
    [
        ("Swish", "alpha", lambda x, a: x * torch.sigmoid(a * x)),
        ("Celu", "alpha", lambda x, a: torch.where(x > 0, x, a * torch.expm1(x / a))),
        ("Elu", "alpha", lambda x, a: torch.where(x > 0, x, a * torch.expm1(x))),
        ("Clip", "max", lambda x, a: torch.minimum(x, a)),
    ],
)
def test_a_learned_argument_has_the_formula_s_gradient(name, learn, formula):
    layer, x = module(name, 2, learn, **{learn: [1.0, -0.7]}), torch.tensor([[-2.0, -1], [0.5, 3], [4, -0.2]])
    sides = x.requires_grad_(), getattr(layer, learn)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), sides) for y in (layer(x), formula(*sides))))
