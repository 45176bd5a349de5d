"""ONNX models to nets. Importing this package registers the nodes' importers."""

from opreg.onnx.importer import activations, arithmetic, layers, shapes

__all__ = ["activations", "arithmetic", "layers", "shapes"]
