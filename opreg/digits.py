"""The UCI handwritten digits, for the demo and the examples. Their credit is in data/README.md."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np


def load_digits() -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """1,797 float32 images of shape (1, 8, 8), from 0 to 1, and their int32 labels."""
    with np.load(Path(__file__).parent / "data" / "digits.npz") as data:
        return (data["images"][:, None] / 16).astype(np.float32), data["labels"]
