import pytest

from opreg import backends
from opreg.backends.reference import ReferenceBackend
from tests.scratch import scratch_registry  # noqa: F401


@pytest.fixture
def reference_backend(monkeypatch):
    """For tests of definitions, which would otherwise spend their time compiling kernels."""
    monkeypatch.setenv("OPREG_BACKEND", "numpy")
    backends.backend_for.cache_clear()
    assert isinstance(backends.backend_for(backends.CPU), ReferenceBackend)
    yield
    backends.backend_for.cache_clear()
