"""Running nets: blobs, tracing, planning, fusion, storage and execution."""

import opreg.ops  # noqa: F401  (registers the built-in implementations)
