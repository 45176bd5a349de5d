"""Snake's forward and backward pass through opreg.torch, beside the same formula in eager PyTorch.

python benchmarks/torch_bridge.py [--threads 1]. Exits with 1 if opreg takes more than half of PyTorch's time at 4M.
"""

import argparse
import statistics
import sys
import time

import torch

import opreg
import opreg.torch

TARGET_SIZE, TARGET_RATIO = 1 << 22, 0.5
A = 0.7


def eager_snake(x):
    return x + torch.sin(A * x) ** 2 / A


def both_passes(function, x, dy):
    y = function(x)
    return y, *torch.autograd.grad(y, x, dy)


def median_seconds(contenders, size, rounds):
    x, dy = torch.randn(size, requires_grad=True), torch.randn(size)
    torch.testing.assert_close(*(both_passes(function, x, dy) for function in contenders))
    times = [[] for _ in contenders]
    for _ in range(rounds):  # In turn, so that a busy moment costs both alike.
        for function, own in zip(contenders, times):
            start = time.perf_counter()
            both_passes(function, x, dy)
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=41)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    opreg.set_num_threads(options.threads)
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    contenders = [opreg.torch.function("Snake", a=A), eager_snake]
    print(f"float32, {options.threads} thread(s), torch {torch.__version__}, medians of {options.rounds}\n")
    print("| Elements | opreg | eager PyTorch | Ratio |\n|---:|---:|---:|---:|")
    for size in (1 << 10, 1 << 14, 1 << 18, TARGET_SIZE):
        ours, theirs = median_seconds(contenders, size, options.rounds)
        print(f"| {size:,} | {ours * 1e3:.3f} ms | {theirs * 1e3:.3f} ms | {ours / theirs:.2f} |")
    return int(ours / theirs > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
