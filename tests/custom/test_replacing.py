import copy
import pickle

import numpy as np
import pytest

import opreg
from opreg import SchemaError, core, functional, model_helper, workspace
from opreg.registry import registry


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


def test_a_replaced_maker_keeps_the_gradient_operator_of_its_time():
    def declare(factor):
        opreg.operator("Times")(lambda X: factor * X)
        opreg.operator("TimesGradient")(lambda dY: factor * dY)
        opreg.gradient_maker("Times")(
            lambda op: [core.CreateOperator("TimesGradient", op.output_grad(0), op.input_grad(0))]
        )
        return built("Times")

    for net, factor in [(declare(factor), factor) for factor in (3.0, 5.0, 7.0)]:
        assert result(net, net.AddGradientOperators(["y"])["x"]) == factor


def test_a_maker_added_to_a_formula_serves_the_net_before_it_also_once_that_is_replaced():
    opreg.define("Step", "floor(X)")
    net = built("Step")
    opreg.gradient_maker("Step")(lambda op: op.pass_gradient(0) or [])
    opreg.define("Step", "3 * X")
    assert (result(net), result(net, net.AddGradientOperators(["y"])["x"])) == (2, 1)


def test_an_engine_that_comes_later_serves_a_definition_that_has_run():
    op = core.CreateOperator("Relu", "x", "y", engine="LATE")
    net = core.Net("n")
    net.Proto().op.append(op)
    assert result(net) == 2
    opreg.implementation("Relu", engine="LATE")(lambda X: X + 40)
    assert result(net) == 42


def test_a_type_that_is_edited_by_hand_means_its_name():
    opreg.define("Edited", "X + 1")
    opreg.define("Mish", "10 * X")
    for first, second, expected in (("Edited", "Sqr", 4), ("Sqr", "Edited", 3), ("Sqr", "Mish", 20)):
        net = built(first)
        net.Proto().op[0].type = second
        assert result(net) == expected


def test_a_replaced_formula_is_forgotten():
    before = registry.state.retired
    for factor in range(5):
        opreg.define("Edited", f"{factor} * X")
    assert registry.state.retired == before


def use_as_gradient(name, helper):
    opreg.gradient_maker(name)(lambda op: [core.CreateOperator(helper, op.output_grad(0), op.input_grad(0))])


def slope(net):
    return result(net, net.AddGradientOperators(["y"])["x"])


@pytest.mark.parametrize(("helper", "before"), [("Helper", 3), ("Negative", -1)])
def test_the_names_in_a_maker_mean_what_they_did_when_the_net_was_built(helper, before):
    opreg.define("Helper", "3 * X")
    opreg.operator("Plain")(lambda X: X)
    use_as_gradient("Plain", helper)
    nets = [built("Plain")]
    for factor in (5, 7):
        opreg.define(helper, f"{factor} * X")
        nets.append(built("Plain"))
    opreg.operator("Plain")(lambda X: -X)
    assert [(result(net), slope(net)) for net in nets] == [(2, before), (2, 5), (2, 7)]


def test_a_maker_may_name_an_operator_that_is_declared_after_the_net():
    opreg.operator("Cube")(lambda X: X)
    use_as_gradient("Cube", "CubeGradient")
    net = built("Cube")
    opreg.define("Relu", "X")
    opreg.operator("CubeGradient")(lambda dY: 9 * dY)
    assert slope(net) == 9


def test_a_formula_that_comes_back_has_none_of_its_earlier_code():
    opreg.define("Edited", "X * X")
    first = built("Edited")
    use_as_gradient("Edited", "Negative")
    opreg.implementation("Edited", engine="MINE")(lambda X: X + 40)
    opreg.define("Edited", "X")
    opreg.define("Edited", "X * X")
    second = core.Net("n")
    second.Edited("x", "y", engine="MINE")
    opreg.define("Edited", "X")
    assert (slope(first), result(second), slope(second)) == (-1, 4, 4)


def test_terms_are_added_up_by_the_built_in_sum():
    opreg.define("Sum(A, B)", "A - B")
    opreg.operator("Twice")(lambda X: 2 * X)
    opreg.gradient_maker("Twice")(
        lambda op: op.add_terms(0, [core.CreateOperator("Copy", op.output_grad(0), []) for _ in range(2)])
    )
    assert slope(built("Twice")) == 2


def test_an_engine_added_later_serves_a_net_whose_maker_has_outlived_a_name():
    opreg.operator("Plain")(lambda X: X)
    use_as_gradient("Plain", "Negative")
    net = core.Net("n")
    net.Plain("x", "y", engine="LATE")
    opreg.define("Negative", "X")
    opreg.implementation("Plain", engine="LATE")(lambda X: X + 40)
    assert (result(net), slope(net)) == (42, -1)
