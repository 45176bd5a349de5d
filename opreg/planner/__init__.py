"""From definitions to a plan: checking, tracing, and the passes that `plan.py` lists."""

import opreg.ops  # noqa: F401  (registers the built-in implementations)
