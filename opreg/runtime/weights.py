"""Packed copies of weights, which last until anything may have written to their blobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from time import monotonic
from weakref import WeakMethod

from opreg.backends import CPU, backend_for
from opreg.ir.backend import Array
from opreg.planner.plan import Plan
from opreg.runtime.blobs import BlobStore

# A blob whose copies keep going out of date is read as it is from then on. That changes no bit of any result.
_SHORT_LIFE_SECONDS, _MOST_SHORT_LIVES = 1.0, 4


class _Packed:
    def __init__(self, array: Array, on_release: WeakMethod[Callable[[], None]]) -> None:
        self.array, self._on_release = array, on_release
        self.made: float | None = None  # None while it is out of date
        self.was_brief = False

    def release(self) -> None:
        if self.made is not None:
            self.was_brief, self.made = monotonic() - self.made < _SHORT_LIFE_SECONDS, None
        if notify := self._on_release():
            notify()


class PackedWeights:
    """Those of the latest plan. The next plan, for other input shapes, takes over the ones that it needs."""

    def __init__(self, store: BlobStore, on_release: WeakMethod[Callable[[], None]]) -> None:
        self._store, self._on_release = store, on_release
        self._held: dict[Hashable, _Packed] = {}
        self._short_lives = Counter[str]()

    def is_steady(self, name: str) -> bool:
        """Whether a copy of the blob is safe to keep, and likely to last."""
        blob = self._store.blobs[name]
        return not blob.borrowed and not blob.lent and self._short_lives[name] < _MOST_SHORT_LIVES

    def arrays(self, plan: Plan) -> dict[int, Array]:
        """By buffer."""
        recipes = plan.program.prepared
        self._held = {recipe.key: self._held[recipe.key] for recipe in recipes.values() if recipe.key in self._held}
        if new := [recipe for recipe in recipes.values() if recipe.key not in self._held]:
            arrays = backend_for(CPU).empties([recipe.spec[:2] for recipe in new])
            self._held |= {recipe.key: _Packed(array, self._on_release) for recipe, array in zip(new, arrays)}
        for recipe in recipes.values():
            if (packed := self._held[recipe.key]).made is None:
                recipe.run(self._store.read, packed.array)
                for name in recipe.program.inputs:
                    self._store.blobs[name].watch_values(packed)
                    self._short_lives[name] = self._short_lives[name] + 1 if packed.was_brief else 0
                packed.made = monotonic()
        return {buffer: self._held[recipe.key].array for buffer, recipe in recipes.items()}
