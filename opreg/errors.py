"""The errors that opreg raises, and helpers for wording them."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from types import ModuleType


class OpregError(RuntimeError):
    """Base of every error that opreg raises."""


class SchemaError(OpregError):
    """A schema or a formula is not valid."""


class GradientError(OpregError):
    """A net cannot be differentiated."""


class NoGradientError(GradientError):
    """An operator has no gradient at all."""


class UnknownNameError(OpregError, AttributeError):
    """An operator or helper was looked up as an attribute, and there is none."""


def prefixed(place: str, error: OpregError) -> OpregError:
    """The same kind of error, with where it happened in front."""
    return type(error)(f"{place}: {error}")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known names; empty if none is near."""
    import difflib

    by_lower = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower()[:100], by_lower, n=2, cutoff=0.6)
    return f" Did you mean {' or '.join(repr(by_lower[key]) for key in near)}?" if near else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"Install it with: pip install {module.partition('.')[0]}"
        raise OpregError(f"this needs {module}, of the extra {extra!r} ({error}). {advice}") from None
