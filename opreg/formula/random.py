"""The node `random(first_key, second_key)`: a counter-based generator, whose counter is an element's position.

Positions count in row-major order through a launch's shape. The keys are whole numbers below `KEY_LIMIT`, which float32
holds. The value is a multiple of 2^-24 from 0 up to, but not including, 1. All back ends give the same one.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

KEY_LIMIT = 2**24
# MurmurHash3's finaliser is a shift and a product, twice, and a last shift. It is applied once for each key.
ROUNDS, LAST_SHIFT = ((16, 0x85EBCA6B), (13, 0xC2B2AE35)), 16
HIGH_WORD_FACTOR = 0x9E3779B9


def _scrambled(x: Any) -> Any:
    for shift, factor in ROUNDS:
        x = (x ^ x >> shift) * np.uint32(factor)
    return x ^ x >> LAST_SHIFT


def uniform(shape: tuple[int, ...], first_key: Any, second_key: Any) -> Any:
    position = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    low, high, first, second = (x.astype(np.uint32) for x in (position, position >> 32, first_key, second_key))
    inner = _scrambled(low + first) + high * np.uint32(HIGH_WORD_FACTOR)
    return (_scrambled(inner ^ second) >> 8) * 2.0**-24
