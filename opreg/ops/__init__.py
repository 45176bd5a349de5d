"""Implementations and gradient makers. Importing this package registers those of all its modules."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
