import numpy as np
import pytest

from opreg import GradientError, OpregError, core, workspace


def double(inputs, outputs):
    outputs[0].reshape(inputs[0].shape)
    outputs[0].data[...] = 2 * inputs[0].data


def run(function, inputs="x", outputs="y", **options):
    net = core.Net("python")
    net.Python(function, **options)(inputs, outputs)
    workspace.RunNetOnce(net)


@pytest.fixture(autouse=True)
def x(fresh_workspace):
    workspace.FeedBlob("x", np.array([3.0, 4]))


def test_reshape_makes_float32_and_feed_keeps_the_type():
    run(double)
    run(lambda inputs, outputs: outputs[0].feed(inputs[0].data.astype(np.int16)), outputs="z")
    run(lambda inputs, outputs: outputs[0].init([2, 1], core.DataType.INT64), [], "w")
    assert [repr(array.tolist()) + array.dtype.name for array in workspace.FetchBlobs(["y", "z", "w"])] == [
        "[6.0, 8.0]float32",
        "[3, 4]int16",
        "[[0], [0]]int64",
    ]


def test_inputs_are_writable_and_in_place_keeps_the_values():
    run(lambda inputs, outputs: inputs[0].data.__iadd__(1), outputs=[])
    run(double, outputs="x")
    assert (workspace.FetchBlob("x").tolist(), workspace.FetchBlob("x").dtype) == ([8, 10], np.float64)


def test_the_workspace_is_passed_on_request():
    def function(inputs, outputs, ws):
        outputs[0].feed(2 * ws.blobs["x"].fetch())
        ws.create_blob("extra").feed(ws.blobs["y"].fetch() + 1)
        assert "missing" not in ws.blobs

    run(function, [], pass_workspace=True)
    np.testing.assert_array_equal(workspace.FetchBlobs(["y", "extra"]), [[6, 8], [7, 9]])


def test_grad_f_gets_inputs_outputs_and_output_gradients():
    def gradient(inputs, outputs):
        h, y, dy = (each.data for each in inputs)
        outputs[0].feed(3 * y / h * dy)

    net = core.Net("cube")
    y = net.Python(lambda i, o: o[0].feed(i[0].data ** 3), gradient)(net.Relu("x", "h"), "y")
    net.AddGradientOperators([net.Scale(y, "loss", scale=2.0)])
    assert {"Python", "PythonGradient"} <= {op.type for op in net.Proto().op}
    workspace.CreateNet(net)
    for x in (np.array([3.0, 4]), np.array([1.0, 2]), np.array([5.0])):
        workspace.FeedBlob("x", x)
        workspace.RunNet(net)
        np.testing.assert_allclose(workspace.FetchBlob("x_grad"), 6 * x**2)


def test_indices_choose_the_gradients():
    def forward(inputs, outputs):
        outputs[0].feed(inputs[0].data)
        outputs[1].feed(inputs[0].data * inputs[1].data)

    def gradient(inputs, outputs):
        assert (len(inputs), len(outputs)) == (5, 1)
        outputs[0].feed(inputs[0].data * inputs[4].data)

    workspace.FeedBlob("w", np.ones(2))
    net = core.Net("chosen")
    _, y = net.Python(forward, gradient, grad_output_indices=[1], grad_input_indices=[1])(["x", "w"], ["copy", "y"])
    assert "x" not in net.AddGradientOperators([y])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("w_grad").tolist() == [3, 4]


def test_an_exception_keeps_its_type_and_the_old_output():
    def fail(inputs, outputs):
        outputs[0].feed(np.zeros(2))
        raise ZeroDivisionError("mine")

    run(double)
    with pytest.raises(ZeroDivisionError, match="mine"):
        run(fail)
    assert workspace.FetchBlob("y").tolist() == [6, 8]


def test_mistakes_are_named():
    net = core.Net("mistakes")
    with pytest.raises(OpregError, match="takes functions"):
        net.Python(["x"], ["y"])
    with pytest.raises(OpregError, match="call reshape or feed"):
        run(lambda inputs, outputs: outputs[0].data)
    with pytest.raises(GradientError, match="no grad_f"):
        net.AddGradientOperators([net.Python(double)("x", "y")])
    with pytest.raises(OpregError, match="only in the process that built it"):
        workspace.RunOperatorOnce(core.CreateOperator("Python", "x", "y", token="double:0"))
