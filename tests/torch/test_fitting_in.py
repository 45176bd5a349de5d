"""What other libraries expect of a layer."""

import pickle
from functools import partial

import pytest

import opreg
from tests.support import needs

torch = needs("torch")
from torch.testing import assert_close  # noqa: E402

import opreg.torch  # noqa: E402
from tests.torch.layers import results  # noqa: E402

F = torch.nn.functional
DYT = "weight * tanh(alpha * X)"


def test_each_learned_argument_has_its_shape_device_and_type():
    shapes, x = {"alpha": (), "weight": (4,)}, torch.randn(2, 3, 4, dtype=torch.float64)
    options = {"alpha": 0.5, "weight": [1, 2, 3, 4], "channel_axis": -1, "inplace": True}
    layer = opreg.torch.module(DYT, learn=shapes, device="meta", dtype=torch.float64, **options)
    assert {name: (x.shape, x.is_meta) for name, x in layer.named_parameters()} == {
        k: (x, True) for k, x in shapes.items()
    }
    layer.to_empty(device="cpu").reset_parameters()
    assert_close(layer(x), torch.arange(1, 5) * torch.tanh(0.5 * x))
    assert_close(pickle.loads(pickle.dumps(layer))(x), layer(x))


def test_an_activation_object_and_a_function_keep_their_arguments():
    x = torch.linspace(-2, 2, 6)
    for source in (opreg.activation("X * sigmoid(b * X)", b=2.0), lambda x, b=2.0: x * torch.sigmoid(b * x)):
        layer = opreg.torch.module(source, learn="b")
        assert_close(layer(x), x * torch.sigmoid(2 * x))
        assert layer.b.tolist() == [2]
    gated = opreg.torch.module(opreg.activation("A * sigmoid(b * B)", inputs=["A", "B"], learn="b", b=2.0))
    assert_close((gated(x, 1 - x), gated.b), (x * torch.sigmoid(2 - 2 * x), torch.tensor([2.0])))


@pytest.mark.parametrize(("name", "args"), [("RMSNorm", {"eps": 1e-5}), ("LayerNorm", {})])
def test_a_norm_has_pytorchs_parameters_which_stay_float32(name, args):
    ours, theirs = opreg.torch.module(name, 8, **args), getattr(torch.nn, name)(8, eps=1e-5, dtype=torch.float64)
    x = torch.randn(2, 3, 8).bfloat16()
    found = results(ours, x)
    assert [each.dtype for each in found] == [torch.bfloat16] * 2 + [torch.float32] * (len(found) - 2)
    assert_close(found, results(theirs, x.double()), check_dtype=False, rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_an_annealed_argument_compiles_no_further_graph(backend):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch._dynamo.reset()
    layer, leaky = opreg.torch.module(DYT, 3, "weight", alpha=1.0, weight=2.0), opreg.torch.function("LeakyRelu")
    counter, x = CompileCounterWithBackend(backend), torch.randn(2, 3, requires_grad=True)
    compiled = torch.compile(lambda x, slope: leaky(layer(x), alpha=slope), backend=counter, fullgraph=True)
    for step in range(1, 7):
        layer.alpha = step / 7
        found, expected = compiled(x, step / 9), F.leaky_relu(2 * torch.tanh(step / 7 * x), step / 9)
        assert_close(*((y, torch.autograd.grad(y.sum(), x)) for y in (found, expected)))
    assert counter.frame_count == 2  # PyTorch takes a float for a constant until it has seen it change.


def test_symbolic_tracing_and_functionalize():
    layer, x = opreg.torch.module(DYT, 3, "weight", alpha=0.5, weight=2.0), torch.randn(2, 3)
    traced = torch.fx.symbolic_trace(torch.nn.Sequential(layer, opreg.torch.module("Relu")))
    for function in (traced, pickle.loads(pickle.dumps(traced)), torch.func.functionalize(lambda x: layer(x).relu_())):
        assert_close(function(x), (2 * torch.tanh(x / 2)).relu())
    slope = torch.func.grad(torch.func.functionalize(lambda x: layer(x.clone().mul_(1)).sum()))(x)
    assert_close(slope, 1 - torch.tanh(x / 2) ** 2)


def test_scripting_is_refused():
    for each in (torch.nn.Sequential(opreg.torch.module("Relu")), opreg.torch.function("Relu")):
        with pytest.raises(opreg.OpregError, match=r"torch\.jit\.script"):
            torch.jit.script(each)


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ("Mish", {}, F.mish),
        (
            DYT,
            {"channels": 3, "learn": "weight", "alpha": 1.0, "weight": 2.0, "channel_axis": -1},
            lambda x: 2 * x.tanh(),
        ),
        ("RMSNorm", {"channels": 3}, lambda x: F.rms_norm(x, (3,), eps=0)),
        ("Softmax", {"axis": -1}, lambda x: x.softmax(-1)),
    ],
)
def test_jagged_tensors(source, options, expected):
    values = torch.randn(5, 3, requires_grad=True)
    x = torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, 2, 5]))
    found = (opreg.torch.module(source, **options)(x) * x).values()
    assert_close(*((y, torch.autograd.grad(y.sum(), values)) for y in (found, expected(values) * values)))
    with pytest.raises(opreg.OpregError, match="jagged"):
        opreg.torch.function("Softmax")(x)


