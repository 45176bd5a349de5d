import copy
import io
from functools import partial

import pytest

import opreg
from opreg import GradientError, OpregError
from opreg.backends.cpu.entry import NativeCall
from opreg.runtime import routines
from tests.custom.test_decorators import register_running_sum
from tests.support import needs

torch = needs("torch")

from opreg.torch import function, module  # noqa: E402

F = torch.nn.functional


def snake(x, a=1.0):
    return x + torch.sin(a * x) ** 2 / a


@pytest.fixture(autouse=True)
def with_snake(scratch_registry):
    torch.manual_seed(7)
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def derivatives(f, x, orders):
    found = [f(x)]
    for _ in range(orders):
        found += torch.autograd.grad(found[-1].sum(), x, create_graph=True)
    return found


@pytest.mark.parametrize(
    ("op_type", "shapes", "args"),
    [
        ("Snake", [(2, 3)], {"a": 0.7}),
        ("LeakyRelu", [(5,)], {"alpha": -0.3}),
        ("Tanh", [()], {}),
        ("PRelu", [(2, 3, 2), (3,)], {}),
        ("Mul", [(2, 1), (3,)], {}),
        ("FC", [(2, 3), (4, 3), (4,)], {}),
    ],
)
def test_gradcheck_and_gradgradcheck(op_type, shapes, args):
    f, inputs = function(op_type, **args), [leaf(*shape) for shape in shapes]
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True)


def test_four_orders_match_torch_with_arguments_in_double_precision():
    x, a = leaf(40), 0.123456789012345
    found = derivatives(lambda t: function("Snake", a=9.0)(t, a=a), x, 4)
    torch.testing.assert_close(found, derivatives(lambda t: snake(t, a), x, 4), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_each_type_is_rounded_once(dtype):
    x = leaf(70, dtype=dtype)
    exact = derivatives(snake, x.detach().double().requires_grad_(), 1)
    torch.testing.assert_close(derivatives(function("Snake"), x, 1), [each.to(dtype) for each in exact])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[:, ::2],
        lambda x: x[1:],
        lambda x: x[0].expand(3, 6),
        lambda x: x[:0],
        lambda x: x[1, 1],
    ],
    ids=["transposed", "strided", "offset", "expanded", "empty", "0-d"],
)
def test_views(view):
    x, f = leaf(4, 6), function("Snake")
    torch.testing.assert_close(derivatives(lambda t: f(view(t)), x, 2), derivatives(lambda t: snake(view(t)), x, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.permute(0, 3, 1, 2), lambda x: x.chunk(2, -1)[1], lambda x: x[:, ::2].mT],
    ids=["dense", "channels last", "half", "strided"],
)
def test_kernels_use_the_tensors_own_memory(monkeypatch, dtype, view):
    seen, bind = [], NativeCall.with_scalars
    monkeypatch.setattr(NativeCall, "with_scalars", lambda *args: lambda at: (seen.append(at), bind(*args)(at)))
    x = view(torch.randn(2, 3, 4, 6, dtype=dtype)).requires_grad_()
    y, dy = function("Snake")(x), torch.ones_like(x)
    (dx,) = torch.autograd.grad(y, x, dy)
    assert seen == [[x.data_ptr(), y.data_ptr()], [x.data_ptr(), dy.data_ptr(), dx.data_ptr()]]
    assert y.stride() == torch.sin(x).stride()
    torch.testing.assert_close(y, snake(x.float()).to(dtype))


def test_large_tensors_give_the_same_bits_on_any_number_of_torch_s_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    layer, x, found = module("Snake", 5, learn="a", a=[1, 2, 3, 4, 5]), leaf(7, 5, 9001, dtype=torch.float32), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        found.append((y := layer(x), *torch.autograd.grad(y.sum(), (x, layer.a))))
    torch.testing.assert_close(*found, rtol=0, atol=0)
    y = snake(x, layer.a[:, None])
    torch.testing.assert_close(found[0], (y, *torch.autograd.grad(y.sum(), (x, layer.a))), rtol=1e-4, atol=1e-4)


def test_another_back_end_takes_the_same_views(reference_backend):
    layer, x = module("Snake", 3, "a", a=[0.5, 1, 2]), leaf(2, 8, 3, dtype=torch.bfloat16)
    results = layer(x[:, 1::2].mT), snake(x[:, 1::2].mT, layer.a[:, None]).bfloat16()
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), layer.a) for y in results))


def test_a_new_value_of_an_argument_plans_nothing(monkeypatch):
    f, x = function("Snake"), leaf(5)
    derivatives(partial(f, a=0.3), x, 1)
    monkeypatch.setattr(routines, "planned", None)
    for a in (0.31, 0.32, 0.3):
        torch.testing.assert_close(derivatives(partial(f, a=a), x, 1), derivatives(partial(snake, a=a), x, 1))


def test_only_what_the_gradient_reads_is_saved():
    x = leaf(3)
    hidden = x * 1
    y = function("Relu")(hidden)
    hidden.zero_()
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], (x > 0).double())
    y.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_an_unused_output_does_not_spoil_the_gradient(load):
    load("Pair: {doc: Two., inputs: {X: In.}, outputs: {A: One., B: Two.}, formula: A = 2 * X; B = log(X)}")
    x = torch.zeros(2, requires_grad=True)
    function("Pair")(x)[0].sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_operators_in_python_with_and_without_a_gradient():
    register_running_sum()
    assert torch.autograd.gradgradcheck(function("RunningSum", axis=0), leaf(3, 2), check_fwd_over_rev=True)
    opreg.operator("Opaque")(lambda X: X)
    y = function("Opaque")(leaf(2))
    with pytest.raises(GradientError, match="Opaque has no gradient"):
        y.sum().backward()


