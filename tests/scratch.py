"""Fixtures for tests that register operators."""

import textwrap

import pytest

import opreg
import opreg.ops
from opreg.registry import registry


@pytest.fixture(autouse=True)
def scratch_registry():
    """Forgets what the test registered, so that registry-driven tests never meet it."""
    before = registry.state
    yield
    registry.restore(before)


@pytest.fixture
def load(tmp_path):
    """Writes text or bytes to ops.yaml and loads it."""

    def load(content):
        path = tmp_path / "ops.yaml"
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return opreg.load_schemas(path)

    return load
