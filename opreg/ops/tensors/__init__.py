"""Operators that make, rearrange, compare and reduce tensors."""
