"""Implementations and gradient makers. Importing this package registers them."""

from opreg.ops import collectives, copies, dense, dropout, fills, gated, losses, saving, schedules

__all__ = ["collectives", "copies", "dense", "dropout", "fills", "gated", "losses", "saving", "schedules"]