def test_torch_func_transforms():
    x, slope, f = torch.randn(3, 4, dtype=torch.float64), torch.rand(4, dtype=torch.float64), function("Snake")
    second = [torch.vmap(torch.func.jacrev(torch.func.jacrev(g)), in_dims=1)(x) for g in (f, snake)]
    torch.testing.assert_close(*second)

    def per_sample(prelu):
        return torch.vmap(torch.func.grad(lambda w, row: prelu(row[None], w).sum()), in_dims=(None, 0))(slope, x)

    torch.testing.assert_close(per_sample(function("PRelu")), per_sample(F.prelu))


def test_a_module_trains_as_torch_s_own_does():
    ours, theirs, x = module("PRelu", 3), torch.nn.PReLU(3), torch.randn(4, 3, 5)
    for each in (ours, theirs):
        optimizer = torch.optim.SGD(each.parameters(), lr=0.01)
        for _ in range(3):
            optimizer.zero_grad()
            each(x).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict()["Slope"], theirs.weight.detach())
    assert ours(x.bfloat16()).dtype == torch.bfloat16


def test_an_argument_can_be_learned_for_each_channel():
    layer, x = module("Snake", 3, learn="a", a=[0.5, 1, 2]).double(), leaf(2, 3, 4)
    assert repr(layer) == "Operator(Snake, a: [3])"
    found, expected = layer(x), snake(x, layer.a[:, None])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (x, layer.a)) for y in (found, expected)))
    torch.testing.assert_close(copy.deepcopy(layer)(x), found)
    torch.save(layer, saved := io.BytesIO())
    opreg.define("Snake", "-X")
    torch.testing.assert_close(torch.load(io.BytesIO(saved.getvalue()), weights_only=False)(x), found)


def test_a_learned_slope_may_turn_negative():
    layer, x = module("LeakyRelu", learn=["alpha"], alpha=-2.0), torch.tensor([[-3.0, 1]], requires_grad=True)
    layer(x).sum().backward()
    assert (x.grad.tolist(), layer.alpha.grad.tolist()) == ([[-2, 1]], [-3])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: function("Snak"), "Did you mean 'Snake'"),
        (lambda: function("Snake", b=1), "Snake: unknown argument 'b'"),
        (lambda: function("Dropout"), "random"),
        (lambda: function("Snake")([1.0]), "must be a torch.Tensor"),
        (lambda: function("Snake")(torch.ones(1), torch.ones(1)), "number of inputs must be 1"),
        (lambda: function("Snake")(torch.ones(1), a=leaf(1)), r"learn=\['a'\]"),
        (lambda: function("Snake")(torch.arange(3)), "found int64"),
        (lambda: function("Snake")(torch.ones(1, dtype=torch.complex64)), "complex64 is not supported"),
        (lambda: function("Snake")(torch.ones(1).to_sparse()), "dense"),
        (lambda: torch.autograd.functional.jacobian(function("Snake"), leaf(2), vectorize=True), "use torch.func"),
        (lambda: module("Snake", 8), "name it in learn"),
        (lambda: module("Snake", learn="alpha"), "no float argument 'alpha'"),
        (lambda: module("PRelu", 0), "positive"),
        (lambda: module("PRelu", 3, Slope=[1, 2]), r"shape \(3,\)"),
        (lambda: module("PRelu", 3)(torch.ones(2, 4)), "channel axes"),
        (lambda: module("PRelu", 3)(torch.ones(2, 1)), "channel axes"),
        (lambda: module("PRelu", 3, channel_axis=5)(torch.ones(2, 3)), "channel_axis=5"),
        (lambda: module("PRelu", 3, channel_axis=-1, order="NCHW"), "cannot go with order"),
        (lambda: module("Snake", channel_axis=-1), "unknown argument"),
        (lambda: setattr(module("ClippedRelu"), "z", -1), "must satisfy"),
        (lambda: function("SwiGlu")(torch.ones(2), torch.ones(1)), "must have the shape"),
        (lambda: function("SwiGlu")(torch.ones(2), torch.ones(2).half()), "must have the type"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(OpregError, match=message):
        misuse()


def test_under_autocast_a_function_takes_float32_weights():
    x, slope = torch.randn(2, 4).bfloat16(), torch.rand(4, requires_grad=True)
    with torch.autocast("cpu"):
        found = function("PRelu")(x, slope)
    expected = F.prelu(x.float(), slope).bfloat16()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), slope) for y in (found, expected)))


def test_tracing_and_transforms_are_noticed_on_plain_tensors():
    from torch.fx.experimental.proxy_tensor import make_fx

    f, x, y = function("Snake"), torch.randn(3), torch.randn(3)
    torch.testing.assert_close(make_fx(lambda x: f(x))(x)(y), snake(y))
    torch.testing.assert_close(torch.func.grad(lambda w: (w * f(x)).sum())(y), snake(x))
    torch.testing.assert_close(torch.vmap(f)(x), snake(x))
