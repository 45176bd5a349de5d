"""Tracing needs numbers. So a size that is left free is tried at two values, and whatever follows it is free too."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

# Small for a batch, large enough for any window elsewhere, and with many divisors.
_BATCH_TRIALS, _OTHER_TRIALS = (12, 24), (480, 960)


class FreeSizes(dict[Hashable, tuple[int, int]]):
    """The trial values of each symbol."""

    def tried(self, symbol: Hashable, axis: int, trial: int) -> int:
        first, second = _OTHER_TRIALS if axis else _BATCH_TRIALS
        return self.setdefault(symbol, (first, second + first * len(self)))[trial]

    def recovered(self, trials: Sequence[Sequence[int]]) -> list[Hashable]:
        """A shape from its trials: a number, a symbol, or None for a size that varies in some other way."""
        symbols = {values: symbol for symbol, values in self.items()}
        return [sizes[0] if len(set(sizes)) == 1 else symbols.get(sizes) for sizes in zip(*trials)]
