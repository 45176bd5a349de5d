"""Operators by name: the schema, the implementations by device and engine, and the gradient maker."""

from opreg.registry.entries import INFERENCE, Blobs, Decorated, Direct, Entry, Lowering, Signature
from opreg.registry.table import Registry

__all__ = [
    "INFERENCE",
    "Blobs",
    "Decorated",
    "Direct",
    "Entry",
    "Lowering",
    "Signature",
    "gradient_maker",
    "lowering",
    "registry",
]

registry = Registry()
lowering, gradient_maker = registry.lowering, registry.gradient_maker
