"""The checks that `opreg check` runs on any registered operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from opreg.conformance import slopes, values
from opreg.conformance.cases import Failed, Skipped
from opreg.errors import OpregError
from opreg.schema.model import OpSchema

# Each gives a note on what it covered, or raises Failed or Skipped.
CHECKS: dict[str, Callable[[OpSchema], str]] = {
    "example": values.check_example,
    "shapes": values.check_shapes,
    "kernels": values.check_kernels,
    "engines": values.check_engines,
    "in place": values.check_in_place,
    "NaN": values.check_nan,
    "gradients": slopes.check_gradients,
}


class Finding(NamedTuple):
    check: str
    status: Literal["passed", "failed", "skipped"]
    note: str


def check_operator(schema: OpSchema) -> Iterator[Finding]:
    for name, check in CHECKS.items():
        try:
            with np.errstate(all="ignore"):
                finding = Finding(name, "passed", check(schema))
        except Skipped as reason:
            finding = Finding(name, "skipped", str(reason))
        except (Failed, OpregError) as error:
            finding = Finding(name, "failed", str(error))
        except Exception as error:  # A user's function may raise anything.
            finding = Finding(name, "failed", f"{type(error).__name__}: {error}")
        yield finding
