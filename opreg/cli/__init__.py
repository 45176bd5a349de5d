"""The `opreg` command. It exits with 0 on success, 1 on bad input and 2 on bad usage, and shows no traceback."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

import opreg
from opreg.cli.importing import imported
from opreg.errors import OpregError

# Each is a module here with a click command called `command`, imported only when it is needed.
_COMMANDS = {
    "analyse": "analyse",
    "check": "check",
    "convert": "convert",
    "demo": "demo",
    "doc": "doc",
    "docs": "site",
    "draw": "draw",
    "list": "listing",
    "plot": "plot",
    "profile": "profile",
    "run": "run",
    "source": "source",
    "summary": "summary",
}


def _load_schemas(context: click.Context, option: click.Parameter, paths: Sequence[str]) -> None:
    for path in paths:
        opreg.load_schemas(path)


def _import_modules(context: click.Context, option: click.Parameter, names: Sequence[str]) -> None:
    for name in names:
        imported(name)


def _loading_options() -> list[click.Parameter]:
    """Every command takes these."""
    option = partial(click.Option, multiple=True, is_eager=True, expose_value=False)
    schemas = "Load your own operators from this YAML file first. May be repeated."
    modules = "Import this module or .py file first, for the operators that it declares. May be repeated."
    return [
        option(["--schemas"], metavar="FILE", callback=_load_schemas, help=schemas),
        option(["--import"], metavar="MODULE", callback=_import_modules, help=modules),
    ]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}").command
        if all(option.name != "schemas" for option in command.params):
            command.params += _loading_options()
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except Exception as error:
            if os.environ.get("OPREG_TRACEBACK"):
                raise
            is_ours = isinstance(error, OpregError)
            unexpected = f"{type(error).__name__}: {error} (set OPREG_TRACEBACK=1 to see where)"
            click.echo(f"Error: {error if is_ours else unexpected}", err=True)
            sys.exit(1)


@click.group(
    "opreg", cls=_Commands, params=_loading_options(), context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(opreg.__version__, prog_name="opreg")
def main() -> None:
    """Inspect operators, and run, profile, draw and convert nets.

    \b
    Example:
      opreg demo
      opreg doc LeakyRelu
    """
