"""Nets to and from ONNX models, and ONNX's standard back end interface."""

from opreg.errors import import_extra

import_extra("onnx", "onnx")

from opreg.onnx import backend  # noqa: E402
from opreg.onnx.exporter.graph import to_onnx  # noqa: E402
from opreg.onnx.importer.definitions import from_onnx  # noqa: E402

__all__ = ["backend", "from_onnx", "to_onnx"]
