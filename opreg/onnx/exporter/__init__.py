"""Nets to ONNX models. Importing this package registers the operators' exporters."""

from opreg.onnx.exporter import activations, arithmetic, layers, shapes

__all__ = ["activations", "arithmetic", "layers", "shapes"]
