"""Operators that other packages offer through an entry point."""

from __future__ import annotations

import sys
from pathlib import Path

GROUP = "opreg.operators"


def load_plugins() -> None:
    """Import each entry point, and call it if it is a function. One that fails is logged and passed over."""
    from importlib.metadata import entry_points

    try:
        entries = sorted(entry_points(group=GROUP), key=lambda entry: entry.name)
    except Exception as error:  # Any installed package's damaged metadata ends the whole search.
        _warn("cannot look for plug-ins, since a package's entry points are unreadable", error)
        return
    for entry in entries:
        try:
            if callable(loaded := entry.load()):
                loaded()
        except (Exception, SystemExit) as error:
            package = f" of the package {entry.dist.name}" if entry.dist else ""
            _warn(f"the plug-in {entry.name!r} ({entry.value}){package} failed, so its operators may be missing", error)


def foreign_package(first: str, second: str) -> str:
    """Of two top-level modules that declare one name, the one that is an installed package or a plug-in, if any."""
    from importlib.metadata import entry_points

    if first == second:
        return ""
    plugins = {entry.module.partition(".")[0] for entry in entry_points(group=GROUP)}
    for name in {first, second} - {"__main__", ""}:
        folders = Path(getattr(sys.modules.get(name), "__file__", None) or "").parts
        if name in plugins or "site-packages" in folders or "dist-packages" in folders:
            return name
    return ""


def _warn(problem: str, error: BaseException) -> None:
    import logging

    logging.getLogger("opreg").warning("opreg: %s: %s: %s", problem, type(error).__name__, error)
