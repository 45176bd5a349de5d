import numpy as np
import pytest

from opreg import activation
from opreg.analysis.function import X
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import quantities
from tests.support import cli, needs


def through_numpy(function, x):
    return [function(x)]


def through_torch(function, x):
    torch = needs("torch")
    leaf = torch.tensor(x, requires_grad=True)
    results = [function(leaf)]
    for _ in range(2):
        results += torch.autograd.grad(results[-1].sum(), leaf, create_graph=True)
    return [each.detach().numpy() for each in results]


def through_jax(function, x):
    jax = needs("jax")
    orders = [function, jax.grad(function), jax.grad(jax.grad(function))]
    with jax.enable_x64(x.dtype == np.float64):
        return list(map(np.asarray, jax.jit(jax.vmap(lambda at: [each(at) for each in orders]))(x)))


RUNNERS = {"numpy": through_numpy, "torch": through_torch, "jax": through_jax}


def exported(target, name, *args):
    needs(target)
    done, scope = cli("source", *args, "--target", target), {}
    assert done.exit_code == 0 and "opreg" not in done.stdout
    exec(done.stdout, scope)
    return scope[name]


@pytest.mark.parametrize("target", RUNNERS)
@pytest.mark.parametrize(("text", "name"), [("X * log(1 + sigmoid(X))", "activation"), ("Gelu", "gelu")])
def test_a_module_passes_the_audit(target, text, name):
    function, wanted = exported(target, name, text), quantities(1, [] if target == "numpy" else [0])

    def compute(columns):
        return dict(zip(wanted, RUNNERS[target](function, columns[0])))

    subject = Subject([activation(text).definition], [X], ["f"], wanted, ["float32"], compute)
    assert [str(each) for each in sweep(subject) if not each.holds] == []


@pytest.mark.parametrize("target", RUNNERS)
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_module_keeps_the_type_the_arguments_and_the_kink(target, dtype):
    function = exported(target, "leaky_relu", "LeakyRelu", "--arg", "alpha=0.2")
    results = RUNNERS[target](function, np.array([-5, 0, 3], dtype))
    for found, expected in zip(results, ([-1, 0, 3], [0.2, 1, 1], [0, 0, 0])):
        np.testing.assert_array_equal(found, np.array(expected, dtype), strict=True)


def test_kernels_of_a_bare_formula_are_printed_too():
    assert "fmul" in cli("source", "a * X", "--arg", "a=3").stdout
