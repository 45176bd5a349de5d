"""NVRTC compiles the kernels, which takes no GPU."""

import itertools
import os
import re
import subprocess
import sys

import pytest

from opreg.backends.cuda import kernel_source, nvrtc
from opreg.backends.cuda.emit import complete_source, emit
from opreg.backends.cuda.schedule import schedule
from opreg.base.dtypes import FLOATS, ITEMSIZE
from opreg.errors import OpregError
from opreg.formula.nodes import node
from tests.backends.launches import X, Y, launch, leaky, product_and_sum
from tests.cuda.cases import FULL, LAYOUTS, as_if_large, cases
from tests.cuda.formulas import formula_jobs
from tests.cuda.operators import launches_of, registered_launches
from tests.scratch import scratch_registry  # noqa: F401
from tests.support import ROOT, needs

needs("cuda.bindings")
TARGETS = ["sm_75", "sm_90"]
CASES = cases()
_passed = set()  # Types share many kernels.
_WIDE = r"\.global\.(v4\.[bfu]32|v2\.[bfu]64)"


def check_compiles_well(variants, target):
    """`variants` says where each came from. They share one compilation."""
    functions = {emit(variant): (variant, origin) for variant, origin in variants.items()}
    functions = {function: rest for function, rest in functions.items() if (function.name, target) not in _passed}
    if not functions:
        return
    compiled = nvrtc.compile_source(complete_source(list(functions)), target, "--ptxas-options=-v")
    assert compiled.cubin.startswith(b"\x7fELF")
    frames = dict(re.findall(r"Function properties for (\w+)\s+ptxas\s+\.\s+(.*)", compiled.log))
    bodies = dict(re.findall(r"\.entry (\w+)\((.*?)\n}\n", compiled.ptx.decode(), re.DOTALL))
    for function, (variant, origin) in functions.items():
        where = f"{origin} ({variant.traversal}) on {target}"
        assert frames[function.name] == "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads", where
        for verb, instruction in (("load", "ld"), ("store", "st")):
            if moves_128_bits(variant, function, verb):
                assert re.search(instruction + _WIDE, bodies[function.name]), f"{where} has no wide {verb}"
        assert not re.search(r"\b(atom|red)\.", bodies[function.name]), where
        if variant.kernel.compute != "int64":
            assert not re.search(r"\b(div|rem)\.[su]", bodies[function.name]), where
        if variant.kernel.compute != "int64" and "quick_" not in function.text:
            assert not re.search(r"\.ftz\b|\.approx\b|\.full\b", bodies[function.name]), where
        assert "quick_" not in function.text or "16" in str(origin), where
        _passed.add((function.name, target))


def moves_128_bits(variant, function, verb):
    operands = [*variant.kernel.reads, *variant.kernel.writes]
    moved = [operands[int(number)] for number in re.findall(rf"{verb}_whole\(x(\d+)", function.text)]
    return any(ITEMSIZE[operand.dtype] * variant.lanes >= 16 for operand in moved)


@pytest.mark.parametrize("target", TARGETS)
def test_every_layout_compiles_well(target):
    names = [*LAYOUTS, "operands-float16", "operands-float64", "fill", "rows-2-16381"]
    names += ["cast-float64-bfloat16", "cast-bool-int64", "transpose-int8-True"]
    chosen = {name: CASES[name] for name in names}
    chosen["sin"] = launch((9,), "float64", [("float64", FULL)], [("float64", FULL, node("sin", X))])
    variants = {step.variant: name for name, case in chosen.items() for step in schedule(case).grids}
    with as_if_large():
        variants |= {step.variant: name for name in LAYOUTS for step in schedule(CASES[name]).grids}
    check_compiles_well(variants, target)


# By default each kernel is compiled once, and each operator for both targets. Every pair takes twice as long.
PAIRS = [("sm_75", "float16"), ("sm_75", "float32"), ("sm_90", "bfloat16"), ("sm_90", "float64")]
if os.environ.get("OPREG_TEST_ALL_TARGETS"):
    PAIRS = list(itertools.product(TARGETS, FLOATS))


@pytest.mark.parametrize(("target", "dtype"), PAIRS)
def test_every_registered_kernel_compiles_well(target, dtype):
    chosen = [(launch, job) for launch, job in registered_launches() if job.dtype == dtype or job.dtype not in FLOATS]
    check_compiles_well({step.variant: job for launch, job in chosen for step in schedule(launch).grids}, target)


def test_users_formulas_compile_well():
    chosen = launches_of(formula_jobs(["float16"]))
    check_compiles_well({step.variant: job for launch, job in chosen for step in schedule(launch).grids}, "sm_90")


@pytest.mark.parametrize(("dtype", "lanes"), [("float16", 8), ("bfloat16", 8), ("float32", 4), ("float64", 2)])
def test_packs_have_128_bits_and_prelu_takes_one_pass(dtype, lanes):
    (step,) = schedule(leaky(2**28, dtype)).grids
    assert step.variant.lanes == lanes and moves_128_bits(step.variant, emit(step.variant), "load")
    sweep, finish = schedule(product_and_sum((1024, 64, 4096), (0, 1, 0), dtype)).grids
    assert (sweep.variant.lanes, len(sweep.variant.kernel.writes)) == (lanes, 2)
    assert sweep.blocks > 1000 > finish.blocks


def test_a_product_and_a_sum_stay_apart():
    case = launch((9,), "float32", [("float32", FULL)] * 2, [("float32", FULL, X * Y + X)])
    ptx = nvrtc.compile_source(kernel_source(case), "sm_90").ptx.decode()
    # Without the rounding mode, the assembler would be free to fuse them.
    assert set(re.findall(r"\b(?:mul|add|fma|mad)[.\w]*\.f32", ptx)) == {"mul.rn.f32", "add.rn.f32"}


def test_an_unknown_gpu_gets_ptx_if_it_is_newer_and_an_error_if_it_is_older(monkeypatch):
    monkeypatch.setenv("OPREG_CACHE_DIR", "")
    assert nvrtc.architecture(86) == "sm_86"
    image = nvrtc.module_image(kernel_source(leaky(9, "float32")), 990)
    assert b".entry opreg_map" in image and image.endswith(b"\0")
    with pytest.raises(OpregError, match=r"compute capability 3\.5.*pip install cupy-cuda12x"):
        nvrtc.architecture(35)


def test_a_failed_compilation_shows_the_log():
    with pytest.raises(OpregError, match='identifier "nonsense" is undefined'):
        nvrtc.compile_source("int x = nonsense;", "sm_90")


def test_the_disk_cache_survives_two_processes_and_a_damaged_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("OPREG_CACHE_DIR", str(tmp_path))
    script = """
from opreg.backends.cuda import kernel_source, nvrtc
from tests.backends.launches import leaky
nvrtc.module_image(kernel_source(leaky(9, "float32")), 90)
"""
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    (entry,), source = tmp_path.iterdir(), kernel_source(leaky(9, "float32"))
    with monkeypatch.context() as patch:
        patch.delattr(nvrtc, "compile_source")
        image = nvrtc.module_image(source, 90)
    entry.write_bytes(entry.read_bytes()[:-100])
    assert nvrtc.module_image(source, 90) == image != nvrtc.module_image(source, 75)
    assert entry.read_bytes().endswith(image)
