"""Training, checkpoints and serving of a model that lies on a CUDA device."""

import numpy as np
import pytest

from opreg import brew, core, model_helper, optimizer, workspace
from opreg.predictor import mobile_exporter, predictor_exporter
from opreg.proto import caffe2_pb2

X = np.float32([[1, -2, 3], [0.5, 1, -1]])


def trained(device_type):
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    with core.DeviceScope(core.DeviceOption(device_type, random_seed=1)):
        workspace.FeedBlob("x", X)
        model.AddGradientOperators([brew.tanh(model, brew.fc(model, "x", "fc", 3, 2), "y")])
    optimizer.build_adam(model, 0.1, max_gradient_norm=0.5)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    return model


def test_a_model_trains_resumes_and_serves_as_on_the_cpu(cupy, tmp_path):
    workspace.RunNetOnce(trained(caffe2_pb2.CPU).net)
    expected = np.tanh(X @ workspace.FetchBlob("fc_w").T + workspace.FetchBlob("fc_b"))

    model, db, gpu = trained(caffe2_pb2.CUDA), str(tmp_path / "db"), core.DeviceOption(caffe2_pb2.CUDA)
    workspace.RunOperatorOnce(core.CreateOperator("Save", [*model.GetStateBlobs(), "x"], [], db=db))
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], db=db, load_all=1, device_option=gpu))
    assert isinstance(workspace.FetchBlob("fc_w", copy=False), cupy.ndarray)
    workspace.RunNetOnce(model.net)

    net, params = model_helper.ExtractPredictorNet(model.net, ["x"], ["y"])
    predictor = workspace.Predictor(*mobile_exporter.Export(workspace, net, params))
    assert predictor.run([X])[0] == pytest.approx(expected, rel=1e-5)

    predictor_exporter.save_to_db("minidb", db, predictor_exporter.PredictorExportMeta(net, params, ["x"], ["y"]))
    workspace.ResetWorkspace()
    net = predictor_exporter.prepare_prediction_net(db, "minidb")
    workspace.FeedBlob("x", X, gpu)
    workspace.RunNet(net)
    assert workspace.FetchBlob("y") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", [{}, {"random_seed": 3}], ids=["unseeded", "seeded"])
def test_a_training_step_uploads_only_its_batch_and_never_waits(fake, seed):
    model, gpu = model_helper.ModelHelper(), core.DeviceOption(caffe2_pb2.CUDA, **seed)
    with core.DeviceScope(gpu):
        hidden = brew.dropout(model, brew.relu(model, brew.fc(model, "x", "fc", 3, 4), "h"), "d", is_test=0)
        model.AddGradientOperators([model.net.SoftmaxWithLoss([hidden, "label"], ["p", "loss"])[1]])
        model.net.Accuracy(["p", "label"], "accuracy")
    optimizer.build_adam(model, 0.1, max_gradient_norm=0.5)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["x", "label"])
    for _ in range(2):
        fake.log.clear()
        workspace.FeedBlob("x", X, gpu)
        workspace.FeedBlob("label", np.int64([3, 0]), gpu)
        workspace.RunNet(model.net)
    assert [kind for kind, _ in fake.log if kind not in ("launch", "matmul")] == ["upload", "upload"]
