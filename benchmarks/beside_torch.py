"""Learned activations beside torch.compile, 16-bit data beside eager torch, and a sweep of an argument (Linux).

    python benchmarks/beside_torch.py [learned] [narrow] [sweep]

One thread, and a million values of deviation 3.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from formulas import as_function
from timing import in_turns, settle, summary

import opreg
import opreg.torch

CHANNELS, SWEPT_VALUES = 1024, 100
LEARNED = {
    "XIELU": ("p * X**2 + 0.5 * X if X > 0 else n * (expm1(X) - X) + 0.5 * X", {"p": 0.8, "n": 0.8}),
    "SnakeBeta": ("X + sin(a * X)**2 / (b + 1e-9)", {"a": 1.0, "b": 1.0}),
    "DyT": ("w * tanh(a * X) + b", {"a": 0.5, "w": 1.0, "b": 0.0}),
    "AconC": ("(p - q) * X * sigmoid(beta * (p - q) * X) + q * X", {"p": 1.0, "q": 0.25, "beta": 1.0}),
    "APL": ("relu(X) + a * relu(s - X) + b * relu(t - X)", {"a": 0.2, "s": 0.5, "b": 0.1, "t": -1.0}),
    "PLU": ("max(a * (X + c) - c, min(a * (X - c) + c, X))", {"a": 0.1, "c": 1.0}),
    "Pade": (
        "(a0 + a1 * X + a2 * X**2 + a3 * X**3) / (1 + abs(b1 * X + b2 * X**2))",
        {"a0": 0.02, "a1": 0.5, "a2": 1.6, "a3": 1.2, "b1": 0.3, "b2": 2.4},
    ),
}
NARROW = {"Sigmoid": torch.sigmoid, "Gelu": F.gelu, "Swish": F.silu}


def row(title: str, ours: float, theirs: float) -> float:
    print(f"| {title} | {ours * 1e6:,.0f} | {theirs * 1e6:,.0f} | {ours / theirs:.2f} |", flush=True)
    return ours / theirs


def both_passes(function: Any, x: Any, parameters: list[Any], seed: Any) -> Any:
    return torch.autograd.grad(function(x), [x, *parameters], seed)


def learned(x: Any, seed: Any) -> None:
    print("\n| With all gradients | opreg, microseconds | torch.compile | Ratio |\n|---|--:|--:|--:|")
    ratios = {}
    for name, (text, args) in LEARNED.items():
        opreg.define(name, text, **args)
        layer = opreg.torch.module(name, CHANNELS, list(args), channel_axis=-1)
        parameters = dict(layer.named_parameters())
        for each in parameters.values():  # as after some training
            each.data += 0.05 * torch.randn(CHANNELS)
        names = {each: getattr(torch, each) for each in ("where", "expm1", "sin", "tanh", "sigmoid", "relu")}
        names |= {"max": torch.maximum, "min": torch.minimum}
        compiled = torch.compile(as_function({"formula": text}, names | parameters), dynamic=False)
        calls = [partial(both_passes, each, x, list(parameters.values()), seed) for each in (layer, compiled)]
        for found, expected in zip(*(call() for call in calls)):
            assert (found - expected).norm() < 1e-3 * expected.norm(), f"{name} differs from torch's"
        ratios[name] = row(name, *in_turns(*calls))
    print("\n" + summary("Over torch.compile", ratios))


def narrow(x: Any, seed: Any) -> None:
    print("\n| Forward | opreg, microseconds | torch | Ratio |\n|---|--:|--:|--:|")
    ratios = {}
    for dtype in ("float16", "bfloat16"):
        data = x.detach().to(getattr(torch, dtype))
        for name, in_torch in NARROW.items():
            times = in_turns(partial(opreg.torch.function(name), data), partial(in_torch, data))
            ratios[f"{name} {dtype}"] = row(f"{name} {dtype}", *times)
    print("\n" + summary("Over torch", ratios))


def sweep(x: Any, seed: Any) -> None:
    opreg.define("Shifted", "softplus(X - a)", a=1.0)
    shifted, data, moments = opreg.torch.function("Shifted"), x.detach()[0], [time.perf_counter()]
    for values in ([0.3], np.linspace(0.4, 9.9, SWEPT_VALUES).tolist()):
        for value in values:
            shifted(data, a=value)
        moments.append(time.perf_counter())
    first, others = np.diff(moments)
    print(f"\nThe first shift takes {first:.2f} s, and {SWEPT_VALUES} more {others:.2f} s: {others / first:.1f} times")


def main() -> None:
    parts = {each.__name__: each for each in (learned, narrow, sweep)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = parser.parse_args().parts or list(parts)
    settle()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, seed = torch.randn(2, (1 << 20) // CHANNELS, CHANNELS)
    with tempfile.TemporaryDirectory() as os.environ["OPREG_CACHE_DIR"]:
        for name in chosen:
            parts[name]((3 * x).requires_grad_(), seed)


if __name__ == "__main__":
    main()
