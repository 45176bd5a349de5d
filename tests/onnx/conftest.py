from tests.scratch import scratch_registry  # noqa: F401
