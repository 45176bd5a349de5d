"""The checks that `opreg check` runs on any registered operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from textwrap import indent
from typing import Literal, NamedTuple

import numpy as np

from opreg.checks import accuracy, slopes, values
from opreg.checks.cases import AsWritten, Failed, Inexact, Skipped
from opreg.errors import OpregError
from opreg.registry import registry
from opreg.schema.model import OpSchema

# Each gives a note on what it covered, or raises Failed, Inexact, AsWritten or Skipped.
CHECKS: dict[str, Callable[[OpSchema], str]] = {
    "example": values.check_example,
    "shapes": values.check_shapes,
    "kernels": values.check_kernels,
    "engines": values.check_engines,
    "in place": values.check_in_place,
    "NaN": values.check_nan,
    "gradients": slopes.check_gradients,
    "accuracy": accuracy.check_accuracy,
}


class Finding(NamedTuple):
    check: str
    status: Literal["passed", "failed", "inexact", "warned", "skipped"]
    note: str

    def __str__(self) -> str:
        note = self.note.replace("\n", "\n  ")
        return f"{self.check} {self.status}" + (f":\n  {note}" if note != self.note else f": {note}" if note else "")


@dataclass(frozen=True, repr=False)
class Verdict:
    """What the checks found. It is true unless one failed."""

    operator: str
    findings: tuple[Finding, ...]
    shows_warnings: bool = False  # in the status; an operator's are its author's wish

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if each.status == "failed"]

    @property
    def status(self) -> Literal["FAILED", "warned", "inexact", "ok", "skipped"]:
        found = {each.status for each in self.findings}
        if self.shows_warnings and "warned" in found and not self.failures:
            return "warned"
        return (
            "FAILED" if self.failures else "inexact" if "inexact" in found else "ok" if "passed" in found else "skipped"
        )

    def __bool__(self) -> bool:
        return not self.failures

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __repr__(self) -> str:
        lines = [f"{self.operator} {self.status}", *(indent(str(each), "  ") for each in self)]
        return "\n".join(lines)


def check(name: str | OpSchema) -> Verdict:
    """Run the checks of `opreg check` on an operator: its example, shapes, kernels, gradients and accuracy."""
    if not isinstance(name, str | OpSchema):
        raise OpregError(f"check takes an operator's name, found {type(name).__name__}")
    schema = registry.schema(name if isinstance(name, str) else name.name)
    if registry.entry(schema.name).order:
        raise OpregError(f"{schema.name} is generated; check {schema.gradient_of}, which covers it")
    return Verdict(schema.name, tuple(check_operator(schema)))


def check_operator(schema: OpSchema) -> Iterator[Finding]:
    for name, examine in CHECKS.items():
        yield finding(name, partial(examine, schema))


def finding(name: str, examine: Callable[[], str]) -> Finding:
    try:
        with np.errstate(all="ignore"):
            return Finding(name, "passed", examine())
    except Skipped as reason:
        return Finding(name, "skipped", str(reason))
    except Inexact as report:
        return Finding(name, "inexact", str(report))
    except AsWritten as report:
        return Finding(name, "warned", str(report))
    except (Failed, OpregError) as error:
        return Finding(name, "failed", str(error))
    except Exception as error:  # A user's function may raise anything.
        return Finding(name, "failed", f"{type(error).__name__}: {error}")
