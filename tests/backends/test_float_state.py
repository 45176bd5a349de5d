"""Code that other libraries call sets the floating-point state by itself, on every system."""

import ctypes
import re
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

from opreg.backends.cpu.entry import load, source_of
from opreg.backends.cpu.jit import assembly, compile_object
from opreg.backends.cpu.target import Target, host_target
from tests.support import ROOT

HANDLER, LOOP, VERSION = ROOT / "opreg/jax/handler.ll", ROOT / "opreg/ufuncs/loop.ll", {"major": 0, "minor": 3}
SYSTEMS = ["apple-darwin23", "pc-windows-msvc", "unknown-linux-gnu", "unknown-linux-musl"]


def instructions(file, triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    source = source_of(file, VERSION, target := Target(triple))
    assert compile_object(source, target)
    text = " ".join(assembly(source, target).split())
    assert not re.search(r"fe(get|set|clear)", text)
    return text


@pytest.mark.parametrize("system", SYSTEMS)
def test_arm_code_writes_the_registers_and_calls_no_c_library(system):
    handler = instructions(HANDLER, f"arm64-{system}")
    assert re.search(r"mrs x0, FPCR msr FPCR, xzr ret", handler) and "msr FPCR, x0 ret" in handler
    assert re.search(r"bl _?reset_float_modes .*\b_?enter\b.* bl _?set_float_modes", handler)
    assert "msr FPSR, xzr" in instructions(LOOP, f"arm64-{system}")


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("file", [HANDLER, LOOP], ids=lambda file: file.name)
def test_x86_code_writes_the_register_and_calls_no_c_library(file, system):
    assert re.search("stmxcsr.*ldmxcsr", instructions(file, f"x86_64-{system}"))


@pytest.mark.parametrize("file", [HANDLER, LOOP], ids=lambda file: file.name)
def test_other_processors_have_code_too(file):
    llvm.parse_assembly(source_of(file, VERSION, Target("powerpc64le-unknown-linux-gnu"))).verify()


def arithmetic(tiny=sys.float_info.min, one=1.0):
    """Whether subnormals are kept, and whether sums are rounded to nearest."""
    return tiny / 4 * 4 == tiny, one + 0.75 * sys.float_info.epsilon > one


@pytest.mark.skipif(not (host_target().is_x86 or host_target().is_arm), reason="needs x86 or ARM")
def test_the_handler_runs_kernels_in_the_default_modes_and_restores_the_callers(tmp_path):
    (file := tmp_path / "modes.ll").write_text(
        "$FLOAT_STATE define i64 @swap(i64 %new) { %old = call i64 @reset_float_modes() "
        "call void @set_float_modes(i64 %new) ret i64 %old }"
    )
    swap = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(load(file, {}, ("swap",), {}).address("swap"))
    seen = []
    enter = ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: seen.append(arithmetic()) or 1)
    code = load(HANDLER, VERSION, ("handle",), {"enter": enter, "entry": enter})
    handle, empty_frame = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handle")), np.zeros(15, "q")
    flush_and_truncate = 0xFFC0 if host_target().is_x86 else 0x1C00000
    before = swap(flush_and_truncate)
    try:
        seen.append(arithmetic())
        error = handle(empty_frame.ctypes.data)
        seen.append(arithmetic())
    finally:
        swap(before)
    assert (error, seen) == (None, [(False, False), (True, True), (False, False)])
