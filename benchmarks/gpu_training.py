"""Training on a GPU by the wall clock, beside eager PyTorch: layers through the bridge, and a small net's whole step.

    python benchmarks/gpu_training.py

Needs a CUDA extra and a CUDA build of torch, with its Triton. Prints Markdown tables.
"""

import statistics
import time
from functools import partial
from unittest.mock import patch

import torch
import torch.nn.functional as F

import opreg
import opreg.torch
from opreg import brew, core, model_helper, optimizer, workspace
from opreg.backends.cuda import graphs
from opreg.proto import caffe2_pb2

ROUNDS, BURST, CHANNELS = 9, 20, 4096
# The text, the learned arguments, and the same in PyTorch
LAYERS = {
    "TeLU": ("X * tanh(exp(X))", {}, lambda x: x * x.exp().tanh()),
    "SnakeBeta": ("X + sin(a * X)**2 / b", {"a": 1.5, "b": 0.7}, lambda x, a, b: x + (a * x).sin() ** 2 / b),
    "DyT": ("w * tanh(a * X) + b", {"a": 0.5, "w": 1.0, "b": 0.1}, lambda x, a, w, b: w * (a * x).tanh() + b),
    "RMSNorm": (
        "w * X / sqrt(mean(X * X) + 1e-6)",
        {"w": 1.0},
        lambda x, w: w * x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt(),
    ),
    "XIELU": (
        "p * X * X + X / 2 if X > 0 else n * (expm1(X) - X) + X / 2",
        {"p": 0.8, "n": 0.8},
        lambda x, p, n: torch.where(x > 0, p * x * x + x / 2, n * (x.clamp(max=0).expm1() - x) + x / 2),
    ),
}
WIDTH, DEPTH, BATCH, CLASSES = 256, 8, 64, 10


def milliseconds(*contenders):
    """Medians, with the contenders in turn. The first round compiles and records."""
    times = [[] for _ in contenders]
    for _ in range(ROUNDS + 1):
        for call, own in zip(contenders, times):
            start = time.perf_counter()
            for _ in range(BURST):
                call()
            torch.cuda.synchronize()
            own.append(1e3 * (time.perf_counter() - start) / BURST)
    return [statistics.median(own[1:]) for own in times]


def both_passes(function, x, parameters, seed):
    return torch.autograd.grad(function(x), [x, *parameters], seed)


def layer_row(name, dtype, rows):
    _, args, in_torch = LAYERS[name]
    learning = {"channels": CHANNELS, "learn": list(args), "channel_axis": -1} if args else {}
    layer = opreg.torch.module(name, **learning).cuda()
    parameters = [getattr(layer, each) for each in args]
    x, seed = torch.randn(2, rows, CHANNELS, device="cuda", dtype=dtype)

    def eager(x):
        return in_torch(x, *(each.to(dtype) for each in parameters))

    calls = [partial(both_passes, each, x.requires_grad_(), parameters, seed) for each in (layer, eager)]
    for found, expected in zip(*(call() for call in calls)):
        assert (found - expected).norm() < 0.05 * expected.norm(), f"{name} differs from torch's"
    ours, theirs = milliseconds(*calls)
    return f"| {name} | {str(dtype)[6:]} | {x.numel():,} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |"


def net_step(name, x, labels):
    model = model_helper.ModelHelper(name)
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)), core.NameScope(name):
        hidden, label = map(core.ScopedBlobReference, ("x", "label"))
        workspace.FeedBlob(hidden, x.numpy())
        workspace.FeedBlob(label, labels.numpy())
        for number in range(DEPTH):
            hidden = model.net.Gelu(brew.fc(model, hidden, f"fc{number}", WIDTH, WIDTH), f"hidden{number}")
        scores = brew.fc(model, hidden, "scores", WIDTH, CLASSES)
        model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, label], ["p", "loss"])[1]])
        optimizer.build_sgd(model, 0.01)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    return partial(workspace.RunNet, model.net.Proto().name)


def torch_step(x, labels):
    hidden = [layer for _ in range(DEPTH) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
    model = torch.nn.Sequential(*hidden, torch.nn.Linear(WIDTH, CLASSES)).cuda()
    sgd = torch.optim.SGD(model.parameters(), 0.01)

    def step():
        sgd.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        sgd.step()

    return step


def main():
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; times in ms\n")
    x, labels = torch.randn(BATCH, WIDTH), torch.randint(CLASSES, (BATCH,))
    steps = [net_step("replayed", x, labels), torch_step(x.cuda(), labels.cuda())]
    print("| Training step | opreg | torch |\n|---|---|---|")
    print("| With graphs | {:.3f} | {:.3f} |".format(*milliseconds(*steps)))
    with patch.object(graphs, "RUNS_BEFORE_RECORDING", float("inf")):
        print("| Without | {:.3f} | {:.3f} |".format(*milliseconds(*steps)), flush=True)
    print("\n| Forward and backward | Type | Elements | opreg | torch | Ratio |" + "\n" + "|---" * 6 + "|")
    for name, (text, args, _) in LAYERS.items():
        opreg.define(name, text, **args)
        for dtype, rows in ((torch.float32, 16), (torch.float32, 16384), (torch.bfloat16, 16384)):
            print(layer_row(name, dtype, rows), flush=True)


if __name__ == "__main__":
    main()
