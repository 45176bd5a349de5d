import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opreg import OpregError, core, workspace
from opreg.base import dtypes
from opreg.model_helper import ExtractPredictorNet
from opreg.predictor import mobile_exporter, predictor_exporter
from opreg.proto import read_net
from tests.support import DATA, ROOT
from tests.training import batch, classifier, start, train

SAVED = DATA / "saved"
X = np.float32([[1, 2], [3, 4]])


def affine(stand_in=None):
    """`x @ [1, 10] + 0`, which lists its input last. Its bias looks like the stand-in for an input."""
    init, net = core.Net("init"), core.Net("affine")
    net.AddExternalInput(init.GivenTensorFill([], "w", shape=[1, 2], values=[1.0, 10.0]), "b", "unread")
    init.ConstantFill([], "b", shape=[1])
    if stand_in:
        init.ConstantFill([], "x", shape=stand_in)
    net.FC(["x", "w", "b"], "fc").Dropout([], ["y", "mask"], is_test=1)
    return init, net


def test_caffe2s_export_gives_caffe2s_prediction():
    recorded = np.load(SAVED / "prediction.npz")
    predictor = workspace.Predictor((SAVED / "init_net.pb").read_bytes(), (SAVED / "predict_net.pb").read_bytes())
    for inputs in ([recorded["data"]], {"data": recorded["data"]}):
        np.testing.assert_allclose(predictor.run(inputs), [recorded["prob"]], rtol=1e-5)
    assert workspace.Blobs() == []


def test_exporting_caffe2s_export_again_changes_nothing():
    init_net, predict_net = read_net(SAVED / "init_net.pb"), read_net(SAVED / "predict_net.pb")
    workspace.RunNetOnce(init_net)
    assert mobile_exporter.Export(workspace, predict_net, predict_net.external_input[1:]) == (init_net, predict_net)


@pytest.mark.parametrize("stand_in", [None, [1], [1, 1]])
def test_a_list_binds_to_the_inputs_that_are_not_weights(stand_in):
    predictor = workspace.Predictor(*affine(stand_in))
    first, second = predictor.run([X]), predictor.run([X[:1] * 2])
    assert ([y.tolist() for y in first], [y.tolist() for y in second]) == ([[[21], [43]]], [[[42]]])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [({}, "reads 'x'"), ({"X": X}, "no input 'X'. Did you mean 'x'"), ([X, X], "2 array"), (X, "list of arrays")],
)
def test_a_bad_call_is_refused_and_never_sees_the_last_ones_data(inputs, words):
    predictor = workspace.Predictor(*affine([1, 1]))
    predictor.run([X])
    with pytest.raises(OpregError, match=words):
        predictor.run(inputs)
    assert predictor.run([X])[0].tolist() == [[21], [43]]


def test_bad_models_are_refused():
    init, net = affine()
    for predict_net, words in (
        (b"", "no operators"),
        (b"\xff\xff", "predict_net: not a binary"),
        ("a.pb", "found str"),
    ):
        with pytest.raises(OpregError, match=words):
            workspace.Predictor(init, predict_net)
    net.Proto().op.extend(core.CreateOperator(name, "y", "y") for name in ("RoIAlign", "BBoxTransform"))
    with pytest.raises(OpregError, match="unknown operators 'RoIAlign', 'BBoxTransform'"):
        workspace.Predictor(init, net)


def test_threads_get_their_own_answers():
    predictor = workspace.Predictor(*affine())
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: predictor.run([np.full((1 + n % 3, 2), n, np.float32)])[0], range(200)))
    assert [y.ravel().tolist() for y in answers] == [[11 * n] * (1 + n % 3) for n in range(200)]


def test_the_weights_are_held_only_as_given_and_packed():
    workspace.FeedBlob("w", weights := np.ones((1000, 1000), np.float32))
    workspace.FeedBlob("b", weights[0])
    net = core.Net("wide")
    net.FC(["x", "w", "b"], "y")
    nets = [each.SerializeToString() for each in mobile_exporter.Export(workspace, net, ["w", "b"])]
    workspace.Predictor(*nets).run([weights[:1]])
    tracemalloc.start()
    try:
        predictor = workspace.Predictor(*nets)
        predictor.run([weights[:1]])
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2.2 * weights.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_export_keeps_type_and_shape(dtype, shape, rng):
    value = np.asarray(rng.integers(-100, 100, shape)).astype(dtypes.numpy_dtype(dtype))
    workspace.FeedBlob("w", value)
    net = core.Net("copy")
    net.Copy("w", "y")
    np.testing.assert_array_equal(
        workspace.Predictor(*mobile_exporter.Export(workspace, net, ["w"])).run([])[0], value, strict=True
    )


def test_export_does_not_round_float64():
    workspace.FeedBlob("w", np.array([0.1]))
    init_net, _ = mobile_exporter.Export(workspace, affine()[1], ["w"])
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init_net)
    assert workspace.FetchBlob("w").tolist() == [0.1]


def test_a_model_comes_back_from_its_db(tmp_path):
    model, path = classifier(), tmp_path / "model.minidb"
    start(model)
    train(model, [0])
    expected, (net, params) = workspace.FetchBlob("prob"), ExtractPredictorNet(model.net, ["data"], ["prob"])
    with pytest.raises(OpregError, match=r"\['fc1_w'\] are read, but are neither"):
        predictor_exporter.PredictorExportMeta(net, params[1:], ["data"], ["prob"])
    meta = predictor_exporter.PredictorExportMeta(predict_net=net, parameters=params, inputs=["data"], outputs=["prob"])
    predictor_exporter.save_to_db("minidb", path, meta)
    workspace.ResetWorkspace()

    net = predictor_exporter.prepare_prediction_net(path, "minidb")
    workspace.FeedBlob("data", batch(0)[0])
    workspace.RunNet(net)
    np.testing.assert_array_equal(workspace.FetchBlob("prob"), expected)
    with pytest.raises(OpregError, match="holds no net"):
        predictor_exporter.prepare_prediction_net(SAVED / "blobs.minidb", "minidb")


def test_the_lenet_example_trains_saves_and_serves(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "examples" / "lenet.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.95
    assert read_net(tmp_path / "predict_net.pb").external_output == ["prob"]


def test_an_exported_input_cannot_be_left_out_but_a_weight_that_looks_like_one_can():
    workspace.FeedBlob("offset", np.zeros((1, 1), np.float32))
    net = core.Net("difference")
    net.Sub(["a", "b"], "c").Add("offset", "y")
    predictor = workspace.Predictor(*mobile_exporter.Export(workspace, net, ["offset"]))
    with pytest.raises(OpregError, match="reads 'b', which neither"):
        predictor.run({"a": X})
    for inputs in ([3 * X, X], {"a": 3 * X, "b": X}):
        np.testing.assert_array_equal(predictor.run(inputs), [2 * X])


def test_a_list_binds_to_an_input_that_the_init_net_fills_at_full_size():
    predictor = workspace.Predictor(*affine(stand_in=[1, 2]))
    np.testing.assert_array_equal(predictor.run([X[:1]]), [[[21]]])


def test_an_input_that_is_never_read_is_not_fed_to_a_weight_of_zeros():
    init, net = core.Net("init"), core.Net("net")
    init.ConstantFill([], "zeros", shape=[2])
    net.AddExternalInput("x")
    net.Copy("zeros", "y")
    assert workspace.Predictor(init, net).run([np.float32([1, 2])])[0].tolist() == [0, 0]
