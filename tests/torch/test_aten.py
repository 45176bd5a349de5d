"""engine="aten" against the kernels and PyTorch's own functions."""

import io
import pickle

import pytest

import opreg
from tests.support import needs

torch = needs("torch")
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import opreg.torch  # noqa: E402
from opreg.torch import aten  # noqa: E402
from tests.torch.layers import kernels_in, results  # noqa: E402

LEARNED = {"channels": 4, "learn": "a", "a": 0.7, "channel_axis": -1}
CASES = {
    **{name: {} for name in ("Relu", "Gelu", "Mish", "Selu", "Softmax", "Glu", "CRelu")},
    "Maxout": {"pool_size": 2},
    "PRelu": {"channels": 4},
    "RMSNorm": {"channels": 4, "eps": 1e-6},
    "LayerNorm": {"channels": (4, 4)},
    "X": {},
    "X / (1 - exp(-X))": {},
    "log(1 + exp(a * X)) / a": LEARNED,
    "a * X / sqrt(mean(X**2) + 1e-3)": LEARNED,
}


def data():
    x = 3 * torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(0))
    x[0, 0] = torch.tensor([0, 150, -150, 1e-5])
    return x


@pytest.mark.parametrize("has_float64", [True, False])
@pytest.mark.parametrize("source", CASES)
def test_it_gives_what_the_kernels_give(source, has_float64, monkeypatch):
    monkeypatch.setattr(aten, "has_float64", lambda device: has_float64)
    ours, kernel = (opreg.torch.module(source, engine=engine, **CASES[source]) for engine in ("aten", None))
    assert_close(results(ours, data()), results(kernel, data()), rtol=2e-5, atol=2e-5)
    assert not kernels_in(results, ours, data())
    graph = make_fx(lambda x: results(ours, x))(data()).graph
    assert has_float64 or not [
        x for x in graph.nodes if x.kwargs.get("dtype") == torch.float64 and "linspace" not in x.name
    ]


def test_it_has_higher_derivatives_and_transforms():
    ours, x = opreg.torch.function("Mish", engine="aten"), torch.linspace(-3, 3, 5, dtype=torch.float64)
    assert_close(*(torch.vmap(torch.func.hessian(each))(x) for each in (ours, torch.nn.functional.mish)))
    assert pickle.loads(pickle.dumps(ours)).engine == "aten"


def test_it_is_the_default_on_a_device_without_kernels_and_needs_no_float64_on_mps():
    function, types = opreg.torch.function("log(1 + exp(a * X)) * X**3 + sin(X)", a=0.3), set()

    class Types(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, kinds, args=(), kwargs=None):
            types.add((op.namespace, getattr(result := op(*args, **kwargs or {}), "dtype", None)))
            return result

    with FakeTensorMode(), Types():
        assert function(torch.empty(3, device="mps")).device.type == "mps"
    assert ("aten", torch.float32) in types and not [x for x in types if x[0] == "opreg" or x[1] == torch.float64]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("source", ["X / (1 - exp(-X))", "log(1 + exp(a * X)) / a"])
def test_an_exported_program_needs_no_opreg_and_keeps_the_true_slopes(source, strict):
    module = opreg.torch.module(source, engine="aten", **CASES[source])
    torch.export.save(torch.export.export(module, (data(),), strict=strict), file := io.BytesIO())
    loaded = torch.export.load(io.BytesIO(file.getvalue()))
    assert not [x for x in loaded.graph.nodes if "opreg" in str(x.target)]
    assert_close(results(loaded.module(), data()), results(module, data()))


def exported(module, *inputs):
    return torch.export.export(module, inputs).module()


@pytest.mark.filterwarnings("ignore:`torch.jit.* is deprecated")
@pytest.mark.parametrize("saved", [exported, torch.jit.trace])
@pytest.mark.parametrize(
    ("source", "plain"),
    [
        ("X * sigmoid(X)", torch.nn.functional.silu),
        ("Tanh", torch.tanh),
        ("Relu", torch.relu),
        ("Elu", torch.nn.functional.elu),
        ("X / sqrt(mean(X**2) + 0.5)", lambda x: x / (x.square().mean() + 0.5).sqrt()),
    ],
)
def test_a_saved_program_has_true_second_derivatives(source, plain, saved):
    x = torch.tensor([-1.0, 0.5, 1.0])
    ours = saved(opreg.torch.module(source, engine="aten"), x)
    expected = torch.func.hessian(lambda x: plain(x).sum())(x)
    assert_close(torch.func.hessian(lambda x: ours(x).sum())(x), expected)
    assert_close(torch.autograd.functional.hessian(lambda x: ours(x).sum(), x), expected)


@pytest.mark.parametrize(("source", "third"), [("Tanh", torch.nan), ("Relu", 0.0), ("relu(X)**2", 0.0)])
def test_a_third_derivative_that_a_program_lacks_is_nan(source, third):
    x = torch.tensor([-1.0, 0.5])
    ours = exported(opreg.torch.module(source, engine="aten"), x)
    found = torch.func.jacrev(torch.func.hessian(lambda x: ours(x).sum()))(x)
    assert_close(found[1, 1, 1], torch.tensor(third), equal_nan=True)


