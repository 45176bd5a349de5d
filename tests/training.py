"""Small models that several test files train."""

import numpy as np

from opreg import brew, core, model_helper, workspace
from opreg.proto import caffe2_pb2


def classifier(seed=1, dropout=False, name="classifier"):
    """An MLP from `data` (N, 6) and `label` to `loss`, with its gradients."""
    model = model_helper.ModelHelper(name)
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU, random_seed=seed)):
        hidden = brew.prelu(model, brew.fc(model, "data", "fc1", 6, 8), "act", num_channels=8)
        if dropout:
            hidden = brew.dropout(model, hidden, "dropped", ratio=0.3, is_test=False)
        prob = brew.softmax(model, brew.fc(model, hidden, "fc2", 8, 3), "prob")
        model.AddGradientOperators([model.LabelCrossEntropy([prob, "label"], "xent").AveragedLoss([], "loss")])
    return model


def batch(step):
    rng = np.random.default_rng(step)
    return rng.standard_normal((16, 6), np.float32), rng.integers(3, size=16, dtype=np.int32)


def start(model):
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["data", "label"])


def train(model, steps, rows=slice(None)):
    for step in steps:
        data, label = batch(step)
        workspace.FeedBlob("data", data[rows])
        workspace.FeedBlob("label", label[rows])
        workspace.RunNet(model.net)
    return {str(param): workspace.FetchBlob(param) for param in model.params}
