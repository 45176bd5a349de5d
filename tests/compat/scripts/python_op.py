"""An operator written in Python, a gradient check, and a child process that imports Caffe2 afresh."""

import multiprocessing

import numpy as np
from caffe2.python import core, gradient_checker, workspace


def cube(inputs, outputs):
    outputs[0].feed(inputs[0].data ** 3)


def cube_gradient(inputs, outputs):
    x, _, dy = inputs
    outputs[0].reshape(x.shape)
    outputs[0].data[...] = 3 * x.data**2 * dy.data


if __name__ == "__main__":
    net = core.Net("cubes")
    net.AddGradientOperators([net.Python(cube, cube_gradient)(["x"], ["y"])])
    workspace.FeedBlob("x", np.float32([1, -2]))
    workspace.RunNetOnce(net)
    assert [blob.tolist() for blob in workspace.FetchBlobs(["y", "x_grad"])] == [[1, -8], [3, 12]]

    checker = gradient_checker.GradientChecker(0.01, 0.01)
    assert checker.CheckSimple(core.CreateOperator("Tanh", "x", "y"), [np.float32([0.5, -1])], 0, [0])[0]

    child = multiprocessing.get_context("spawn").Process(target=print)
    child.start()
    child.join()
    assert child.exitcode == 0
    print("done")
