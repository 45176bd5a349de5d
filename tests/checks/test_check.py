import re
import sys
from unittest import mock

import numpy as np
import pytest

import opreg
from opreg import core
from opreg.backends.cpu import CpuBackend
from opreg.checks import CHECKS, slopes, values
from opreg.checks.cases import is_direct
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from tests.custom.test_decorators import register_running_sum
from tests.support import cli

WITH_EXAMPLE = [schema for schema in map(registry.schema, builtin_names()) if schema.example and not is_direct(schema)]


def failures(name):
    """Apart from the audit, which has tests of its own."""
    with mock.patch.dict(CHECKS):
        del CHECKS["accuracy"]
        return {finding.check: finding.note for finding in opreg.check(name).failures}


@pytest.mark.parametrize("name", builtin_names())
def test_every_built_in_operator_conforms(name):
    assert failures(name) == {}


@pytest.mark.parametrize("schema", [each for each in WITH_EXAMPLE if each.example.outputs], ids=lambda each: each.name)
def test_every_built_in_example_gives_its_stated_outputs(schema):
    assert values.check_example(schema) == ""  # It raises if it skips.


def entry(formula, gradient="", extra=""):
    lines = ["Mine:", "doc: Mine.", "inputs: {X: In.}", "outputs: {Y: Out.}", "args: {a: 1}", "dtypes: float64"]
    return "\n  ".join([*lines, f"formula: {formula}", f"gradient: {{{gradient}}}", extra]) + "\n"


@pytest.mark.parametrize(
    ("formula", "gradient", "order"),
    [
        ("X * sigmoid(X)", "X: dY * sigmoid(X)", 1),
        ("sin(a * X)", "X: dY * cos(a * X)", 1),  # right at the default argument
        ("sin(X)", "X: dY * dY * cos(X)", 1),  # right for a gradient of ones
        ("sin(X)", "X: 1.001 * dY * cos(X)", 1),
        ("min(max(X, 0), 20)", "X: dY if X > 0 else 0", 1),  # wrong only far out
        ("X if X > 0 else a * X", "X: dY if Y > 0 else a * dY", 1),  # wrong only for a negative argument
        ("abs(X)", "X: dY * sqrt(X) / sqrt(X)", 1),
        ("X * X", "X: dY * 2 * floor(X * 1e12) / 1e12", 2),
    ],
)
def test_a_wrong_written_gradient_is_caught(load, formula, gradient, order):
    load(entry(formula, gradient.replace("X: ", "X: '") + "'"))
    found = failures("Mine")
    assert list(found) == ["gradients"]
    assert found["gradients"].startswith(f"order {order}: the gradient of X is")


@pytest.mark.parametrize(
    "formula",
    ["abs(X) * X + floor(4 * X)", "sqrt(X) + log(X) + 1 / X", "sin(exp(X))", "exp(X * X)", "(exp(X) - 1) / X"],
)
def test_kinks_poles_and_cancellation_raise_no_false_alarm(formula):
    opreg.define("Rough", formula)
    assert failures("Rough") == {}


@pytest.mark.parametrize(
    ("formula", "gradient", "note"),
    [
        ("X + stop_gradient(round(X) - X)", "", "stop_gradient"),
        ("X > 0", "X: dY / (1 + abs(X))**2", "not meant to be the derivative"),
        ("a * X", "X: 0", "not meant to be the derivative"),
        ("X**3", "X: 3 * dY * stop_gradient(X * X)", "order 1"),
    ],
)
def test_gradients_that_differ_on_purpose_pass(load, formula, gradient, note):
    load(entry(formula, gradient))
    verdict = opreg.check("Mine")
    assert verdict, verdict
    assert note in next(each.note for each in verdict if each.check == "gradients")


def test_a_gradient_may_read_an_optional_output(load):
    load("Halved: {doc: A, inputs: {X: In}, outputs: {Y: Out, Mask: {doc: B, optional: true, differentiable: false}}}")
    opreg.implementation("Halved")(lambda X: (X * (X > 0), (X > 0).astype(X.dtype)))
    opreg.gradient_maker("Halved")(
        lambda op: core.CreateOperator("Mul", [op.output_grad("Y"), op.output("Mask")], op.input_grad("X"))
    )
    assert slopes.check_gradients(registry.schema("Halved")).startswith("order")


def test_a_miscompiled_kernel_is_caught(monkeypatch):
    opreg.define("Tail", "X + 1")
    prepare = CpuBackend.prepare

    def dropping_the_last_element(self, launches, beside_blas=False):
        def bind(arrays):
            call, target = prepare(self, launches, beside_blas)(arrays), arrays[launches[0][1][-1]].reshape(-1)
            return lambda: (call(), target[32:33].fill(0))

        return bind

    monkeypatch.setattr(CpuBackend, "prepare", dropping_the_last_element)
    assert re.match(r"Y\[0, 32\] is 0.0 where X=.*the NumPy back end gives", failures("Tail")["kernels"])


def test_an_operator_in_python_is_checked_too():
    register_running_sum()
    assert slopes.check_gradients(registry.schema("RunningSum")) == "orders 1 to 3"
    opreg.shape_rule("RunningSum")(lambda X: X.shape[:1])
    assert "its shape rule says" in failures("RunningSum")["shapes"]
    opreg.shape_rule("RunningSum")(lambda X: X)
    assert failures("RunningSum") == {}
    opreg.gradient_maker("RunningSum")(
        lambda op: core.CreateOperator("RunningSum", op.output_grad(0), op.input_grad(0))
    )
    assert list(failures("RunningSum")) == ["gradients"]
    opreg.gradient_maker("RunningSum")(lambda op: [])
    assert "the gradient of X is missing" in failures("RunningSum")["gradients"]


def test_an_engine_that_disagrees_and_an_activation_that_loses_nan(load):
    opreg.implementation("Elu", engine="MINE")(lambda X, alpha: np.where(X > 0, X, np.expm1(X)))
    with pytest.raises(values.Failed, match=r"with engine MINE, .*alpha=1\.4"):
        values.check_engines(registry.schema("Elu"))
    load("Lossy: {doc: A ramp., family: activation, inputs: {X: In.}, outputs: {Y: Out.}}")
    opreg.implementation("Lossy")(lambda X: np.where(X > 0, X, 0))
    assert list(failures("Lossy")) == ["NaN"]


def test_the_command_reports_and_exits_with_1_on_a_failure(tmp_path):
    done = cli("check", "Relu", "-v")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (0, "1 passed, 0 failed, 0 skipped")
    assert "gradients passed: orders 1 to 3" in done.stdout
    (tmp_path / "ops.yaml").write_text(entry("2 * X", extra="example: {inputs: {X: [1]}, outputs: {Y: [3]}}"))
    done = cli("check", "--schemas", tmp_path / "ops.yaml")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "0 passed, 1 failed, 0 skipped")
    assert "Y[0] is 2.0 where X=1.0, but the example states 3" in done.stdout
    done = cli("check", "Rleu")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "Did you mean 'Relu'" in done.stderr


def test_the_command_imports_operators_written_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "doubling_ops.py").write_text("import opreg\nopreg.operator('Doubled')(lambda X: 2 * X)\n")
    done = cli("check", "--import", "doubling_ops")
    assert (done.exit_code, done.stdout.split()[:2]) == (0, ["Doubled", "ok"])
    done = cli("check", "--import", "no_such_ops.py")
    assert done.exit_code == 1 and "cannot import no_such_ops.py: ModuleNotFoundError" in done.stderr
