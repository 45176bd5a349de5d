"""ONNX models to nets. Importing this package registers the nodes' importers."""

from opreg.onnx.importer import activations, arithmetic, indexing, layers, normalisation, reductions, shapes

__all__ = ["activations", "arithmetic", "indexing", "layers", "normalisation", "reductions", "shapes"]
