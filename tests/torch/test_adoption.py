"""Adopted modules against their own code."""

import copy
import functools
import gc
import io
import types
import weakref

import pytest

import opreg
from tests.support import needs

torch = needs("torch")
from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import opreg.torch  # noqa: E402
from tests.torch import layers  # noqa: E402
from tests.torch.layers import WIDTH, kernels_in, results  # noqa: E402

F = nn.functional
SETTINGS = types.SimpleNamespace(gain=1.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pair(kind):
    ours = kind()
    theirs = copy.deepcopy(ours)
    assert list(opreg.torch.adopt(ours)) == [""]
    return ours, theirs


@pytest.mark.parametrize("kind", layers.LAYERS)
def test_one_kernel_gives_the_values_and_gradients_of_the_float64_code(kind):
    ours, theirs = pair(kind)
    for shape in ((2, WIDTH, WIDTH), (3, WIDTH, 5, WIDTH), (1, WIDTH, WIDTH), (2, WIDTH, WIDTH)):
        inputs = 2 * torch.randn(2 if kind is layers.Gate else 1, *shape)
        expected = results(theirs.double(), *inputs.double())
        assert_close(results(ours, *inputs), expected, check_dtype=False, rtol=2e-5, atol=2e-5)
        assert kernels_in(ours, *inputs) == 1
    assert_close(results(ours.double(), *inputs.double()), expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("kind", [layers.RMSNorm, layers.DyT, layers.XIELU, layers.Halves])
def test_results_have_pytorchs_types_and_layouts(kind):
    ours, theirs = pair(kind)
    x = torch.randn(4, 3, WIDTH)
    for given in (x.bfloat16(), x.transpose(0, 1), x[:, :0], x[0, 0]):
        for is_cast in (False, True):
            with torch.autocast("cpu", enabled=is_cast):
                found, expected = ours(given), theirs(given)
            assert_close(found, expected, rtol=0.05, atol=0.05, check_stride=bool(given.numel()))


def test_the_model_stays_what_it_was():
    model = nn.Sequential(
        nn.Linear(3, WIDTH), layers.XIELU(), nn.Sequential(layers.RMSNorm(), nn.Linear(WIDTH, 2)), nn.ReLU()
    )
    seen, x = [], torch.randn(4, 3)
    handle = model[1].register_forward_hook(lambda module, inputs, y: seen.append(y))
    before = dict(model.named_parameters()), list(model.state_dict()), repr(model), list(vars(model[1])), model(x)
    formulas = opreg.torch.adopt(model)
    assert list(formulas) == ["1", "2.0"] and opreg.torch.adopt(model) == formulas
    assert formulas["2.0"] == "weight * (X * (1 / sqrt(mean(X**2) + 1e-06)))" and "softplus(above)" in formulas["1"]
    assert all(each is before[0][name] for name, each in model.named_parameters())
    assert (list(model.state_dict()), repr(model), list(vars(model[1]))) == before[1:4]
    assert_close(model(x), before[4])
    assert len(seen) == 2 and isinstance(model[1], layers.XIELU)
    handle.remove()
    torch.save(model, file := io.BytesIO())
    for other in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert kernels_in(other, x) == 2
        assert_close(other(x), before[4])
        other[1].above.data += 1
        assert not torch.equal(other[:2](x), model[:2](x))


class Global(layers.Scaled):
    def forward(self, x):
        return super().forward(x) * SETTINGS.gain


CHANGES = [
    lambda m: setattr(m, "beta", 0.3),
    lambda m: setattr(m, "beta", 0.7),
    lambda m: setattr(m, "gain", 3),
    lambda m: setattr(m, "beta", nn.Parameter(torch.tensor(2.0))),
    lambda m: m.beta.data.fill_(-1),
    lambda m: m.options["shifts"].insert(0, 4),
    lambda m: m.eval(),
    lambda m: setattr(m.inner, "alpha", 2.5),
    lambda m: setattr(m, "inner", nn.Tanh()),
    lambda m: setattr(SETTINGS, "gain", 0.5),
]


def test_no_later_change_is_ignored(monkeypatch):
    monkeypatch.setattr(SETTINGS, "gain", 1.0)
    (ours, theirs), x = pair(Global), torch.randn(5, 7)
    for change in CHANGES:
        before = ours(x)
        change(ours), change(theirs)
        assert_close(ours(x), theirs(x))
        assert kernels_in(ours, x) == 1 and not torch.equal(ours(x), before)
    for each in (ours, theirs):
        each.inner.register_forward_hook(lambda module, inputs, y: y + 1)
    assert_close(ours(x), theirs(x))


def test_an_annealed_attribute_compiles_no_further_kernel(monkeypatch):
    from opreg.backends import cpu

    (ours, theirs), x = pair(layers.Scaled), torch.randn(5, 7)
    for step in range(8):
        ours.beta = theirs.beta = 1.1 + step / 31
        assert_close(ours(x), theirs(x))
        if step == 2:
            monkeypatch.setattr(cpu, "kernel_source", None)


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * x.sigmoid()


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total.add_(1)
        return x * x.sigmoid()


class NoisyInTraining(nn.Module):
    def forward(self, x):
        return x * x.sigmoid() + (torch.randn_like(x) if self.training else 0)


class Branching(nn.Module):
    def forward(self, x):
        return x * x.sigmoid() if x.flatten()[0] > 0 else x


@pytest.mark.parametrize("kind", [Counting, Averaging, NoisyInTraining, Branching, nn.Dropout, lambda: nn.SiLU(True)])
def test_code_with_effects_randomness_or_branches_on_data_is_neither_taken_nor_run(kind):
    module, state = kind(), torch.get_rng_state()
    assert opreg.torch.adopt(module) == {}
    with pytest.raises(opreg.OpregError, match=r"\.py:\d+: "):
        opreg.torch.module(module)
    assert torch.equal(state, torch.get_rng_state()) and not getattr(module, "calls", 0) + getattr(module, "total", 0)


def test_what_stops_being_a_formula_runs_its_own_code():
    module, x = NoisyInTraining().eval(), torch.zeros(9)
    assert opreg.torch.adopt(module) and not module(x).any()
    assert module.train()(x).all() and kernels_in(module.eval(), x) == 1


def test_what_would_not_gain_is_left_alone():
    model = nn.Sequential(
        nn.ReLU(), nn.Linear(2, 2), nn.LayerNorm(2), nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2), nn.Mish()
    )
    assert list(opreg.torch.adopt(model)) == ["6"]


def test_a_module_shares_the_parameters_of_its_source():
    source, x = nn.PReLU(3), torch.randn(2, 3, 4)
    made = opreg.torch.module(source)
    assert made.weight is source.weight and type(source) is nn.PReLU and list(made.state_dict()) == ["weight"]
    assert_close(results(made, x), results(source, x))
    assert kernels_in(made, x) == 1


class Snake(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.a, self.b = (nn.Parameter(torch.rand(shape) + 0.5) for shape in (a, b))

    def forward(self, x):
        return x + torch.sin(x * self.a) ** 2 / self.b


@pytest.mark.parametrize(
    ("a", "b", "shape"),
    [
        ((1, 16, 50), (1, 16, 50), (3, 16, 50)),
        ((1, 16, 7, 7), (1, 16, 7, 7), (3, 16, 7, 7)),
        ((1, 16, 1), (1, 1, 50), (3, 16, 50)),
        ((50,), (16, 1), (3, 16, 50)),
        ((16, 1, 1), (7,), (3, 16, 5, 7)),
    ],
)
def test_parameters_may_span_several_axes(a, b, shape):
    (ours, theirs), x = pair(lambda: Snake(a, b)), torch.randn(shape)
    for each in (ours, opreg.torch.module(Snake(a, b))):
        each.load_state_dict(theirs.state_dict())
        assert_close(results(each, x), results(theirs, x), rtol=2e-5, atol=2e-5)
        assert kernels_in(each, x) == 1


class Weighted(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.w, self.weights = layers.parameter(WIDTH), weights

    def forward(self, x):
        return x * x.tanh() * self.weights(self.w, x)


@pytest.mark.parametrize(
    ("weights", "text"),
    [
        (lambda w, x: w / w.norm(), "(w / norm_of_w)"),
        (lambda w, x: w - w.mean(), "(w - mean_of_w)"),
        (lambda w, x: w.cumsum(0), "cumsum_of_w"),
        (lambda w, x: w.softmax(0) + w.max(), "(softmax_of_w + max_of_w)"),
        (lambda w, x: w.norm(1) - w.norm(2), "(norm_of_w - norm2_of_w)"),
        (lambda w, x: torch.cat([w, w.exp()])[::2].sort().values, "sort_of_cat_of_w_1"),
    ],
)
def test_any_function_of_parameters_alone_runs_first(weights, text):
    ours, theirs = pair(lambda: Weighted(weights))
    assert opreg.torch.adopt(ours) == {"": f"X * tanh(X) * {text}"}
    for x in (torch.randn(3, WIDTH), torch.randn(2, 5, WIDTH), torch.randn(WIDTH)):
        assert_close(results(ours, x), results(theirs, x))
        ours.w.data *= -1.5
        theirs.w.data *= -1.5
    assert kernels_in(ours, torch.randn(3, WIDTH)) == 1


def test_a_parameter_in_the_shape_of_the_input_follows_that_shape():
    ours, theirs = pair(lambda: Weighted(lambda w, x: w.expand_as(x).cumsum(0)))
    for x in (torch.randn(3, WIDTH), torch.randn(5, WIDTH), torch.randn(1, WIDTH)):
        assert_close(results(ours, x), results(theirs, x))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda w, x: (w * x).cumsum(0), "cannot express cumsum"),
        (lambda w, x: w.detach().cumsum_(0), "cannot express cumsum"),
        (lambda w, x: w.bernoulli(), "random"),
        (lambda w, x: w.sum().item(), "take them as numbers"),
    ],
)
def test_but_not_one_that_reads_the_input_or_has_an_effect(weights, message):
    with pytest.raises(opreg.OpregError, match=message):
        opreg.torch.module(Weighted(weights))


