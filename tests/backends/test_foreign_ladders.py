"""Exports climb as far as their arithmetic goes, and are never worse than a formula's text."""

import numpy as np
import pytest

import opreg
from opreg import core
from opreg.registry import registry
from tests import hostless
from tests.support import needs

OF_ONE_INPUT = [formula for formula in hostless.HARD if "W" not in formula]
NEED_FLOAT64 = ["sin(X - 3) / (X - 3)", "log((1 + exp(10 * X)) / (1 + exp(10 * X - 10)))"]


def in_onnx(formula, columns):
    from tests.onnx.models import in_onnxruntime

    (net, blobs), feeds = hostless.net_of(formula), dict(zip(hostless.inputs_of(formula), columns))
    model = needs("opreg.onnx").to_onnx(net, inputs=feeds, outputs=blobs)
    needs("onnx").checker.check_model(model, full_check=True)
    return in_onnxruntime(model, feeds)


def with_slopes_in_jax(f, columns):
    jax = needs("jax")
    value, slopes = jax.jit(jax.vmap(jax.value_and_grad(f, tuple(range(len(columns))))))(*columns)
    return list(map(np.asarray, (value, *slopes)))


def in_lax(formula, columns):
    needs("jax")
    return with_slopes_in_jax(needs("opreg.jax").function(hostless.defined(formula), engine="lax"), columns)


def from_source(target, formula):
    needs(target)
    exec(opreg.activation(formula).source(target), scope := {})
    return scope["activation"]


def in_jax_source(formula, columns):
    return with_slopes_in_jax(from_source("jax", formula), columns)


def with_autograd(function, columns):
    torch = needs("torch")
    y = function(x := torch.tensor(columns[0], requires_grad=True))
    return [y.detach().numpy(), torch.autograd.grad(y.sum(), x)[0].numpy()]


def in_torch_source(formula, columns):
    needs("torch")
    return with_autograd(from_source("torch", formula), columns)


def in_numpy_source(formula, columns):
    return [from_source("numpy", formula)(*columns)]


@pytest.mark.parametrize(
    ("target", "formula"),
    [(target, formula) for target in (in_onnx, in_lax) for formula in hostless.HARD]
    + [(target, formula) for target in (in_torch_source, in_numpy_source) for formula in OF_ONE_INPUT]
    + [(in_jax_source, formula) for formula in OF_ONE_INPUT if formula not in NEED_FLOAT64],
)
def test_cancelling_and_overflowing_formulas_have_their_values_and_slopes(target, formula):
    columns, expected = hostless.hard(formula)
    found = target(formula, columns)
    assert {each.dtype.name for each in found} == {"float32"}
    hostless.assert_close(found, expected, formula)


@pytest.mark.parametrize(
    ("target", "inputs"), [(in_onnx, "X"), (in_onnx, "XW"), (in_lax, "X"), (in_lax, "XW"), (in_numpy_source, "X")]
)
def test_random_formulas_are_no_worse_than_their_text(target, inputs):
    for formula in hostless.random_formulas(3, 6, inputs):
        hostless.assert_no_worse_than_the_text(formula, lambda columns: target(formula, columns)[0])  # noqa: B023


@pytest.mark.parametrize(
    ("formula", "points"),
    [("X * exp(-X * X / 2000) * 1e20", [-430, 450, 30]), ("1e30 * exp(X)", [-100, -130]), ("X * atan(1 / X)", [2e38])],
)
def test_a_step_that_xla_flushes_does_not_take_a_normal_result_with_it(formula, points):
    columns = hostless.columns_of(points)
    hostless.assert_close(in_lax(formula, columns)[:1], hostless.exact(formula, columns), formula)


@pytest.mark.parametrize("target", [in_onnx, in_lax])
@pytest.mark.parametrize(("formula", "limit"), [("(1 - cos(X)) / X**2", 0.5), ("sin(X)**2 / X**2", 1)])
def test_a_square_that_underflows_beside_a_removable_point(target, formula, limit):
    np.testing.assert_allclose(target(formula, [np.float32(10.0 ** -np.arange(12, 37, 0.25))])[0], limit, 2e-6)


