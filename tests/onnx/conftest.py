from tests.gradients.conftest import reference_backend  # noqa: F401
from tests.scratch import scratch_registry  # noqa: F401