def test_a_function_of_halves_is_a_module_with_its_keywords_as_attributes():
    def gated(x, beta=1.0):
        gate, up = x.chunk(2, -1)
        return gate * torch.sigmoid(beta * gate) * up

    made, x = opreg.torch.module(gated, beta=2.0), torch.randn(3, 8)
    assert_close(made(x), gated(x, 2.0))
    made.beta = 0.5
    assert_close(made(x), gated(x, 0.5))
    assert kernels_in(made, x) == 1


def test_tracers_and_transforms_get_the_code_itself():
    (ours, theirs), x = pair(layers.DyT), torch.randn(2, WIDTH)
    exported = torch.export.export(ours, (x,))
    assert "opreg" not in str(exported.graph)
    others = exported.module(), torch.fx.symbolic_trace(ours), torch.jit.trace(ours, x), torch.jit.script(ours)
    for other in (*others, torch.vmap(ours), torch.compile(ours, fullgraph=True, backend="eager")):
        assert_close(other(x), theirs(x))
    changed = {name: each + 1 for name, each in theirs.named_parameters()}
    assert_close(*(torch.func.functional_call(each, changed, x) for each in (ours, theirs)))


def test_a_trace_keeps_no_module_alive():
    module, _ = pair(layers.PolyNorm)
    module(torch.ones(2, 3))
    remains = weakref.ref(module), weakref.ref(module.weight)
    del module
    gc.collect()
    assert not any(each() is not None for each in remains)


