"""`engine="triton"`, in Triton's interpreter where there is no GPU."""

import pickle

import pytest

import opreg
from tests.shipped import LAYERS, TRITON_DEVICE, assert_like_float64, drawn
from tests.support import needs

torch = needs("torch")
needs("triton")
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

import opreg.torch  # noqa: E402
from opreg.torch import in_triton, library  # noqa: E402

F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter computes in NumPy.


@pytest.fixture
def launches(monkeypatch):
    """Of Triton kernels."""
    found, source = [], in_triton.kernel_source
    monkeypatch.setattr(in_triton, "kernel_source", lambda *given: found.append(given) or source(*given))
    return found


@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "in_torch"),
    [
        ("Relu", [(3, 5)], "float16", F.relu),
        ("SwiGlu", [(7, 96), (7, 96)], "bfloat16", lambda a, b: F.silu(a) * b),
        ("PRelu", [(4, 3, 50), (3,)], "float32", F.prelu),
        ("Softmax", [(2, 3, 5)], "float64", lambda x: x.flatten(1).softmax(1).view(x.shape)),
    ],
)
def test_values_and_gradients(name, shapes, dtype, in_torch, launches):
    assert_like_float64(opreg.torch.function(name, engine="triton"), in_torch, drawn(shapes, dtype, TRITON_DEVICE))
    assert len(launches) == 2


def test_a_module_learns_along_rows_and_pickles(launches):
    text, options, in_torch = LAYERS["poly_norm"]
    starts = dict.fromkeys(options["learn"], 0.5)
    layer = opreg.torch.module(text, 6, learn=list(starts), engine="triton", device=TRITON_DEVICE, **starts)
    layer = pickle.loads(pickle.dumps(layer))

    def called(x, *parameters):
        return torch.func.functional_call(layer, dict(zip(starts, parameters)), x)

    assert_like_float64(called, in_torch, drawn([(5, 6), *[(6,)] * 4], "float32", TRITON_DEVICE))
    assert len(launches) == 2


def test_second_derivatives_transforms_and_layouts(launches):
    elu, (x,) = opreg.torch.function("Elu", engine="triton"), drawn([(2, 3, 4)], "float64", TRITON_DEVICE)
    torch.testing.assert_close(torch.vmap(torch.func.hessian(elu))(x.flatten()), (x.exp() * (x < 0)).flatten())
    y = elu(turned := x.requires_grad_().permute(2, 0, 1))
    assert y.stride() == turned.stride() and y.mul_(2).requires_grad and launches


def test_a_compiled_graph_holds_an_operator_that_cuda_graphs_can_take(launches):
    mish, (x,) = opreg.torch.function("Mish", engine="triton"), drawn([(4, 6)], "float32", TRITON_DEVICE)
    assert_like_float64(
        torch.compile(lambda x: mish(x.T), fullgraph=True, backend="aot_eager"), lambda x: F.mish(x.T), [x]
    )
    assert len(launches) == 2 and torch.Tag.cudagraph_unsafe not in torch.ops.opreg.triton.default.tags
    torch.library.opcheck(torch.ops.opreg.triton.default, (mish.uses[1][0], [x.T.requires_grad_()]))


@pytest.mark.parametrize(("engine", "operation"), [("triton", "opreg.triton"), ("aten", "aten.tanh")])
def test_a_gpu_tensor_goes_to_triton_or_without_it_to_aten(engine, operation, monkeypatch):
    monkeypatch.setattr(library, "GPU_ENGINE", engine)
    with FakeTensorMode():
        x = torch.empty(3, device="cuda")
    tanh = opreg.torch.function("Tanh")
    assert operation in make_fx(lambda x: tanh(x), tracing_mode="fake")(x).code


def test_what_it_cannot_take_is_named(monkeypatch):
    with pytest.raises(opreg.OpregError, match="Add: Triton's kernels take floating-point data, found int64"):
        opreg.torch.function("Add", engine="triton")(*torch.ones(2, 3, dtype=torch.int64, device=TRITON_DEVICE))
    monkeypatch.setattr(in_triton, "is_interpreted", lambda: False)
    with pytest.raises(opreg.OpregError, match="TRITON_INTERPRET=1"):
        opreg.torch.function("Relu", engine="triton")(torch.ones(3))


def test_a_constant_condition_beside_a_block_of_them():
    f = opreg.torch.function("hypot(X, 3)", engine="triton")
    assert_like_float64(f, lambda x: (x * x + 9).sqrt(), drawn([(3, 5)], "float32", TRITON_DEVICE))
