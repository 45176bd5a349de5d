from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from workloads import HARD_SIGMOID_SLOPE, MLP_RATE, MLP_WIDTHS, NORM_EPSILON, SNAKE, Row

import opreg
from opreg import core, functional, workspace

opreg.define("Snake", SNAKE)
_ARGS = {"HardSigmoid": {"alpha": HARD_SIGMOID_SLOPE}, "RMSNorm": {"eps": NORM_EPSILON}}


def setup(threads: int) -> None:
    opreg.set_num_threads(threads)


def prepare(row: Row) -> Any:
    arrays = row.arrays()
    if row.kind == "functional":
        function = functional.gelu if row.ops == ("Gelu",) else partial(functional.leaky_relu, slope=0.01)
        return (partial(function, arrays["x"]),) * 2
    workspace.ResetWorkspace()
    for name, array in arrays.items():
        workspace.FeedBlob(name, array)
    net = core.Net("benchmark")
    keep = _mlp(net) if row.kind == "mlp" else _chain(net, row, [name for name in arrays if name not in ("x", "dy")])
    workspace.CreateNet(net, keep=None if row.kind == "stored" else keep)
    return partial(workspace.RunNet, net.Name()), partial(workspace.FetchBlob, keep[0])


def _chain(net: core.Net, row: Row, weights: list[str]) -> list[Any]:
    blob = "x"
    for index, op in enumerate(row.ops):
        blob = getattr(net, op)(blob if index else [blob, *weights], **_ARGS.get(op, {}))
    if row.kind != "backward":
        return [blob]
    grads = net.AddGradientOperators({blob: "dy"})
    return [*(grads[name] for name in ("x", "slope") if name in grads), blob]


def _mlp(net: core.Net) -> list[Any]:
    layers, blob = range(len(MLP_WIDTHS) - 1), "x"
    for layer in layers:
        blob = net.FC([net.LeakyRelu(blob) if layer else blob, f"w{layer}", f"b{layer}"])
    grads = net.AddGradientOperators([net.SoftmaxWithLoss([blob, "label"], ["p", "loss"])[1]])
    workspace.FeedBlob("one", np.float32([1]))
    workspace.FeedBlob("rate", np.float32([-MLP_RATE]))
    for name in (f"{kind}{layer}" for layer in layers for kind in "wb"):
        net.WeightedSum([name, "one", grads[name], "rate"], name)
    return ["w0", "loss"]