def test_one_exponential_that_overflows_does_not_spoil_its_row():
    found = in_onnx("exp(X) / (1 + sum(exp(X)))", [np.float32([[1000, 0, -5, 3]])])[0]
    assert found[0, 1:].tolist() == [0, 0, 0]


def test_jax_exports_the_float64_steps_and_takes_symbolic_sizes():
    jax, formula = needs("jax"), "log(exp(X) + exp(W)) - X"
    f = jax.jit(needs("opreg.jax").function(hostless.defined(formula)))
    (columns, expected), any_size = hostless.hard(formula), jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f")
    hostless.assert_close([jax.export.export(f)(*columns).call(*columns)], expected, formula)
    ones = np.ones(2, "f")
    np.testing.assert_allclose(jax.export.export(f)(any_size, any_size).call(ones, ones), np.log(2), 1e-6)


def test_a_step_that_overflows_only_in_the_last_octave():
    jax, f = needs("jax"), needs("opreg.jax").function(hostless.defined("atan(X)"), engine="lax")
    assert [jax.grad(jax.grad(f))(x) for x in np.float32([-3e38, 2e38])] == [0, 0]


def test_built_in_activations_and_their_gradients_need_no_float64():
    onnx, to_onnx, net = needs("onnx"), needs("opreg.onnx").to_onnx, core.Net("all")
    schemas = [each for each in registry.schemas() if each.family == "activation" and each.is_pointwise]
    names = [each.name for each in schemas if not each.gradient_of and not registry.is_users(each.name)]
    values = [getattr(net, name)(["x"] * registry.schema(name).min_input, name) for name in names]
    model = to_onnx(net, inputs={"x": np.ones(1, "f")}, outputs=[net.AddGradientOperators(values)["x"], *values])
    assert len(names) > 20
    assert onnx.TensorProto.DOUBLE not in {each.attribute[0].i for each in model.graph.node if each.op_type == "Cast"}


@pytest.mark.parametrize("text", ["sign(X) * expm1(W * abs(X)) / W", "relu(X) + expm1(W * min(X, 0)) / W"])
def test_kinks_that_meet_at_a_removable_rate_leave_a_straight_line(text):
    torch, module = needs("torch"), needs("opreg.torch").module
    x = torch.tensor([-1.0, 0, 1], requires_grad=True)
    y = module(opreg.activation(text, inputs=["X", "W"]), engine="aten")(x, torch.zeros(3))
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert (first.tolist(), torch.autograd.grad(first.sum(), x)[0].tolist()) == ([1, 1, 1], [0, 0, 0])


def test_a_frozen_mask_beside_kinks_that_cancel_keeps_its_other_branch_out():
    torch, module = needs("torch"), needs("opreg.torch").module
    x = torch.tensor([-1000.0, 0.0], requires_grad=True)
    layer = module(
        opreg.activation("stop_gradient(X > 1) * exp(-X) * sqrt(abs(X)) + relu(X) - relu(-X)"), engine="aten"
    )
    assert torch.autograd.grad(layer(x).sum(), x)[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "slope", "bend"),
    [
        ("stop_gradient(2 if X > 0 else 1) * (max(X, 0) - X * W + log1p(exp(-abs(X))))", -0.5, 0.25),
        ("stop_gradient(abs(sigmoid(X) - W) >= 0.5) * (max(X, 0) - X * W + log1p(exp(-abs(X))))", -0.5, 0.25),
        ("W * stop_gradient(X <= 0) * (1 if X == 0 else expm1(X) / X)", 0.5, 1 / 3),
        ("W * (1 if X == 0 else (exp(X) - stop_gradient(X > -1)) / X)", 0.5, 1 / 3),
        ("X * W * stop_gradient(X != 0)", 0, 0),
    ],
)
def test_a_frozen_mask_is_data_at_a_tie(text, slope, bend):
    torch, module = needs("torch"), needs("opreg.torch").module
    x, layer = torch.zeros(1, requires_grad=True), module(opreg.activation(text, inputs=["X", "W"]), engine="aten")
    (first,) = torch.autograd.grad(layer(x, torch.ones(1)).sum(), x, create_graph=True)
    assert (first.item(), torch.autograd.grad(first.sum(), x)[0].item()) == pytest.approx((slope, bend))


