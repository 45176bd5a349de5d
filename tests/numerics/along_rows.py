"""Runs a formula along rows in a net, with its gradients."""

import mpmath as mp
import numpy as np

import opreg
from opreg import core, workspace

DTYPES = ["float32", "float64"]


def run(text, x, g, dy):
    *steps, last = text.split("; ")
    opreg.define("Along(X, G)", "; ".join([*steps, f"G * ({last})"]))
    net = core.Net("rows")
    for name, value in {"x": x, "g": g, "dy": dy}.items():
        workspace.FeedBlob(name, value)
    net.AddExternalInput("dy")
    gradients = net.AddGradientOperators({net.Along(["x", "g"], "y"): "dy"})
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(["y", gradients["x"], gradients["g"]])


def mean(x):
    return mp.fsum(x) / len(x)


def with_a_parameter(text, x, t, dy):
    opreg.define("Learned(X, T)", text)
    net = core.Net("learned")
    for name, value in {"x": x, "t": np.array([t], x.dtype), "dy": dy}.items():
        workspace.FeedBlob(name, value)
    net.AddExternalInput("dy")
    gradients = net.AddGradientOperators({net.Learned(["x", "t"], "y"): "dy"})
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(["y", gradients["x"], gradients["t"]])
