import inspect
import subprocess
import sys

from opreg import functional
from opreg.registry import registry
from opreg.schema.builtin import builtin_names
from tests.support import ROOT, needs


def test_generated_files_are_current():
    done = subprocess.run([sys.executable, ROOT / "tools" / "generate.py", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def offered(source):
    """The parameters that an editor offers at the end of `source`."""
    jedi = needs("jedi")
    script = jedi.Script(source, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment())
    (signature,) = script.get_signatures()
    return {parameter.name: parameter.to_string() for parameter in signature.params}


def test_an_editor_completes_operators_with_their_arguments():
    assert offered("from opreg import core\ncore.Net('n').LeakyRelu(")["alpha"] == "alpha: float | None=0.01"
    assert "kernel" in offered("from opreg import model_helper\nmodel_helper.ModelHelper().Conv(")


def test_an_editor_offers_each_functions_real_parameters():
    activations = [name for name in builtin_names() if registry.schema(name).family == "activation"]
    names = {functional.function_name(name) for name in activations} & set(functional.__all__)
    assert {"gelu", "leaky_relu", "clip"} <= names
    for name in names:
        real = inspect.signature(getattr(functional, name)).parameters
        assert list(offered(f"from opreg import functional\nfunctional.{name}(")) == list(real)
