"""`torch.onnx.export` gives standard operators, whose values onnxruntime confirms."""

import io
import math
import runpy
from pathlib import Path

import pytest

import opreg
from opreg.registry import registry
from tests import hostless
from tests.support import needs

torch, onnx, onnxruntime = needs("torch"), needs("onnx"), needs("onnxruntime")
needs("onnxscript")

from opreg.torch import function, module  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


class Several(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, x):
        return [each(x) for each in self.layers]


class Gated(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.gate = function(name)

    def forward(self, x):
        return self.gate(*x.chunk(2, -1))


def exported(model, x, dynamo):
    """With a free batch size."""
    free = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    file = io.BytesIO()
    program = torch.onnx.export(model.eval(), (x,), None if dynamo else file, input_names=["x"], dynamo=dynamo, **free)
    proto = program.model_proto if dynamo else onnx.load_from_string(file.getvalue())
    assert {node.domain for node in proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return lambda x: list(map(torch.from_numpy, session.run(None, {"x": x.numpy()})))


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters(dynamo):
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)
    opreg.define("Normed", "g * X / sqrt(mean(X**2) + 0.1)", g=1.0)
    layers = [module("Snake", 4, "a", a=[0.5, 1, 2, 3]), module("Normed", 2, "g", g=[2, 3]), module("PRelu")]
    # The newer exporter is slow, and sees the same calls of PyTorch's.
    built_in = [x for x in registry.schemas() if x.family == "activation" and not x.gradient_of and x.min_input == 1]
    names = ["Sigmoid", "Softmax", "Maxout"] if dynamo else [x.name for x in built_in if not registry.is_users(x.name)]
    model = Several([*layers, Gated("SwiGlu"), *map(module, names)])
    x = torch.linspace(-30, 30, 40).view(5, 4, 2)
    torch.testing.assert_close(exported(model, x[:3], dynamo)(x), model(x), rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("dynamo", [False, True])
def test_inputs_that_cancel_are_exported_in_float64(dynamo):
    formula = "log(exp(X) + exp(W)) - X"
    (columns, expected), model = hostless.hard(formula), Gated(hostless.defined(formula))
    x = torch.stack(list(map(torch.from_numpy, columns)), 1)
    (found,) = exported(model, x, dynamo)(x)
    assert found.dtype == torch.float32
    hostless.assert_close(found.T.numpy(), expected, formula)


@pytest.mark.parametrize("dynamo", [False, True])
def test_float64_keeps_the_digits_of_its_constants(dynamo):
    formulas = ["X * ndtr(X)", "X / (1 + exp(-1.702 * X))", "max(0.1 * X, 0.3)**1.7", "where(X > 0.1, 0.3, 0.7)"]
    formulas += ["sin(1.3 * X)"]
    x = torch.tensor([-3, 0.1000000001, 1, 5], dtype=torch.float64)
    found = exported(Several(map(module, formulas)), x, dynamo)(x)
    expected = [torch.from_numpy(hostless.exact(each, [x.numpy()])[0]) for each in formulas]
    torch.testing.assert_close(found, expected, rtol=1e-14, atol=0)


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_epsilon_is_not_optimised_away(dynamo):
    formulas = ["log(X + 1e-9)", "X / (max(X, -X) + 1e-12)", "1.000001 * X"]
    x, model = torch.tensor([1e-20, 1e-10, 1e-7]), Several([*map(module, formulas), module("RMSNorm", 3, eps=1e-8)])
    found = [y[0] for y in exported(model, x.repeat(2, 1), dynamo)(x[None])]
    expected = [torch.from_numpy(hostless.exact(each, [x.numpy()])[0]).float() for each in formulas]
    expected.append(x / (x.square().mean() + 1e-8).sqrt())
    torch.testing.assert_close(found, expected, rtol=4e-7, atol=0)


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_tensor_without_axes_keeps_its_float64_steps(dynamo, tmp_path):
    opreg.define("Ramp", "(exp(a * X) - 1) / (exp(a) - 1)", a=2.0**-17)
    model, x = (
        Several([module("Ramp", learn={"a": ()}), module("log(ndtr(X))"), module("PRelu")]).eval(),
        torch.tensor(-30.0),
    )
    torch.onnx.export(model, (x,), path := tmp_path / "model.onnx", input_names=["x"], dynamo=dynamo)
    found = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    expected = [math.expm1(-30 * 2.0**-17) / math.expm1(2.0**-17), math.log(math.erfc(30 / math.sqrt(2)) / 2), -7.5]
    assert [y.shape for y in found] == [(), (), ()]
    assert [y.item() for y in found] == pytest.approx(expected, rel=1e-6)


def test_another_operator_is_refused():
    with pytest.raises(opreg.OpregError, match="Flatten cannot go through"):
        exported(module("Flatten"), torch.ones(2, 3), False)


def test_the_transformer_example():
    accuracy, difference = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "transformer.py"))["main"]()
    assert accuracy > 0.95
    assert difference < 1e-4


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
def test_the_tracing_exporter_takes_a_norm_with_a_free_batch(name):
    x, model = torch.randn(5, 24), opreg.torch.module(name, 24)
    torch.testing.assert_close(exported(model, x[:3], False)(x)[0], getattr(torch.nn, name)(24)(x).detach())
