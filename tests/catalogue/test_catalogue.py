import json
import pydoc
import subprocess
import sys

import pytest

import opreg
from opreg import core, functional
from opreg.catalogue.catalogue import full_entry
from opreg.helptext.samples import gradient_definitions
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from opreg.schema.text import describe, formula_lines
from tests.scratch import scratch_registry  # noqa: F401
from tests.support import ROOT, cli

USER_OPS = ROOT / "tests" / "catalogue" / "user_ops.yaml"


def listed(*args):
    return [entry["name"] for entry in json.loads(cli("list", "--json", *args).stdout)]


def test_list_has_one_row_for_each_operator():
    rows = {line.split()[0]: " ".join(line.split()) for line in cli("list").stdout.splitlines()[1:]}
    assert sorted(rows) == sorted(listed()) == registry.names()
    assert rows["LeakyRelu"].startswith("LeakyRelu activation cpu, cuda float yes any order Keeps")
    assert rows["FC"].startswith("FC layer cpu, cuda float no yes")
    assert " stops " in rows["XavierFill"]


def test_list_filters_by_family_and_by_all_words():
    assert {"Relu", "Relu6", "LeakyRelu"} <= set(listed("RELU")) - {"FC"}
    assert "LeakyRelu" in listed("leaky_relu")
    assert listed("relu", "learned") == ["PRelu"]
    assert "AveragedLoss" in listed("--family", "loss") and "Relu" not in listed("--family", "loss")
    assert listed("qqqq") == []


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["list", "LeakyRelo"], 1, "Did you mean 'LeakyRelu'"),
        (["list", "hardtahn"], 1, "Did you mean 'hardtanh'"),
        (["list", "--family", "nope"], 2, "activation"),
        (["doc", "leakyrelo"], 1, "Did you mean 'LeakyRelu'"),
    ],
)
def test_mistakes_get_advice(args, code, words):
    result = cli(*args)
    assert (result.exit_code, result.stdout) == (code, "") and words in result.stderr


@pytest.mark.parametrize(
    ("words", "name", "remark"),
    [
        ("hardtanh", "Clip", "hardtanh is Clip here. Its bounds default to -1 and 1"),
        ("linear", "FC", "linear is FC here"),
        ("nn.BatchNorm2d", "SpatialBN", "PyTorch's 0.1 is 0.9"),
        ("nn.LeakyReLU", "LeakyRelu", "negative_slope"),
        ("F.silu", "Swish", "silu is Swish here"),
        ("nn.SiLU()", "Swish", "silu is Swish here"),
        ("F.embedding(ids, self.weight)", "Gather", "The table is `X`"),
        ("layer_norm", "LayerNorm", "pass `axis=-1`"),
        ("torch.gather", "GatherElements", "Gather takes whole slices"),
        ("gather", "Gather", "torch.gather is GatherElements here"),
        ("square", "Sqr", "square is Sqr here"),
    ],
)
def test_list_and_doc_know_other_frameworks_names(words, name, remark):
    doc = cli("doc", words)
    assert listed(words)[0] == name and remark in cli("list", words).stderr
    assert doc.stdout == cli("doc", name).stdout and remark in doc.stderr


def test_list_gives_the_exact_match_and_then_the_others():
    assert {"Squareplus", "Sqrt"} <= set(listed("square")[1:]) and "Glu" in listed("linear")[1:]


def test_a_formula_may_start_at_its_quotes_and_go_on_further_in():
    opreg.define("Indented", "t = 2 * X\n    u = t + 1\n    t * u")
    assert "Y = t * u" in cli("doc", "Indented").stdout and "<math" in registry.schema("Indented")._repr_html_()


def test_a_generated_gradient_operator_lists_its_forward_operator():
    assert listed("ReluGradient")[0] == listed("ReluGradientGradient")[0] == "Relu"


