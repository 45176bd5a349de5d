from __future__ import annotations

from typing import Any

import click
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import opreg
from opreg import core, workspace
from opreg.cli.functions import as_operator
from opreg.cli.options import argument_option
from opreg.digits import load_digits
from opreg.nets.net import BuiltIns
from opreg.proto import caffe2_pb2
from opreg.registry import registry
from opreg.schema.text import printable

_BATCH, _TEST_ROWS = 32, 360
# Width, activation and its arguments.
Layers = list[tuple[int, str, dict[str, Any]]]
_HIDDEN: Layers = [
    (128, "LeakyRelu", {"alpha": 0.1}),
    (96, "PRelu", {}),
    (96, "Relu6", {}),
    (64, "ReluN", {"n": 4.0}),
    (64, "ClippedRelu", {"z": 8.0}),
    (64, "HardSigmoid", {"alpha": 0.5}),
]


def _classifier(net: core.Net, init: core.Net, hidden: Layers) -> list[core.BlobReference]:
    """Adds the layers from "data" to "softmax", and gives their parameters."""
    params, blob, features = [], "data", 64
    layers, fills = BuiltIns(net), BuiltIns(init)
    for number, (width, activation, args) in enumerate([*hidden, (10, "Softmax", {})]):
        weights = fills.XavierFill([], f"w{number}", shape=[width, features])
        params += [weights, fills.ConstantFill([], f"b{number}", shape=[width])]
        inputs = [layers.FC([blob, *params[-2:]], f"fc{number}")]
        args = dict(args)
        for port in (port for port in registry.schema(activation).inputs[1:] if not port.optional):
            shape, start = [width] if port.per_channel else [1], args.pop(port.name, port.initial)
            params.append(fills.ConstantFill([], f"{port.name}{number}", shape=shape, value=float(start)))
            inputs.append(params[-1])
        name = "softmax" if number == len(hidden) else f"hidden{number}"
        blob, features = getattr(layers if name == "softmax" else net, activation)(inputs, name, **args), width
    return params


def _add_training(net: core.Net, init: core.Net, params: list[core.BlobReference], steps: int) -> None:
    own, fills = BuiltIns(net), BuiltIns(init)
    loss = own.AveragedLoss(own.LabelCrossEntropy(["softmax", "label"], "xent"), "loss")
    grads = net.AddGradientOperators([loss])
    step = own.AtomicIter([fills.CreateMutex([], "mutex"), fills.ConstantFill([], "step", shape=[1], value=0)], "step")
    rate = own.LearningRate(step, "rate", base_lr=0.04, policy="poly", power=1.0, max_iter=steps)
    for param in params:
        moment = fills.ConstantFill(param, param + "_moment")
        own.MomentumSGDUpdate([grads[param], moment, rate, param], [grads[param], moment, param], momentum=0.9)


def _train(net: core.Net, images: Any, labels: Any, epochs: int, rng: np.random.Generator) -> None:
    workspace.CreateNet(net, input_blobs=["data", "label"], keep=["loss"])
    columns = (
        TextColumn("training"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("epochs, loss {task.fields[loss]:.4f}"),
    )
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=epochs, loss=np.log(10))
        for _ in range(epochs):
            losses = []
            for rows in rng.permutation(len(images))[: len(images) // _BATCH * _BATCH].reshape(-1, _BATCH):
                workspace.FeedBlob("data", images[rows])
                workspace.FeedBlob("label", labels[rows])
                workspace.RunNet(net)
                losses.append(workspace.FetchBlob("loss"))
            if not np.isfinite(losses).all():
                raise opreg.OpregError("training diverged: the loss is no longer a finite number")
            progress.update(task, advance=1, loss=np.mean(losses))


@click.command("demo")
@click.option("--epochs", default=40, show_default=True, type=click.IntRange(1), help="Passes over the training rows.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**32 - 1), help="For weights and rows.")
@click.option("--activation", metavar="F", help="An operator or a formula of X, for every hidden layer.")
@argument_option
def command(epochs: int, seed: int, activation: str | None, args: dict[str, Any]) -> None:
    """Train a classifier on the UCI handwritten digits, and test it on rows that it has not seen.

    \b
    Example:
      opreg demo --epochs 20
      opreg demo --activation "X * tanh(exp(X))"
    """
    hidden, shown = _HIDDEN, [name for _, name, _ in _HIDDEN]
    if activation is not None:
        shown = [f"{len(_HIDDEN)} layers of {printable(opreg.activation(activation, **args).label)}"]
        chosen = as_operator(activation, args)
        hidden = [(width, *chosen) for width, _, _ in _HIDDEN]
    elif args:
        raise click.UsageError("--arg goes with --activation")
    (images, labels), rng = load_digits(), np.random.default_rng(seed)
    test, train = np.split(rng.permutation(len(images)), [_TEST_ROWS])
    net, init = core.Net("digits"), core.Net("digits_init")
    init.Proto().device_option.CopyFrom(core.DeviceOption(caffe2_pb2.PROTO_CPU, random_seed=seed))
    params = _classifier(net, init, hidden)
    predict = net.Clone("digits_predict")
    _add_training(net, init, params, epochs * (len(train) // _BATCH))
    click.echo(f"64 pixels -> {' -> '.join(shown)} -> 10 digits")
    click.echo(f"{len(net.Proto().op)} operators, {len(train)} training rows, {len(test)} held out")
    with workspace.WorkspaceGuard("demo"):
        workspace.RunNetOnce(init)
        _train(net, images[train], labels[train], epochs, rng)
        workspace.FeedBlob("data", images[test])
        workspace.RunNetOnce(predict)
        accuracy = np.mean(workspace.FetchBlob("softmax").argmax(axis=1) == labels[test])
    click.echo(f"test accuracy: {accuracy:.3f}")
