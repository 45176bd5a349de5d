"""opreg's operators as PyTorch functions and modules, with autograd to any order."""

from opreg.errors import import_extra

import_extra("torch", "torch")

from opreg.torch import backend  # noqa: E402
from opreg.torch.adoption import adopt  # noqa: E402
from opreg.torch.making import function, module  # noqa: E402

__all__ = ["adopt", "function", "module"]

backend.register()
