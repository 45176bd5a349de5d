"""opreg's operators as JAX functions, with exact derivatives to any order."""

from opreg.errors import import_extra

import_extra("jax", "jax")

from opreg.jax.functions import function  # noqa: E402

__all__ = ["function"]
