"""opreg's operators as PyTorch functions and modules, with autograd to any order."""

from opreg.errors import import_extra

import_extra("torch", "torch")

from opreg.torch.functions import function  # noqa: E402
from opreg.torch.modules import module  # noqa: E402

__all__ = ["function", "module"]
