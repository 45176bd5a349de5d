import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def python(tmp_path):
    """Runs a script beside an installed package that has two sound plug-ins and a broken one."""
    info = tmp_path / "zoo_ops-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: zoo-ops\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[opreg.operators]\nbroken = zoo_broken\nmodule = zoo_ops\nfunction = zoo_ops:add_engine\n"
    )
    (tmp_path / "zoo_broken.py").write_text("import opreg\nopreg.define('Typo', 'sine(X)')\n")
    (tmp_path / "zoo_ops.py").write_text(
        "import opreg\nopreg.define('Triple', '3 * X')\nopreg.operator('Plus')(lambda X: X + 1)\n"
        "opreg.operator('Softsign')(lambda X: X + 7)\nopreg.shape_rule('Softsign')(lambda X: X)\n"
        "opreg.define('ReLU', '9 * X')\n"
        "def add_engine():\n    opreg.implementation('Relu', engine='ZOO')(lambda X: X + 40)\n"
    )

    def run(script):
        prelude = "import sys, numpy as np, opreg\nfrom opreg import core, functional, workspace\n"
        env = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "OPREG_BACKEND": "numpy"}
        done = subprocess.run([sys.executable, "-c", prelude + script], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_plugins_load_only_when_a_name_is_missing_and_a_broken_one_spares_the_rest(python):
    done = python(
        "opreg.define('Own', 'X'); functional.own(np.ones(1)); functional.gelu(np.ones(1))\n"
        "net = core.Net('n'); net.AddGradientOperators([net.Relu('x').Own()])\n"
        "workspace.FeedBlob('x', np.ones(1)); workspace.RunNetOnce(net)\n"
        "print('zoo_ops' in sys.modules, functional.triple(np.ones(1)))"
    )
    assert done.stdout == "False [3.]\n"
    (warning,) = done.stderr.splitlines()
    assert "'broken' (zoo_broken) of the package zoo-ops failed" in warning
    assert "zoo_broken.py:2: unknown function 'sine'" in warning


def test_a_plugin_s_operator_cannot_be_replaced(python):
    done = python(
        "import zoo_ops\ntry: opreg.define('Triple', '4 * X')\nexcept opreg.SchemaError as error: print(error)\n"
        "try: opreg.operator('Plus')(lambda X: X + 2)\nexcept opreg.SchemaError as error: print(error)\n"
        "print(functional.triple(np.ones(1)), functional.plus(np.ones(1)))"
    )
    assert done.stdout.count("belongs to the package zoo_ops") == 2
    assert done.stdout.endswith("[3.] [2.]\n")


def test_a_plugin_hides_a_built_in_only_if_it_is_imported(python):
    script = "workspace.RegisteredOperators(); x = np.full(1, 3.0)\n"
    script += "print(functional.softsign(x), functional.relu(x), functional.triple(x), core.IsOperator('ReLU'))"
    assert python(script).stdout == "[0.75] [3.] [9.] True\n"
    assert python("import zoo_ops\n" + script).stdout == "[10.] [27.] [9.] True\n"


def test_a_plugin_s_engine_is_found_and_importing_it_first_is_harmless(python):
    done = python(
        "import zoo_ops\nworkspace.FeedBlob('x', np.ones(1))\n"
        "workspace.RunOperatorOnce(core.CreateOperator('Relu', 'x', 'y', engine='ZOO'))\n"
        "print(workspace.FetchBlob('y'))"
    )
    assert done.stdout == "[41.]\n"
    assert "exists already" not in done.stderr
