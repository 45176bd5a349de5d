"""Users' operators on a CUDA device: the stand-in for CuPy, and a real one where there is one."""

import numpy as np

import opreg
from opreg import core, workspace
from opreg.proto import caffe2_pb2
from tests.cuda.conftest import cupy, fake, host_runner  # noqa: F401

GPU = core.DeviceOption(caffe2_pb2.CUDA)


def test_a_formula_a_function_and_a_python_operator_in_one_net(cupy):  # noqa: F811
    seen = []

    def passing(X):
        seen.append(type(X))
        return X

    def add_one(inputs, outputs):
        seen.append(type(inputs[0].data))
        outputs[0].feed(inputs[0].data + 1)

    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    opreg.operator("Unplanned", device="any")(passing)
    opreg.operator("Planned", device="cuda")(passing)
    opreg.shape_rule("Planned")(lambda X: X)
    net, x = core.Net("cuda"), np.linspace(-2, 2, 9)
    with core.DeviceScope(GPU):
        workspace.FeedBlob("x", x)
        net.Python(add_one)(net.Snake("x").Unplanned().Planned(), "y")
    workspace.RunNetOnce(net)
    np.testing.assert_allclose(workspace.FetchBlob("y"), x + np.sin(x) ** 2 + 1)
    assert seen == [cupy.ndarray, cupy.ndarray, np.ndarray]
    assert isinstance(workspace.FetchBlob("y", copy=False), cupy.ndarray)
