"""The founding activations on a GPU, beside a device copy, torch eager, torch.compile and CuPy's ElementwiseKernel.

    python benchmarks/gpu.py [--elements N] [--dtypes float32 float16] [--no-compile]

Needs a CUDA extra and a CUDA build of torch. Prints a Markdown table, and exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from opreg import OpregError, core, workspace
from opreg.backends import backend_for
from opreg.errors import import_extra
from opreg.proto import caffe2_pb2

CHANNELS, PLANE = 64, 4096
BURST = 10  # calls between two events, so that the GPU does not wait for Python
BANDWIDTH_TARGET = 0.9  # of the copy's
PRELU_BACKWARD_TARGET = 0.5  # of torch's time


class Activation(NamedTuple):
    args: dict
    in_torch: Callable  # of torch.nn.functional, x and the slopes
    forward_in_c: str
    backward_in_c: str  # empty where an elementwise kernel cannot do it


# Arguments are those of torch's own kernels, so that every contender computes the same function.
ACTIVATIONS = {
    "LeakyRelu": Activation(
        {"alpha": 0.2}, lambda f, x, w: f.leaky_relu(x, 0.2), "v < 0 ? 0.2f * v : v", "v < 0 ? 0.2f * g : g"
    ),
    "PRelu": Activation({}, lambda f, x, w: f.prelu(x, w), "v < 0 ? float(w) * v : v", ""),
    "HardSigmoid": Activation(
        {"alpha": 1 / 6, "beta": 0.5},
        lambda f, x, w: f.hardsigmoid(x),
        "fminf(fmaxf(v * (1.0f / 6) + 0.5f, 0.0f), 1.0f)",
        "v > -3 && v < 3 ? g * (1.0f / 6) : 0.0f",
    ),
    "ClippedRelu": Activation(
        {"z": 2.0}, lambda f, x, w: f.hardtanh(x, 0.0, 2.0), "fminf(fmaxf(v, 0.0f), 2.0f)", "v > 0 && v < 2 ? g : 0.0f"
    ),
    "Relu6": Activation({}, lambda f, x, w: f.relu6(x), "fminf(fmaxf(v, 0.0f), 6.0f)", "v > 0 && v < 6 ? g : 0.0f"),
}


def milliseconds(call, repeats):
    """The median time between CUDA events. CuPy and torch share the default stream."""
    from cupyx.profiler import benchmark

    def burst():
        for _ in range(BURST):
            call()

    return 1e3 * statistics.median(benchmark(burst, n_repeat=repeats, n_warmup=1).gpu_times[0]) / BURST


def opreg_calls(name, x, w, dy):
    workspace.ResetWorkspace()
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)):
        for blob, array in {"x": x, "w": w, "dy": dy}.items():
            workspace.FeedBlob(blob, array, copy=False)
        op = core.CreateOperator(name, ["x", "w"] if name == "PRelu" else ["x"], ["y"], **ACTIVATIONS[name].args)
        gradient_ops, _ = core.GradientRegistry.GetGradientForOp(op, ["dy"])
    calls = {}
    for direction, ops in {"forward": [op], "backward": gradient_ops}.items():
        net = core.Net(direction)
        net.Proto().op.extend(ops)
        workspace.CreateNet(net)
        calls[direction] = partial(workspace.RunNet, net.Proto().name)
        calls[direction]()
    return calls


def torch_calls(torch, name, x, w, dy, compiled):
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    function = partial(ACTIVATIONS[name].in_torch, torch.nn.functional)
    if compiled:
        torch.compiler.reset()
        torch._functorch.config.donated_buffer = False  # The backward pass runs many times on one graph.
        function = torch.compile(function, dynamic=False)
    wanted = [x, w] if name == "PRelu" else [x]
    backward = partial(torch.autograd.grad, function(x, w), wanted, dy, retain_graph=True)
    return {"forward": partial(function, x.detach(), w.detach()), "backward": backward}


def cupy_calls(cupy, name, x, w, dy):
    activation, out = ACTIVATIONS[name], cupy.empty_like(x)
    inputs, extra = ("T x, T w", [w[:, None]]) if name == "PRelu" else ("T x", [])
    forward = cupy.ElementwiseKernel(inputs, "T y", f"float v = x; y = T({activation.forward_in_c})", "forward")
    calls = {"forward": partial(forward, x, *extra, out)}
    if activation.backward_in_c:
        code = f"float v = x, g = dy; dx = T({activation.backward_in_c})"
        calls["backward"] = partial(cupy.ElementwiseKernel("T x, T dy", "T dx", code, "backward"), x, dy, out)
    return calls


def check_against_torch(name, eager):
    """A quick wrong answer is no result. A few outputs round onto a kink, where the gradients differ by design."""
    for blob, tensor in [("y", eager["forward"]()), *zip(("x_grad", "w_grad"), eager["backward"]())]:
        found, expected = workspace.FetchBlob(blob)[-CHANNELS:], tensor[-CHANNELS:].float().cpu().numpy()
        if np.isclose(found, expected, rtol=1e-2, atol=1e-3 * abs(expected).max()).mean() < 0.999:
            raise OpregError(f"{name}: {blob} differs from torch's")


def measure(cupy, torch, dtype, options):
    """Yields a table row, and the targets that it misses."""
    shape = (max(options.elements // (CHANNELS * PLANE), 1), CHANNELS, PLANE)
    torch.manual_seed(0)
    x, dy = (torch.randn(shape, device="cuda", dtype=getattr(torch, dtype)) for _ in range(2))
    w = torch.linspace(0.05, 0.5, CHANNELS, device="cuda", dtype=x.dtype)
    arrays = [cupy.from_dlpack(tensor) for tensor in (x, w, dy)]
    copy = milliseconds(partial(cupy.copyto, cupy.empty_like(arrays[0]), arrays[0]), options.repeats)
    print(f"| device copy | {dtype} | {copy:.3f} | {2 * arrays[0].nbytes / copy / 1e6:.0f} | 100% | | | | |")
    for name in ACTIVATIONS:
        ours, eager = opreg_calls(name, *arrays), torch_calls(torch, name, x, w, dy, compiled=False)
        check_against_torch(name, eager)
        compiled = {} if options.no_compile else torch_calls(torch, name, x, w, dy, compiled=True)
        contenders = [ours, eager, compiled, cupy_calls(cupy, name, *arrays)]
        for direction, tensors in (("forward", 2), ("backward", 3)):
            times = [
                milliseconds(each[direction], options.repeats) if direction in each else None for each in contenders
            ]
            share = tensors / times[0] / (2 / copy)
            limit = PRELU_BACKWARD_TARGET if (name, direction) == ("PRelu", "backward") else 1
            met = {"bandwidth": share >= BANDWIDTH_TARGET, "torch": times[0] <= limit * times[1]}
            missed = [target for target in met if not met[target]]
            cells = [f"{time:.3f}" if time else "" for time in times]
            cells[1:1] = f"{tensors * arrays[0].nbytes / times[0] / 1e6:.0f}", f"{share:.0%}"
            yield [f"{name} {direction}", dtype, *cells], missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--elements", type=int, default=2**28)
    parser.add_argument("--dtypes", nargs="+", choices=["float32", "float16"], default=["float32", "float16"])
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    backend_for(0)  # says what is missing, if anything is
    cupy, torch = import_extra("cupy", "cuda13"), import_extra("torch", "torch")
    if not torch.cuda.is_available():
        raise OpregError(f"torch {torch.__version__} cannot use the GPU; install a CUDA build of it")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}")
    print(f"{options.elements:,} elements; times are medians of {options.repeats} bursts, in ms a call\n")
    print("| Kernel | Type | opreg | GB/s | Of copy | torch | torch.compile | ElementwiseKernel | Targets missed |")
    print("|---" * 9 + "|")
    all_met = True
    for dtype in options.dtypes:
        for cells, missed in measure(cupy, torch, dtype, options):
            print("|", " | ".join([*cells, ", ".join(missed)]), "|", flush=True)
            all_met &= not missed
    return 0 if all_met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OpregError as error:
        sys.exit(str(error))
