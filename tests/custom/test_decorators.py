import numpy as np
import pytest

import opreg
from opreg import GradientError, OpregError, SchemaError, core, functional, workspace
from opreg.proto import caffe2_pb2
from opreg.registry import registry
from tests.support import run_op


def register_running_sum():
    @opreg.operator("RunningSum")
    def running_sum(X, axis=-1, reverse=False):
        """Adds up along an axis."""
        return np.flip(np.cumsum(np.flip(X, axis), axis), axis) if reverse else np.cumsum(X, axis)

    @opreg.gradient_maker("RunningSum")
    def gradient(op):
        args = {"axis": op.arg("axis"), "reverse": not op.arg("reverse")}
        return [core.CreateOperator("RunningSum", op.output_grad("Y"), op.input_grad("X"), **args)]


def test_a_function_declares_its_schema():
    @opreg.operator("Rich", outputs=["Low", "High"], dtypes=["float32", "int32"])
    def rich(X, W=None, k=2, rate: float = 1, *, mode="fast", axes=(0, 1), needed: int, cap=None):
        """Does much."""

    schema = registry.schema("Rich")
    assert (schema.doc, schema.file, schema.dtypes) == ("Does much.", __file__, ("float32", "int32"))
    assert (schema.min_input, schema.max_input, schema.min_output) == (1, 2, 2)
    assert [(arg.name, arg.type, arg.default, arg.required) for arg in schema.args] == [
        ("k", "int", 2, False),
        ("rate", "float", 1.0, False),
        ("mode", "string", "fast", False),
        ("axes", "ints", (0, 1), False),
        ("needed", "int", None, True),
        ("cap", "float", None, False),
    ]


@pytest.mark.parametrize("has_rule", [False, True])
def test_it_trains_in_a_scoped_net_with_or_without_a_shape_rule(has_rule):
    register_running_sum()
    if has_rule:
        opreg.shape_rule("RunningSum")(lambda X: X)
    net = core.Net("running")
    with core.NameScope("inner"):
        grads = net.AddGradientOperators([net.Sqr(net.RunningSum(net.Relu("x", "h"), "s"), "y")])
    workspace.FeedBlob("inner/x", np.zeros(1))
    workspace.CreateNet(net)
    for x, expected in [([1.0, 2, 3], [20, 18, 12]), ([1.0, 1, 1], [12, 10, 6]), ([2.0, -1], [8, 0])]:
        workspace.FeedBlob("inner/x", np.array(x))
        workspace.RunNet(net)
        np.testing.assert_array_equal(workspace.FetchBlob(grads["inner/x"]), expected)
    np.testing.assert_array_equal(functional.running_sum(np.ones((2, 2)), axis=0), [[1, 1], [2, 2]])
    if has_rule:
        assert workspace.InferShapesAndTypes([net], {"inner/x": [7]})[0]["inner/y"] == [7]
    else:
        with pytest.raises(OpregError, match="known only once RunningSum has run"):
            workspace.InferShapesAndTypes([net], {"inner/x": [7]})


def test_without_a_rule_the_shape_may_depend_on_values():
    opreg.operator("Positives")(lambda X: X[X > 0])
    net = core.Net("positives")
    net.Positives("x", "p").Sqr([], "y")
    for x, expected in [([1.0, -2, 3], [1, 9]), ([-1.0, 2, -3], [4])]:
        workspace.FeedBlob("x", np.array(x))
        workspace.RunNetOnce(net)
        assert workspace.FetchBlob("y").tolist() == expected
    with pytest.raises(OpregError, match="found int64"):
        run_op("Positives", np.arange(3))


def test_a_gradient_operator_inherits_the_arguments():
    opreg.operator("Times")(lambda X, k=2.0: k * X)
    opreg.operator("TimesGradient")(lambda dY, k: k * dY)
    opreg.gradient_maker("Times")(lambda op: core.CreateOperator("TimesGradient", op.output_grad(0), op.input_grad(0)))
    workspace.FeedBlob("x", np.ones(1))
    net = core.Net("times")
    net.AddGradientOperators([net.Times(net.Times("x"), k=5.0)])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("x_grad") == 10


def test_several_outputs_of_several_types():
    opreg.operator("Best", outputs=["Value", "Index"])(lambda X: (X.max(-1), X.argmax(-1)))
    opreg.shape_rule("Best")(lambda X: [X.shape[:-1], (X.shape[:-1], np.int64)])
    value, index = functional.best(np.float16([1, 5, 2]))
    assert (value, value.dtype, value.shape, index, index.dtype) == (5, np.float16, (), 1, np.int64)


def test_a_rule_reads_the_values_that_decide_a_shape(load):
    load("""
        Repeat:
          doc: Repeats a vector.
          inputs: {X: Data., Count: {dtypes: int64, decides_shape: true}}
          outputs: {Y: Result.}
    """)
    opreg.shape_rule("Repeat")(lambda X, Count: (X.shape[0] * int(Count.value),))
    opreg.implementation("Repeat")(lambda X, Count: np.tile(X, int(Count)))
    assert [run_op("Repeat", np.ones(2), np.array(count)).shape for count in (3, 1)] == [(6,), (2,)]


SWAP = """
    Swap:
      doc: Exchanges two tensors.
      inputs: {A: One., B: The other.}
      outputs: {C: B., D: A.}
      inplace: {C: A, D: B}
"""


