"""Implementations and gradient makers. Importing this package registers them."""

from opreg.ops import copies, dense, dropout, fills, losses, schedules

__all__ = ["copies", "dense", "dropout", "fills", "losses", "schedules"]
