"""A training step of small transformers, eager, after `adopt` and under torch.compile's back end "opreg" (Linux).

    python benchmarks/adoption.py [NAME...] [--cold]

One thread, float32. `--cold` times the first step beside Inductor's, each in a new process with empty caches.
"""

from __future__ import annotations

import argparse
import copy
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import geometric_mean
from typing import Any

import torch
import transformers
from timing import in_turns, settle

BATCH, LENGTH, WIDTH, WORDS = 4, 128, 256, 1000
_SHARED = {"vocab_size": WORDS, "hidden_size": WIDTH, "num_hidden_layers": 4, "num_attention_heads": 4}
_SHARED |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
MODELS: dict[str, dict[str, Any]] = {
    "gpt2": dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0),
    "llama": {"intermediate_size": 688, "num_key_value_heads": 4},
    "apertus": {"intermediate_size": 1024, "num_key_value_heads": 4},
}
WAYS = ("adopt", "opreg")


def build(name: str) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **_SHARED, **MODELS[name])
    return transformers.AutoModelForCausalLM.from_config(config).float().train()


def prepared(model: Any, way: str) -> Any:
    if way != "inductor":
        import opreg.torch
    if way != "adopt":
        return torch.compile(model, backend=way)
    opreg.torch.adopt(model)
    return model


def step(model: Any, tokens: Any) -> Any:
    return torch.autograd.grad(model(tokens, labels=tokens, use_cache=False).loss, list(model.parameters()))


def bytes_saved(model: Any, tokens: Any) -> int:
    """Each storage once, and none of the parameters'."""
    storages: dict[int, int] = {}

    def note(x: Any) -> Any:
        storages[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        model(tokens, labels=tokens, use_cache=False)
    own = {each.untyped_storage().data_ptr() for each in model.parameters()}
    return sum(size for start, size in storages.items() if start not in own)


def layers_alone(model: Any, tokens: Any) -> Any:
    """Its activations and norms as one module, and the inputs that they get."""
    found: dict[Any, Any] = {}
    kinds = ("Norm", "Activation")
    chosen = [each for each in model.modules() if type(each).__name__.endswith(kinds)]
    hooks = [each.register_forward_pre_hook(found.__setitem__) for each in chosen]
    model(tokens)
    for each in hooks:
        each.remove()
    return Layers(found), [x.detach().requires_grad_() for (x,) in found.values()]


class Layers(torch.nn.ModuleList):
    def forward(self, inputs: list[Any]) -> list[Any]:
        return [layer(x) for layer, x in zip(self, inputs)]


def both_passes(layers: Any, inputs: list[Any]) -> Any:
    return torch.autograd.grad(layers(inputs), [*inputs, *layers.parameters()], inputs)


def steady(name: str, tokens: Any) -> list[float]:
    """Over eager: the step, the layers alone and the bytes, each in both ways."""
    eager = build(name)
    layers, inputs = layers_alone(eager, tokens)
    models, parts = ([each, *(prepared(copy.deepcopy(each), way) for way in WAYS)] for each in (eager, layers))
    for model in models[1:]:
        # Not the gradients: where a rounding crosses xIELU's kink, eager float32 is itself off by hundredths.
        torch.testing.assert_close(*(each(tokens, labels=tokens, use_cache=False).logits for each in (model, eager)))
    rows = (
        in_turns(*(partial(step, each, tokens) for each in models)),
        in_turns(*(partial(both_passes, each, inputs) for each in parts)),
        [bytes_saved(each, tokens) for each in models],
    )
    return [ours / row[0] for row in rows for ours in row[1:]]


def first_step(name: str, way: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("OPREG_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        command = [sys.executable, __file__, name, "--first-step", way]
        return float(subprocess.check_output(command, env=os.environ | caches, stderr=subprocess.DEVNULL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--first-step", help=argparse.SUPPRESS)
    options, tokens = parser.parse_args(), torch.randint(WORDS, (BATCH, LENGTH))
    torch.set_num_threads(1)
    if options.first_step:
        model, start = build(options.names[0]), time.perf_counter()
        step(prepared(model, options.first_step), tokens)
        return print(time.perf_counter() - start)
    if options.cold:
        print("| First step | Inductor, s | adopt, over that | Back end |\n|---|--:|--:|--:|")
        for name in options.names:
            theirs, *ours = (first_step(name, way) for way in ("inductor", *WAYS))
            print(f"| {name} | {theirs:.1f} |", *(f"{each / theirs:.3f} |" for each in ours), flush=True)
        return None
    settle()
    columns = [f"{what}: {way}" for what in ("Step", "Layers", "Bytes") for way in ("adopt", "back end")]
    print(f"| Over eager | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    rows = {name: steady(name, tokens) for name in options.names}
    for name, row in (*rows.items(), ("Geometric mean", list(map(geometric_mean, zip(*rows.values()))))):
        print(f"| {name} |", *(f"{each:.2f} |" for each in row))
    return None


if __name__ == "__main__":
    main()
