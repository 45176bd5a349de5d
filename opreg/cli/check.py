"""`opreg check`."""

from __future__ import annotations

import sys
from functools import reduce
from textwrap import indent
from typing import Any, NoReturn

import click

from opreg.analysis.audit.kernels import FRAMEWORKS
from opreg.base.dtypes import FLOATS
from opreg.checks import Verdict, check_operator
from opreg.cli.functions import layer_options, typed_activation
from opreg.cli.importing import imported
from opreg.errors import OpregError
from opreg.registry import registry


@click.command("check")
@click.argument("operators", nargs=-1, metavar="[OP]...")
@click.option("--all", "everything", is_flag=True, help="Check the built-in operators as well as your own.")
@click.option("-v", "--verbose", is_flag=True, help="Show what each check covered, and why any was skipped.")
@click.option("--kernel", metavar="MODULE:FUNCTION", help="Audit this implementation of the one OP, or formula.")
@click.option("--framework", type=click.Choice(FRAMEWORKS), help="Of the kernel's arrays. By default numpy.")
@click.option("--dtype", type=click.Choice(FLOATS), help="Of the kernel's arrays. By default float32.")
@click.option("--device", help="Of a torch kernel's tensors.")
@click.option("--tolerance", type=float, help="A further error, relative and absolute, that the kernel may have.")
@layer_options
def command(operators: tuple[str, ...], everything: bool, verbose: bool, kernel: str | None, **options: Any) -> None:
    """Check operators' examples, shapes, kernels, in-place runs, gradients and accuracy. Exits with 1 if one fails.

    With no OP it checks the operators of --schemas, --import and plug-ins, or else the built-in ones.

    \b
    Example:
      opreg check Gelu LeakyRelu
      opreg check --schemas my_ops.yaml -v
      opreg check --import my_ops
      opreg check Gelu --kernel torch.nn.functional:gelu --framework torch --dtype float16
    """
    if kernel is not None:
        if len(operators) != 1 or everything:
            raise click.UsageError("--kernel needs one operator or formula to hold it against")
        _audit(operators[0], kernel, **options)
    if any(value not in (None, (), {}) for value in options.values()):
        raise click.UsageError("the options of an audit go with --kernel")
    names = list(dict.fromkeys(operators))
    if everything or not names:
        names = [name for name in registry.names() if everything or registry.is_users(name)] or registry.names()
    schemas = [registry.schema(name) for name in names]
    for schema in schemas:
        if registry.entry(schema.name).order:
            raise click.UsageError(f"{schema.name} is generated; check {schema.gradient_of}, which covers it")
    width, statuses = max(map(len, names)), []
    for schema in schemas:
        verdict = Verdict(schema.name, tuple(check_operator(schema)))
        statuses.append(verdict.status)
        label = click.style(f"{verdict.status:7}", fg={"FAILED": "red", "ok": "green"}.get(verdict.status, "yellow"))
        passed = [finding.check for finding in verdict if finding.status == "passed"]
        summary = "" if not verdict or verbose else ", ".join(passed) or verdict.findings[1].note
        click.echo(f"{schema.name:{width}}  {label} {summary}".rstrip())
        for finding in verdict:
            if verbose or finding.status not in ("passed", "skipped"):
                click.echo(indent(str(finding), "  "))
    count = statuses.count
    inexact = f"{count('inexact')} inexact, " if count("inexact") else ""
    click.echo(f"{count('ok')} passed, {inexact}{count('FAILED')} failed, {count('skipped')} skipped")
    sys.exit(1 if "FAILED" in statuses else 0)


def _audit(text: str, kernel: str, args: Any, inputs: Any, learn: Any, **options: Any) -> NoReturn:
    module, _, name = kernel.rpartition(":")
    if not module or not name:
        raise click.BadParameter(
            f"expected MODULE:FUNCTION or FILE.py:FUNCTION, found {kernel!r}", param_hint="--kernel"
        )
    f = typed_activation(text, args, inputs, learn)
    try:
        function = reduce(getattr, name.split("."), imported(module))
    except AttributeError:
        raise OpregError(f"{module} has no {name!r}") from None
    verdict = f.audit(function, **{key: value for key, value in options.items() if value is not None})
    click.echo(repr(verdict))
    sys.exit(0 if verdict else 1)