@pytest.mark.parametrize("target", [in_onnx, in_lax, in_numpy_source])
@pytest.mark.parametrize(
    ("formula", "bound"),
    [
        ("log(min(X, 1 - 1e-8) / (1 - min(X, 1 - 1e-8)))", 1),
        ("log(1 - min(X, 1 - 1e-7))", 1),
        ("log(1 - min(X / 3, 1 - 1e-8))", 3),
        ("log(1 - where(X < 1 - 1e-8, X, 1 - 1e-8))", 1),
        ("acos(max(min(X, 1 - 1e-7), -1 + 1e-7))", 1),
    ],
)
def test_a_clip_keeps_an_epsilon_that_float32_cannot_hold_beside_its_bound(target, formula, bound):
    columns = hostless.columns_of(bound * np.r_[1, 1 + 1e-7, 1.0005, 2])
    hostless.assert_close(target(formula, columns)[:1], hostless.exact(formula, columns), formula)


@pytest.mark.parametrize("target", [in_onnx, in_lax])
@pytest.mark.parametrize(
    ("formula", "points", "values"),
    [
        ("-(W == 1) * log(X) - (W == 0) * log(1 - X)", [(0, 0), (1, 1), (0, 1), (-1, 0)], [0, 0, np.inf, np.nan]),
        ("(X < 1) * log(1 - X)", [1, 2], [0, np.nan]),
        ("(X > 0) * W / X", [(0, 3), (2, 3)], [0, 1.5]),
        ("(W > 0) * (W * log(W / X) - W + X)", [(2, 0), (2, 2)], [0, 0]),
        ("exp((X > 0) * log(X))", [0, 1], [1, 1]),
        ("X - W + (W > 0) * W * log(W / X)", [(0.5, 0), (2, 2)], [0.5, 0]),
    ],
)
def test_a_mask_that_is_zero_at_a_pole_gives_zero(target, formula, points, values):
    np.testing.assert_array_equal(target(formula, hostless.columns_of(points))[0], values)


def in_aten(formula, columns):
    needs("torch")
    return with_autograd(needs("opreg.torch").module(formula, engine="aten"), columns)


@pytest.mark.parametrize("target", [in_aten, in_torch_source])
@pytest.mark.parametrize(
    "formula", ["log(ndtr(X))", "log(X * ndtr(X) + exp(-X * X / 2) / sqrt(2 * pi))", "exp(-X * X / 2) / ndtr(X)"]
)
def test_a_gaussian_tail_does_not_magnify_the_rounding_of_its_operand(target, formula):
    columns = hostless.columns_of([*np.linspace(-9.5, -11.7, 40), -24, -30])
    np.testing.assert_allclose(target(formula, columns), hostless.exact(formula, columns), 4e-6)


@pytest.mark.parametrize("target", [in_onnx, in_lax])
@pytest.mark.parametrize(
    ("formula", "point"),
    [
        ("X * log(X / W)", (100, 1e-37)),
        ("log(X / W)", (1e-30, 1e20)),
        ("log(X * W)", (1e-25, 1e-25)),
        ("sqrt(X * W)", (1e-25, 1e-25)),
        ("asinh(X / W) * W", (1e10, 1e-30)),
        ("tanh(X * W) / W", (1e-25, 1e-25)),
    ],
)
def test_a_product_or_a_quotient_of_two_inputs_may_leave_the_range(target, formula, point):
    columns = hostless.columns_of([point])
    hostless.assert_close(target(formula, columns)[:1], hostless.exact(formula, columns), formula)


@pytest.mark.parametrize("target", [in_onnx, in_lax])
def test_either_hard_label_has_its_limit(target):
    found = target("X * log(X / W) + (1 - X) * log((1 - X) / (1 - W))", hostless.columns_of([(0, 0.75), (1, 0.25)]))
    np.testing.assert_allclose([found[0], found[2]], [[np.log(4)] * 2, [4, -4]], 1e-6)
