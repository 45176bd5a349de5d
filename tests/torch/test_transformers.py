"""The activations and architectures of the transformers package."""

import copy
import runpy

import pytest

from tests.support import ROOT, needs

torch, transformers = needs("torch"), needs("transformers")
from torch.testing import assert_close  # noqa: E402
from transformers.activations import ACT2FN  # noqa: E402

import opreg.torch  # noqa: E402
from tests.torch.layers import kernels_in, results  # noqa: E402

SMALL = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
# Each with the count of modules that are adopted
ARCHITECTURES = {"gpt2": 2, "llama": 7, "apertus": 11, "gemma2": 11, "nemotron": 2}


@pytest.mark.parametrize("name", list(ACT2FN))
def test_each_activation_agrees_with_its_float64_self(name):
    source = ACT2FN[name].float()
    ours, exact = opreg.torch.module(source), copy.deepcopy(source).double()
    x = torch.cat([torch.linspace(-12, 12, 193), torch.tensor([-30, 1e-4, -1e-4, 25, 100])])[None]
    assert_close(results(ours, x), results(exact, x.double()), check_dtype=False, rtol=4e-6, atol=1e-7)
    assert kernels_in(ours, x) == (name != "linear")


def logits_and_gradients(model, run, tokens):
    found = run(tokens, labels=tokens, use_cache=False)
    return found.logits, torch.autograd.grad(found.loss, list(model.parameters()))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_keeps_its_logits_and_gradients(name):
    torch.manual_seed(0)
    torch._dynamo.reset()
    sizes = SMALL | ({} if name == "gpt2" else {"num_key_value_heads": 2, "head_dim": 8})
    config = transformers.AutoConfig.for_model(name, **sizes, bos_token_id=0, eos_token_id=0, pad_token_id=0)
    model, tokens = transformers.AutoModelForCausalLM.from_config(config).float().eval(), torch.randint(50, (2, 9))
    expected = logits_and_gradients(model, model, tokens)
    assert_close(logits_and_gradients(model, torch.compile(model, backend="opreg"), tokens), expected)
    assert len(opreg.torch.adopt(model)) == ARCHITECTURES[name] == kernels_in(model, tokens)
    assert_close(logits_and_gradients(model, model, tokens), expected)


def test_the_example_trains_an_activation_of_its_own_and_reloads_it():
    losses, difference = runpy.run_path(str(ROOT / "examples" / "fine_tune.py"))["main"](steps=3)
    assert losses[-1] < losses[0] and difference == 0
