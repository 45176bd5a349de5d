"""CUDA C to machine code. CuPy's own compiler call would flush subnormals, so NVRTC is called directly."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from opreg.backends.disk_cache import cached
from opreg.errors import OpregError

_PACKAGES = "cupy-cuda{0}x 'cuda-bindings=={0}.*' 'cuda-toolkit[cublas,cudart,nvrtc]=={0}.*'"
INSTALL = f"Install it with: pip install {_PACKAGES.format(13)} (with 12 for each 13 if nvidia-smi shows CUDA 12)"
# Only `fma` nodes are fused, so that fusing operators changes no bit.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Compiled(NamedTuple):
    cubin: bytes  # empty for a `compute_` architecture
    ptx: bytes
    log: str


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The shared library is looked for at the first call.
    except (ImportError, RuntimeError, OSError) as error:
        raise OpregError(f"CUDA kernels need NVRTC, which cannot be loaded ({error}). {INSTALL}") from None
    return nvrtc


def _call(name: str, *args: Any) -> Any:
    status, *results = getattr(_library(), name)(*args)
    if status:
        raise OpregError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def _fetch(program: Any, what: str) -> bytes:
    buffer = bytearray(_call(f"nvrtcGet{what}Size", program))
    if buffer:
        _call(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)


def architecture(capability: int) -> str:
    """The target for a GPU of this compute capability. One that NVRTC does not know gets PTX, for its driver."""
    known = _call("nvrtcGetSupportedArchs")
    if capability in known:
        return f"sm_{capability}"
    if capability > min(known):
        return f"compute_{max(each for each in known if each < capability)}"
    raise OpregError(
        f"this GPU has compute capability {capability / 10}, and the installed NVRTC needs {min(known) / 10} or more. "
        f"CUDA 12 supports older GPUs than CUDA 13. In a new environment: pip install {_PACKAGES.format(12)}"
    )


def compile_source(source: str, target: str, *more_options: str) -> Compiled:
    options = [option.encode() for option in (f"--gpu-architecture={target}", *OPTIONS, *more_options)]
    program = _call("nvrtcCreateProgram", source.encode(), b"opreg.cu", 0, [], [])
    try:
        (status,) = _library().nvrtcCompileProgram(program, len(options), options)
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise OpregError(f"NVRTC cannot compile a kernel for {target} ({status.name}):\n{log[:2000]}")
        return Compiled(_fetch(program, "CUBIN"), _fetch(program, "PTX"), log)
    finally:
        _call("nvrtcDestroyProgram", program)


def module_image(source: str, capability: int) -> bytes:
    """What the driver loads, from the disk cache if it is there."""
    target = architecture(capability)

    def build() -> bytes:
        compiled = compile_source(source, target)
        return compiled.cubin or compiled.ptx

    return cached(f"nvrtc {_call('nvrtcVersion')} {target} {OPTIONS}\n{source}", build)
