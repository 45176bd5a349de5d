import pytest

from opreg.numerics.ladder import Ladder
from tests.scratch import load, scratch_registry  # noqa: F401


@pytest.fixture
def exact_calls(monkeypatch):
    """The operands of each call of a ladder's last rung."""
    calls, exact = [], Ladder.exact
    monkeypatch.setattr(Ladder, "exact", lambda self, operands: calls.append(operands) or exact(self, operands))
    return calls
