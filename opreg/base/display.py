"""Lets low layers show in a notebook without importing the high one that draws them. The package plugs that in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_renderer: Callable[[Any], str] | None = None


def set_renderer(renderer: Callable[[Any], str]) -> None:
    global _renderer
    _renderer = renderer


def to_html(subject: Any) -> str | None:
    return _renderer(subject) if _renderer else None
