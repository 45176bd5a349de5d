import functools
import os

import numpy as np
import pytest

from opreg import workspace
from opreg.backends import CPU, backend_for
from opreg.backends.reference import ReferenceBackend
from opreg.base.lru import LruCache
from opreg.planner import plan
from opreg.runtime import routines
from tools.gpu_report import has_gpu_tests

pytest_plugins = ["tests.stages"]

if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))):  # the drivers of GPUs
    os.environ.setdefault("TRITON_INTERPRET", "1")  # Triton reads it when it is imported.


def _verified(planning_pass):
    @functools.wraps(planning_pass)
    def run(draft):
        planning_pass(draft)
        draft.program.verify(draft.kept)

    return run


plan.PASSES[:] = map(_verified, plan.PASSES)


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports only the files that have such tests, and so needs none of the others' packages."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return not has_gpu_tests(collection_path)
    return None


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.SwitchWorkspace("default")
    workspace.ResetWorkspace(".")


@pytest.fixture
def rng():
    return np.random.default_rng(1701)


def _on_backend(name, monkeypatch):
    """The choice is read once, and routines remember it."""
    monkeypatch.setenv("OPREG_BACKEND", name)
    monkeypatch.setattr(routines, "_routines", LruCache(1024))
    backend_for.cache_clear()
    assert isinstance(backend_for(CPU), ReferenceBackend) == (name == "numpy")
    yield name
    backend_for.cache_clear()


@pytest.fixture(params=["llvm", "numpy"])
def backend(request, monkeypatch):
    yield from _on_backend(request.param, monkeypatch)


@pytest.fixture
def reference_backend(monkeypatch):
    yield from _on_backend("numpy", monkeypatch)
