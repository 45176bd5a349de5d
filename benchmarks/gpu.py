"""Activations and layers on a GPU, beside a device copy, torch eager, torch.compile and CuPy's ElementwiseKernel.

    python benchmarks/gpu.py [CASE ...] [--elements N] [--dtypes float32 float16 bfloat16] [--no-compile]

Needs a CUDA extra and a CUDA build of torch. Prints a Markdown table, and exits 1 if a target is missed or a case
fails. By default FC runs in bfloat16, and the others in float32 and float16.
"""

import argparse
import math
import statistics
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import opreg
from opreg import OpregError, core, workspace
from opreg.backends import backend_for
from opreg.errors import import_extra
from opreg.ir.kernel import Access, dense_strides
from opreg.proto import caffe2_pb2

CHANNELS, PLANE = 64, 4096
BURST = 10  # calls between two events, so that the GPU does not wait for Python
BANDWIDTH_TARGET = 0.9  # of the copy's
COLUMNS = ["Kernel", "Type", "opreg", "Rate", "Of copy", "torch", "torch.compile", "ElementwiseKernel", "Missed"]
SNAKE = "X + sin(a * X)**2 / a"


class Case(NamedTuple):
    in_torch: Callable  # of torch.nn.functional and the inputs
    args: dict
    inputs: str = "x"
    tensors: tuple[int, int] = 2, 3  # how many large ones the forward and the backward pass move
    of_torch: tuple[float, float] = 1, 1  # the share of torch's time that each may take
    in_c: tuple[str, ...] = ()  # for ElementwiseKernel, in terms of the value v and the gradient g


# Arguments are those of torch's own kernels, so that every contender computes the same function.
CASES = {
    "LeakyRelu": Case(
        lambda f, x: f.leaky_relu(x, 0.2), {"alpha": 0.2}, in_c=("v < 0 ? 0.2f * v : v", "v < 0 ? 0.2f * g : g")
    ),
    "PRelu": Case(lambda f, x, w: f.prelu(x, w), {}, "x slope", of_torch=(1, 0.5), in_c=("v < 0 ? float(w) * v : v",)),
    "HardSigmoid": Case(
        lambda f, x: f.hardsigmoid(x),
        {"alpha": 1 / 6, "beta": 0.5},
        in_c=("fminf(fmaxf(v * (1.0f / 6) + 0.5f, 0.0f), 1.0f)", "v > -3 && v < 3 ? g * (1.0f / 6) : 0.0f"),
    ),
    "ClippedRelu": Case(
        lambda f, x: f.hardtanh(x, 0.0, 2.0),
        {"z": 2.0},
        in_c=("fminf(fmaxf(v, 0.0f), 2.0f)", "v > 0 && v < 2 ? g : 0.0f"),
    ),
    "Relu6": Case(lambda f, x: f.relu6(x), {}, in_c=("fminf(fmaxf(v, 0.0f), 6.0f)", "v > 0 && v < 6 ? g : 0.0f")),
    "Gelu": Case(lambda f, x: f.gelu(x), {}),
    "SwiGlu": Case(lambda f, x, other: f.silu(x) * other, {}, "x other", tensors=(3, 5)),
    "Snake": Case(lambda f, x: x + (1.5 * x).sin() ** 2 / 1.5, {"a": 1.5}),
    "Softmax": Case(lambda f, x: f.softmax(x, -1), {"axis": 2}),
    "Dropout": Case(lambda f, x: f.dropout(x, 0.25), {"ratio": 0.25}, tensors=(2, 2)),
    # The product is stored in float32, and a second kernel adds the bias and rounds once. torch's has no such pass.
    "FC": Case(lambda f, x, w, b: f.linear(x, w, b), {}, "rows weights bias", of_torch=(1.25, 1.25)),
}


def milliseconds(call, repeats):
    """The median time between CUDA events. CuPy and torch share the default stream."""
    from cupyx.profiler import benchmark

    def burst():
        for _ in range(BURST):
            call()

    return 1e3 * statistics.median(benchmark(burst, n_repeat=repeats, n_warmup=1).gpu_times[0]) / BURST


def sample(torch, name, dtype, elements, device):
    """The inputs, then the output's gradient."""
    full, side = (max(elements // (CHANNELS * PLANE), 1), CHANNELS, PLANE), max(math.isqrt(elements) // 128, 1) * 64
    shapes = {"x": full, "other": full, "slope": (CHANNELS,), "bias": (side,)}
    names = CASES[name].inputs.split()
    torch.manual_seed(0)
    make = partial(torch.randn, device=device, dtype=getattr(torch, dtype))
    return [make(shapes.get(each, (side, side))) for each in (*names, names[0])]


def shared(cupy, torch, tensor):
    """As a CuPy array. It travels as bytes, which DLPack carries whatever the type."""
    memory, shape = cupy.from_dlpack(tensor.view(torch.uint8)), tuple(tensor.shape)
    return backend_for(0).view(memory, str(tensor.dtype).removeprefix("torch."), shape, Access(0, dense_strides(shape)))


def opreg_calls(name, arrays):
    workspace.ResetWorkspace()
    case = CASES[name]
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)):
        for blob, array in zip([*case.inputs.split(), "dy"], arrays):
            workspace.FeedBlob(blob, array, copy=False)
        op = core.CreateOperator(name, case.inputs.split(), ["y", "mask"] if name == "Dropout" else ["y"], **case.args)
        gradient_ops, _ = core.GradientRegistry.GetGradientForOp(op, ["dy", None][: len(op.output)])
    calls = []
    for ops in ([op], gradient_ops):
        net = core.Net("timed")
        net.Proto().op.extend(ops)
        workspace.CreateNet(net)
        calls.append(partial(workspace.RunNet, net.Proto().name))
        calls[-1]()
    return calls