def test_a_copy_is_noted_exactly_where_the_backward_pass_saves_one():
    for schema in (each for each in registry.pointwise() if ("Y", "X") in each.inplace and each.family == "activation"):
        net = core.Net("n")
        getattr(net, schema.name)(["x", "w"][: schema.min_input], "x")
        net.AddGradientOperators(["x"])
        assert ("saves a copy" in cli("doc", schema.name).stdout) == (net.Proto().op[0].type == "Copy"), schema.name


def test_doc_is_what_help_shows():
    text = cli("doc", "LeakyRelu").stdout.strip()
    assert text == pydoc.getdoc(core.Net("n").LeakyRelu)
    assert cli("doc", "Gelu").stdout.strip() == functional.gelu.__doc__
    for expected in ("alpha * X", "alpha (float; default 0.01)", "Y may overwrite X", "-> Y = [-0.2, 0, 3]"):
        assert expected in text
    assert "LeakyReluGradient(Y, Y_grad) -> X_grad" in text


def test_doc_tells_what_a_hand_written_maker_emits():
    assert "FCGradient(X, W, Y_grad) -> W_grad, b_grad, X_grad" in cli("doc", "FC").stdout
    assert "X1_grad is Y_grad" in cli("doc", "Sum").stdout
    assert "None flows" in cli("doc", "XavierFill").stdout
    assert "LeakyReluGradientGradient(" in cli("doc", "LeakyReluGradient").stdout


def test_every_gradient_maker_takes_a_sample_definition():
    # A Python operator's gradient is a function that only its own definition names.
    names = [name for name in builtin_names() if registry.entry(name).has_gradient and name != "Python"]
    assert [name for name in names if not gradient_definitions(registry.entry(name))] == []


def test_doc_as_json():
    entry = json.loads(cli("doc", "LeakyRelu", "--json").stdout)
    assert [(arg["name"], arg["type"], arg["default"]) for arg in entry["args"]] == [("alpha", "float", 0.01)]
    assert entry["inplace"] == [{"output": "Y", "input": "X"}]
    assert entry["cost"] == {"flops_per_element": 2, "example": {"flops": 6, "bytes_read": 12, "bytes_written": 12}}


def test_every_entry_is_strict_json():
    for name in [*builtin_names(), "PReluGradientGradient"]:
        assert json.loads(json.dumps(full_entry(registry.schema(name)), allow_nan=False))["name"] == name


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("X == 1", ["Y = X == 1"]),
        ("Y = X", ["Y = X"]),
        ("t = X; t + 1", ["t = X; Y = t + 1"]),
        ("(X +\n 1)\n# note", ["Y = (X +", " 1)", "# note"]),
    ],
)
def test_a_formulas_result_is_named(text, lines):
    assert formula_lines(text, "Y") == lines


def test_users_operators_are_documented_and_cannot_drive_the_terminal():
    def run(*args):
        command = [sys.executable, "-m", "opreg", *args, "--schemas", USER_OPS]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert run("list", "wiggles").splitlines()[1].split()[:2] == ["Snake", "activation"]
    text = run("doc", "Pole")
    assert "at (float; required)" in text and "PoleGradient(" in text and "\\x1b[31m" in text


def test_a_maker_may_build_a_net_of_its_own_operator_or_fail():
    opreg.define("Negative", "-X")

    def by_a_net(op):
        net = core.Net("scratch")
        net.Negative(op.output_grad(0), op.input_grad(0))
        return list(net.Proto().op)

    opreg.gradient_maker("Negative")(by_a_net)
    assert "Negative(Y_grad) -> X_grad" in core.Net("n").Negative.__doc__
    opreg.gradient_maker("Negative")(divmod)
    assert "Its gradient maker decides" in core.Net("n").Negative.__doc__


def test_plain_help_gives_a_folds_term_and_lists_its_inputs_in_turn():
    text = describe(registry.schema("WeightedSum"))
    assert "term = W * X" in text and "WeightedSum(X0, W0, X1, W1)" in text
