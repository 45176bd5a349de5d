import copy
import pickle

import numpy as np
import pytest

import opreg
from opreg import SchemaError, core, functional, model_helper, workspace
from tests.support import needs


def built(op_type):
    net = core.Net("n")
    getattr(net, op_type)("x", "y")
    return net


def result(net, blob="y"):
    workspace.FeedBlob("x", np.array([2.0]))
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(blob).item()


def test_the_same_declaration_changes_nothing():
    first = opreg.define("Same", "a * X", a=2.0)
    opreg.implementation("Same", engine="MINE")(lambda X: X + 40)
    assert opreg.define("Same", "a * X", a=2) is first
    net = core.Net("n")
    net.Same("x", "y", engine="MINE")
    assert result(net) == 42


@pytest.mark.parametrize(("formula", "default"), [("X / a", 0.0), ("X / a + 0", -0.0), ("X / a", -0.0)])
def test_any_change_replaces(formula, default):
    opreg.define("Edited", "X / a", a=1.0)
    assert functional.edited(np.ones(1)) == 1
    opreg.define("Edited", formula, a=default)
    assert functional.edited(np.ones(1)) == np.copysign(np.inf, default)


def test_earlier_nets_keep_their_meaning_and_their_gradients_do():
    opreg.define("Edited", "X**3")
    created, early = built("Edited"), built("Edited")
    workspace.FeedBlob("x", np.array([2.0]))
    workspace.CreateNet(created)
    opreg.define("Edited", "X**4")
    middle = built("Edited")
    opreg.define("Edited(A, B)", "A * B")
    workspace.RunNet(created)
    assert workspace.FetchBlob("y") == 8
    copies = early.Clone("c"), copy.deepcopy(early), core.Net("a").AppendNet(early)
    assert [result(net) for net in (*copies, model_helper.ExtractPredictorNet(early, "x", "y")[0])] == [8] * 4
    for net, expected in ((early, [8, 12, 12]), (middle, [16, 32, 48])):
        first = net.AddGradientOperators(["y"])["x"]
        second = net.AddGradientOperators([first])["x"]
        assert [result(net, blob) for blob in ("y", first, second)] == expected


def test_one_net_holds_both_meanings_and_equal_definitions_are_told_apart():
    opreg.define("Edited", "X + 1")
    net = built("Edited")
    opreg.define("Edited", "10 * X")
    twin = built("Edited")
    twin.Proto().name = net.Name()
    assert (result(net), result(twin), result(pickle.loads(pickle.dumps(twin)))) == (3, 20, 20)
    net.Edited("y", "z")
    assert result(net, "z") == 30


def test_a_file_loaded_again_replaces_what_changed(load):
    text = """
        Kept: {doc: A., inputs: {X: x}, outputs: {Y: y}, formula: X + 1}
        Inner: {doc: B., inputs: {X: x}, outputs: {Y: y}, formula: %s}
        Outer: {doc: C., inputs: {X: x}, outputs: {Y: y}, formula: 2 * Inner(X)}
    """
    kept = load(text % "3 * X")[0]
    net = built("Outer")
    assert load(text % "5 * X")[0] is kept
    with pytest.raises(SchemaError, match="unknown function 'Outer'"):
        load(text % "Outer(X)")
    assert (result(net), result(built("Outer"))) == (12, 20)


def test_decorators_run_again_replace_the_functions():
    def declare(factor):
        opreg.operator("Times")(lambda X: factor * X)
        opreg.shape_rule("Times")(lambda X: X)
        opreg.gradient_maker("Times")(
            lambda op: [core.CreateOperator("Scale", op.output_grad(0), op.input_grad(0), scale=factor)]
        )
        return built("Times")

    for net, factor in [(declare(factor), factor) for factor in (3.0, 5.0)]:
        net.AddGradientOperators(["y"])
        assert (result(net), result(net, "x_grad")) == (2 * factor, factor)


def test_a_maker_added_later_still_serves_a_net_that_outlived_another_operator():
    opreg.operator("Plain")(lambda X: X + 1)
    net = built("Plain")
    opreg.define("Other", "X")
    opreg.define("Other", "-X")
    opreg.gradient_maker("Plain")(lambda op: op.pass_gradient(0) or [])
    assert result(net, net.AddGradientOperators(["y"])["x"]) == 1


def test_an_engine_of_the_old_formula_goes_with_it():
    opreg.define("Edited", "X + 1")
    opreg.implementation("Edited", engine="MINE")(lambda X: X + 1)
    opreg.define("Edited", "X + 5")
    net = core.Net("n")
    net.Edited("x", "y", engine="MINE")
    assert result(net) == 7


@pytest.mark.parametrize("name", ["Cube", "RMSNorm", "RmsNorm"])
def test_a_name_that_was_free_in_the_first_release_stays_free(name):
    early = built("Cube")
    opreg.define(name, "5 * X")
    for net, expected in ((early, [8, 12]), (built(name), [10, 5])):
        net.AddGradientOperators(["y"])
        assert [result(net), result(net, "x_grad")] == expected
    assert getattr(functional, functional.function_name(name))(np.ones(1)) == 5


def test_an_operator_that_stands_in_is_never_taken_for_the_built_in_one():
    needs("onnx")
    net = core.Net("n")
    net.Tile("x", "y", tiles=2, axis=0)
    tiled = opreg.onnx.to_onnx(net, inputs={"x": (2,)})
    opreg.define("Tile", "5 * X")
    assert [node.op_type for node in opreg.onnx.to_onnx(built("Tile"), inputs={"x": (2,)}).graph.node] == ["Mul"]
    with pytest.raises(opreg.OpregError, match="needs the built-in Tile"):
        opreg.onnx.from_onnx(tiled)
    opreg.define("GatherND", "5 * X")
    net = core.Net("scatters")
    with pytest.raises(opreg.GradientError, match="needs the built-in GatherND"):
        net.AddGradientOperators([net.ScatterND(["x", "at", "updates"], "y")])
