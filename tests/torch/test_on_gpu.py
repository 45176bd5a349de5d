"""The bridge on CUDA tensors, against PyTorch's own operations in float64."""

import pytest

import opreg
from tests.shipped import LAYERS, POINTWISE, drawn, in_python, named
from tests.shipped import assert_like_float64 as assert_layer_is_right
from tests.support import needs

torch = needs("torch")
import opreg.torch  # noqa: E402

F = torch.nn.functional
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

DEVICE = "cuda"
TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "float64": 1e-13}
# An operator's arguments, its inputs' shapes, and the same in PyTorch
CASES = {
    "Gelu": ({}, [(5, 1027)], F.gelu),
    "Mish": ({}, [(3, 4, 64)], F.mish),
    "SwiGlu": ({}, [(7, 96), (7, 96)], lambda x, other: F.silu(x) * other),
    "PRelu": ({}, [(40, 3, 1800), (3,)], F.prelu),
    "Softmax": ({}, [(9, 300)], lambda x: F.softmax(x, -1)),
    "FC": ({}, [(8, 16), (4, 16), (4,)], F.linear),
}


def normal(shape, dtype="float32", seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return values.to(DEVICE, getattr(torch, dtype)).requires_grad_()


def with_gradients(function, inputs, seed):
    y = function(*inputs)
    return y, *torch.autograd.grad(y, inputs, seed.to(y))


def assert_like_float64(found, function, inputs, seed):
    wide = [x.detach().cpu().double().requires_grad_() for x in inputs]
    for ours, theirs in zip(found, with_gradients(function, wide, seed), strict=True):
        bound = TOLERANCE[str(ours.dtype).removeprefix("torch.")]
        assert ours.device.type == DEVICE
        torch.testing.assert_close(ours.cpu().double(), theirs, rtol=bound, atol=bound * theirs.abs().max().item())


def snake(x, a):
    return x + torch.sin(a * x) ** 2 / a


@pytest.fixture
def layer(scratch_registry):
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    return opreg.torch.module("Snake", channels=8, learn=["a"], a=0.5, channel_axis=-1).to(DEVICE)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, dtype):
    args, shapes, in_torch = CASES[name]
    inputs = [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    seed = normal(in_torch(*inputs).shape, dtype, 9).detach()
    found = with_gradients(opreg.torch.function(name, **args), inputs, seed)
    assert {each.dtype for each in found} == {inputs[0].dtype}
    assert_like_float64(found, in_torch, inputs, seed)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.chunk(2, -1)[1],
        lambda x: x.permute(0, 2, 3, 1),
        lambda x: x[..., 1::3],
        lambda x: x[:, :1].expand(2, 5, 4, 18),
        lambda x: x.flatten()[1:],
        lambda x: x[0, 0, 0, 0],
    ],
)
def test_views_are_read_where_they_lie(view):
    x, gelu = normal((2, 3, 4, 18)), opreg.torch.function("Gelu")
    seed = normal(view(x).shape, seed=1).detach()
    found = with_gradients(lambda x: gelu(view(x)), [x], seed)
    assert_like_float64(found, lambda x: F.gelu(view(x)), [x], seed)


def test_an_empty_batch_gives_a_parameter_no_gradient(layer):
    layer(normal((0, 8))).sum().backward()
    assert layer.a.grad.tolist() == [0] * 8


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_parameter_is_learned_in_its_own_type(layer, dtype):
    x, seed = normal((3000, 8), dtype), normal((3000, 8), dtype, 1).detach()
    found = with_gradients(lambda x, _: layer(x), [x, layer.a], seed)
    assert [each.dtype for each in found] == [x.dtype, x.dtype, torch.float32]
    assert_like_float64(found, snake, [x, layer.a], seed)


def test_a_new_argument_and_a_second_derivative():
    x = normal((33,), "float64")
    for alpha in (0.5, 2.0):
        found = torch.vmap(torch.func.hessian(opreg.torch.function("Elu", alpha=alpha)))(x.detach())
        torch.testing.assert_close(found, torch.where(x < 0, alpha * x.exp(), 0))


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(opreg.OpregError, match="must be on one device, found cpu and cuda:0"):
        opreg.torch.function("SwiGlu")(normal((4,)), torch.ones(4))


@pytest.mark.parametrize("name", ["PRelu", "FC"])
def test_work_waits_its_turn_on_pytorchs_stream(name):
    (_, shapes, in_torch), function = CASES[name], opreg.torch.function(name)
    inputs = [normal(shape, seed=seed) for seed, shape in enumerate(shapes)]
    seed = torch.ones_like(in_torch(*inputs))
    with_gradients(function, inputs, seed)
    late = [torch.zeros_like(x).requires_grad_() for x in inputs]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        with torch.no_grad():
            torch._foreach_copy_(late, inputs)
        found = [each.clone() for each in with_gradients(function, late, seed)]
    torch.cuda.synchronize()
    assert_like_float64(found, in_torch, inputs, seed)


@pytest.mark.parametrize("name", ["PRelu", "FC"])
def test_a_captured_graph_owns_all_its_memory(name):
    import cupy

    (_, shapes, in_torch), function = CASES[name], opreg.torch.function(name)
    inputs = [normal(shape, seed=seed) for seed, shape in enumerate(shapes)]
    seed, graph, stream = torch.ones_like(in_torch(*inputs)), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        with_gradients(function, inputs, seed)
    with torch.cuda.graph(graph, stream=stream):
        found = with_gradients(function, inputs, seed)
    with torch.no_grad():
        torch._foreach_mul_(inputs, -0.5)
    torch.cuda.synchronize()
    with cupy.cuda.Stream.from_external(stream):
        others = [cupy.full(size, 7, "uint8") for size in (512, 1024, 4096) for _ in range(8)]
    torch.cuda.synchronize()
    graph.replay()
    assert_like_float64(found, in_torch, inputs, seed)
    assert all((each == 7).all() for each in others)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_model_trains(layer, mode):
    torch.compiler.reset()
    compiled = torch.compile(lambda x, _: layer(2 * x) + 1, fullgraph=True, mode=mode)
    for number in range(4):
        x, seed = normal((3000, 8), seed=number), normal((3000, 8), seed=9).detach()
        found = with_gradients(compiled, [x, layer.a], seed)
        assert_like_float64(found, lambda x, a: snake(2 * x, a) + 1, [x, layer.a], seed)


def test_formulas_run_through_triton():
    traced = torch.jit.trace(opreg.torch.module("Gelu"), normal((4,)))
    assert "opreg::triton" in str(traced.inlined_graph)


@pytest.mark.parametrize("name", ["Gelu", *POINTWISE])
def test_an_exported_module_passes_the_audit(name, tmp_path):
    f = named(name)
    verdict = f.audit(in_python(f, "triton", tmp_path).f, "float32", "torch", device=DEVICE)
    assert verdict.status == "ok", verdict


def test_an_exported_module_sums_along_and_across_rows_in_a_fixed_order(tmp_path):
    function = in_python(named("poly_norm"), "triton", tmp_path).f
    inputs = [x.requires_grad_() for x in drawn([(3000, 1100), (), (1100,), (3000, 1), (1100,)], device=DEVICE)]
    assert_layer_is_right(function, LAYERS["poly_norm"][2], inputs)
    first, second = (with_gradients(function, inputs, inputs[0].detach()) for _ in range(2))
    assert all(map(torch.equal, first, second))
