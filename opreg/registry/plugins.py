"""Operators that other packages offer through an entry point."""

from __future__ import annotations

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


def _warn(problem: str, error: BaseException) -> None:
    import logging

    logging.getLogger("opreg").warning("opreg: %s: %s: %s", problem, type(error).__name__, error)
