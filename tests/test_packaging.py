import os
import subprocess
import sys
import zipfile

from tests.support import ROOT, needs


def test_a_wheel_carries_its_data_and_runs_from_elsewhere(tmp_path):
    builders = needs("hatchling.builders.wheel")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {"opreg/schemas.yaml", "opreg/py.typed", "opreg/data/README.md"} <= set(archive.namelist())
        archive.extractall(tmp_path / "site")
    script = "import opreg.cli; print(opreg.__file__); opreg.cli.main(['demo', '--epochs', '1'])"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site")) and "test accuracy" in done.stdout
