"""`opreg.functional` on 64 float32 elements, beside PyTorch's functions.

python benchmarks/small_calls.py. Exits with 1 if opreg takes more than 0.7 of PyTorch's time in any row.
"""

import itertools
import statistics
import sys
import timeit

import numpy as np
import torch

from opreg import functional

TARGET, CALLS, ROUNDS = 0.7, 1000, 21
ROWS = [
    ("relu(x)", "relu(x)"),
    ("sigmoid(x)", "sigmoid(x)"),
    ("swish(x)", "silu(x)"),
    ("mish(x)", "mish(x)"),
    ("softmax(rows)", "softmax(rows, 1)"),
    ("prelu(rows, weights)", "prelu(rows, weights)"),
    ("leaky_relu(x)", "leaky_relu(x, 0.2)"),
    ("leaky_relu(x, new())", "leaky_relu(x, new())"),
    ("elu(x, alpha=new())", "elu(x, alpha=new())"),
]


def main():
    torch.set_num_threads(1)
    x = np.random.default_rng(0).standard_normal(64, np.float32)
    arrays = {"x": x, "rows": x.reshape(8, 8), "weights": x[:8]}
    ours = arrays | {name: getattr(functional, name) for name in functional.__all__}
    theirs = {name: torch.from_numpy(array) for name, array in arrays.items()} | vars(torch.nn.functional)
    theirs |= {"relu": torch.relu, "sigmoid": torch.sigmoid}  # its quickest spellings
    print(f"torch {torch.__version__}, medians of {ROUNDS} rounds of {CALLS} calls; new() is a new float each time\n")
    print("| Call | opreg | PyTorch | Ratio |\n|---|---:|---:|---:|")
    ratios = []
    for texts in ROWS:
        scopes = [scope | {"new": itertools.count(0.1, 1e-6).__next__} for scope in (ours, theirs)]
        np.testing.assert_allclose(*map(eval, texts, scopes), rtol=1e-5)
        timers = [timeit.Timer(text, globals=scope) for text, scope in zip(texts, scopes)]
        rounds = [[timer.timeit(CALLS) / CALLS for timer in timers] for _ in range(ROUNDS)]
        own, peer = map(statistics.median, zip(*rounds))
        ratios.append(own / peer)
        print(f"| `{texts[0]}` | {own * 1e6:.2f} µs | {peer * 1e6:.2f} µs | {ratios[-1]:.2f} |")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
