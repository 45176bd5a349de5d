"""Compiles exported Triton kernels for GPUs that are not there. It runs as a process without the interpreter.

    python -m tests.triton_compiler NAME:DTYPE...

Each kernel is specialised as a launch on large, aligned tensors would specialise it. Prints a JSON line for each.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget

from tests.shipped import in_python, named

TARGETS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}
_POINTERS = {torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.float32: "*fp32", torch.float64: "*fp64"}
_SHAPE, _ALIGNMENT = (1024, 4096), 16


class Recorder:
    """Stands for a kernel, and notes how it is launched."""

    def __init__(self, kernel, launches):
        self.kernel, self.launches = kernel, launches

    def __getitem__(self, grid):
        return lambda *args, **options: self.launches.append((self.kernel, args, options))


def launches_of(name, dtype, folder):
    """Learned parameters have a number for each channel, except that the last is a single one."""
    module, launches = in_python(f := named(name), "triton", folder), []
    for kernel in ("_forward_kernel", "_backward_kernel"):
        setattr(module, kernel, Recorder(getattr(module, kernel), launches))
    layer = getattr(f, "layer", f)
    inputs = [
        torch.empty(_SHAPE[1:] * (x != layer.inputs[-1])) if x in layer.starts else torch.empty(_SHAPE, dtype=dtype)
        for x in layer.inputs
    ]
    y = module.f(*(x.requires_grad_() for x in inputs))
    y.backward(torch.empty_like(y))
    return launches


def compiled(kernel, args, options, target):
    signature, constants, hints = {}, {}, {}
    for number, (parameter, value) in enumerate(zip(kernel.params, args, strict=True)):
        if parameter.is_constexpr or (type(value) is int and value == 1):
            signature[parameter.name], constants[parameter.name] = "constexpr", value
            continue
        signature[parameter.name] = "i32" if type(value) is int else _POINTERS[value.dtype]
        if type(value) is not int or value % _ALIGNMENT == 0:
            hints[number,] = [["tt.divisibility", _ALIGNMENT]]
    options = {name: x for name, x in options.items() if name != "maxnreg" or target == "sm_90"}
    return triton.compile(triton.compiler.ASTSource(kernel, signature, constants, hints), TARGETS[target], options)


def facts_of(kernel, args, options, folder):
    nvidia, amd = (compiled(kernel, args, options, target).asm for target in TARGETS)
    (cubin := folder / "kernel.cubin").write_bytes(nvidia["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    numbers = {key: int(value) for key, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    return {
        "kernel": kernel.__name__,
        "registers": numbers["REG"],
        "spilt_bytes": numbers["STACK"] + numbers["LOCAL"],
        "has_wide_loads": bool(re.search(r"ld\.global\S*\.(v4\.[bf]32|v2\.[bf]64)", nvidia["ptx"])),
        "inexact": sorted(set(re.findall(r"\w+(?:\.\w+)*\.(?:approx|ftz|full)\S*|\batom\.\S*", nvidia["ptx"]))),
        "is_for_amd": amd["hsaco"].startswith(b"\x7fELF"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:]:
            name, dtype = case.split(":")
            for launch in launches_of(name, getattr(torch, dtype), Path(scratch)):
                print(json.dumps({"case": case} | facts_of(*launch, Path(scratch))), flush=True)
