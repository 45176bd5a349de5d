"""`opreg demo`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import click
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from opreg import core, workspace
from opreg.cli.functions import Candidate, as_operator, candidates, headings
from opreg.cli.options import sweep_option
from opreg.cli.table import print_table
from opreg.digits import load_digits
from opreg.errors import OpregError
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


class _Result(NamedTuple):
    loss: float
    accuracy: float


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


def _train(net: core.Net, images: Any, labels: Any, rng: np.random.Generator) -> Iterator[float]:
    """The mean loss of each epoch, for as long as it is asked."""
    workspace.CreateNet(net, input_blobs=["data", "label"], keep=["loss"])
    while True:
        losses = []
        for rows in rng.permutation(len(images))[: len(images) // _BATCH * _BATCH].reshape(-1, _BATCH):
            workspace.FeedBlob("data", images[rows])
            workspace.FeedBlob("label", labels[rows])
            workspace.RunNet(net)
            losses.append(workspace.FetchBlob("loss"))
        yield float(np.mean(losses))


class _Model:
    """The nets for one choice of layers. The seed alone decides their weights and the order of their rows."""

    def __init__(self, hidden: Layers, seed: int, epochs: int, training_rows: int) -> None:
        self.net, self._init, self._seed, self._epochs = core.Net("digits"), core.Net("digits_init"), seed, epochs
        self._init.Proto().device_option.CopyFrom(core.DeviceOption(caffe2_pb2.PROTO_CPU, random_seed=seed))
        params = _classifier(self.net, self._init, hidden)
        self._predict = self.net.Clone("digits_predict")
        _add_training(self.net, self._init, params, epochs * (training_rows // _BATCH))

    def run(self, digits: tuple[Any, Any], on_epoch: Callable[[float], None]) -> _Result | None:
        """None if training diverges."""
        (images, labels), rng = digits, np.random.default_rng(self._seed)
        test, train = np.split(rng.permutation(len(images)), [_TEST_ROWS])
        with workspace.WorkspaceGuard("demo"):
            workspace.ResetWorkspace()
            workspace.RunNetOnce(self._init)
            for loss in islice(_train(self.net, images[train], labels[train], rng), self._epochs):
                if not math.isfinite(loss):
                    return None
                on_epoch(loss)
            workspace.FeedBlob("data", images[test])
            workspace.RunNetOnce(self._predict)
            return _Result(loss, float(np.mean(workspace.FetchBlob("softmax").argmax(axis=1) == labels[test])))


def _run_all(models: Sequence[_Model], names: Sequence[str], epochs: int, digits: Any) -> list[_Result | None]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("epochs, loss {task.fields[loss]:.4f}"),
    )
    with Progress(*columns, console=Console(stderr=True)) as progress:

        def advance(task: TaskID, loss: float) -> None:
            progress.update(task, advance=1, loss=loss)

        tasks = [progress.add_task(printable(name), total=epochs, loss=math.log(10)) for name in names]
        return [model.run(digits, partial(advance, task)) for model, task in zip(models, tasks)]


def _print_results(names: Sequence[str], results: Sequence[_Result | None]) -> None:
    if len(results) > 1:
        losses = [f"{each.loss:.4f}" if each else "diverged" for each in results]
        accuracies = [f"{each.accuracy:.3f}" if each else "diverged" for each in results]
        print_table([["", *names], ["last epoch's loss", *losses], ["test accuracy", *accuracies]])
    elif results[0]:
        click.echo(f"test accuracy: {results[0].accuracy:.3f}")
    if not any(results):
        raise OpregError("training diverged: the loss is no longer a finite number")


def _layers_of(candidate: Candidate) -> Layers:
    operator, args = as_operator(candidate.text, candidate.args)
    return [(width, operator, args) for width, _, _ in _HIDDEN]


@click.command("demo")
@click.option("--epochs", default=40, show_default=True, type=click.IntRange(1), help="Passes over the training rows.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**32 - 1), help="For weights and rows.")
@click.option(
    "--activation",
    "activations",
    multiple=True,
    metavar="F",
    help="An operator or a formula of X, for every hidden layer. Repeat it to compare several.",
)
@sweep_option
def command(epochs: int, seed: int, activations: tuple[str, ...], sweeps: dict[str, list[Any]]) -> None:
    """Train a classifier on the UCI handwritten digits, and test it on rows that it has not seen.

    Several activations each start from the same weights, and see the same rows in the same order.

    \b
    Example:
      opreg demo --epochs 20
      opreg demo --activation Relu --activation "X * tanh(exp(X))"
    """
    if sweeps and not activations:
        raise click.UsageError("--arg goes with --activation")
    compared, digits = candidates(activations, sweeps), load_digits()
    rows, labels = len(digits[0]) - _TEST_ROWS, [printable(each.function.label) for each in compared]
    # Each is built before the next is registered, since bare formulas share one name.
    models = [_Model(layers, seed, epochs, rows) for layers in (map(_layers_of, compared) if compared else [_HIDDEN])]
    names = headings(compared) if len(compared) > 1 else ["training"]
    shown = f"{len(_HIDDEN)} layers of {labels[0] if len(labels) == 1 else 'each activation'}"
    click.echo(f"64 pixels -> {shown if compared else ' -> '.join(name for _, name, _ in _HIDDEN)} -> 10 digits")
    size = f"{len(models[0].net.Proto().op)} operators, " if len(models) == 1 else ""
    click.echo(f"{size}{rows} training rows, {_TEST_ROWS} held out")
    for name, label in zip(names, labels):
        if len(models) > 1 and printable(name) != label:
            click.echo(f"{name.partition(',')[0]}: {label}")
    _print_results(names, _run_all(models, names, epochs, digits))
