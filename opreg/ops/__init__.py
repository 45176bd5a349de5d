"""Implementations and gradient makers. Importing this package registers them."""

from opreg.ops import copies, dense, fills, losses, schedules

__all__ = ["copies", "dense", "fills", "losses", "schedules"]