def torch_calls(torch, name, tensors, compiled):
    *inputs, dy = tensors
    leaves, function = [x.detach().requires_grad_() for x in inputs], partial(CASES[name].in_torch, torch.nn.functional)
    if compiled:
        torch.compiler.reset()
        torch._functorch.config.donated_buffer = False  # The backward pass runs many times on one graph.
        function = torch.compile(function, dynamic=False)
    # Both passes are those of training, so that one compilation serves.
    return [partial(function, *leaves), partial(torch.autograd.grad, function(*leaves), leaves, dy, retain_graph=True)]


def cupy_calls(cupy, name, arrays):
    (x, *slope, dy), calls = arrays, []
    forward = "T x, T w" if slope else "T x", "", (x, *(each[:, None] for each in slope))
    for code, (inputs, more, given) in zip(CASES[name].in_c, [forward, ("T x, T dy", ", g = dy", (x, dy))]):
        kernel = cupy.ElementwiseKernel(inputs, "T y", f"float v = x{more}; y = T({code})", "activation")
        calls.append(partial(kernel, *given, cupy.empty_like(x)))
    return calls


def check_against_torch(name, tensors, eager):
    """A quick wrong answer is no result. A few outputs round onto a kink, where the gradients differ by design."""
    expected = [eager[0](), *eager[1]()]
    if name == "Dropout":  # The masks are not torch's.
        mask, ratio = workspace.FetchBlob("mask", copy=False)[-1:].get(), CASES[name].args["ratio"]
        if abs(mask.mean() + ratio - 1) > 0.01:
            raise OpregError(f"Dropout keeps {mask.mean():.1%} of the elements")
        expected = [each[-1:] * each.new_tensor(mask) / (1 - ratio) for each in tensors]
    for blob, tensor in zip(["y", *(f"{each}_grad" for each in CASES[name].inputs.split())], expected):
        last = slice(-1 if tensor.ndim > 1 else None, None)
        found = backend_for(0).to_host(workspace.FetchBlob(blob, copy=False)[last]).astype("f")
        wanted = tensor[last].detach().float().cpu().numpy()
        if np.isclose(found, wanted, rtol=2e-2, atol=2e-3 * abs(wanted).max()).mean() < 0.999:
            raise OpregError(f"{name}: {blob} differs from torch's")


def measure(cupy, torch, name, dtype, options, device="cuda"):
    """Yields a table row for each pass. Its last cell names the targets that it misses."""
    case, tensors = CASES[name], sample(torch, name, dtype, options.elements, device)
    arrays = [shared(cupy, torch, tensor) for tensor in tensors]
    ours, eager = opreg_calls(name, arrays), torch_calls(torch, name, tensors, compiled=False)
    check_against_torch(name, tensors, eager)
    compiled = [] if options.no_compile else torch_calls(torch, name, tensors, compiled=True)
    contenders = [ours, eager, compiled, cupy_calls(cupy, name, arrays) if case.in_c and dtype != "bfloat16" else []]
    copy = milliseconds(partial(torch.empty_like(tensors[0]).copy_, tensors[0]), options.repeats)
    for number, direction in enumerate(("forward", "backward")):
        times = [milliseconds(each[number], options.repeats) if each[number:] else None for each in contenders]
        met = {"torch": times[0] <= case.of_torch[number] * times[1]}
        if name == "FC":
            rates = [f"{2 * (number + 1) * arrays[0].shape[0] ** 3 / times[0] / 1e9:.0f} TFLOP/s", ""]
        else:
            moved = case.tensors[number] * arrays[0].nbytes + (arrays[0].size if name == "Dropout" else 0)
            share = moved / times[0] / (2 * arrays[0].nbytes / copy)
            rates, met["bandwidth"] = [f"{moved / times[0] / 1e6:.0f} GB/s", f"{share:.0%}"], share >= BANDWIDTH_TARGET
        own, *others = (f"{time:.3f}" if time else "" for time in times)
        yield [f"{name} {direction}", dtype, own, *rates, *others, ", ".join(each for each in met if not met[each])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--elements", type=int, default=2**28)
    parser.add_argument("--dtypes", nargs="+", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    backend_for(0)  # says what is missing, if anything is
    cupy, torch = import_extra("cupy", "cuda13"), import_extra("torch", "torch")
    if not torch.cuda.is_available():
        raise OpregError(f"torch {torch.__version__} cannot use the GPU; install a CUDA build of it")
    opreg.define("Snake", SNAKE, a=1.0)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}")
    print(f"{options.elements:,} elements; times are medians of {options.repeats} bursts, in ms a call\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    all_met = True
    for name in options.cases or CASES:
        for dtype in options.dtypes or (["bfloat16"] if name == "FC" else ["float32", "float16"]):
            try:
                rows = list(measure(cupy, torch, name, dtype, options))
            except Exception as error:  # The other cases still count.
                traceback.print_exc()
                rows = [[name, dtype, *[""] * (len(COLUMNS) - 3), f"failed with {type(error).__name__}"]]
            for cells in rows:
                print("|", " | ".join(cells), "|", flush=True)
                all_met &= not cells[-1]
    return 0 if all_met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OpregError as error:
        sys.exit(str(error))
