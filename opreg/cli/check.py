"""`opreg check`."""

from __future__ import annotations

import sys
from textwrap import indent

import click

from opreg.conformance import check_operator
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
    width, verdicts = max(map(len, names)), []
    for schema in schemas:
        findings = list(check_operator(schema))
        passed = [finding.check for finding in findings if finding.status == "passed"]
        failed = any(finding.status == "failed" for finding in findings)
        verdicts.append("FAILED" if failed else "ok" if passed else "skipped")
        label = click.style(f"{verdicts[-1]:7}", fg="red" if failed else "green" if passed else "yellow")
        summary = "" if failed or verbose else ", ".join(passed) or findings[1].note
        click.echo(f"{schema.name:{width}}  {label} {summary}".rstrip())
        for finding in findings:
            if verbose or finding.status in ("failed", "warned"):
                click.echo(indent(str(finding), "  "))
    click.echo(f"{verdicts.count('ok')} passed, {verdicts.count('FAILED')} failed, {verdicts.count('skipped')} skipped")
    sys.exit(1 if "FAILED" in verdicts else 0)
