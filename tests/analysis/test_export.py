import numpy as np
import pytest

import opreg
from opreg import OpregError, activation
from opreg.analysis.function import X
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import quantities
from tests.scratch import scratch_registry  # noqa: F401
from tests.shipped import LAYERS, TRITON_DEVICE, assert_like_float64, call_c, compiled, drawn, in_python, named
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


def inputs_for(f, dtype):
    return drawn([(6,) if name in f.starts else (5, 6) for name in f.inputs], dtype)


@pytest.mark.parametrize("name", LAYERS)
def test_torch_takes_parameters_several_inputs_and_rows(name, tmp_path):
    module = in_python(f := named(name), "torch", tmp_path)
    for dtype, tolerance in (("float64", None), ("float32", 1e-5), ("bfloat16", 1e-2)):
        assert_like_float64(module.f, LAYERS[name][2], inputs_for(f, dtype), tolerance)


def test_torch_has_both_modes_and_second_derivatives_by_each_pair(tmp_path):
    torch, f = needs("torch"), activation("X * sigmoid(a * X)", learn="a")
    function, inputs = in_python(f, "torch", tmp_path).f, [x.requires_grad_() for x in inputs_for(f, "float64")]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)
    assert function(torch.tensor([2.0]), 0.0).tolist() == [1]


@pytest.mark.parametrize("name", ["xielu", "clamped_swiglu", "poly_norm"])
def test_jax_and_numpy_take_them_too(name, tmp_path):
    jax, f = needs("jax"), named(name)
    tensors = [x.requires_grad_() for x in inputs_for(f, "float64")]
    (expected := LAYERS[name][2](*tensors)).square().sum().backward()
    arrays, function = [x.detach().numpy() for x in tensors], in_python(f, "jax", tmp_path).f
    np.testing.assert_allclose(in_python(f, "numpy", tmp_path).f(*arrays), expected.detach(), 1e-12)
    with jax.enable_x64():
        grads = jax.jit(jax.grad(lambda given: (function(*given) ** 2).sum()))(arrays)
    for found, x in zip(grads, tensors, strict=True):
        np.testing.assert_allclose(found, x.grad, 1e-9, 1e-12)


def test_a_threshold_is_rounded_to_the_datas_type(tmp_path):
    x = np.float16([0.3, 0.3003])  # The first lies above 0.3.
    assert in_python(activation("Hardshrink", lambd=0.3), "numpy", tmp_path).f(x).tolist() == [0, x[1]]


def test_a_module_is_about_a_page():
    assert activation("X * tanh(exp(X))").source("torch").count("\n") <= 90


@pytest.mark.parametrize("target", ["numpy", "torch", "c", "triton"])
def test_names_and_texts_cannot_collide_with_the_source_or_leave_their_comment(target, tmp_path):
    names = ["y", "t1", "float", "DY", "Row", "row_at", "tl", "torch", "row"]
    f = activation(" + ".join(f"{n + 1} * {x}" for n, x in enumerate(names)) + '  # */ """ \\ ??/', inputs=names)
    if target == "c":
        one = compiled(f.source("c", name="int"), tmp_path).int_f64
        arrays = [np.full(1, 10.0**-n) for n in range(len(names))]
        (found,) = call_c(one, arrays, [np.zeros(1)])
    else:
        function, library = (
            in_python(f, target, tmp_path, "range").__dict__,
            needs("numpy" if target == "numpy" else "torch"),
        )
        device = {"device": TRITON_DEVICE} if target == "triton" else {}
        given = [library.full((1,), 10.0**-n, dtype=library.float64, **device) for n in range(len(names))]
        found = function.get("range_", function.get("range"))(*given)
    assert found.tolist() == pytest.approx([1.23456789], 1e-14)


def test_a_written_gradient_is_kept_or_refused(tmp_path, scratch_registry):  # noqa: F811
    entry = "{doc: A., inputs: {X: A.}, outputs: {Y: A.}, formula: 2 * X, gradient: {X: '%s'}}"
    (path := tmp_path / "ops.yaml").write_text(f"Soft: {entry % 'dY * X'}\nCapped: {entry % 'min(dY, 1)'}")
    opreg.load_schemas(path)
    x, dy = np.float32([3, 5]), np.float32([0.5, 4])
    for name, expected in (("Soft", [1.5, 20]), ("Capped", [0.5, 1])):
        backward = compiled(activation(name).source("c", name="f"), tmp_path).f_backward_f32
        assert call_c(backward, [x, dy], [np.zeros(2, "f")])[0].tolist() == expected
    with pytest.raises(OpregError, match="Capped: the gradient of X is no slope times the output's"):
        activation("Capped").source("torch")


def test_the_command_names_inputs_parameters_and_the_function():
    done = cli(
        "source", "A * sigmoid(k * B)", "--input", "A", "--input", "B", "--learn", "k", "--target", "c", "--name", "g"
    )
    assert "void g_f32(const float *a, const float *b, float k, float *y, size_t n)" in done.stdout
    assert "--learn Slope" in cli("source", "PRelu", "--target", "numpy").stderr
    assert "has no type float16" in cli("source", "Relu", "--target", "c", "--dtype", "float16").stderr
    assert "Conv is not a pointwise formula" in cli("source", "Conv", "--target", "triton").stderr
    assert cli("source", "Elu", "--learn", "alpha").exit_code == 2


def test_rows_refuse_a_second_derivative(tmp_path):
    torch, jax, f = needs("torch"), needs("jax"), activation("X * X * sum(X)")
    function, x = in_python(f, "torch", tmp_path).f, torch.tensor([1.0, 2.0])
    assert torch.func.jacrev(function)(x).tolist() == [[7, 1], [4, 16]]
    with pytest.raises(NotImplementedError, match="one derivative"):
        torch.autograd.functional.hessian(lambda x: function(x).sum(), x)
    with pytest.raises(NotImplementedError, match="one derivative"):
        torch.func.jacrev(torch.func.grad(lambda x: function(x).sum()))(x)
    in_jax = in_python(f, "jax", tmp_path).f
    for outer in (jax.jacfwd, jax.jacrev):
        with pytest.raises((NotImplementedError, TypeError), match=r"one derivative|forward-mode"):
            outer(jax.grad(lambda x: in_jax(x).sum()))(x.numpy())


@pytest.mark.parametrize("target", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("X**3 / sqrt(mean(X**6) + 1e-6)", [3e6, 1e6]),
        ("(X - mean(X)) / sqrt(mean(X * X) - mean(X)**2 + 1e-5)", [1000, 1000.1, 1000.3]),
        ("exp(X) / (1 + sum(exp(X)))", [100, 99, 20]),
    ],
)
def test_rows_are_taken_in_float64(target, text, row, tmp_path):
    x, library = np.float32(row), needs(target)
    expected = eval(text, vars(np) | {"X": x.astype(float)})
    found = in_python(activation(text), target, tmp_path).f(library.asarray(x))
    assert found.dtype == library.float32
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize(
    ("text", "slopes"), [("X * X * X", [3, 12]), ("A * A * B", [3, 12]), ("A * B * sum(A)", [11, 17])]
)
def test_torch_compiles_a_module_whole(text, slopes, tmp_path):
    torch, f = needs("torch"), activation(text, inputs=["A", "B"] * ("A" in text))
    function = torch.compile(in_python(f, "torch", tmp_path).f, fullgraph=True, backend="aot_eager")
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    function(*(x.clone() for _ in f.inputs)).sum().backward()
    assert x.grad.tolist() == slopes


def test_one_input_has_its_name():
    assert activation("Gelu").inputs == ("X",)
