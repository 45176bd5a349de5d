import inspect
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opreg import OpregError, core, functional, workspace
from tests.support import needs, run_op

X = np.array([[-2.0, 1.0, 3.0], [4.0, -5.0, 0.0]], "f")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


AWKWARD = [X.T, X[:, ::-2], X.astype(">f4"), read_only(X), unaligned(X), X.tolist(), np.float32(-2), -2.0]
AWKWARD += [np.broadcast_to(X, (2, 2, 3)), X[:0], X.astype(ml_dtypes.bfloat16)]


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("value", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_arrays_just_work(value, copy):
    before = np.array(value, "d")
    expected = np.where(before < 0, before / 2, before)
    assert_array_equal(functional.leaky_relu(value, 0.5).astype("d"), expected, strict=True)
    workspace.FeedBlob("x", value, copy=copy)
    workspace.RunOperatorOnce(core.CreateOperator("LeakyRelu", "x", "y", alpha=0.5))
    assert_array_equal(workspace.FetchBlob("y").astype("d"), expected, strict=True)
    assert_array_equal(np.array(value, "d"), before)


def test_dlpack_producers_can_be_fed():
    torch = needs("torch")
    assert_array_equal(run_op("Relu", torch.from_numpy(X).T), np.maximum(X.T, 0), strict=True)
    with pytest.raises(OpregError, match="grad"):
        workspace.FeedBlob("x", torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("value", [np.ones(2, "u4"), np.ones(2, "c8"), [[1], [1, 2]], None, np.ma.masked_all(2), {}])
def test_values_that_cannot_be_fed_leave_the_blob_alone(value):
    workspace.FeedBlob("x", X)
    with pytest.raises(OpregError, match="cannot feed 'x'"):
        workspace.FeedBlob("x", value)
    assert_array_equal(workspace.blobs["x"], X)


def test_text_comes_back_as_bytes_and_is_no_operand():
    workspace.FeedBlob("word", "é")
    workspace.FeedBlob("words", np.array(["a", "bc"]))
    assert workspace.FetchBlob("word") == "é".encode() and workspace.FetchBlob("words").tolist() == [b"a", b"bc"]
    with pytest.raises(OpregError, match="'words' holds text"):
        workspace.RunOperatorOnce(core.CreateOperator("Relu", "words", "y"))


def test_feed_and_fetch_copy_unless_told_not_to():
    mine = X.copy()
    workspace.FeedBlob("x", mine)
    mine += 1
    workspace.FetchBlob("x")[...] = 9
    assert_array_equal(workspace.FetchBlob("x"), X)
    workspace.FeedBlob("x", mine, copy=False)
    assert np.shares_memory(workspace.FetchBlob("x", copy=False), mine)


def test_only_an_in_place_operator_writes_to_a_shared_array():
    mine = X.copy()
    workspace.FeedBlob("y", mine, copy=False)
    workspace.FeedBlob("y", X * 7)
    workspace.FeedBlob("y", mine, copy=False)
    workspace.FeedBlob("x", X * 7)
    workspace.RunOperatorOnce(core.CreateOperator("Relu", "x", "y"))
    assert_array_equal(mine, X)
    workspace.FeedBlob("y", mine, copy=False)
    workspace.RunOperatorOnce(core.CreateOperator("Relu", "y", "y"))
    assert_array_equal(mine, np.maximum(X, 0))


def test_an_output_fed_back_without_a_copy_is_read_before_it_is_overwritten():
    start = np.arange(100, dtype="f").reshape(10, 10)
    workspace.FeedBlob("x", start)
    op = core.CreateOperator("Transpose", "x", "y")
    workspace.RunOperatorOnce(op)
    workspace.FeedBlob("x", workspace.FetchBlob("y", copy=False), copy=False)
    workspace.RunOperatorOnce(op)
    assert_array_equal(workspace.FetchBlob("y"), start)


def test_missing_and_never_written_blobs():
    workspace.CreateBlob("weights")
    assert workspace.HasBlob("weights") and workspace.Blobs() == ["weights"]
    with pytest.raises(OpregError, match="never been written"):
        workspace.FetchBlob("weights")
    with pytest.raises(OpregError, match="never been written"):
        workspace.RunOperatorOnce(core.CreateOperator("Relu", "weights", "y"))
    with pytest.raises(OpregError, match=r"does not exist.*Did you mean 'weights'"):
        workspace.FetchBlob("wieghts")


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "args", "words"),
    [
        ("LeakyRelu", "x", "z", {"alhpa": 0.1}, "unknown argument 'alhpa'. Did you mean 'alpha'"),
        ("LeakyRelu", "x", "z", {"alpha": "big"}, "'alpha' must be a number, found 'big'"),
        ("LeakyRelu", "x", "z", {"alpha": float("nan")}, "'alpha' must be a number"),
        ("ReluN", "x", "z", {"n": 0}, "must satisfy n > 0"),
        ("Relu", ["x", "x"], "z", {}, r"inputs must be 1 \(X\), found 2"),
        ("Relu", "x", ["z", "w"], {}, "outputs must be 1"),
        ("Relu", "whole", "z", {}, "found int64"),
        ("Relu", "nowhere", "z", {}, "'nowhere' does not exist"),
        ("PRelu", ["x", "slope"], "slope", {}, "in-place over input Slope"),
        ("PRelu", ["x", "x"], "z", {}, r"Slope must have one element.*found \(2, 3\)"),
        ("PRelu", ["x", "wide"], "z", {}, "must have the type of input X"),
        ("PRelu", ["x", "slope"], "z", {"order": "NHCW"}, "must be one of NCHW, NHWC"),
        ("ReluGradient", ["x", "slope"], "z", {}, "must have shape"),
        ("PReluGradient", ["x", "slope", "x", "slope"], ["z", "w"], {}, "must have shape"),
        ("LeakyReluGradient", ["x", "x"], "z", {"alpha": -1}, "only if alpha >= 0"),
        ("FC", ["x", "slope", "slope"], "z", {}, "has 3 features"),
        ("ConstantFill", [], "z", {"shape": [2**40, 2**40]}, "too large"),
        ("ConstantFill", [], "z", {"shape": [-1]}, "negative size"),
        ("LearningRate", "whole", "z", {}, "'base_lr' is required"),
    ],
)
def test_bad_definitions_are_refused_before_anything_is_written(op_type, inputs, outputs, args, words):
    for name, value in {"x": X, "slope": X[0], "wide": X[0].astype("d"), "whole": np.arange(1), "y": X}.items():
        workspace.FeedBlob(name, value)
    net = core.Net("bad")
    net.Relu("x", "y")
    line = inspect.currentframe().f_lineno + 1
    getattr(net, op_type)(inputs, outputs, **args)
    with pytest.raises(OpregError, match=words) as raised:
        workspace.RunNetOnce(net)
    assert str(raised.value).startswith(f"net {net.Name()!r}, op 1 ({op_type}:")
    assert f"{__file__}:{line}" in str(raised.value)
    assert_array_equal(workspace.FetchBlob("y"), X)


