"""Fixtures for tests that register operators."""

import textwrap

import pytest

import opreg
from opreg import functional
from opreg.registry import registry
from opreg.custom import decorators
from opreg.gradients import makers


@pytest.fixture(autouse=True)
def scratch_registry():
    """Forgets what the test registered, so that registry-driven tests never meet it."""
    tables = (registry._schemas, registry._implementations, registry._makers, decorators._functions, decorators._rules)
    before = [(table, dict(table)) for table in tables]
    functions = set(vars(functional))
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)
    for name in set(vars(functional)) - functions:
        delattr(functional, name)
    makers._gradient_of.cache_clear()
    registry.generation += 1


@pytest.fixture
def load(tmp_path):
    """Writes text or bytes to ops.yaml and loads it."""

    def load(content):
        path = tmp_path / "ops.yaml"
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return opreg.load_schemas(path)

    return load
