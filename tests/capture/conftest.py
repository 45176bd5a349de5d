from tests.scratch import load, scratch_registry  # noqa: F401
