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


@dataclass(frozen=True)
class Row:
    """`kind` is forward, stored (every intermediate too), backward (after forward), functional or mlp."""

    group: str
    name: str
    ops: tuple[str, ...]
    shape: tuple[int, ...]
    kind: str = "forward"
    dtype: str = "float32"

    def arrays(self) -> dict[str, Any]:
        rng = np.random.default_rng(0)

        def normal(*shape: int, scale: float = 1.0) -> Any:
            return (rng.standard_normal(shape, np.float32) * scale).astype(self.dtype)

        found = {"x": normal(*self.shape, scale=2.0)}
        if self.kind == "backward":
            found["dy"] = normal(*self.shape)
        if "PRelu" in self.ops:
            found["slope"] = normal(self.shape[1], scale=0.25)
        if self.kind == "mlp":
            found["label"] = rng.integers(MLP_WIDTHS[-1], size=MLP_BATCH)
            for layer, (given, made) in enumerate(pairwise(MLP_WIDTHS)):
                found |= {f"w{layer}": normal(made, given, scale=given**-0.5), f"b{layer}": normal(made, scale=0.1)}
        return found


# Group: the most that the geometric mean and the worst row may be, as opreg's time over the best peer's.
TARGETS = {
    "Simple": (0.9, 1.3),
    "Smooth": (0.9, 2.0),
    "Chain": (0.7, 1.0),
    "Forward and backward": (0.7, 1.0),
    "Tiny": (0.7, 1.0),
}
TWO_THREAD_ALLOWANCE = 1.15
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
    Row("No target", "Chain 1M, all stored", CHAIN, _MILLION, "stored"),
    Row("No target", "LeakyRelu 1M float16", ("LeakyRelu",), _MILLION, dtype="float16"),
    Row("No target", "Gelu 1M float16", ("Gelu",), _MILLION, dtype="float16"),
    Row("No target", "Softmax 1024x1024", ("Softmax",), (1024, 1024)),
    Row("No target", "functional leaky_relu 64", ("LeakyRelu",), (64,), "functional"),
    Row("No target", "functional gelu 1M", ("Gelu",), _MILLION, "functional"),
]
