"""Runs the GPU tests and the GPU benchmark, and writes one report. It ends within 9 minutes, whatever fails.

    python tools/gpu_report.py [--output gpu-report.md]

Each part is a process of its own, since a fault on a GPU spoils the rest of its process. The report is written again
after each part. Exits 1 unless every part passed.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
CARD_SECONDS, TEST_SECONDS, TRAINING_SECONDS, TOTAL_SECONDS = 30, 240, 60, 520
# The tests spend their time compiling, so they run side by side. The benchmark has the card to itself.
BENCHMARKS = [
    ["Gelu", "SwiGlu", "Snake", "Softmax", "Dropout"],
    ["FC"],
    ["LeakyRelu", "PRelu", "HardSigmoid", "ClippedRelu", "Relu6"],
]
CARD = """
from opreg.backends import backend_for
backend_for(0)
import cupy
card = cupy.cuda.runtime.getDeviceProperties(0)
print(f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {card['totalGlobalMem'] / 2**30:.0f} GiB")
cupy.show_config()
"""
_MAX_CHARACTERS = 20_000


class Part(NamedTuple):
    title: str
    verdict: str
    seconds: float
    output: str


def run(title: str, arguments: list[str], deadline: float) -> Part:
    start = time.monotonic()
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command, environment = [sys.executable, "-u", *arguments], os.environ | {"PYTHONPATH": path}
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            verdict = "FAILED" if process.wait(max(deadline - start, 0)) else "passed"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with torch.compile's workers
                process.wait()
        log.seek(0)
        part = Part(title, verdict, time.monotonic() - start, log.read()[-_MAX_CHARACTERS:].strip())
    print(f"{title}: {verdict}", flush=True)
    return part


def has_gpu_tests(file: Path) -> bool:
    """They have the mark, or get it from the fixture `cupy`."""
    return bool(re.search(r"def \w+\([^)]*\bcupy\b|mark\.gpu", file.read_text()))


def test_runs() -> dict[str, list[str]]:
    pytest = ["-m", "pytest", "-m", "gpu", "-q", "-rfEs", "--tb=short", "-p", "no:cacheprovider"]
    files = filter(has_gpu_tests, sorted(ROOT.glob("tests/**/test_*.py")))
    return {f"Tests: {file.relative_to(ROOT)}": [*pytest, str(file)] for file in files}


def report(parts: list[Part]) -> str:
    card = parts[0].output.splitlines()[0] if parts[0].verdict == "passed" else "no usable GPU"
    lines = [f"# opreg on {card}", "", "| Part | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {part.title} | {part.verdict} | {part.seconds:.0f} |" for part in parts]
    for part in parts:
        lines += ["", f"## {part.title}", "", "````text", part.output, "````"]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"))
    output, start, parts = parser.parse_args().output, time.monotonic(), list[Part]()

    def record(part: Part) -> None:
        parts.append(part)
        output.write_text(report(parts))

    record(run("Card", ["-c", CARD], start + CARD_SECONDS))
    tests = test_runs()
    with ThreadPoolExecutor(len(tests)) as pool:
        for part in pool.map(lambda title: run(title, tests[title], start + TEST_SECONDS), tests):
            record(part)
    record(run("Benchmark: training", ["benchmarks/gpu_training.py"], time.monotonic() + TRAINING_SECONDS))
    for number, cases in enumerate(BENCHMARKS):
        # A part that hangs leaves the others their share of the time.
        share = len(cases) / sum(map(len, BENCHMARKS[number:]))
        deadline = time.monotonic() + max(share, 0.3) * (start + TOTAL_SECONDS - time.monotonic())
        record(run(f"Benchmark: {', '.join(cases)}", ["benchmarks/gpu.py", *cases], deadline))
    print(f"The report is in {output}")
    return 0 if all(part.verdict == "passed" for part in parts) else 1


if __name__ == "__main__":
    sys.exit(main())
