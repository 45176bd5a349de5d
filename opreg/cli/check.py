"""`opreg check`."""

from __future__ import annotations

import sys
from textwrap import indent

import click

from opreg.checks import Verdict, check_operator
from opreg.registry import registry


@click.command("check")
@click.argument("operators", nargs=-1, metavar="[OP]...")
@click.option("--all", "everything", is_flag=True, help="Check the built-in operators as well as your own.")
@click.option("-v", "--verbose", is_flag=True, help="Show what each check covered, and why any was skipped.")
def command(operators: tuple[str, ...], everything: bool, verbose: bool) -> None:
    """Check operators' examples, shapes, kernels, in-place runs, gradients and accuracy. Exits with 1 if one fails.

    With no OP it checks the operators of --schemas, --import and plug-ins, or else the built-in ones.

    \b
    Example:
      opreg check Gelu LeakyRelu
      opreg check --schemas my_ops.yaml -v
      opreg check --import my_ops
    """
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
