"""From a formula's value over the reals to a floating-point form of it. docs/numerics.md tells how."""

from opreg.numerics.common_slopes import with_common_slopes
from opreg.numerics.identities import respelt
from opreg.numerics.parts import checked_form
from opreg.numerics.removable import may_be_limits, with_slopes_of_limits
from opreg.numerics.ways import Setting

__all__ = ["Setting", "checked_form", "may_be_limits", "respelt", "with_common_slopes", "with_slopes_of_limits"]
