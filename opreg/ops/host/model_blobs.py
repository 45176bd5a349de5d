"""Blobs that Caffe2 names alike in every model: the step counter, the weight decay, a database's reader.

The first model that is built in a workspace keeps Caffe2's name, and any other gets a suffix. The order may be another
when a checkpoint is loaded, so `Load` finds a model's blob under either name.
"""

from __future__ import annotations

import hashlib
from collections import ChainMap
from collections.abc import Container, Iterable, Set
from typing import NamedTuple
from weakref import WeakKeyDictionary

from opreg.registry import Blobs


class _Claim(NamedTuple):
    usual: str
    suffixed: str
    params: Set[str]  # A checkpoint that holds these is this model's.
    resets: int  # of the workspace, when the model was built


_holders: WeakKeyDictionary[Blobs, dict[str, _Claim]] = WeakKeyDictionary()  # of the usual names
_latest_holders: dict[str, _Claim] = {}  # for nets that run in another workspace than they were built in
_suffixed: dict[str, _Claim] = {}


def claim(usual: str, identity: Iterable[str], params: Set[str], blobs: Blobs, resets: int) -> str:
    """The name for a model's blob. A model with the same `identity` is the same one, built again."""
    suffix = hashlib.blake2b(repr(list(identity)).encode(), digest_size=4).hexdigest()
    new, holders = _Claim(usual, f"{usual}_{suffix}", params, resets), _holders.setdefault(blobs, {})
    holder = holders.get(usual)
    holds_it = holder is not None and holder.suffixed == new.suffixed
    if not holds_it and (blobs.has(new.suffixed) or (holder is not None and _is_beside(holder, new, blobs))):
        _suffixed[new.suffixed] = new
        return new.suffixed
    holders[usual] = _latest_holders[usual] = new
    return usual


def without_suffix(name: str) -> str:
    return _suffixed[name].usual if name in _suffixed else name


def _is_beside(holder: _Claim, new: _Claim, blobs: Blobs) -> bool:
    """A model that was built before a reset counts only if its blobs have come back."""
    if holder.resets == new.resets:
        return True
    return holder.params.isdisjoint(new.params) and all(map(blobs.has, [holder.usual, *holder.params]))


def _known_holders(blobs: Blobs) -> ChainMap[str, _Claim]:
    return ChainMap(_holders.get(blobs, {}), _latest_holders)


def possible_names(blobs: Blobs) -> set[str]:
    """All that `stored_names` can ask of a checkpoint."""
    claims = [*_suffixed.values(), *_known_holders(blobs).values()]
    return {name for each in claims for name in (each.usual, each.suffixed)}


def stored_names(stored: Container[str], blobs: Blobs) -> dict[str, str | None]:
    """The blobs that a checkpoint holds under their other name. `None`: it is not this blob, but another model's."""

    def has_model(each: _Claim) -> bool:
        return all(param in stored for param in each.params)

    found: dict[str, str | None] = {
        each.suffixed: each.usual
        for each in list(_suffixed.values())
        if each.suffixed not in stored and each.usual in stored and has_model(each)
    }
    given_away = set(found.values())
    for usual, holder in _known_holders(blobs).items():
        if holder.suffixed in stored and has_model(holder):
            found[usual] = holder.suffixed
        elif usual in given_away and blobs.has(usual) and not has_model(holder):
            found[usual] = None
    return found
