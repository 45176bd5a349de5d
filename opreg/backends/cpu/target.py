"""What the generated code may assume of the processor."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from opreg.base.lru import cached_property
from opreg.errors import OpregError


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str = "generic"
    features: str = ""

    @cached_property
    def _enabled(self) -> frozenset[str]:
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_masks else 32 if "avx2" in self._enabled else 16

    @property
    def has_masks(self) -> bool:
        return "avx512bw" in self._enabled

    @property
    def has_fma(self) -> bool:
        return self.is_arm or "fma" in self._enabled

    @property
    def stalls_on_subnormals(self) -> bool:
        """Intel's processors take a hundred times longer over a product or a quotient that meets one."""
        return self.is_x86 and not self.cpu.startswith("znver")

    @property
    def has_half(self) -> bool:
        """Whether it converts between float16 and float32 by itself."""
        return self.is_arm or "f16c" in self._enabled


@cache
def host_target() -> Target:
    """This processor, or with `OPREG_CPU=generic` the oldest of its architecture."""
    triple, choice = llvm.get_process_triple(), os.environ.get("OPREG_CPU") or "native"
    if choice == "generic":
        return Target(triple)
    if choice != "native":
        raise OpregError(f"OPREG_CPU is {choice!r}; expected 'native' or 'generic'")
    try:
        return Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list the features on every system.
        return Target(triple)


@cache
def last_level_cache_bytes() -> int:
    sizes = []
    for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text().strip().removesuffix("K")) << 10)
    return max(sizes, default=32 << 20)
