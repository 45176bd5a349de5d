from tests.gradients.conftest import reference_backend  # noqa: F401
