"""Each counterpart of another framework's function gives its numbers, or has a note on how to get them."""

import numpy as np
import pytest

from opreg.helptext.names import name_key, operators_called
from tests.support import needs, run_op

rng = np.random.default_rng(0)
X = 3 * rng.normal(size=(2, 4, 6, 6))
ROWS, SCALE, BIAS = X[0, 0], 1 + rng.random(4), rng.normal(size=4)
LABELS, PLACES = np.array([0, 5, 2, 2, 1, 3]), rng.permuted(np.tile(np.arange(6), (6, 1)), axis=0)
IMAGES = {rank: rng.normal(size=(2, 4, *[6] * rank)) for rank in (1, 2, 3)}
FILTERS = {rank: rng.normal(size=(4, 2, *[3] * rank)) for rank in (1, 2, 3)}
NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
SIZES = np.array([9, 14])


def case(inputs, theirs=None, ours=None):
    """`theirs` is keywords, or a function of theirs and the inputs. `ours` is arguments, or the same for `run_op`."""
    return inputs, theirs or {}, ours or {}


def ranked(name, make):
    return {name.format(rank): make(rank) for rank in (1, 2, 3)}


def positional(*more):
    return lambda f, *inputs: f(*inputs, *more)


ALIKE = "celu elu gelu glu hardshrink hardswish leaky_relu logsigmoid mish relu relu6 selu sigmoid silu softplus"
FUNCTIONAL = {
    **{name: case([X]) for name in f"{ALIKE} softshrink softsign tanh tanhshrink".split()},
    "hardsigmoid": case([X], None, {"alpha": 1 / 6}),
    "hardtanh": case([X], None, {"min": -1.0, "max": 1.0}),
    "prelu": case([X, SCALE]),
    "rrelu": case([X], None, {"alpha": 11 / 48}),
    "threshold": case([X], positional(0.5, 0), {"alpha": 0.5}),
    "softmax": case([X], {"dim": -1}, {"axis": -1}),
    "log_softmax": case([X], {"dim": -1}, {"axis": -1}),
    "softmin": case([X], {"dim": -1}, lambda op, x: op(-x, axis=-1)),
    "linear": case([X, ROWS, ROWS[0]], None, {"axis": -1}),
    "dropout": case([X], {"training": False}, {"is_test": True}),
    "channel_shuffle": case([X], {"groups": 2}, {"group": 2}),
    "native_channel_shuffle": case([X], {"groups": 2}, {"group": 2}),
    "embedding": case([PLACES, ROWS], None, lambda op, places, table: op(table, places)),
    **ranked("conv{}d", lambda n: case([IMAGES[n], FILTERS[n]], {"padding": 1, "groups": 2}, {"pad": 1, "group": 2})),
    **ranked(
        "conv_transpose{}d",
        lambda n: case(
            [IMAGES[n], FILTERS[n]],
            {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2},
            {"stride": 2, "pad": 1, "adj": 1, "group": 2},
        ),
    ),
    **ranked(
        "max_pool{}d",
        lambda n: case([IMAGES[n]], {"kernel_size": 4, "ceil_mode": True}, {"kernel": 4, "stride": 4, "legacy_pad": 3}),
    ),
    **ranked(
        "avg_pool{}d",
        lambda n: case(
            [IMAGES[n]], {"kernel_size": 3, "padding": 1}, {"kernel": 3, "stride": 3, "pad": 1, "count_include_pad": 1}
        ),
    ),
    **ranked("adaptive_avg_pool{}d", lambda n: case([IMAGES[n]], positional(1), {"global_pooling": True})),
    **ranked("adaptive_max_pool{}d", lambda n: case([IMAGES[n]], positional(2), {"kernel": 3, "stride": 3})),
    "interpolate": case([X], {"size": (9, 14)}, lambda op, x: op(x, SIZES, axes=[2, 3], **NEAREST)),
    "upsample": case(
        [X], {"size": (9, 14), "mode": "bilinear"}, lambda op, x: op(x, SIZES, axes=[2, 3], mode="linear")
    ),
    "upsample_bilinear": case(
        [X],
        {"size": (9, 14)},
        lambda op, x: op(x, SIZES, axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners"),
    ),
    "upsample_nearest": case([X], {"scale_factor": 2}, {"height_scale": 2.0, "width_scale": 2.0}),
    "layer_norm": case([X], positional([6]), {"axis": -1}),
    "rms_norm": case([X], positional([6]), {"axis": -1, "eps": np.finfo(float).eps}),
    "instance_norm": case([X], None, lambda op, x: op(x, np.ones(4), np.zeros(4))),
    "batch_norm": case([X, BIAS, SCALE], None, lambda op, x, *stats: op(x, np.ones(4), np.zeros(4), *stats, is_test=1)),
    "local_response_norm": case([X], {"size": 3}, {"size": 3, "alpha": 1e-4, "beta": 0.75}),
    "cross_entropy": case([ROWS, LABELS], None, lambda op, *inputs: op(*inputs, outputs=2)[1]),
    "nll_loss": case([-abs(ROWS), LABELS], None, lambda op, x, labels: op(np.exp(x), labels).mean()),
    "mse_loss": case([ROWS, ROWS.T.copy()], None, lambda op, a, b: 2 * op(a, b).sum() / a.size),
    "binary_cross_entropy_with_logits": case([ROWS, PLACES / 5], None, lambda op, *inputs: op(*inputs).mean()),
}
ALIKE_IN_JAX = "celu elu glu hard_silu hard_swish identity leaky_relu log_sigmoid mish relu relu6 selu sigmoid silu"
JAX = {
    **{name: case([X]) for name in f"{ALIKE_IN_JAX} soft_sign softplus squareplus swish tanh".split()},
    **{name: case([X], None, {"axis": -1}) for name in ("softmax", "log_softmax", "standardize")},
    "gelu": case([X], None, {"fast_gelu": True}),
    "hard_sigmoid": case([X], None, {"alpha": 1 / 6}),
    "sparse_sigmoid": case([X], None, {"alpha": 0.5}),
    "hard_tanh": case([X], None, {"min": -1.0, "max": 1.0}),
}
ALONG_ONE = {"axes": [1], "keepdims": False}
TORCH = {
    "gather": case([ROWS, PLACES], lambda f, x, places: f(x, 1, places), {"axis": 1}),
    "take_along_dim": case([ROWS, PLACES], positional(0)),
    "index_select": case([ROWS, LABELS], lambda f, x, places: f(x, 1, places), {"axis": 1}),
    "take": case([ROWS, LABELS], None, lambda op, x, places: op(x.ravel(), places)),
    "scatter": case([ROWS, PLACES, -ROWS], lambda f, x, *rest: f(x, 0, *rest)),
    "scatter_add": case([ROWS, PLACES, -ROWS], lambda f, x, *rest: f(x, 0, *rest), {"reduction": "add"}),
    "matmul": case([X, ROWS], None, {"broadcast": True}),
    **{name: case([X], positional(1), ALONG_ONE) for name in ("sum", "mean", "amax", "amin")},
    **{name: case([X], None, {"keepdims": False}) for name in ("max", "min")},
    **{name: case([X], positional(-1), {"keepdims": False}) for name in ("argmax", "argmin")},
    **{name: case([X, -X]) for name in ("maximum", "minimum")},
    **{name: case([X]) for name in ("clone", "triu", "square")},
    "tril": case([X], None, {"upper": False}),
    "clip": case([X], positional(-1, 2), {"min": -1.0, "max": 2.0}),
    "flatten": case([X], positional(1)),
    "transpose": case([X], positional(0, 1), {"axes": [1, 0, 2, 3]}),
    "split": case([X], lambda f, x: f(x, 2, 1)[1], lambda op, x: op(x, outputs=2)[1]),
    "chunk": case([X], lambda f, x: f(x, 2, 1)[1], lambda op, x: op(x, outputs=2)[1]),
    "arange": case([np.array(7)]),
}
TABLES = {"torch.nn.functional": FUNCTIONAL, "jax.nn": JAX, "torch": TORCH}


@pytest.mark.filterwarnings("ignore:.*upsample.*deprecated")
@pytest.mark.parametrize(("module", "name"), [(module, name) for module, table in TABLES.items() for name in table])
def test_a_counterpart_gives_the_same_numbers_by_default_or_by_its_note(module, name):
    (inputs, theirs, ours), function = TABLES[module][name], getattr(needs(module), name)
    best = operators_called(f"{module}.{name}(x)")[0]
    given = list(map(needs("jax.numpy").asarray if module == "jax.nn" else needs("torch").tensor, inputs))
    expected = theirs(function, *given) if callable(theirs) else function(*given, **theirs)

    def op(*arrays, **args):
        return run_op(best.schema.name, *arrays, **args)

    found = ours(op, *inputs) if callable(ours) else op(*inputs, **ours)
    assert np.shape(found) == tuple(expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)  # JAX computes in float32.
    assert not ours or best.schema.aliases[best.alias], "it takes more than the defaults, so it needs a note"


@pytest.mark.parametrize("module", ["torch.nn.functional", "jax.nn"])
def test_every_function_that_finds_an_operator_is_compared(module):
    names = [name for name, value in vars(needs(module)).items() if name[0].islower() and callable(value)]
    assert {name_key(name) for name in names if operators_called(name)} == set(map(name_key, TABLES[module]))


def test_the_notes_on_kinks():
    torch, jax = needs("torch"), needs("jax")

    def slope(f, at):
        x = torch.tensor(at, requires_grad=True)
        return torch.autograd.grad(f(x), x)[0].item()

    assert slope(lambda x: torch.nn.functional.elu(x, 3), 0.0) == jax.grad(jax.nn.elu)(0.0, 3) == 3
    assert slope(lambda x: torch.clip(x, -1, 1), 1.0) == jax.grad(jax.nn.hard_tanh)(1.0) == 1


@pytest.mark.parametrize("name", ["Adam", "Adagrad", "SGD"])
def test_the_notes_on_optimisers(name):
    torch, zeros, small = needs("torch"), np.zeros(4), 1e-4 * BIAS
    param = torch.tensor(SCALE, requires_grad=True)
    param.grad, operator = torch.tensor(small), operators_called(f"torch.optim.{name}")[0].schema.name
    getattr(torch.optim, name)([param], lr=0.1).step()
    if name == "Adam":  # At the first step the correction divides the root by sqrt(1 - beta2).
        inputs, args = [SCALE, zeros, zeros, small, np.array([-0.1]), np.array([0])], {"epsilon": 1e-8 * 0.001**0.5}
        found = run_op(operator, *inputs, outputs=3, **args)[0]
    elif name == "Adagrad":
        found = run_op(operator, SCALE, zeros, small, np.array([-0.1]), outputs=2, epsilon=1e-10)[0]
    else:
        found = run_op(operator, small, zeros, np.array([0.1]), SCALE, outputs=3)[2]
    np.testing.assert_allclose(found, param.detach(), rtol=1e-7)