@pytest.mark.parametrize("rule", ["", "      shape: same_as(A)"])
def test_results_may_be_the_inputs_that_they_overwrite(load, rule):
    load(SWAP + rule)
    opreg.implementation("Swap")(lambda A, B: (B, A))
    workspace.FeedBlob("a", np.zeros(2))
    workspace.FeedBlob("b", np.ones(2))
    workspace.RunOperatorOnce(core.CreateOperator("Swap", ["a", "b"], ["a", "b"]))
    np.testing.assert_array_equal(workspace.FetchBlobs(["a", "b"]), [[1, 1], [0, 0]])
    if rule:
        with pytest.raises(OpregError, match="must have the shape of A"):
            run_op("Swap", np.ones(2), np.ones(3), outputs=2)


@pytest.mark.parametrize(
    ("function", "rule", "error", "message"),
    [
        (lambda X: X[:1], lambda X: X, OpregError, r"shape \(1,\) for output Y, but its shape rule says float32 of"),
        (lambda X: X > 0, lambda X: X, OpregError, "returned bool"),
        (lambda X: None, lambda X: X, OpregError, "must return an array"),
        (lambda X: (X, X), None, OpregError, "must return an array"),
        (lambda X: X * 1j, None, OpregError, "complex64 is not supported"),
        (lambda X: X, lambda X: "same", OpregError, "must return a shape"),
        (lambda X: X, lambda X: (-1,), OpregError, "negative"),
        (lambda X: X, lambda X: (X.shape, "float"), OpregError, "gives the dtype 'float'"),
        (lambda X: X.__imul__(2), lambda X: X, ValueError, "read-only"),
        (lambda X: {}["key"], None, KeyError, "in the implementation of the operator Faulty"),
    ],
)
def test_a_faulty_function_is_caught_and_writes_nothing(function, rule, error, message):
    opreg.operator("Faulty")(function)
    if rule:
        opreg.shape_rule("Faulty")(rule)
    with pytest.raises(error, match=message):
        run_op("Faulty", np.ones(3, np.float32))
    assert workspace.FetchBlob("in0").tolist() == [1, 1, 1]
    assert not workspace.HasBlob("out0")


def test_wider_floats_are_rounded_to_the_rule_s_type():
    opreg.operator("Wide")(lambda X: X.astype(np.float64) / 3)
    opreg.shape_rule("Wide")(lambda X: X.shape)
    assert functional.wide(np.float32([1])).tolist() == np.float32([1 / 3]).tolist()


def test_another_engine_for_a_built_in_operator():
    x = np.float32([-1, 2])
    assert run_op("LeakyRelu", x, engine="MARKED")[1] == 2
    opreg.implementation("LeakyRelu", engine="MARKED")(lambda X: np.full_like(X, 7))
    engines = ("MARKED", "MISSING,MARKED", "MISSING", "")
    assert [run_op("LeakyRelu", x, engine=engine)[1] for engine in engines] == [7, 7, 2, 2]
    with pytest.raises(OpregError, match="no parameter 'alpha', so it would ignore"):
        run_op("LeakyRelu", x, engine="MARKED", alpha=0.5)
    opreg.implementation("FC", engine="MARKED")(lambda X, W, b: X @ W.T + b + 100)
    assert run_op("FC", np.ones((1, 2)), np.ones((3, 2)), np.ones(3), engine="MARKED").tolist() == [[103] * 3]


def test_an_operator_for_cuda_alone_still_has_shapes():
    opreg.operator("GpuOnly", device="cuda")(lambda X: X.sum(0))
    opreg.shape_rule("GpuOnly")(lambda X: X.shape[1:])
    assert registry.entry("GpuOnly").devices == ["cuda"]
    with pytest.raises(OpregError, match="no implementation for the CPU"):
        run_op("GpuOnly", np.ones(2))
    net = core.Net("gpu")
    net.GpuOnly("x", "y", device_option=core.DeviceOption(caffe2_pb2.CUDA))
    assert workspace.InferShapesAndTypes([net], {"x": [2, 5]})[0]["y"] == [5]


def test_a_maker_replaces_the_gradient_of_a_user_s_formula():
    opreg.define("Rounded", "floor(X + 0.5)")
    opreg.gradient_maker("Rounded")(lambda op: op.pass_gradient("X") or [])
    assert core.GradientRegistry.GetGradientForOp(core.CreateOperator("Rounded", "x", "y"), ["g"]) == ([], ["g"])


def test_no_maker_means_no_gradient():
    opreg.operator("Opaque")(lambda X: X)
    net = core.Net("opaque")
    with pytest.raises(GradientError, match="Opaque has no gradient"):
        net.AddGradientOperators([net.Opaque("x")])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: opreg.operator(np.cumsum), "takes the operator's name"),
        (lambda: opreg.operator("Mine", device="gpu"), "device must be one of"),
        (lambda: opreg.operator("Mine", outputs=2), "list of names"),
        (lambda: opreg.operator("Mine")(3), "must be a function"),
        (lambda: opreg.implementation("Rleu", engine="A"), "Did you mean 'Relu'"),
        (lambda: opreg.implementation("Relu"), "default implementation already"),
        (lambda: opreg.implementation("Elu", engine="A")(lambda X, alfa: X), r"cannot be called as f\(X, alpha"),
        (lambda: opreg.shape_rule("Relu"), "shape rule already"),
        (lambda: opreg.gradient_maker("Relu"), "has a gradient already"),
    ],
)
def test_misuse_is_refused_at_once(misuse, message):
    with pytest.raises(SchemaError, match=rf"test_decorators\.py:\d+: .*{message}"):
        misuse()
    assert not core.IsOperator("Mine")
