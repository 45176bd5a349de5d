"""Named arrays."""

from __future__ import annotations

from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from opreg.backends import CPU, backend_for
from opreg.base.forking import new_lock
from opreg.errors import OpregError, prefixed, suggest
from opreg.ir.tensor import Spec
from opreg.runtime.arrays import as_array, as_bytes, as_text, copy_to, is_dense, spec_of, to_host

NEVER_WRITTEN = "exists but has never been written"


class Dependent(Protocol):
    def release(self) -> None: ...


class Blob:
    """A tensor (`spec` is set), text, or nothing, in which case `absence` says why.

    Nets bind to the array's address. So they are told when it is replaced, and check nothing when they run.
    Likewise, packed copies of its values are told before those may change.
    """

    __slots__ = ("absence", "borrowed", "copies", "dependents", "lent", "spec", "value")

    def __init__(self) -> None:
        self.value: Any = None
        self.spec: Spec | None = None
        self.borrowed = False  # The array is the user's, so only a net that updates the blob may write to it.
        self.lent = False  # The user has had a view of the array, and may write through it at any time.
        self.absence = NEVER_WRITTEN
        self.dependents: WeakSet[Dependent] | None = None
        self.copies: WeakSet[Dependent] | None = None

    def set(self, value: Any, spec: Spec | None, borrowed: bool = False) -> None:
        if self.copies:
            self.touch()
        if value is not self.value:
            self._release_dependents()
            self.lent = False
        self.value, self.spec, self.borrowed = value, spec, borrowed

    def _release_dependents(self) -> None:
        if self.dependents:
            for dependent in list(self.dependents):
                dependent.release()
            self.dependents = None  # Only now: after a Ctrl-C, a net that has not been told must still be listed.

    def touch(self) -> None:
        """Call this before the values may change."""
        if self.copies:
            for each in list(self.copies):
                each.release()
            self.copies = None

    def watch_values(self, copy: Dependent) -> None:
        self._release_dependents()  # A bound net writes without a word. One that binds again calls `touch`.
        if self.copies is None:
            self.copies = WeakSet()
        self.copies.add(copy)

    def clear(self, absence: str) -> None:
        self.set(None, None)
        self.absence = absence

    def watch(self, dependent: Dependent) -> None:
        if self.dependents is None:
            self.dependents = WeakSet()
        self.dependents.add(dependent)


class BlobStore:
    def __init__(self, root_folder: str = ".") -> None:
        self.root_folder = root_folder
        self.blobs: dict[str, Blob] = {}
        # Held while a net runs, so that no other thread frees an array under a kernel.
        self.lock = new_lock()
        self.loans = 0  # how many arrays have been fed without a copy

    def names(self) -> list[str]:
        return list(self.blobs)

    def has(self, name: str) -> bool:
        return name in self.blobs

    def create(self, name: str) -> Blob:
        return self.blobs.get(name) or self.blobs.setdefault(name, Blob())

    def written(self, name: str) -> Blob:
        blob = self.blobs.get(name)
        if blob is None:
            raise OpregError(f"the blob {name!r} does not exist in the workspace.{suggest(name, self.names()[:5000])}")
        if blob.value is None:
            raise OpregError(f"the blob {name!r} {blob.absence}")
        return blob

    def read(self, name: str) -> Any:
        return self.written(name).value

    def fetch(self, name: str, copy: bool = True) -> Any:
        with self.lock:
            blob = self.written(name)
            value = blob.value
            if not copy:
                blob.touch()
                blob.lent = True
            if isinstance(value, np.ndarray):
                return value.copy() if copy else value.view()
            return value if isinstance(value, bytes) or not copy else to_host(value)

    def feed(self, name: str, value: Any, device: int = CPU, copy: bool = True) -> None:
        with self.lock:
            blob = self.blobs.get(name)
            if blob and blob.copies:
                blob.touch()
            if copy and device == CPU and blob and blob.spec and not blob.borrowed and type(value) is np.ndarray:
                held = blob.value
                if type(held) is np.ndarray and held.shape == value.shape and held.dtype is value.dtype:
                    held[...] = value
                    return
            try:
                self._feed(name, value, device, copy)
            except OpregError as error:
                raise prefixed(f"cannot feed {name!r}", error) from None

    def _feed(self, name: str, value: Any, device: int, copy: bool) -> None:
        if isinstance(value, str | bytes):
            return self.create(name).set(as_bytes(value), None)
        array = as_array(value)
        if array.dtype.kind in "US" and isinstance(value, list | tuple):
            array = np.array(value, object)  # NumPy's strings lose trailing zero bytes, and turn numbers into text.
        if (text := as_text(array)) is not None:
            return self.create(name).set(text, None)
        spec = spec_of(array)
        if not copy and spec.device == device and is_dense(array) and (device != CPU or array.flags.writeable):
            self.loans += 1
            # A view of our own, so that the user's reshaping theirs in place changes nothing here.
            return self.create(name).set(array.view() if device == CPU else array, spec, borrowed=True)
        spec, blob = spec._replace(device=device), self.blobs.get(name)
        if blob and blob.spec == spec and not blob.borrowed:
            return backend_for(device).assign(blob.value, array)
        owned = copy_to(array, device)
        return self.create(name).set(owned, spec)
