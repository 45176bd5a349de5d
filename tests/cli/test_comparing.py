"""Several candidates side by side: sweeps of an argument, and the demo."""

import json
import math

import numpy as np
import pytest

from opreg import workspace
from opreg.cli import demo
from tests.scratch import scratch_registry  # noqa: F401
from tests.support import cli, needs


def rows_of(text):
    return {cells[0]: cells[1:] for line in text.splitlines() if (cells := [c.strip() for c in line.split("  ") if c])}


def test_analyse_sweeps_the_functions_that_have_the_argument():
    found = json.loads(cli("analyse", "LeakyRelu", "Relu", "--arg", "alpha=0.5, 2", "--json").stdout)
    assert [each["name"] for each in found] == ["LeakyRelu(alpha=0.5)", "LeakyRelu(alpha=2)", "Relu"]
    assert [each["args"] for each in found] == [{"alpha": 0.5}, {"alpha": 2}, {}]
    assert [each["gain"] for each in found] == pytest.approx([math.sqrt(2 / (1 + a * a)) for a in (0.5, 2, 0)])


def test_a_long_formulas_columns_are_headed_by_the_swept_values():
    rows = rows_of(cli("analyse", "X if X > 0 else steepness * X * b", "--arg", "steepness=2,3", "--arg", "b=1").stdout)
    assert rows["f1, steepness=2"] == ["f2, steepness=3"] and rows["Lipschitz constant"] == ["2", "3"]


def test_plot_draws_every_combination(tmp_path):
    needs("matplotlib")
    out = tmp_path / "out.svg"
    assert cli("plot", "a * X if up else -X", "--arg", "a=1,2", "--arg", "up=true,false", "-o", out).exit_code == 0
    assert all(f"a={a}, up={up}" in out.read_text() for a in (1, 2) for up in (True, False))


@pytest.mark.parametrize(
    ("values", "code", "words"),
    [("z=1,,2", 2, "commas between"), ("z=1,-1", 1, "z > 0"), ("z=1,x", 1, "a number"), ("z=1" + ",1" * 40, 2, "41")],
)
@pytest.mark.parametrize("command", [["analyse"], ["demo", "--activation"]])
def test_a_bad_sweep_is_refused_before_any_work(command, values, code, words):
    result = cli(*command, "ClippedRelu", "--arg", values)
    assert (result.exit_code, result.stdout) == (code, "") and words in result.stderr


def test_the_demo_trains_each_candidate_as_it_would_alone(scratch_registry):  # noqa: F811
    functions = ["max(X, a * X)", "sqrt(X)", "Relu"]
    done = cli("demo", "--epochs", "2", *(f"--activation={each}" for each in functions), "--arg", "a=0.5,0")
    rows, alone = rows_of(done.stdout), cli("demo", "--epochs", "2", "--activation", "Relu").stdout.split()[-1]
    assert done.exit_code == 0 and rows["max(X, a * X), a=0.5"] == ["max(X, a * X), a=0", "sqrt(X)", "Relu"]
    assert rows["test accuracy"][1:] == [alone, "diverged", alone]
    assert rows["last epoch's loss"][0] != rows["last epoch's loss"][1] == rows["last epoch's loss"][3]
    assert done.stderr.count("2/2 epochs") == 3


def test_a_learned_input_leaves_the_other_weights_as_they_are():
    weights = []
    for activation in ("Relu", "PRelu"):
        workspace.ResetWorkspace()
        workspace.RunNetOnce(demo._Model([(8, activation, {})] * 2, 0, 1, 64)._init)
        weights.append(workspace.FetchBlob("w2"))
    np.testing.assert_array_equal(*weights)