def test_a_count_of_rows_that_depends_on_data_exports():
    gate = opreg.torch.function("SwiGlu")

    class Expert(torch.nn.Module):
        def forward(self, x, chosen):
            return gate(*x[chosen].chunk(2, -1))

    x = torch.randn(4, 6)
    exported = torch.export.export(Expert(), (x, x[:, 0] > 0)).module()
    for count in (0, 1, 3):
        assert_close(exported(x, torch.arange(4) < count), F.silu(x[:count, :3]) * x[:count, 3:])


def test_generated_source_has_a_hessian():
    exec(opreg.activation("Mish").source("torch"), space := {})
    x = torch.linspace(-2, 2, 5, dtype=torch.float64)
    assert_close(*(torch.vmap(torch.func.hessian(each))(x) for each in (space["mish"], F.mish)))


def test_converting_a_layer_to_another_type_leaves_the_original_as_it_was():
    original = torch.nn.PReLU(init=0.1)
    assert opreg.torch.module(original).weight is original.weight
    assert opreg.torch.module(original, dtype=torch.float16).weight.dtype == torch.float16
    assert torch.equal(original.weight, torch.tensor([0.1]))


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
def test_a_norm_has_a_hessian(name):
    x, ours = torch.randn(2, 4, dtype=torch.float64), opreg.torch.module(name, 4, dtype=torch.float64)
    theirs = getattr(torch.nn, name)(4, dtype=torch.float64)
    expected = torch.autograd.functional.hessian(lambda x: theirs(x).sin().sum(), x)
    for each in (ours, torch.export.export(ours, (x,)).module()):
        torch.testing.assert_close(torch.func.hessian(lambda x, f=each: f(x).sin().sum())(x), expected)


def test_parameters_that_a_function_is_given_shapes_for_broadcast_as_in_its_code():
    def scaled(x, alpha=0.5, weight=1.0):
        return torch.tanh(alpha * x) * weight

    x, weight = torch.randn(2, 3, 3), torch.tensor([1.0, 2.0, 3.0])
    for code, start in ((scaled, weight), (partial(scaled, alpha=0.5), weight), (scaled, weight.view(1, 3, 1))):
        layer = opreg.torch.module(code, learn={"alpha": (), "weight": start.shape}, weight=start)
        torch.testing.assert_close(layer(x), scaled(x, weight=start))


