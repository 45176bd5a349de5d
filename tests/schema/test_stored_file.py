import subprocess
import sys

from tests.support import DATA

SCRIPT = """
import sys, opreg
opreg.load_schemas(sys.argv[1])
print(opreg.functional.stored_ramp([-2.0, 1.0, 9.0]), opreg.functional.stored_shift([[1.0, 2.0]], [10, 20]))
"""


def test_the_first_releases_schema_file_keeps_its_meaning():
    command = [sys.executable, "-c", SCRIPT, DATA / "formats" / "schemas.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "[-1.  1.  4.] [[11. 22.]]\n", done.stderr
