"""The rows of the speed table, described without reference to any contender."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

SIZES = {"16K": 1 << 14, "1M": 1 << 20, "32M": 1 << 25}
CHAIN = ("LeakyRelu", "Relu6", "HardSigmoid", "Sigmoid")
HARD_SIGMOID_SLOPE = 1 / 6  # torch has no other
MLP_WIDTHS, MLP_BATCH, MLP_RATE = (64, 128, 64, 10), 32, 0.01
NORM_EPSILON, TOKENS = 1e-5, 96
SNAKE = "X + sin(X)**2"  # a user's activation


@dataclass(frozen=True)
class Row:
    """`kind` is forward, stored (every intermediate too), backward (after forward), functional, mlp or layer.

    A layer runs forward, and its first operator takes the weights. `width` is that of an FC's output.
    """

    group: str
    name: str
    ops: tuple[str, ...]
    shape: tuple[int, ...]
    kind: str = "forward"
    dtype: str = "float32"
    width: int = 0

    def arrays(self) -> dict[str, Any]:
        rng = np.random.default_rng(0)

        def normal(*shape: int, scale: float = 1.0) -> Any:
            return (rng.standard_normal(shape, np.float32) * scale).astype(self.dtype)

        found = {"x": normal(*self.shape, scale=2.0)}
        if self.kind == "backward":
            found["dy"] = normal(*self.shape)
        if "PRelu" in self.ops:
            found["slope"] = normal(self.shape[1], scale=0.25)
        if "FC" in self.ops:
            found |= {"w": normal(self.width, self.shape[1], scale=self.shape[1] ** -0.5), "b": normal(self.width)}
        for name in {("LayerNorm",): ("gamma", "beta"), ("RMSNorm",): ("gamma",)}.get(self.ops, ()):
            found[name] = normal(self.shape[1])
        if self.kind == "mlp":
            found["label"] = rng.integers(MLP_WIDTHS[-1], size=MLP_BATCH)
            for layer, (given, made) in enumerate(pairwise(MLP_WIDTHS)):
                found |= {f"w{layer}": normal(made, given, scale=given**-0.5), f"b{layer}": normal(made, scale=0.1)}
        return found


def model_inputs(names: list[str], tokens: int = TOKENS) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    makers = {
        "pixel_values": lambda: rng.standard_normal((1, 3, 224, 224), np.float32),
        "input_ids": lambda: rng.integers(1000, size=(1, tokens)),
        "attention_mask": lambda: np.ones((1, tokens), np.int64),
        "token_type_ids": lambda: np.zeros((1, tokens), np.int64),
    }
    return {name: makers[name]() for name in names}


# Group: the most that the geometric mean and the worst row may be, as opreg's time over the best peer's; and the factor
# by which they may be greater on two threads.
TARGETS = {
    "Simple": (0.9, 1.3, 1.15),
    "Smooth": (0.9, 2.0, 1.15),
    "Chain": (0.7, 1.0, 1.15),
    "Forward and backward": (0.7, 1.0, 1.15),
    "Tiny": (0.7, 1.0, 1.15),
    "Dense": (0.9, 1.05, 1.1),
    "Rows": (0.85, 1.0, 1.1),
}
_DENSE = (128, 128, "Relu"), (512, 512, "Swish"), (768, 3072, "Gelu"), (3072, 768, "Relu")
_MILLION = (SIZES["1M"],)

ROWS = [
    *(
        Row("Simple", f"{op} {label}", (op,), (size,))
        for op in ("LeakyRelu", "HardSigmoid", "Relu6")
        for label, size in SIZES.items()
    ),
    *(
        Row("Smooth", f"{op} 1M", (op,), _MILLION)
        for op in ("Sigmoid", "Tanh", "Elu", "Gelu", "Swish", "Softplus", "Mish")
    ),
    *(Row("Chain", f"Chain {label}", CHAIN, (size,)) for label, size in SIZES.items()),
    Row("Forward and backward", "PRelu + backward", ("PRelu",), (32, 64, 32, 32), "backward"),
    Row("Forward and backward", "Chain + backward 1M", CHAIN, _MILLION, "backward"),
    Row("Tiny", "LeakyRelu 64", ("LeakyRelu",), (64,)),
    Row("Tiny", "100 operators 64", CHAIN * 25, (64,)),
    Row("Tiny", "MLP step", (), (MLP_BATCH, MLP_WIDTHS[0]), "mlp"),
    *(
        Row("Dense", f"FC {rows} x {given} to {made}, {op}", ("FC", op), (rows, given), "layer", width=made)
        for given, made, op in _DENSE
        for rows in (1, 4, 32, 128, 512)
    ),
    *(
        Row("Rows", f"{op} {rows} x {length}", (op,), (rows, length), "layer")
        for op, rows, length in (
            *(("Softmax", *shape) for shape in ((4096, 10), (256, 1000), (16, 32000))),
            *((norm, rows, 768) for norm in ("LayerNorm", "RMSNorm") for rows in (96, 1024)),
        )
    ),
    *(
        Row("Own formula", f"FC {rows} x 512 to 512, Snake", ("FC", "Snake"), (rows, 512), "layer", width=512)
        for rows in (4, 128)
    ),
    Row("No target", "Chain 1M, all stored", CHAIN, _MILLION, "stored"),
    Row("No target", "LeakyRelu 1M float16", ("LeakyRelu",), _MILLION, dtype="float16"),
    Row("No target", "Gelu 1M float16", ("Gelu",), _MILLION, dtype="float16"),
    Row("No target", "functional leaky_relu 64", ("LeakyRelu",), (64,), "functional"),
    Row("No target", "functional gelu 1M", ("Gelu",), _MILLION, "functional"),
]
