"""From a formula's value over the reals to a floating-point form of it. docs/numerics.md tells how."""

from opreg.numerics.parts import Setting, float_form
from opreg.numerics.spelling import respelt

__all__ = ["Setting", "float_form", "respelt"]
