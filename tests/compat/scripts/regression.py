"""A line fitted by a hand-written update, on data that the net draws itself."""

import numpy as np
from caffe2.python import core, net_drawer, workspace

init = core.Net("init")
true_w = init.GivenTensorFill([], "true_w", shape=[1, 2], values=[-1.0, 3.0])
true_b = init.GivenTensorFill([], "true_b", shape=[1], values=[0.25])
one = init.ConstantFill([], "one", shape=[1], value=1.0)
step = init.ConstantFill([], "step", shape=[1], value=0, dtype=core.DataType.INT32)
w = init.UniformFill([], "w", shape=[1, 2], min=-1.0, max=1.0)
b = init.ConstantFill([], "b", shape=[1], value=0.0)

net = core.Net("fit")
x = net.GaussianFill([], "x", shape=[64, 2], mean=0.0, std=1.0, run_once=0)
noise = net.GaussianFill([], "noise", shape=[64, 1], mean=0.0, std=0.01, run_once=0)
target = x.FC([true_w, true_b], "exact").Add([noise], "target").StopGradient([], "target")
loss = net.SquaredL2Distance([target, x.FC([w, b], "guess")], "distance").AveragedLoss([], ["loss"])
gradients = net.AddGradientOperators([loss])
net.Iter(step, step)
rate = net.LearningRate(step, "rate", base_lr=-0.1, policy="step", stepsize=20, gamma=0.9)
for param in (w, b):
    net.WeightedSum([param, one, gradients[param], rate], param)
assert "WeightedSum" in net_drawer.GetPydotGraph(net.Proto().op, "fit", rankdir="LR").to_string()

workspace.RunNetOnce(init)
workspace.CreateNet(net)
for _ in range(200):
    workspace.RunNet(net.Proto().name)
np.testing.assert_allclose(workspace.FetchBlob("w"), [[-1, 3]], atol=0.01)
np.testing.assert_allclose(workspace.FetchBlob("b"), [0.25], atol=0.01)
print("done")
