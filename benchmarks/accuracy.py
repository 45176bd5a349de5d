"""The largest errors of each activation, beside torch's. Prints the Markdown tables of docs/accuracy.md.

    python benchmarks/accuracy.py [--step N] [OP ...]

Needs the test and torch extras. The definitions are those of tests/ops/activations. Exits 1 if opreg misses a bound.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.ops.activations import measure
from tests.ops.activations.definitions import BOUNDED, ROWS
from tests.support import run_op

SLOPE_BOUND, ROW_BOUND = 1.5e-6, 1e-5
BATCH = 1 << 20
# Activations that round at most once, such as Relu, are left out.
IN_TORCH = {
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Elu": F.elu,
    "Selu": F.selu,
    "Celu": F.celu,
    "Softplus": F.softplus,
    "LogSigmoid": F.logsigmoid,
    "Softsign": F.softsign,
    "Squareplus": lambda x: (x + torch.sqrt(x * x + 4)) / 2,
    "Swish": F.silu,
    "HardSwish": F.hardswish,
    "Mish": F.mish,
    "Gelu": F.gelu,
    "Gelu-fast_gelu=True": lambda x: F.gelu(x, approximate="tanh"),
    "Tanhshrink": F.tanhshrink,
}
ROWS_IN_TORCH = {"Softmax": torch.softmax, "LogSoftmax": torch.log_softmax}


def torch_derivatives(case, x, order):
    """As `measure.derivatives`. The bytes cross over as they are, since NumPy has no bfloat16 of its own."""
    tensor = torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name)).requires_grad_(order > 0)
    found = [IN_TORCH[case.id](tensor)]
    for _ in range(order):
        found += torch.autograd.grad(found[-1].sum(), tensor, create_graph=True)
    return [each.detach().contiguous().view(torch.uint8).numpy().view(x.dtype) for each in found]


def float32_batches(step):
    """Every `step`th float32 above -87, in the order of their bits."""
    for start, last in ((0.0, np.inf), (-0.0, -87.0)):
        first, stop = (int(np.float32(each).view(np.uint32)) for each in (start, last))
        for begin in range(first, stop, BATCH * step):
            yield np.arange(begin, min(begin + BATCH * step, stop), step, dtype=np.uint32).view(np.float32)


def worst_errors(case, step):
    """For opreg and for torch: float32 ULPs, float32 slope, float64 relative, float16 ULPs, bfloat16 ULPs."""
    worst = np.zeros((2, 5))
    contenders = list(zip(worst, (measure.derivatives, torch_derivatives)))
    for x in float32_batches(step):
        want, want_slope = case.wide(x), measure.wide_slope(case, x)
        for row, run in contenders:
            y, slope = run(case, x, 1)
            row[0] = max(row[0], measure.forward_errors(case, x, y, want).max())
            row[1] = max(row[1], measure.ulps(slope, want_slope, 1.0)[~np.isnan(want_slope)].max(initial=0))
    x = measure.sample(np.float64, 1000)
    want = case.exact(x)
    normal = np.isfinite(want) & (abs(want) >= np.finfo(np.float64).smallest_normal)
    for row, run in contenders:
        row[2] = measure.ulps(run(case, x, 0)[0], want, abs(want))[normal].max()
        for column, dtype in enumerate(measure.FLOATS[:2], 3):
            every = measure.every_value(dtype)
            with np.errstate(invalid="ignore"):
                every = every[np.isfinite(every)]
            row[column] = measure.ulps(run(case, every, 0)[0], case.wide(every)).max()
    return worst


def wrong_limits(case, run):
    """The orders, up to 2, at which a huge or infinite float32 input gives NaN or is far from the truth."""
    x = np.float32([-np.inf, -3e38, -1e20, -100, 100, 1e20, 3e38, np.inf])
    with np.errstate(over="ignore"):
        wanted = [case.exact(x, order).astype(np.float32) for order in range(3)]
    return [order for order, got in enumerate(run(case, x, 2)) if not np.allclose(got, wanted[order], 1e-3, 1e-6)]


def row_errors(op, length):
    """The largest relative error of opreg and of torch, on a million normal scores of deviation 5."""
    x = (5 * np.random.default_rng(1701).standard_normal((max(10**6 // length, 1), length))).astype(np.float32)
    want = ROWS[op](x.astype(np.float64))
    return [abs(got / want - 1).max() for got in (run_op(op, x), ROWS_IN_TORCH[op](torch.from_numpy(x), 1).numpy())]


def number(value):
    text = f"{value:.2f}" if 0.01 <= value < 10 else f"{value:.0f}" if 10 <= value < 1e4 else f"{value:.1e}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ops", nargs="*", metavar="OP", help="default: all")
    parser.add_argument("--step", type=int, default=509, help="try every Nth float32; 1 tries them all")
    options = parser.parse_args()
    cases = [case for case in BOUNDED if case.id in IN_TORCH and case.op in (options.ops or [case.op])]
    if options.step < 1 or set(options.ops) - {*IN_TORCH, *ROWS}:
        parser.error(f"the step must be positive, and each OP one of {', '.join(filter(str.isalpha, IN_TORCH | ROWS))}")
    missed = False
    print(f"Each cell is opreg / torch {torch.__version__}.\n")
    columns = "float32, ULP", "float32 slope", "float64, relative", "float16, ULP", "bfloat16, ULP", "Wrong limits"
    print_header("Activation", *columns)
    for case in cases:
        ours, theirs = worst_errors(case, options.step)
        limits = [wrong_limits(case, run) for run in (measure.derivatives, torch_derivatives)]
        missed |= bool(limits[0]) or (ours > [case.ulps, SLOPE_BOUND, case.relative, 1, 1]).any()
        print_row(
            "Gelu, fast" if case.args else case.op,
            *(f"{number(a)} / {number(b)}" for a, b in zip(ours, theirs)),
            " / ".join(", ".join(map(str, orders)) or "none" for orders in limits),
        )
    lengths = 2, 10, 1000, 10**6
    print()
    print_header("Row length", *(f"{length:,}" for length in lengths))
    for op in (op for op in ROWS if op in (options.ops or ROWS)):
        errors = [row_errors(op, length) for length in lengths]
        missed |= any(ours > ROW_BOUND for ours, _ in errors)
        print_row(op, *(" / ".join(map(number, pair)) for pair in errors))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
