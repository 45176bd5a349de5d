"""Named workspaces, and which one is current.

The main thread's choice holds for every thread that has not made one of its own.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opreg.errors import OpregError, suggest
from opreg.runtime.space import Workspace


class _Choice(threading.local):
    name = "default"  # The class attribute is the main thread's.


chosen = _Choice()
spaces: dict[str, Workspace] = {"default": Workspace()}


def current() -> Workspace:
    return spaces[chosen.name]


def CurrentWorkspace() -> str:
    return chosen.name


def Workspaces() -> list[str]:
    return list(spaces)


def SwitchWorkspace(name: str | bytes, create_if_missing: bool = False) -> None:
    name = name.decode("utf-8", "backslashreplace") if isinstance(name, bytes) else name
    if not isinstance(name, str):
        raise OpregError(f"a workspace is named by a string, found {type(name).__name__}")
    if name not in spaces:
        if not create_if_missing:
            raise OpregError(f"there is no workspace {name!r}; pass True to create it.{suggest(name, spaces)}")
        spaces.setdefault(name, Workspace())
    if threading.current_thread() is threading.main_thread():
        vars(chosen).clear()
        _Choice.name = name
    else:
        chosen.name = name


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    """Switch to a workspace, creating it if need be, and back again."""
    outer, follows_main = chosen.name, "name" not in vars(chosen)
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        SwitchWorkspace(outer)
        if follows_main:
            vars(chosen).clear()


def ResetWorkspace(root_folder: str | os.PathLike[str] | None = None) -> bool:
    """Drop the current workspace's blobs and nets. A new root folder is created if it is missing."""
    space = current()
    if root_folder is not None:
        try:
            os.makedirs(root_folder, exist_ok=True)
        except (OSError, TypeError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise OpregError(f"cannot use {str(root_folder)!r} as the root folder: {cause}") from None
        space.root_folder = os.fsdecode(root_folder)
    space.close()
    return True


def RootFolder() -> str:
    return current().root_folder
