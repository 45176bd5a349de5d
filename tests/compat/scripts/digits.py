"""Train, test and deploy models that share their parameters; then both ways to export one."""

import os
import sys

import caffe2.python.predictor.predictor_exporter as pe
import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, cnn, core, model_helper, optimizer, visualize, workspace
from caffe2.python.predictor import mobile_exporter

from opreg.digits import load_digits


def leaky_relu(model, blob_in, blob_out, **kwargs):
    return model.net.LeakyRelu(blob_in, blob_out, **kwargs)


def add_input(model):
    data = model.Scale(model.Cast("pixels", "data", to=core.DataType.FLOAT), "data", scale=1.0 / 16)
    return model.StopGradient(data, data)


def add_layers(model, data):
    pooled = brew.max_pool(
        model, brew.conv(model, data, "conv", dim_in=1, dim_out=8, kernel=3), "pool", kernel=2, stride=2
    )
    return brew.softmax(model, brew.fc(model, brew.leaky_relu(model, pooled, "act"), "fc", 72, 10), "softmax")


brew.Register(leaky_relu)
folder = sys.argv[1]
workspace.ResetWorkspace(folder)
images, labels = load_digits()
pixels = (images * 16).astype(np.uint8)

train = model_helper.ModelHelper(name="train", arg_scope={"order": "NCHW"})
train.param_init_net.Proto().device_option.random_seed = 1
softmax = add_layers(train, add_input(train))
loss = train.AveragedLoss(train.LabelCrossEntropy([softmax, "label"], "xent"), "loss")
brew.accuracy(train, [softmax, "label"], "accuracy")
train.AddGradientOperators([loss])
optimizer.build_sgd(train, base_learning_rate=0.5, policy="step", stepsize=1, gamma=0.999)
train.Checkpoint([brew.iter(train, "iter"), *train.params], [], db="step_%05d.minidb", db_type="minidb", every=100)
train.Print("loss", [], to_file=1)
train.Summarize(train.param_to_grad[train.params[0]], [], to_file=1)

deploy = cnn.CNNModelHelper(name="deploy", init_params=False)
pooled = deploy.MaxPool(deploy.Conv("data", "conv", 1, 8, 3), "pool", kernel=2, stride=2)
deploy.Softmax(deploy.FC(deploy.LeakyRelu(pooled, pooled), "fc", 72, 10), "softmax")

workspace.RunNetOnce(train.param_init_net)
workspace.CreateNet(train.net, overwrite=True, input_blobs=["pixels", "label"])
for step in range(150):
    rows = slice(step % 30 * 50, step % 30 * 50 + 50)
    workspace.blobs["pixels"], workspace.blobs["label"] = pixels[rows], labels[rows]
    workspace.RunNet(train.net)
assert workspace.blobs["accuracy"] > 0.85
assert {"loss.log", "conv_w_grad.summary", "step_00100.minidb"} <= set(os.listdir(folder))
assert visualize.NCHW.ShowMultiple(workspace.FetchBlob("data")[:6]).shape == (17, 26)
assert visualize.NCHW.ShowChannels(workspace.FetchBlob("conv")[0]).shape == (20, 20)

init_net, predict_net = mobile_exporter.Export(workspace, deploy.net, deploy.params)
meta = pe.PredictorExportMeta(
    predict_net=deploy.net.Proto(), parameters=[str(p) for p in deploy.params], inputs=["data"], outputs=["softmax"]
)
pe.save_to_db("minidb", os.path.join(folder, "model.minidb"), meta)

workspace.ResetWorkspace(folder)
net = pe.prepare_prediction_net(os.path.join(folder, "model.minidb"), "minidb")
workspace.FeedBlob("data", images[1500:])
workspace.RunNetOnce(net)
assert np.mean(workspace.FetchBlob("softmax").argmax(1) == labels[1500:]) > 0.75

parsed = caffe2_pb2.NetDef()
parsed.ParseFromString(predict_net.SerializeToString())
results = workspace.Predictor(init_net.SerializeToString(), parsed).run({"data": images[1500:]})
np.testing.assert_array_equal(np.asarray(results)[0], workspace.FetchBlob("softmax"))
print("done")
