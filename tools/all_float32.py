"""Holds the built-in activations to their bounds on all 2**32 float32 inputs. Prints a table of docs/numerics.md.

    python tools/all_float32.py [OP ...]

Needs the test extra, and about a minute for each. The truth is NumPy's and SciPy's, in float64. Exits 1 at a miss.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from opreg import core, workspace
from tests.ops.activations import measure
from tests.ops.activations.definitions import BOUNDED

BATCH = 1 << 15  # It stays in the cache, and is all finite or not at all.
TINY = float(np.finfo(np.float32).smallest_normal)
LARGEST = float(np.finfo(np.float32).max)  # A result that rounds just past it is judged as if it had not.
EXPONENT_BITS = 0x7FF << 52
LOWEST = -87.0  # Below this exp(x) is subnormal, and the bound is an absolute one.


def kernel_of(case):
    net, x = core.Net("all"), np.zeros(BATCH, np.float32)
    names = ["x", "second"][: len(inputs := measure.inputs_of(case, x))]
    for name, value in zip(names, inputs):
        workspace.FeedBlob(name, value)
    getattr(net, case.op)(names, "y", **case.args)
    workspace.CreateNet(net, overwrite=True)

    def run(x):
        workspace.FeedBlob("x", x)
        workspace.RunNet(net)
        return workspace.FetchBlob("y")

    return run


def worst_errors(case):
    """In ULP, and where; then the error beyond the bound in ULP, over the smallest normal number."""
    run, steps, worst, place, absolute = kernel_of(case), np.arange(BATCH, dtype=np.uint32), 0.0, 0.0, 0.0
    for start in range(0, 1 << 32, BATCH):
        x = (steps + np.uint32(start)).view(np.float32)
        got = run(x)
        want = case.wide(x) if np.isfinite(x[0]) else measure.with_limits(case, x)
        got = np.where(np.isinf(got) & np.isfinite(want.astype(np.float32)), np.sign(got) * np.float32(LARGEST), got)
        gap = abs(got - want)
        octave = np.maximum((want.view(np.int64) & EXPONENT_BITS).view(np.float64), TINY)
        if (gap <= worst * 2.0**-23 * octave).all():  # Most batches are seen to be no worse at this small cost.
            continue
        errors, is_far = measure.forward_errors(case, x, got, want), (x <= LOWEST) | (abs(want) < TINY)
        beyond = np.where(measure.ulps(got, want) <= case.ulps, 0, np.nan_to_num(gap, nan=np.inf))
        absolute, errors = max(absolute, beyond[is_far].max(initial=0) / TINY), np.where(is_far, 0, errors)
        if errors.max() > worst:
            worst, place = errors.max(), x[errors.argmax()]
    return worst, place, absolute


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ops", nargs="*", metavar="OP", help="default: all")
    ops, missed = parser.parse_args().ops, False
    if unknown := set(ops) - {case.op for case in BOUNDED}:
        parser.error(f"no bound is stated for {', '.join(sorted(unknown))}")
    print("| Activation | Bound, ULP | Largest error | At | Elsewhere, over 2**-126 |\n|---|--:|--:|--:|--:|")
    for case in (case for case in BOUNDED if case.op in (ops or [case.op])):
        with np.errstate(all="ignore"):
            worst, place, absolute = worst_errors(case)
        missed |= worst > case.ulps or absolute > 1
        print(f"| {case.id} | {case.ulps} | {worst:.2f} | {place:.8g} | {absolute:.2g} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
