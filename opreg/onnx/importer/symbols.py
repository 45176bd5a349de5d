"""Arithmetic on sizes, some of which are free. A free size is text: an expression of the Sizes operator, in symbols."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from opreg.ops.tensors.sizes import MAX_LENGTH, ON_INTEGERS

Size = int | str
SYMBOL = re.compile(r"s\d+")
_SPELLINGS = {"add": "({}+{})", "sub": "({}-{})", "mul": "{}*{}", "mod": "({}%({}))"}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


def combined(function: str, a: Size, b: Size) -> Size:
    """`function` is one of Sizes's. The result may be too long for that; see `fits`."""
    if not isinstance(a, str) and not isinstance(b, str):
        return ON_INTEGERS[function](int(a), int(b))
    if b == _NEUTRAL.get(function) or (a == b and function in ("min", "max")):
        return a
    if a == _NEUTRAL.get(function) and function in ("add", "mul"):
        return b
    return _SPELLINGS.get(function, function + "({},{})").format(a, b)


def fits(size: Size | None) -> bool:
    return not isinstance(size, str) or len(size) + 10 * len(SYMBOL.findall(size)) <= MAX_LENGTH


def product(sizes: Sequence[Any]) -> Size:
    one: Size = 1
    return reduce(partial(combined, "mul"), sizes, one)


def is_never_negative(size: Size) -> bool:
    return "-" not in str(size)


def quotient(whole: Sequence[Any], known: Sequence[Any]) -> Size | None:
    """What a Reshape's -1 stands for, where the other sizes cancel."""
    if any("(" in str(size) or not is_never_negative(size) for size in (*whole, *known)):
        return None
    above, below = ([factor for size in sizes for factor in str(size).split("*")] for sizes in (whole, known))
    numbers = [math.prod(int(factor) for factor in side if factor.isdigit()) for side in (above, below)]
    left, divisor = (Counter(factor for factor in side if not factor.isdigit()) for side in (above, below))
    if divisor - left or not numbers[1] or numbers[0] % numbers[1]:
        return None
    return product([numbers[0] // numbers[1], *(left - divisor).elements()])
