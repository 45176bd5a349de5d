import pytest

from opreg.backends.cuda import device_count
from tests.cuda import fake_cupy
from tests.cuda.host_runner import HostRunner
from tests.support import needs_program


@pytest.fixture(scope="session")
def host_runner():
    needs_program("g++")
    return HostRunner()


@pytest.fixture
def fake(host_runner):
    """The stand-in for CuPy, which runs kernels on the host."""
    host_runner.use_plain_grid()
    with fake_cupy.installed(host_runner) as module:
        yield module


@pytest.fixture(params=["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    """Runs a test twice: with the stand-in, and with CuPy where there is a GPU."""
    if request.param == "host":
        return request.getfixturevalue("fake")
    if not device_count():
        pytest.skip("needs a CUDA device")
    import cupy

    return cupy
