import re
import runpy

import numpy as np
from numpy.testing import assert_allclose

from opreg import workspace
from opreg.digits import load_digits
from tests.support import ROOT, needs

example = runpy.run_path(str(ROOT / "examples" / "gradient_penalty.py"))


def test_its_steps_are_torchs(rng):
    torch = needs("torch")
    layers, (images, labels) = torch.nn.functional, load_digits()
    batches = [(images[rows], labels[rows]) for rows in rng.choice(len(labels), (40, example["BATCH"]))]
    initial = example["initial_parameters"](rng)
    history = example["train"](initial, batches, 0.5)

    parameters = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in initial.items()}
    w1, b1, w2, b2 = parameters.values()
    optimizer, expected = torch.optim.SGD(parameters.values(), example["RATE"]), []
    for data, label in batches:
        x = torch.tensor(data, dtype=torch.float64).flatten(1).requires_grad_()
        scores = layers.linear(layers.silu(layers.linear(x, w1, b1)), w2, b2)
        losses = layers.cross_entropy(scores, torch.tensor(label).long(), reduction="none")
        (slopes,) = torch.autograd.grad(losses.sum(), x, create_graph=True)
        objective = losses.mean() + 0.5 * slopes.square().sum(1).mean()
        optimizer.zero_grad()
        objective.backward()
        optimizer.step()
        expected.append(objective.item())
    assert_allclose(history, expected, 1e-5)
    for name, value in parameters.items():
        assert_allclose(workspace.FetchBlob(name), value.detach().numpy(), 1e-4, 1e-5)


def test_the_penalty_resists_the_attack(capsys):
    example["main"]()
    (_, plain), (clean, penalised) = np.array(re.findall(r"(\S+), under attack (\S+)", capsys.readouterr().out), float)
    assert clean > 0.85 and penalised > plain + 0.15
