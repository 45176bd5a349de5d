"""Losses, dropout, learning rates and collectives."""
