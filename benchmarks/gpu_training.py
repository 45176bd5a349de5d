"""Training on a GPU by the wall clock, beside eager PyTorch: layers through the bridge.

    python benchmarks/gpu_training.py

Needs a GPU build of torch, with its Triton. Prints a Markdown table.
"""

import statistics
import time
from functools import partial

import torch

import opreg
import opreg.torch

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


def milliseconds(*contenders):
    """Medians, with the contenders in turn. The first round compiles."""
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


def main():
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; times in ms\n")
    print("| Forward and backward | Type | Elements | opreg | torch | Ratio |" + "\n" + "|---" * 6 + "|")
    for name, (text, args, _) in LAYERS.items():
        opreg.define(name, text, **args)
        for dtype, rows in ((torch.float32, 16), (torch.float32, 16384), (torch.bfloat16, 16384)):
            print(layer_row(name, dtype, rows), flush=True)


if __name__ == "__main__":
    main()
