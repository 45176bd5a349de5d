from tests.custom.scratch import load, scratch_registry  # noqa: F401
