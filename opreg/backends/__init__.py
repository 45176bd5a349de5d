"""One kernel description, run by NumPy (the reference), by CPU machine code or by CUDA."""

from __future__ import annotations

import os
from functools import cache

import numpy as np

from opreg.errors import OpregError
from opreg.ir.backend import Array, Backend

CPU = -1  # Devices are numbers: this one, or a CUDA device's id.


def device_name(device: int) -> str:
    return "the CPU" if device == CPU else f"CUDA device {device}"


def device_of(array: Array) -> int:
    return CPU if isinstance(array, np.ndarray) else array.device.id


@cache
def backend_for(device: int) -> Backend:
    """Back ends are imported on first use, so that start-up pays for none."""
    if device != CPU:
        from opreg.backends.cuda import CudaBackend

        return CudaBackend(device)
    choice = os.environ.get("OPREG_BACKEND") or "llvm"
    if choice == "numpy":
        from opreg.backends.reference import ReferenceBackend

        return ReferenceBackend()
    if choice == "llvm":
        from opreg.backends.cpu import CpuBackend

        return CpuBackend()
    raise OpregError(f"OPREG_BACKEND is {choice!r}; expected 'llvm' or 'numpy'")