def test_all_unknown_operators_are_named_at_once():
    net = core.Net("unknown").Proto()
    net.op.extend(core.CreateOperator(name, "x", "y") for name in ("Relu", "Rellu", "Teleport", "Rellu"))
    with pytest.raises(OpregError, match=r"unknown operators 'Rellu', 'Teleport'. Did you mean 'Relu'"):
        workspace.CreateNet(net)


def test_unknown_engine_and_helpers_arguments_are_accepted():
    result = run_op("LeakyRelu", X, engine="NOWHERE", alpha=1, order="NCHW", use_cudnn=True)
    assert_array_equal(result, X)


def test_created_net_is_a_snapshot_and_follows_new_shapes_and_types():
    workspace.FeedBlob("x", X)
    net = core.Net("snapshot")
    net.PRelu(["x", "slope"], "y")
    with pytest.raises(OpregError, match="'slope' does not exist"):
        workspace.CreateNet(net)
    workspace.CreateNet(net, input_blobs=["slope"])
    net.Relu("y", "later")
    for shape, dtype in [((2, 3), "f"), ((9000, 3), "f"), ((9000, 3), "d"), ((1, 3, 2), "e"), ((2, 3), "f")]:
        workspace.FeedBlob("x", -np.ones(shape, dtype))
        workspace.FeedBlob("slope", np.full(3, 0.5, dtype))
        workspace.RunNet(net.Name(), 2)
        assert_array_equal(workspace.FetchBlob("y"), np.full(shape, -0.5, dtype), strict=True)
    workspace.FeedBlob("slope", np.ones(2, "f"))
    with pytest.raises(OpregError, match="Slope"):
        workspace.RunNet(net)
    assert workspace.RunNet(net, allow_fail=True) is False and not workspace.HasBlob("later")
    with pytest.raises(OpregError, match="overwrite=True"):
        workspace.CreateNet(net)