@pytest.mark.parametrize("engine", [None, "aten"])
def test_a_tangent_of_layer_norm_has_true_derivatives(engine):
    x, ours = torch.tensor([0.3, -1, 2, 0.5]), opreg.torch.module("LayerNorm", 4, engine=engine)
    expected = torch.func.hessian(lambda x: ((x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt())[0])(x)
    torch.testing.assert_close(torch.func.jacrev(torch.func.jacfwd(lambda x: ours(x)[0]))(x), expected)


def test_a_norm_checks_its_inputs_in_forward_mode_too_and_passes_a_row_of_padding():
    norm = opreg.torch.module("RMSNorm", 4)
    assert norm(torch.zeros(1, 4)).tolist() == [[0] * 4]
    with pytest.raises(opreg.OpregError, match="RMSNorm"):
        torch.func.jacfwd(norm)(torch.ones(5))


def test_rms_norms_epsilon_follows_the_type_until_it_is_set():
    x, ours, theirs = torch.tensor([[1e-4, -2e-4, 3e-4]]), opreg.torch.module("RMSNorm", 3), torch.nn.RMSNorm(3)
    torch.testing.assert_close(ours(x), theirs(x))
    torch.testing.assert_close(ours.double()(x.double()), theirs.double()(x.double()))
    ours.eps = theirs.eps = 1e-6
    torch.testing.assert_close(ours(x.double()), theirs(x.double()))
    ours.eps = theirs.eps = None
    torch.testing.assert_close(ours(x.double()), theirs(x.double()))


def test_layer_norm_in_aten_takes_pytorchs_eps_and_leaves_nothing_of_a_constant_row():
    x, ours = torch.randn(2, 768), opreg.torch.module("LayerNorm", 768, engine="aten")
    assert ours(torch.tensor([[1.1], [1000.1], [-1e9]]).repeat(1, 768)).abs().max() < 1e-7
    ours.eps = 0.5
    torch.testing.assert_close(ours(x), torch.nn.LayerNorm(768, eps=0.5)(x))


def test_forward_mode_twice_passes_an_integer_output():
    x, twice = torch.randn(4), lambda f: torch.func.jacfwd(torch.func.jacfwd(f))
    torch.testing.assert_close(twice(opreg.torch.module("Glu"))(x), twice(lambda x: x[:2] * x[2:].sigmoid())(x))


def test_a_module_of_a_function_that_takes_views_can_be_reset():
    x, layer = torch.randn(2, 8), opreg.torch.module(lambda x: x[..., ::2].tanh() * x[..., 1::2])
    layer.reset_parameters()
    torch.testing.assert_close(layer(x), x[:, ::2].tanh() * x[:, 1::2])


def test_a_learned_clamp_under_acos_of_a_rows_share_has_a_slope_at_the_top():
    x, seed = torch.tensor([0.5, 1.25, -0.75], requires_grad=True), torch.tensor([1, -2.5, 0.75])
    ours = opreg.torch.module("acos(clip(X, -a, a) / amax(abs(X)))", learn=["a"], a=6.0)
    (expected,) = torch.autograd.grad((x[::2] / x[1]).acos(), x, seed[::2])
    torch.testing.assert_close(torch.autograd.grad(ours(x), x, seed)[0], expected)


def test_a_parameter_with_an_axis_of_one_compiles_for_any_size():
    layer, x = opreg.torch.module("X * sigmoid(a * X)", learn={"a": (3, 1, 1)}, a=1.5), torch.randn(2, 3, 4, 5)
    compiled = torch.compile(layer, backend="aot_eager", dynamic=True, fullgraph=True)
    torch.testing.assert_close(compiled(x), x * torch.sigmoid(1.5 * x))


def test_layer_norm_takes_the_options_of_torch():
    options, x = {"eps": 0.25, "elementwise_affine": False}, torch.randn(2, 3, 4)
    layer = opreg.torch.module("LayerNorm", 4, **options)
    assert layer.eps == 0.25 and not list(layer.parameters())
    torch.testing.assert_close(layer(x), torch.nn.LayerNorm(4, **options)(x))
