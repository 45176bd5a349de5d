"""Kernels with planted faults, and sound ones."""

import numpy as np
import pytest
from scipy import special

from opreg import OpregError, activation
from tests.shipped import named
from tests.support import cli, needs


def gelu(x):
    x = x.astype(float)
    return np.where(x == -np.inf, 0, x * special.ndtr(x))


def gelu_by_tanh(x):
    x = x.astype(float)
    return np.where(x == -np.inf, 0, x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def swiglu(gate, up, gate_limit=7, up_limit=7):
    gate = np.minimum(gate.astype(float), gate_limit)
    return np.where(gate == -np.inf, 0, gate * special.expit(1.702 * gate)) * (np.clip(up, -up_limit, up_limit) + 1.0)


def failures(verdict):
    return {each.check: each.note for each in verdict.failures}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_sound_kernel_passes(dtype):
    verdict = activation("Gelu").audit(gelu, dtype)
    assert verdict.status == "ok", verdict


def test_every_16_bit_input_is_tried():
    verdict = activation("Gelu").audit(lambda x: np.where(x == np.float16(1.234), 2, gelu(x)), "float16")
    assert "f is 2 at X=1.234375, and should be 1.10" in failures(verdict)["values"]


def test_a_dropped_clamp_is_named():
    f = named("clamped_swiglu")
    assert f.audit(swiglu)
    note = failures(f.audit(lambda gate, up: swiglu(gate, up, gate_limit=np.inf)))["values"]
    assert "a dropped clamp: min(gate, 7)" in note and "gate from 7" in note
    note = failures(f.audit(lambda gate, up: swiglu(gate, up, up_limit=np.inf), "bfloat16"))["values"]
    assert "a dropped clamp: min(max(up, -7), 7)" in note
    assert "gate and up are swapped" in failures(f.audit(lambda up, gate: swiglu(gate, up)))["values"]


def test_the_tanh_form_is_named_and_may_be_tolerated():
    f = activation("Gelu")
    note = failures(f.audit(gelu_by_tanh))["values"]
    assert "the tanh form in place of erf" in note and "A tolerance of 5e-04" in note
    assert f.audit(gelu_by_tanh, tolerance=5e-4).status == "ok"
    assert not f.audit(gelu_by_tanh, tolerance=3e-4) and not f.audit(gelu_by_tanh, tolerance=(1e-2, 0))
    assert "erf in place of the tanh form" in failures(activation("Gelu", fast_gelu=True).audit(gelu))["values"]


def test_a_wrong_tail_shows_among_the_sizes_alone():
    def kernel(x):
        y = gelu(x)
        y[x.size - x.size % 16 :] = 0
        return y

    (check, note), *others = failures(activation("Gelu").audit(kernel)).items()
    assert (check, others) == ("sizes", []) and "a wrong tail after a loop over vectors of 16" in note


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_nan_slope_is_found(framework):
    library, f = needs("jax.numpy" if framework == "jax" else framework), activation("exp(X) if X < 0 else 1 + X")

    def kernel(x):
        return library.where(x < 0, library.exp(x), 1 + x)

    found = failures(f.audit(needs("jax").jit(kernel) if framework == "jax" else kernel, framework=framework))
    assert list(found) == ["slopes", "limits"]
    assert "with X from 88.7 to 3.4e+38" in found["slopes"] and "a NaN slope" in found["slopes"]


def test_at_a_kink_either_sides_slope_will_do_but_no_other():
    torch, f = needs("torch"), activation("LeakyRelu", alpha=0.25)
    assert f.audit(torch.nn.LeakyReLU(0.25, inplace=True), framework="torch").status == "ok"
    assert "left at 0.01" in failures(f.audit(torch.nn.LeakyReLU(), framework="torch"))["values"]
    found = failures(f.audit(lambda x: 0.625 * x + 0.375 * (x * x).sqrt(), framework="torch"))
    assert "df/dX is nan at X=0," in found["kinks"]


def test_a_kink_may_lie_at_its_rounded_constant():
    torch = needs("torch")
    halving = activation("min(X, 0.1)").audit(lambda x: torch.minimum(x, x.new_tensor(0.1)), framework="torch")
    assert halving.status == "ok", halving


def test_a_lost_nan_a_lost_limit_and_cancellation_are_found():
    assert list(failures(activation("Relu").audit(lambda x: np.fmax(x, 0)))) == ["NaN"]
    assert list(failures(activation("Gelu").audit(lambda x: x * special.ndtr(x.astype(float))))) == ["limits"]
    note = failures(activation("Elu").audit(lambda x: np.where(x < 0, np.exp(x) - 1, x)))["values"]
    assert "cancellation" in note
    assert activation("X").audit(lambda x: x * np.float32(1 - 2**-19)).status == "inexact"


def test_a_parameters_gradient_is_checked():
    needs("torch")
    f = activation("a * X", learn="a", a=0.25)
    assert f.audit(lambda x, a: a * x, framework="torch").status == "ok"
    assert list(failures(f.audit(lambda x, a: a.detach() * x, framework="torch"))) == ["parameters"]
    assert "values" in failures(f.audit(lambda x, a: 0.25 * x, framework="torch"))


def test_a_kernel_that_cannot_be_called_fails_at_once():
    f = activation("Relu")
    assert "found NoneType" in failures(f.audit(lambda x: None))["call"]
    assert "ZeroDivisionError" in failures(f.audit(lambda x: 1 / 0))["call"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("X / mean(X)", {}, "only a pointwise formula"),
        ("Relu", {"dtype": "int8"}, "dtype must be one of"),
        ("Relu", {"framework": "keras"}, "numpy, torch, jax"),
        ("Relu", {"tolerance": -1}, "tolerance must be"),
        ("Relu", {"device": "cpu"}, "only the framework torch"),
    ],
)
def test_mistakes_are_named(text, options, words):
    with pytest.raises(OpregError, match=words):
        activation(text).audit(abs, **options)


