"""Exported C, compiled with -O3 -march=native, beside our own kernels: float32, forward and backward, on one core.

    python benchmarks/exported_c.py [--compiler clang] [--cpu-time] [NAME...]

Prints a Markdown table of times for an element. The data fit the second cache.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timing

import opreg
from opreg.backends import CPU
from opreg.runtime.eager import layouts_of
from opreg.runtime.routines import routine_for

SIZE = 1 << 15
BUILT_IN = """Relu LeakyRelu Relu6 HardSigmoid HardSwish Softshrink Elu Selu Sigmoid Tanh Softplus LogSigmoid Softsign
Squareplus Swish Mish Gelu Tanhshrink SwiGlu GeGlu"""
FORMULAS = {
    "TeLU": ("X * tanh(exp(X))", {}),
    "Snake": ("X + sin(a * X)**2 / a", {"a": 0.5}),
    "xIELU": ("p * X * X + X / 2 if X > 0 else n * (expm1(X) - X) + X / 2", {"learn": ["p", "n"], "p": 0.8, "n": 0.8}),
    "ClampedSwiGlu": ("g = min(G, 7); g * sigmoid(1.702 * g) * (clip(U, -7, 7) + 1)", {"inputs": ["G", "U"]}),
}


def contenders(layer, library, is_backward):
    """Both write into arrays that exist."""
    draws, form = np.random.default_rng(0), layer.backward if is_backward else layer.form
    inputs = [
        np.float32([layer.starts[x]]) if x in layer.starts else draws.standard_normal(SIZE, "f") for x in layer.inputs
    ]
    inputs += [draws.standard_normal(SIZE, "f")] * is_backward
    ours, theirs = layer.run(form, inputs), [np.empty_like(x) for x in inputs[: len(form.outputs)]]
    given = [ctypes.c_float(x[0]) if x.size == 1 else ctypes.c_void_p(x.ctypes.data) for x in inputs]
    given += [*(ctypes.c_void_p(y.ctypes.data) for y in theirs), ctypes.c_size_t(SIZE)]
    function = library.f_backward_f32 if is_backward else library.f_f32
    function(*given)
    for found, expected in zip(theirs, ours):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    routine = routine_for(form, layer.args, layouts_of(inputs), CPU)
    scratch = [np.empty(each.shape, each.dtype) for each in routine.buffers[len(ours) :]]
    return (lambda keep=(inputs, theirs): function(*given)), partial(routine.run, [*inputs, *ours, *scratch])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*BUILT_IN.split(), *FORMULAS])
    parser.add_argument("--compiler", default="gcc")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options, ratios = parser.parse_args(), {}
    timing.settle()
    opreg.set_num_threads(1)
    clock = time.thread_time if options.cpu_time else time.perf_counter
    print("| Function | Pass | C, ns | opreg, ns | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            text, args = FORMULAS.get(name, (name, {}))
            f, path = opreg.activation(text, **args), Path(folder, name)
            command = [options.compiler, "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"]
            subprocess.run(command, input=f.source("c", name="f"), text=True, check=True)
            for direction in ("forward", "backward"):
                calls = contenders(getattr(f, "layer", f), ctypes.CDLL(path), direction == "backward")
                in_c, ours = (1e9 * seconds / SIZE for seconds in timing.in_turns(*calls, clock=clock))
                ratios[f"{name} {direction}"] = in_c / ours
                print(f"| {name} | {direction} | {in_c:.2f} | {ours:.2f} | {in_c / ours:.2f} |", flush=True)
    print("\n" + timing.summary(f"{options.compiler} over opreg", ratios))


if __name__ == "__main__":
    main()
