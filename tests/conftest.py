import numpy as np
import pytest

from opreg import workspace


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.SwitchWorkspace("default")
    workspace.ResetWorkspace(".")


@pytest.fixture
def rng():
    return np.random.default_rng(1701)
