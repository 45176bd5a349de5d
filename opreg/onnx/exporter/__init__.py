"""Nets to ONNX models. Importing this package registers the operators' exporters."""

from opreg.onnx.exporter import activations, arithmetic, indexing, layers, shapes

__all__ = ["activations", "arithmetic", "indexing", "layers", "shapes"]