def test_a_bad_label_is_caught_on_every_run_and_changes_nothing():
    workspace.FeedBlob("x", X)
    workspace.FeedBlob("label", np.array([0, 2]))
    net = core.Net("labels")
    net.LabelCrossEntropy([net.Softmax("x", "p"), "label"], "loss")
    workspace.CreateNet(net)
    workspace.RunNet(net)
    before = workspace.FetchBlobs(["p", "loss"])
    workspace.FeedBlob("x", -X)
    for bad in (3, -1):
        workspace.FeedBlob("label", np.array([0, bad]))
        with pytest.raises(OpregError, match=f"op 1 .*label {bad} in row 1 is out of range for 3 classes"):
            workspace.RunNet(net)
    for name, value in zip(["p", "loss"], before):
        assert_array_equal(workspace.FetchBlob(name), value)


def test_named_workspaces():
    workspace.FeedBlob("x", X)
    with workspace.WorkspaceGuard("other"):
        assert workspace.CurrentWorkspace() == "other" and not workspace.HasBlob("x")
        seen = []
        thread = threading.Thread(target=lambda: seen.append(workspace.CurrentWorkspace()))
        thread.start()
        thread.join()
    assert seen == ["other"] and workspace.HasBlob("x") and {"default", "other"} <= set(workspace.Workspaces())
    with pytest.raises(OpregError, match="no workspace 'absent'"):
        workspace.SwitchWorkspace("absent")


def test_shape_inference_runs_nothing():
    net = core.Net("shapes")
    net.AddGradientOperators([net.LabelCrossEntropy([net.FC(["x", "w", "b"], "h"), "label"], "loss")])
    given = {"x": [8, 3], "w": [5, 3], "b": [5], "label": [8]}
    shapes, types = workspace.InferShapesAndTypes([net], given)
    assert (shapes["h"], shapes["loss"], shapes["w_grad"]) == ([8, 5], [8], [5, 3]) and workspace.Blobs() == []
    assert (types["h"], types["label"]) == (core.DataType.FLOAT, core.DataType.INT32)
    with pytest.raises(OpregError, match="FC"):
        workspace.InferShapesAndTypes([net], given | {"w": [5, 4]})


@pytest.mark.parametrize(
    ("op_type", "shapes", "cost"),
    [
        ("FC", [(2, 3), (5, 3), (5,)], (70, 40, 104)),
        ("LeakyRelu", [(2, 3)], (12, 24, 24)),
        ("Relu", [(4,)], (0, 16, 16)),
    ],
)
def test_costs_are_caffe2s(op_type, shapes, cost):
    names = [f"in{index}" for index in range(len(shapes))]
    for name, shape in zip(names, shapes):
        workspace.FeedBlob(name, np.zeros(shape, "f"))
    assert workspace.GetOperatorCost(core.CreateOperator(op_type, names, "y"), names) == cost


def test_float_arguments_and_defaults_keep_double_precision():
    assert_allclose(run_op("LeakyRelu", np.array([-1.0]), alpha=0.2), [-0.2], rtol=0)
    assert_allclose(functional.leaky_relu(np.array([-1.0]), slope=1 / 3), [-1 / 3], rtol=0)


def test_a_list_of_strings_is_fed_as_it_stands():
    workspace.FeedBlob("s", [b"a\0", "b"])
    assert workspace.FetchBlob("s").tolist() == [b"a\0", b"b"]
    with pytest.raises(OpregError, match="numbers or of strings"):
        workspace.FeedBlob("s", [1, "b"])


@pytest.mark.parametrize("dims", [3, [2.5], [None, 4]])
def test_dimensions_must_be_whole_numbers(dims):
    with pytest.raises(OpregError, match="dimensions of 'x' must be whole numbers"):
        workspace.InferShapesAndTypes([core.Net("empty")], {"x": dims})


@pytest.mark.parametrize("rows", [1, 20_000])
def test_products_give_nan_whatever_numpys_error_settings(rows):
    with np.errstate(all="raise"):
        result = run_op("FC", np.full((rows, 2), np.inf, "f"), np.float32([[0, 1], [1, 1]]), np.zeros(2, "f"))
    assert_array_equal(result[0], [np.nan, np.inf])