@functools.cache
def cached_settings():
    return types.SimpleNamespace(gain=1.0)


class Owner:
    gain = 1.0


class Indirect(nn.Module):
    def __init__(self):
        super().__init__()
        self.kept, self.table, self.weight = Owner(), {"gain": 1.0}, nn.Parameter(torch.ones(1))
        self.owner, self.look_up, self.weight.gain = weakref.ref(self.kept), self.table.get, 1.0

    def forward(self, x):
        from tests.torch import layers as imported

        gains = self.owner().gain, self.look_up("gain"), self.weight.gain, cached_settings().gain, imported.WIDTH
        return F.silu(x) * sum(gains) * self.weight


def test_nor_is_a_change_at_the_end_of_an_odd_path(monkeypatch):
    module, x = Indirect(), torch.ones(3)
    assert opreg.torch.adopt(module)
    for owner in (vars(module.kept), module.table, vars(module.weight), vars(cached_settings()), vars(layers)):
        before = module(x)
        monkeypatch.setitem(owner, "WIDTH" if owner is vars(layers) else "gain", 2)
        assert_close(module(x), Indirect.forward(module, x))
        assert kernels_in(module, x) == 1 and not torch.equal(module(x), before)


def test_a_parameter_that_is_only_compared_gets_no_gradient():
    module = layers.Wrapped(None)
    module.edge = nn.Parameter(torch.tensor(0.7))
    module.function = lambda x: torch.where(x > module.edge, x, x.tanh() * x)
    assert opreg.torch.adopt(module)
    module(torch.randn(5, requires_grad=True)).sum().backward()
    assert module.edge.grad is None


def test_a_step_of_several_results_may_stand_before_the_formula():
    ours, theirs = pair(lambda: layers.Wrapped(lambda x: layers.Halves.forward(None, F.layer_norm(x, x.shape[-1:]))))
    assert_close(*(results(each, torch.arange(16.0).view(2, 8).sin()) for each in (ours, theirs)))


@pytest.mark.parametrize("kind", [layers.RMSNorm, lambda: layers.Wrapped(lambda x: (x * (x > 0)).tanh() * 2)])
def test_an_input_that_pytorch_would_not_save_may_be_changed_afterwards(kind):
    found = []
    for module in pair(kind):
        x = torch.linspace(-1, 2, WIDTH).bfloat16().requires_grad_()
        stream = x * 1
        stream += module.bfloat16()(stream)
        found.append(torch.autograd.grad(stream.square().sum(), x))
    assert_close(*found, rtol=0.05, atol=0.05)


def test_a_model_is_adopted_on_the_device_where_it_lies_and_lazy_layers_are_left():
    model = nn.Sequential(layers.RMSNorm().to("meta"), nn.LazyBatchNorm1d(), layers.XIELU().to("meta"))
    assert list(opreg.torch.adopt(model)) == ["0", "2"]
