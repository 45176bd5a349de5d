import pytest

import opreg
from opreg.registry import registry
from tests.custom.test_decorators import register_running_sum
from tests.support import needs

torch = needs("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402

from opreg.torch import calls, function, module  # noqa: E402


@pytest.fixture(autouse=True)
def with_snake(scratch_registry):
    torch.manual_seed(7)
    torch.compiler.reset()
    opreg.define("Snake", "X + sin(a * X)**2 / a", a=1.0)


def assert_same_when_compiled(eager, compiled, x, *rest, parameters=()):
    results = [f(x.requires_grad_(), *rest) for f in (compiled, eager)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, *parameters]) for y in results))


def test_a_model_is_one_graph_for_every_batch_size():
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 8), module("Snake", 8, learn="a"), module("Glu"), module("PRelu", 4), module("LogSoftmax")
    )
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for batch in (5, 6, 7, 20):
        assert_same_when_compiled(model, compiled, torch.randn(batch, 3), parameters=list(model.parameters()))
    assert counter.frame_count == 2  # PyTorch makes a size a symbol once it has changed.


def test_an_argument_that_changes_between_calls():
    snake = function("Snake")

    def eager(x, a):
        return snake(x, a=a) + 1

    compiled = torch.compile(eager, fullgraph=True, backend="aot_eager")
    for a in (0.5, 2.0, 0.5):
        assert_same_when_compiled(eager, compiled, torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last), a)


def test_transforms_run_outside_the_graph():
    x, slope = torch.randn(3), torch.vmap(torch.func.grad(function("Snake")))
    torch.testing.assert_close(torch.compile(slope, backend="aot_eager")(x), 1 + torch.sin(2 * x))


def test_an_operator_in_python_needs_a_shape_rule():
    register_running_sum()
    eager = function("RunningSum")
    with pytest.raises(Exception, match="Register a shape rule"):
        torch.compile(eager, fullgraph=True, backend="aot_eager")(torch.ones(3))
    opreg.shape_rule("RunningSum")(lambda X: X)
    assert_same_when_compiled(eager, torch.compile(eager, fullgraph=True, backend="aot_eager"), torch.randn(3))


@pytest.mark.parametrize(("op_type", "shapes"), [("Snake", [(2, 3)]), ("Snake", [(0, 3)]), ("Mul", [(2, 1), (3,)])])
def test_the_registration_passes_torch_s_own_checks(op_type, shapes):
    arguments = (
        calls.make_call(registry.entry(op_type), {}, len(shapes)).text,
        [torch.randn(shape, requires_grad=True) for shape in shapes],
    )
    arguments[1][0] = arguments[1][0].detach().mT.contiguous().mT.requires_grad_()
    assert set(torch.library.opcheck(torch.ops.opreg.run, arguments).values()) == {"SUCCESS"}


def test_a_graph_cached_on_disk_is_not_reused_for_another_formula():
    texts = []
    for formula in ("X * X", "X * X", "exp(X)"):
        opreg.define("Edited", formula)
        texts.append(calls.make_call(registry.entry("Edited"), {}, 1).text)
    assert texts[0] == texts[1] != texts[2]
