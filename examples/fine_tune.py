"""Give a pretrained model an activation of your own, fine-tune it, and save and reload it with that activation.

python examples/fine_tune.py. It needs torch and transformers, and downloads distilgpt2.
"""

import tempfile

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.activations import ACT2FN

import opreg.torch

MODEL = "distilbert/distilgpt2"
TEXT = "An activation is declared once, and its kernels and gradients follow from that."


class LearnedTeLU(torch.nn.Module):
    """Plain PyTorch, so a checkpoint loads with or without opreg."""

    def __init__(self):
        super().__init__()
        self.beta = torch.nn.Parameter(torch.ones(1))

    def forward(self, x):
        return x * torch.tanh(torch.exp(self.beta * x))


ACT2FN["learned_telu"] = LearnedTeLU  # A saved configuration names its activation.


def main(steps=8):
    torch.manual_seed(0)
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    print("As published:", *set(opreg.torch.adopt(model).values()))

    model.config.activation_function = "learned_telu"
    for block in model.transformer.h:
        block.mlp.act = LearnedTeLU()
    print("Now:", *set(opreg.torch.adopt(model).values()))

    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(steps):
        loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print("Loss:", *(f"{each:.2f}" for each in losses))

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model.save_pretrained(folder)
        reloaded = AutoModelForCausalLM.from_pretrained(folder)
        opreg.torch.adopt(reloaded)
        difference = (reloaded(tokens).logits - model(tokens).logits).abs().max().item()
    print(f"Reloaded with {type(reloaded.transformer.h[0].mlp.act).__name__}; the logits differ by {difference}")
    return losses, difference


if __name__ == "__main__":
    main()
