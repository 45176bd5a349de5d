"""What a function, a module or a graph means stays as it was: after a new `define`, and in another process."""

import copy
import io
import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import opreg
from opreg import OpregError, functional
from opreg.registry import registry
from tests.support import needs

torch = needs("torch")

from opreg.torch import calls, function, module  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.* is deprecated")
FORMATS = Path(__file__).parents[1] / "data" / "formats"
SNAKE = "X + sin(a * X)**2 / a"
X = torch.linspace(-2, 3.5, 6).view(2, 3)


def stored_model():
    """The files in FORMATS hold this, with Snake as SNAKE."""
    first = module("Snake", 3, learn=["a"], a=[0.5, 1.0, 2.0])
    return torch.nn.Sequential(first, module("PRelu", 3), module("Swish", alpha=1.5))


def assert_is_stored_model(model):
    x, a = X.clone().requires_grad_(), torch.tensor([0.5, 1, 2])
    hidden = torch.nn.functional.leaky_relu(x + torch.sin(a * x) ** 2 / a, 0.25)
    results = model(x), hidden * torch.sigmoid(1.5 * hidden)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def as_in_a_new_process():
    registry.restore(replace(registry.state, users={}, retired={}))


WAYS = {
    "pickle": (torch.save, lambda file: torch.load(file, weights_only=False)),
    "traced": (lambda model, file: torch.jit.save(torch.jit.trace(model, X), file), torch.jit.load),
    "exported": (
        lambda model, file: torch.export.save(torch.export.export(model, (X,)), file),
        lambda file: torch.export.load(file).module(),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_file_carries_the_formula_and_replaces_no_operator(way):
    opreg.define("Snake", SNAKE, a=1.0)
    WAYS[way][0](stored_model(), file := io.BytesIO())
    as_in_a_new_process()
    assert_is_stored_model(WAYS[way][1](io.BytesIO(file.getvalue())))
    assert registry.find("Snake") is None
    as_in_a_new_process()
    opreg.define("Snake", "a * X", a=2.0)
    assert_is_stored_model(WAYS[way][1](io.BytesIO(file.getvalue())))
    assert functional.snake(3.0) == 6


@pytest.mark.parametrize("way", ["pickle", "traced"])
@pytest.mark.parametrize("version", [1, 2])
def test_each_format_still_loads(way, version):
    as_in_a_new_process()
    if version == 1:  # It has only the name.
        opreg.define("Snake", SNAKE, a=1.0)
    assert_is_stored_model(WAYS[way][1](FORMATS / f"torch_{way}_{version}.pt"))


def test_all_of_a_schema_is_carried(load):
    opreg.define("Inner", "X + 1")
    load("""
        Whole:
          doc: Every part that decides a result.
          inputs:
            X: Data.
            W: {doc: Weights., per_channel: true, initial: 2}
            B: {doc: An offset., scalar: true, default: -shift, differentiable: shift > 0}
          outputs: {Y: The result.}
          args: {shift: {default: 1, check: shift != 3}, order: {type: string, default: NHWC}}
          formula: W * Inner(X) / amax(X) + mean(X) + B
          gradient: {X: 7 * dY}
    """)
    saved = pickle.dumps(module("Whole", 3))
    as_in_a_new_process()
    layer, x = pickle.loads(saved), X.clone().requires_grad_()
    torch.testing.assert_close(y := layer(x), 2 * (X + 1) / X.amax(1, True) + X.mean(1, True) - 1)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full_like(X, 7))
    with pytest.raises(OpregError, match="must satisfy shift != 3"):
        layer.shift = 3


def test_a_new_definition_changes_only_what_is_made_afterwards():
    def made():
        return function("Edited"), module("Edited"), module("Edited", learn="a"), functional.edited

    opreg.define("Edited", "a * X", a=2.0)
    earlier = made()
    opreg.define("Edited", "a + X", a=5.0)
    assert functional.edited(1.0, a=[3.0]) == 4
    for each, expected in [*((f, 2 * X) for f in (*earlier, copy.deepcopy(earlier[2]))), *((f, X + 5) for f in made())]:
        torch.testing.assert_close(torch.as_tensor(each(X)), expected)
    opreg.define("Edited", "-X")
    assert registry.find("Edited_learning_a") is None
    torch.testing.assert_close(earlier[2](X), 2 * X)


def test_so_it_is_with_an_operator_in_python():
    opreg.operator("Edited")(lambda X: 2 * X)
    earlier = function("Edited")
    opreg.operator("Edited")(lambda X: X + 5)
    torch.testing.assert_close((earlier(X), function("Edited")(X)), (2 * X, X + 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x["meaning"]["formula"].update(formula="__import__('os')"), "the saved formula"),
        (lambda x: x["meaning"]["formula"].update(formula="X + " * 9000 + "X"), "the limit is"),
        (lambda x: x["meaning"]["formula"].update(formula="X" * (1 << 21)), "the limit is"),
        (lambda x: x["meaning"].update(formula=[]), "damaged"),
        (lambda x: x["meaning"].update(learn=[1]), "damaged"),
        (lambda x: x.update(format=3), "later version"),
        (lambda x: x.update(derivatives=[1]), "damaged"),
        (lambda x: x.update(derivatives=[[[0], [0]]]), "damaged"),
        (lambda x: x.update(inputs=2), "number of inputs"),
        (lambda x: x.pop("args"), "damaged"),
    ],
)
def test_a_damaged_call_is_refused(change, message):
    opreg.define("Snake", SNAKE, a=1.0)
    change(facts := json.loads(calls.make_call(registry.entry("Snake"), {}, 1).text))
    with pytest.raises(OpregError, match=message):
        torch.ops.opreg.run(json.dumps(facts), [X])
