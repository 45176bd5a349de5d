"""Swap an activation of your own into a small transformer, train it in bfloat16, and run it without opreg.

python examples/transformer.py. It needs torch, onnxscript and onnxruntime.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

import opreg
import opreg.torch

TOKENS, LENGTH, WIDTH, HIDDEN = 10, 6, 32, 64

opreg.define("ScaledTeLU", "X * tanh(exp(beta * X))", beta=1.0)


def make_activation():
    """In place of nn.GELU(). Each hidden unit learns its own `beta`."""
    return opreg.torch.module("ScaledTeLU", HIDDEN, learn="beta", channel_axis=-1)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.positions = nn.Embedding(TOKENS, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, HIDDEN, 0.0, make_activation(), batch_first=True)
        self.head = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens):
        return self.head(self.block(self.embedding(tokens) + self.positions))


def train(model, steps):
    """The task is to write a sequence backwards."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        tokens = torch.randint(TOKENS, (32, LENGTH))
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(tokens).mT, tokens.flip(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def main(steps=80):
    torch.manual_seed(0)
    model, tokens = Transformer(), torch.randint(TOKENS, (100, LENGTH))
    train(model, steps)
    scores, beta = model.eval()(tokens).detach(), model.block.activation.beta
    accuracy = (scores.argmax(-1) == tokens.flip(1)).float().mean().item()
    print(f"accuracy {accuracy:.0%}; beta is {beta.dtype}, and now from {beta.min():.2f} to {beta.max():.2f}")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "transformer.onnx"
        torch.onnx.export(model, (tokens,), path, input_names=["tokens"], verbose=False)
        (exported,) = onnxruntime.InferenceSession(path).run(None, {"tokens": tokens.numpy()})
    difference = np.abs(exported - scores.numpy()).max()
    print(f"onnxruntime's scores differ by at most {difference:.1e}")
    return accuracy, difference


if __name__ == "__main__":
    main()
