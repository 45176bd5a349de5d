"""torch.compile's back end "opreg" against eager PyTorch."""

import pytest

from tests.support import needs

torch = needs("torch")
from torch.testing import assert_close  # noqa: E402

from opreg.torch.backend import compile_graph  # noqa: E402
from tests.torch import layers  # noqa: E402
from tests.torch.layers import WIDTH, results  # noqa: E402

F = torch.nn.functional


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch._dynamo.reset()


def compiled(module, **options):
    """With the count of fused calls in each of its graphs."""
    counts = []

    def backend(graph_module, inputs):
        made = compile_graph(graph_module, inputs)
        counts.append(sum(getattr(x.target, "__name__", "") == "fused" for x in graph_module.graph.nodes))
        return made

    return torch.compile(module, backend=backend, **options), counts


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", layers.LAYERS)
def test_each_layer_is_one_kernel_forward_and_backward(kind, dynamic):
    module = kind()
    ours, counts = compiled(module, dynamic=dynamic or None, fullgraph=True)
    for rows in (2, 3, 5):
        inputs = torch.randn(2 if kind is layers.Gate else 1, rows, WIDTH, WIDTH)
        assert_close(results(ours, *inputs), results(module, *inputs), rtol=1e-4, atol=1e-4)
    assert set(counts) == {1} and len(counts) <= 2


def written_between(x):
    y = x * 1
    gate = (y + 1).sigmoid() * 3
    y.add_(1)
    return gate.tanh() * y.sin()


def written_after(x):
    y = x * 1
    z = (y * 2).sigmoid() * 3
    y[0] = 0
    return z + y


def partly_without_gradients(x):
    with torch.no_grad():
        scale = x.sigmoid() * x
    return scale * x.tanh()


def shared(x):
    y = F.gelu(x) * x
    return y.sin() * 2 + y.sum(0)


def permuted(x):
    y = x.transpose(0, 1)
    return (y * torch.rsqrt(y.square().mean(-1, keepdim=True) + 1)).transpose(0, 1).view(-1)


def masked(x):
    mask = torch.arange(x.shape[-1]) > 2
    return torch.where(mask, x.exp() * x, F.silu(x) * x) + (x.tanh() * x).half().float()


def guarded(x):
    y = (zeros := x.detach() * 0) / zeros.norm(dim=-1, keepdim=True)
    return torch.where(y.isnan(), x.tanh(), y) + torch.where((100 * x.detach()).exp() == torch.inf, 0, x)


def guarded_later(x):
    y = x.detach() * 0
    return torch.nan_to_num(y.sin() / y) + x


def in_float64(x):
    return torch.cos(x.double() * 1e6).float()


def rounded_on_purpose(x):
    narrow = x.detach().bfloat16()
    return torch.tanh(100 * (x.to(narrow.dtype).float() - x)) * narrow


def written_after_a_break(x):
    x = x * 1
    y = torch.tanh(x * 2) * 3
    torch._dynamo.graph_break()
    x += y
    return x


def written_unseen(x):
    x = x * 1
    y = x * 2
    F.relu(x.data, inplace=True)
    return y.tanh() * 3


def mapped(x):
    return torch.vmap(lambda row: F.silu(row) * row)(x.sin() * x)


def broken(x):
    y = F.silu(x) * x
    return y.cos() * y if y.sum().item() > 0 else -y


WRITING = [written_between, written_after, written_after_a_break, written_unseen]
ROUNDING = [guarded, guarded_later, in_float64, rounded_on_purpose, masked]


@pytest.mark.parametrize("function", [*WRITING, *ROUNDING, partly_without_gradients, shared, permuted, mapped, broken])
def test_code_around_formulas_keeps_its_meaning(function):
    x, module = torch.randn(3, 4, WIDTH), layers.Wrapped(function)
    assert_close(results(torch.compile(module, backend="opreg"), x), results(module, x), rtol=2e-3, atol=2e-3)
