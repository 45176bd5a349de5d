"""A floating-point form in another system's primitives. There is one lowering, and a table for each target."""

from opreg.backends.foreign.lowering import lower
from opreg.backends.foreign.python import python_function, python_source
from opreg.backends.foreign.targets import LAX, ONNX, SOURCES, WIDE_LAX, Dialect, Target

__all__ = ["LAX", "ONNX", "SOURCES", "WIDE_LAX", "Dialect", "Target", "lower", "python_function", "python_source"]
