"""Blobs, operators, nets and models, through Caffe2's names."""

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, model_helper, scope, utils, workspace

core.GlobalInit(["caffe2", "--caffe2_log_level=0"])
assert workspace.Blobs() == [] and not workspace.HasBlob("signal")
signal = np.float32([[-2, 0, 2], [4, -6, 8]])
workspace.FeedBlob("signal", signal)
try:
    workspace.FetchBlob("nothing")
except RuntimeError as error:
    assert "nothing" in str(error)
workspace.SwitchWorkspace("aside", True)
assert workspace.CurrentWorkspace() == "aside" and workspace.Blobs() == []
workspace.SwitchWorkspace("default")

op = core.CreateOperator("LeakyRelu", ["signal"], ["leaked"], arg=[utils.MakeArgument("alpha", 0.5)])
assert isinstance(op, caffe2_pb2.OperatorDef) and utils.GetArgumentByName(op, "alpha").f == 0.5
workspace.RunOperatorOnce(op)
assert workspace.FetchBlob("leaked").tolist() == [[-1, 0, 2], [4, -3, 8]]
assert (utils.Caffe2TensorToNumpyArray(utils.NumpyArrayToCaffe2Tensor(signal)) == signal).all()

net = core.Net("first")
x = net.GaussianFill([], ["x"], mean=0.0, std=1.0, shape=[2, 3], run_once=0)
w = net.GaussianFill([], ["w"], mean=0.0, std=1.0, shape=[5, 3], run_once=0)
y = x.FC([w, net.ConstantFill([], ["b"], shape=[5], value=1.0, run_once=0)], ["y"])
assert "FC" in workspace.RegisteredOperators() and workspace.has_gpu_support == (workspace.NumGpuDevices() > 0)
workspace.CreateNet(workspace.StringifyProto(net))
workspace.RunNet(net.Proto().name, 3)
np.testing.assert_allclose(workspace.FetchBlob(y), workspace.blobs["x"] @ workspace.blobs["w"].T + 1, atol=1e-5)

model = model_helper.ModelHelper(name="a first model")
with scope.NameScope("layer"), core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU)):
    assert scope.CurrentNameScope() == "layer/"
    workspace.FeedBlob(core.ScopedBlobReference("label"), np.int32([1, 3]))
    weight = model.param_init_net.XavierFill([], "w", shape=[4, 5])
    scores = model.net.FC([y, weight, model.param_init_net.ConstantFill([], "b", shape=[4])], "fc").Sigmoid()
    softmax, loss = model.net.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
model.AddGradientOperators([loss])
workspace.RunNetOnce(model.param_init_net)
workspace.CreateNet(model.net)
workspace.RunNet(model.name, 10)
assert workspace.FetchBlob("layer/w_grad").shape == (4, 5)
print("done")
