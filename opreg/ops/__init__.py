"""Implementations and gradient makers. Importing this package registers them."""

from opreg.ops import (
    collectives,
    copies,
    dense,
    dropout,
    fills,
    gated,
    joins,
    losses,
    products,
    python,
    saving,
    schedules,
    shapes,
    softmax_loss,
)

__all__ = [
    "collectives",
    "copies",
    "dense",
    "dropout",
    "fills",
    "gated",
    "joins",
    "losses",
    "products",
    "python",
    "saving",
    "schedules",
    "shapes",
    "softmax_loss",
]
