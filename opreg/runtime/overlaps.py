"""Arrays fed without a copy may overlap. Kernels count on that not being so where one of them is written."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection
from typing import NamedTuple

from opreg.backends import CPU
from opreg.backends.host import address
from opreg.runtime.arrays import copy_to
from opreg.runtime.blobs import Blob, BlobStore


class _Span(NamedTuple):
    device: int
    start: int
    stop: int
    is_written: bool
    blob: Blob


def separate(store: BlobStore, read: Collection[str], written: Collection[str]) -> None:
    """Give a copy to each borrowed blob in `read` that shares memory with another, if either of them is written."""
    spans = []
    for name in dict.fromkeys([*read, *written]):
        # A borrowed blob that is only written gets a new array.
        if (blob := store.blobs.get(name)) and blob.spec and blob.spec.size and (name in read or not blob.borrowed):
            start = address(blob.value) if blob.spec.device == CPU else blob.value.data.ptr
            spans.append(_Span(blob.spec.device, start, start + blob.spec.nbytes, name in written, blob))
    # Of two borrowed blobs the reader gives way, so that the writer still reaches its user's array.
    owned = [span for span in spans if not span.blob.borrowed]
    writers = [span for span in spans if span.blob.borrowed and span.is_written]
    readers = [span for span in spans if span.blob.borrowed and not span.is_written]
    kept_writers = _disjoint(_copy_overlapping(writers, owned))
    _copy_overlapping(readers, [span for span in owned if span.is_written] + kept_writers)


def _copy_overlapping(spans: list[_Span], fixed: list[_Span]) -> list[_Span]:
    """Gives the spans that stay. Those in `fixed` do not overlap one another."""
    fixed, staying = sorted(fixed, key=lambda span: span[:2]), []
    for span in spans:
        before = bisect_left(fixed, (span.device, span.stop), key=lambda other: other[:2])
        if before and _meet(fixed[before - 1], span):
            _detach(span)
        else:
            staying.append(span)
    return staying


def _disjoint(spans: list[_Span]) -> list[_Span]:
    staying: list[_Span] = []
    for span in sorted(spans, key=lambda span: span[:2]):
        if staying and _meet(staying[-1], span):
            _detach(span)
        else:
            staying.append(span)
    return staying


def _meet(earlier: _Span, span: _Span) -> bool:
    return earlier.device == span.device and earlier.stop > span.start


def _detach(span: _Span) -> None:
    span.blob.set(copy_to(span.blob.value, span.device), span.blob.spec)