def test_the_command():
    assert cli("check", "Tanh", "--kernel", "numpy:tanh", "--dtype", "float16").exit_code == 0
    done = cli("check", "Gelu", "--kernel", "tests.analysis.test_audit:gelu_by_tanh")
    assert done.exit_code == 1 and "tanh form" in done.stdout
    assert cli("check", "max(A, B)", "--input", "A", "--input", "B", "--kernel", "numpy:maximum").exit_code == 0
    assert "numpy has no 'nothing'" in cli("check", "Tanh", "--kernel", "numpy:nothing").stderr
    for given in (["Tanh", "--kernel", "numpy"], ["--kernel", "numpy:tanh"], ["Tanh", "--tolerance", "0"]):
        assert cli("check", *given).exit_code == 2


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        ("Gelu", gelu_by_tanh),
        ("Gelu", lambda x: np.where(x < -4, 0, gelu(x))),
        ("Sigmoid", lambda x: 1.02 * special.expit(x.astype(float))),
        ("min(X, 7)", lambda x: np.minimum(x, 7.1875)),
    ],
)
def test_16_bits_are_held_to_the_results_last_place(text, kernel):
    assert "values" in failures(activation(text).audit(kernel, "bfloat16"))
    assert activation(text).audit(kernel, "bfloat16", tolerance=0.03)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_a_jump_that_the_type_holds_has_one_right_value(dtype):
    f = activation("ThresholdedRelu")
    assert f.audit(lambda x: np.where(x <= 1, 0, x), dtype).status == "ok"
    assert "f is 1 at X=1, and should be 0" in failures(f.audit(lambda x: np.where(x < 1, 0, x), dtype))["kinks"]


def test_a_jump_between_two_numbers_may_take_either_side():
    f = activation("0 if X <= 0.1 else X")
    for dtype in ("float16", "float32"):
        assert f.audit(lambda x: np.where(x <= x.dtype.type(0.1), 0, x), dtype).status == "ok"
        assert f.audit(lambda x: np.where(x < x.dtype.type(0.1), 0, x), dtype).status == "ok"


def test_the_steps_of_rounding_are_kinks():
    f = activation("round(X)")
    assert f.audit(np.round).status == "ok"
    assert (
        "0.5, and should be 0" in failures(f.audit(lambda x: np.trunc(x + np.copysign(0.5, x, dtype=float))))["kinks"]
    )


@pytest.mark.parametrize("spoilt", [lambda dy: dy.sign(), lambda dy: dy.half().float(), lambda dy: dy.clamp(-1, 1)])
def test_the_outputs_gradient_has_many_sizes(spoilt):
    def kernel(x):
        if (y := x.relu()).requires_grad:
            y.register_hook(spoilt)
        return y

    needs("torch")
    assert "slopes" in failures(activation("Relu").audit(kernel, framework="torch"))


def test_a_kernel_without_a_gradient_is_not_plainly_ok():
    torch, f = needs("torch"), activation("Relu")
    verdict = f.audit(lambda x: x.relu().detach(), framework="torch")
    assert verdict and verdict.status == "warned" and "slopes warned: its result has no gradient" in repr(verdict)
    assert f.audit(torch.relu, "bfloat16", "torch").status == "ok"
