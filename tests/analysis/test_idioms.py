import itertools

import numpy as np
import pytest

from opreg.analysis.idioms import GUARDS, IDENTITIES, lines_text, plain_lines
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var
from opreg.formula.parser import parse

GRID = dict(zip(map(var, "abcde"), np.transpose(list(itertools.product([-1.5, 0, 1, 2], repeat=5)))))


@pytest.mark.parametrize("rule", [*IDENTITIES, *GUARDS], ids=lambda rule: rule[0])
def test_a_rule_keeps_the_value(rule):
    before, after = evaluate([parse(side, "abcde") for side in rule], GRID)
    applies = np.isfinite(before) if rule in GUARDS else slice(None)
    np.testing.assert_allclose(after[applies], before[applies], 1e-14)


@pytest.mark.parametrize(
    ("text", "flags", "shown"),
    [
        ("t = 2 * X; u = expm1(X); t if fast else u", {"fast": False}, "Y = exp(X) - 1"),
        ("where(not fast, X, -X) + 0", {"fast": True}, "Y = -X"),
        ("X if fast == 1 or slow else 0", {"fast": False, "slow": False}, "Y = 0"),
        ("X if fast and X > 0 else 0", {"fast": True}, "Y = X if X > 0 else 0"),
        ("exp(X) * exp", {"exp": True}, "Y = exp(X)"),
        ("0 if X == 0 else X * log(X)", {}, "Y = 0 if X == 0 else X * log(X)"),
        ("t = X\n    Y = t * t\n    Y", {}, "t = X\nY = t ** 2"),
    ],
)
def test_flags_are_decided_and_idle_lines_go(text, flags, shown):
    assert lines_text(plain_lines(text, ["Y"], flags)) == shown
