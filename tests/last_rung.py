"""Scripts in which kernels call back into Python. Each has a process of its own, since a deadlock would never end."""

import subprocess
import sys

from tests.support import ROOT

_SECONDS = 120
# The formula cancels by more than pairs of float64 hold. Every 2,048th lane is such a one, so each chunk has several.
_START = """
import gc, io, threading
import mpmath, numpy as np, opreg
from opreg.numerics.ladder import Ladder

opreg.define("Excess(A, B)", "log(exp(A) + B) - A")
callers, exact = set(), Ladder.exact
Ladder.exact = lambda *given: callers.add(threading.get_ident()) or exact(*given)
HARD, rng = slice(0, None, 2048), np.random.default_rng(0)

def inputs(size=1 << 18):
    a, b = rng.uniform(1, 2, (2, size)).astype("f")
    a[HARD] = rng.uniform(75, 100, len(a[HARD]))  # From 88 on the result is subnormal.
    return a, b

def check(a, b, value, slope=None):
    with mpmath.workdps(30):
        ratios = [mpmath.mpf(y) * mpmath.exp(-x) for x, y in zip(a[HARD].tolist(), b[HARD].tolist())]
    for found, sign in ((value, 1), (slope, -1))[: 1 + (slope is not None)]:
        np.testing.assert_allclose(np.asarray(found, "d")[HARD], [sign * float(x) for x in ratios], 2e-7, 2e-45)
    np.testing.assert_allclose(np.asarray(value, "d")[1::2], np.log1p(b * np.exp(-a.astype("d")))[1::2], 2e-7)
    assert callers, "no lane reached the last rung"

def forget_kernels():
    from opreg.backends import cpu
    cpu._kernel_code.cache_clear()
    gc.collect()
    callers.clear()
"""


def run_to_the_last_rung(script):
    command = [sys.executable, "-W", "ignore", "-c", _START + script]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=_SECONDS)
    assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr
