"""The formula language on CUDA."""

import numpy as np
import pytest

from opreg.backends.cuda.schedule import schedule
from opreg.formula.functions import FUNCTIONS
from opreg.formula.nodes import ROW_REDUCTIONS, walk
from opreg.numerics.ways import Ways
from opreg.registry import registry
from tests.cuda.cases import compile_together
from tests.cuda.formulas import formula_jobs
from tests.cuda.operators import CPU, CUDA, launches_of, results
from tests.numerics.test_sweep import forget_forms
from tests.scratch import scratch_registry  # noqa: F401


def test_every_function_is_used():
    values = [value for job in formula_jobs(["float32"]) for value in registry.schema(job.type).formula.values]
    unwritten = {"sech2", "row_min"}  # sech2 is in tanh's gradient.
    assert {*FUNCTIONS, *ROW_REDUCTIONS} - unwritten <= {found.op for found in walk(values)}


@pytest.fixture
def same_forms(monkeypatch):
    """CUDA has no cubic pieces. A form that rounds `a * X` is a unit from them, which is many ULP next to a root."""
    monkeypatch.setattr(Ways, "_may_look_up", lambda self, x: False)
    forget_forms()
    yield
    forget_forms()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float32", 1e-6)])
def test_values_and_gradients_are_the_cpus(cupy, same_forms, dtype, tolerance):
    chosen = formula_jobs([dtype])
    launches = [launch for launch, _ in launches_of(chosen)]
    assert any(found.op == "rarely" for launch in launches for found in schedule(launch).grids[0].variant.kernel.nodes)
    compile_together(launches)
    for job in chosen:
        for ours, theirs in zip(results(job, CUDA), results(job, CPU), strict=True):
            np.testing.assert_allclose(ours.astype("d"), theirs.astype("d"), tolerance, tolerance, err_msg=str(job))
