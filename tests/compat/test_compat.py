import os
import subprocess
import sys
from pathlib import Path

import pytest

from opreg.compat.__main__ import main
from tests.support import ROOT, needs

SCRIPTS = Path(__file__).parent / "scripts"


def run(*arguments):
    command = [sys.executable, "-m", "opreg.compat", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"}
    )


@pytest.mark.parametrize("name", ["basics", "regression", "digits", "python_op", "old_habits"])
def test_scripts_written_for_caffe2_run(name, tmp_path):
    if name == "digits":
        needs("matplotlib")
    done = run(SCRIPTS / f"{name}.py", tmp_path)
    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["done"]), done.stderr


def test_the_tutorial_s_lenet_trains_from_an_lmdb(tmp_path):
    needs("lmdb")
    done = run(ROOT / "examples" / "caffe2_tutorial.py", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    tested, deployed = (float(line.split()[-1]) for line in done.stdout.splitlines()[-2:])
    assert tested == deployed > 0.9
    assert (tmp_path / "lenet_00100.lmdb" / "data.mdb").exists()


MISSING = """
import sys, neighbour
for line in sys.argv[1:]:
    try:
        exec(line)
    except (ImportError, AttributeError) as error:
        print(error)
sys.exit(neighbour.STATUS)
"""


def test_what_is_missing_is_named_and_the_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "script.py").write_text(MISSING)
    (tmp_path / "neighbour.py").write_text("STATUS = 7")
    expected = {
        "from caffe2.python import data_parallel_model": "caffe2.python.data_parallel_model; use opreg.distributed",
        "import caffe2.python.memonger": "opreg does not provide caffe2.python.memonger; caffe2.python has brew,",
        "from caffe2.python import schema": "layers and schema are left out",
        "from caffe2.python.core import *; Net('n').RoIAlign": "leaves out Caffe2's detection operators",
        "from caffe2.python.model_helper import *; ModelHelper().While": "leaves out Caffe2's control flow",
        "from caffe2.python import brew; brew.loop": "leaves out Caffe2's control flow",
        "import caffe2.python; caffe2.python.core.IR": "opreg does not provide caffe2.python.core.IR",
        "from caffe2.python.workspace import ApplyTransform": "'ApplyTransform'",
    }
    done = run(tmp_path / "script.py", *expected)
    assert done.returncode == 7, done.stderr
    for line, words in zip(done.stdout.splitlines(), expected.values(), strict=True):
        assert words in line


def test_usage_and_a_missing_script(capsys):
    assert [main(arguments) for arguments in (["--help"], [], ["absent.py"])] == [0, 2, 1]
    assert "cannot read absent.py" in capsys.readouterr().err
