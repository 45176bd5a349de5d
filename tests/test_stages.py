import os
import subprocess
import sys

import pytest

from tests.support import ROOT

MIXED = """
import pytest
from tests.support import needs

def test_plain(): pass
def test_with_extra(): needs("an_extra")
@getattr(pytest.mark, "gpu")  # The usual spelling would list this file in the GPU report.
def test_on_gpu(): pytest.skip("no GPU")
"""
WHOLE_FILE = """
from tests.support import needs

needs("an_extra")
def test_in_skipped_file(): pass
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = gpu")
    (tmp_path / "test_mixed.py").write_text(MIXED)
    (tmp_path / "test_whole_file.py").write_text(WHOLE_FILE)

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "tests.stages", "-qrA", *options]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "CI": "true"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        verdicts = [line.split()[:2] for line in done.stdout.splitlines() if line.startswith(("PASS", "FAIL", "ERROR"))]
        return done.returncode, {name.split("::")[-1]: verdict for verdict, name in verdicts}

    return run


def test_the_second_run_takes_up_what_the_first_skipped(run, tmp_path):
    assert run("--record-passed=passed", "-n1") == (0, {"test_plain": "PASSED"})
    (tmp_path / "an_extra.py").touch()
    assert run("--finish=passed", "-n1") == (0, {"test_with_extra": "PASSED", "test_in_skipped_file": "PASSED"})


def test_the_second_run_fails_on_a_skipped_test_or_file(run, tmp_path):
    (tmp_path / "passed").write_text("test_mixed.py::test_plain")
    found = run("--finish=passed", "--continue-on-collection-errors")
    assert found == (1, {"test_with_extra": "FAILED", "test_whole_file.py": "ERROR"})
