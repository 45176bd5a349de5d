"""The machine code's limits, and the benchmark and report that need a GPU."""

import importlib.util
import runpy
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

import opreg
from opreg import OpregError
from tests.scratch import scratch_registry  # noqa: F401
from tests.support import ROOT, needs


def script(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / name)))


def test_every_activation_keeps_to_the_limits_on_instructions_and_registers():
    needs("cuda.bindings")
    tool = script("tools/gpu_kernels.py")
    # bfloat16 takes the most instructions.
    rows = [row for form in tool.forms() for row in tool.kernels_of(*form, "bfloat16") if row.direction == "forward"]
    rows += [tool.kernels_of("PRelu", {}, dtype)[-1] for dtype in tool.FLOATS]
    found = tool.measured(rows)
    assert not [
        (*row[:3], row.registers, row.instructions, row.loads_ahead) for row in found if not row.is_within_limits
    ]
    (gelu,) = (row for row in found if row.operator == "Gelu")
    # The path goes through every lane's arithmetic, and no lane has a branch of its own.
    assert sum("MUFU" in each for each in gelu.path) >= gelu.variant.lanes > sum("BRA" in each for each in gelu.path)


def test_the_usual_path_leaves_out_slow_calls_and_careful_loops():
    code = ["LDG.E.128 R4", "@P0 BRA `(.L_x_0)", "MOV R1", "CALL.REL", ".L_x_0:", "@!P1 BRA `(.L_x_2)", ".L_x_1:"]
    code += ["FADD R4", "@P2 BRA `(.L_x_1)", ".L_x_2:", "@P3 EXIT", "STG.E.128 R4", "EXIT", ".L_x_3:", "BRA `(.L_x_3)"]
    listing = "\n".join(line if line.endswith(":") else f"  /*0010*/  {line} ;" for line in code)
    path = script("tools/gpu_kernels.py").usual_path(listing)
    assert [each.split()[0] for each in path] == ["LDG.E.128", "@P0", "@!P1", "@P3", "STG.E.128", "EXIT"]


def test_the_benchmark_runs_every_case_and_refuses_a_wrong_answer(fake, monkeypatch):
    torch, benchmark = needs("torch"), script("benchmarks/gpu.py")
    inside = benchmark.measure.__globals__
    monkeypatch.setattr(fake, "from_dlpack", lambda tensor: fake.asarray(tensor.numpy()))
    inside |= {"milliseconds": lambda call, repeats: (call(), 1.0)[1], "cupy_calls": lambda *_: [], "PLANE": 512}
    options = SimpleNamespace(elements=1, repeats=1, no_compile=True)
    opreg.define("Snake", benchmark.SNAKE, a=1.0)
    for name in benchmark.CASES:
        rows = list(benchmark.measure(fake, torch, name, "bfloat16" if name == "FC" else "float32", options, "cpu"))
        assert [len(row) for row in rows] == [len(benchmark.COLUMNS)] * 2
    benchmark.CASES["Relu6"] = benchmark.CASES["Relu6"]._replace(in_torch=lambda f, x: f.relu6(-x))
    with pytest.raises(OpregError, match="y differs from torch's"):
        list(benchmark.measure(fake, torch, "Relu6", "float32", options, "cpu"))
    assert sorted(name for part in script("tools/gpu_report.py").BENCHMARKS for name in part) == sorted(benchmark.CASES)


def test_the_report_goes_on_after_a_crash_and_a_hang(tmp_path, monkeypatch):
    tool, output = script("tools/gpu_report.py"), tmp_path / "report.md"
    hang = tool.run("hang", ["-c", "import time; time.sleep(600)"], time.monotonic() + 0.2)
    assert hang.verdict == "OUT OF TIME" and hang.seconds < 300
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "gpu.py").write_text("import sys; print('timed', *sys.argv[1:])")
    (tmp_path / "benchmarks" / "gpu_training.py").touch()
    runs = {"Tests: crash": ["-c", "import os; print('so far'); os._exit(9)"], "Tests: sound": ["-c", "pass"]}
    tool.main.__globals__.update(ROOT=tmp_path, CARD="print('A Card')", test_runs=lambda: runs)
    monkeypatch.setattr(sys, "argv", ["gpu_report.py", "--output", str(output)])
    assert tool.main() == 1
    text = output.read_text()
    assert text.startswith("# opreg on A Card\n") and text.count("| passed |") == 6
    assert all(each in text for each in ("| Tests: crash | FAILED |", "so far", "timed FC"))


def test_the_gpu_tests_are_collected_without_the_packages_that_they_do_not_use():
    absent = "click", "jax", "lmdb", "matplotlib", "onnx", "pydot", "rich", "safetensors", "scipy", "threadpoolctl"
    code = f"""
import sys, pytest
sys.modules.update(dict.fromkeys({absent}))
sys.exit(pytest.main(["-m", "gpu", "--collect-only", "-qq"]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    collected = {line.split(":")[0] for line in done.stdout.splitlines() if line.startswith("tests/")}
    reported = script("tools/gpu_report.py").test_runs().values()
    collected |= set() if importlib.util.find_spec("torch") else {"tests/torch/test_on_gpu.py"}
    assert {str(ROOT / name) for name in collected} == {arguments[-1] for arguments in reported}
