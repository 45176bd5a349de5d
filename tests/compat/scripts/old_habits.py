"""What only Caffe2's scripts need: stray arguments, Functional and DeviceChecker."""

import warnings

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, device_checker, workspace
from caffe2.python.functional import Functional

import opreg

x = np.float32([[-2, 1, 4, 8]])
workspace.FeedBlob("x", x)
with warnings.catch_warnings(record=True) as caught:
    workspace.RunOperatorOnce(core.CreateOperator("LeakyRelu", "x", "y", alpha=0.5, seed=3).SerializeToString())
assert "ignoring the unknown argument 'seed'" in str(caught[0].message)
assert workspace.FetchBlob("y").tolist() == [[-1, 1, 4, 8]]

joined, sizes = result = Functional.Concat(x, x[:, :1], axis=1)
assert (joined.tolist(), sizes.tolist()) == ([[-2, 1, 4, 8, -2]], [4, 1])
assert result["output_1"] is result.output_1 is sizes
assert Functional.Split(x, axis=1, num_output=2)[1].tolist() == [[4, 8]]

calls = iter(range(100))
opreg.operator("Drifts")(lambda X: X + next(calls))
checker = device_checker.DeviceChecker(1e-3, [core.DeviceOption(caffe2_pb2.CPU)] * 2)
assert checker.CheckSimple(core.CreateOperator("Tanh", "x", "y"), [x], [0])
net = core.Net("n")
net.Tanh("x", "y").Drifts([], "z")
assert not checker.CheckNet(net.Proto(), {"x": x})
assert checker.CheckNet(net.Proto(), {"x": x}, ignore={"z"})
print("done")
