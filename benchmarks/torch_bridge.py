"""Forward and backward passes through opreg.torch, beside the same formulas in eager PyTorch.

python benchmarks/torch_bridge.py. Exits with 1 if a ratio misses its target.
"""

import statistics
import sys
import time

import torch

import opreg
import opreg.torch

A, SECONDS_PER_ROW, FEWEST_ROUNDS = 0.7, 1.0, 11
SNAKE_SIZES, SNAKE_MEAN_TARGET = (64, 4096, 65_536), 0.6


def snake(x, a=A):
    return x + torch.sin(a * x) ** 2 / a


def ten_layers(activation):
    def model(x):
        for _ in range(10):
            x = activation(x)
        return x

    return model


def ratio(title, contenders, shape, parameters=(), threads=1):
    torch.set_num_threads(threads)
    x = torch.randn(shape, requires_grad=True)
    dy = torch.randn_like(contenders[0](x))

    def both_passes(function):
        y = function(x)
        return y, *torch.autograd.grad(y, [x, *parameters], dy)

    for ours, theirs in zip(*map(both_passes, contenders)):
        assert (ours - theirs).abs().median() <= 1e-4 * theirs.abs().mean(), title
    times, end = [[], []], time.perf_counter() + SECONDS_PER_ROW
    while time.perf_counter() < end or len(times[0]) < FEWEST_ROUNDS:
        for function, own in zip(contenders, times):  # In turn, so that a busy moment costs both alike.
            start = time.perf_counter()
            both_passes(function)
            own.append(time.perf_counter() - start)
    ours, theirs = map(statistics.median, times)
    print(f"| {title} | {ours * 1e3:.2f} ms | {theirs * 1e3:.2f} ms | {ours / theirs:.2f} |")
    return ours / theirs


def main():
    torch.manual_seed(0)
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    opreg.define("TeLU", "X * tanh(exp(X))")
    print(f"float32, torch {torch.__version__}, medians\n")
    print("| Forward and backward | opreg | Eager PyTorch | Ratio |\n|---|---:|---:|---:|")
    pair = opreg.torch.function("Snake", a=A), snake
    snakes = [ratio(f"Ten Snake layers, {size:,} elements", [*map(ten_layers, pair)], size) for size in SNAKE_SIZES]
    met = [max(snakes) <= 0.9, statistics.geometric_mean(snakes) <= SNAKE_MEAN_TARGET]

    layer = opreg.torch.module("Snake", 8, learn="a", a=A)
    learning = [*map(ten_layers, (layer, lambda x: snake(x, layer.a[:, None])))]
    met.append(ratio("Ten that learn `a` for 8 channels, (1, 8, 8)", learning, (1, 8, 8), [layer.a]) <= 0.9)
    met.append(ratio("One Snake, 4M elements", pair, 1 << 22) <= 0.5)

    gates = opreg.torch.function("SwiGlu"), lambda a, b: torch.nn.functional.silu(a) * b
    halves = [lambda x, gate=gate: gate(*x.chunk(2, -1)) for gate in gates]
    met.append(ratio("SwiGlu on the halves of (512, 4096)", halves, (512, 4096)) <= 0.7)

    up, down = torch.nn.Linear(256, 1024), torch.nn.Linear(1024, 256)
    telus = opreg.torch.module("TeLU"), lambda x: x * torch.tanh(torch.exp(x))
    blocks = [lambda x, telu=telu: down(telu(up(x))) for telu in telus]
    title = "Feed-forward block with TeLU, (8, 128, 256), two threads"
    met.append(ratio(title, blocks, (8, 128, 256), [*up.parameters(), *down.parameters()], threads=2) < 1)
    print(f"\nGeometric mean of the first three rows: {statistics.geometric_mean(snakes):.2f}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
