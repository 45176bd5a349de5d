import subprocess
import sys
from pathlib import Path

import pytest

from tests.scratch import scratch_registry  # noqa: F401


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """With users' operators, and with no extra to be had."""
    folder, schemas = tmp_path_factory.mktemp("docs") / "site", Path(__file__).with_name("user_ops.yaml")
    script = "import sys; sys.modules['matplotlib'] = None; from opreg.cli import main; main()"
    subprocess.run([sys.executable, "-c", script, "docs", "--schemas", schemas, "-o", folder], check=True)
    return folder