@pytest.mark.parametrize(("name", "slope"), [("Gelu", 0.5), ("Mish", 0.6), ("Softplus", 0.5), ("Relu", 0.0)])
def test_a_decomposed_program_keeps_its_slopes_and_one_for_inference_has_none(name, slope):
    x, module = torch.zeros(2, requires_grad=True), opreg.torch.module(name, engine="aten")
    with torch.no_grad():
        for_inference = torch.export.export(module, (torch.ones(2),))
    for program, expected in ((torch.export.export(module, (torch.ones(2),)), slope), (for_inference, torch.nan)):
        for each in (program, program.run_decompositions()):
            assert_close(y := each.module()(x), module(x))
            assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full((2,), expected), equal_nan=True)


def test_a_saved_row_has_the_slopes_of_softplus_and_relu_at_0():
    x, plain = torch.tensor([0.0, 1, -2]), torch.nn.functional.softplus
    ours = exported(opreg.torch.module("softplus(relu(X) + X) / sum(softplus(X)) + softplus(-X)", engine="aten"), x)
    expected = torch.func.jacrev(lambda x: plain(x.relu() + x) / plain(x).sum() + plain(-x))(x)
    assert_close(torch.func.jacrev(ours)(x), expected)


def test_a_program_keeps_an_infinite_slope():
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    y = exported(opreg.torch.module("sqrt(X)", engine="aten"), x.detach())(x)
    assert (y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist()) == ([0, 2], [torch.inf, 0.25])


def test_a_large_incoming_gradient_does_not_spoil_that_of_a_narrow_parameter():
    x = torch.tensor([1.0, -1.0] * 64).half()
    module = opreg.torch.module("X + a * tanh(a * X)", learn=["a"], a=1.0, dtype=torch.half, engine="aten")
    ours = exported(module, x)
    assert abs(torch.autograd.grad(ours(x), list(ours.parameters()), torch.full_like(x, 1024))[0]) < 1


def test_an_exported_program_has_true_mixed_derivatives():
    x, a = torch.linspace(-2, 2, 8).view(2, 4).double(), torch.linspace(0.5, 2, 4).double()
    ours = exported(opreg.torch.module("X + sin(a * X)**2 / a", engine="aten", **LEARNED).double(), x)
    found = torch.func.hessian(lambda x, a: torch.func.functional_call(ours, {"a": a}, x).square().sum(), (0, 1))
    expected = torch.func.hessian(lambda x, a: (x + torch.sin(a * x) ** 2 / a).square().sum(), (0, 1))
    assert_close(found(x, a), expected(x, a))


def test_a_slope_that_reads_the_result_is_followed_through_it(load):
    load("""
        Grown:
          doc: Its slope is its result.
          inputs: {X: Data.}
          outputs: {Y: The result.}
          formula: exp(X)
          gradient: {X: Y * dY}
    """)
    x = torch.tensor([-1.0, 0.5, 1.0])
    ours = exported(opreg.torch.module("Grown", engine="aten"), x)
    assert_close(torch.func.hessian(lambda x: ours(x).sum())(x).diag(), x.exp())


def test_the_derivatives_hold_at_a_removable_pole_and_change_no_value():
    x = torch.tensor([0.0, -0.0, 200.0, -200.0, torch.inf, -torch.inf])
    ours = exported(opreg.torch.module("X / (1 - exp(-X))", engine="aten"), x)
    assert_close(ours(x)[:5], torch.tensor([1, 1, 200, 0, torch.inf]))
    assert_close(torch.func.hessian(lambda x: ours(x).sum())(x), torch.tensor([1 / 6, 1 / 6, 0, 0, 0, 0]).diag())
    assert torch.equal(exported(opreg.torch.module("-X", engine="aten"), x)(x).signbit(), (-x).signbit())


def test_a_compiler_sees_its_operations_and_those_of_its_gradient():
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    module, graphs = opreg.torch.module("log(1 + exp(a * X)) / a", engine="aten", **LEARNED), []
    backend = aot_autograd(fw_compiler=lambda graph, inputs: graphs.append(graph.code) or make_boxed_func(graph))
    assert_close(results(torch.compile(module, backend=backend, fullgraph=True), data()), results(module, data()))
    assert len(graphs) == 2 and "opreg" not in "".join(graphs)


def test_what_it_cannot_run_is_refused():
    with pytest.raises(opreg.OpregError, match="engine must be"):
        opreg.torch.function("Relu", engine="cudnn")
    with pytest.raises(opreg.OpregError, match="MatMul cannot run in PyTorch's own operations"):
        opreg.torch.function("MatMul", engine="aten")(torch.ones(2, 2), torch.ones(2, 2))
    with pytest.raises(opreg.OpregError, match=r"MatMul cannot run .* in Triton"):
        opreg.torch.function("MatMul", engine="triton")(torch.ones(2, 2), torch.ones(2, 2))
