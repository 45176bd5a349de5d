"""How a definition keeps its meaning: an operator has its mark in `domain`, and a net lists the built-ins that it uses.

A built-in operator has a mark of its own only while a user's hides it, so that its definition is otherwise Caffe2's.
One that says nothing means what its name does when it is read.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy

from opreg.errors import OpregError
from opreg.proto import netfile
from opreg.proto.caffe2_pb2 import NetDef, OperatorDef
from opreg.registry import Entry, registry
from opreg.registry.entries import declared_names
from opreg.registry.marks import read_mark

_PREFIX = "opreg:"
_BUILT_INS = "built_in_operators"


def entry_of(op: OperatorDef) -> Entry | None:
    """None if no operator has its name. A mark does not count once the type has been changed to another operator."""
    if not op.domain:
        return registry.lookup(op.type)
    if not isinstance(op.domain, str):
        raise OpregError("domain is not UTF-8 text")
    text = op.domain.removeprefix(_PREFIX)
    if text != op.domain and read_mark(text).operator in declared_names(op.type):
        return registry.registered_as(text).named(op.type) or registry.lookup(op.type)
    return registry.lookup(op.type)


def known_entry(op: OperatorDef) -> Entry | None:
    """For those who only look at a definition, and leave it to a run to refuse one whose operator is missing."""
    with suppress(OpregError):
        return entry_of(op)
    return None


def holding(op: OperatorDef, entry: Entry | None) -> OperatorDef:
    """Makes the definition say that it means `entry`."""
    if entry and (entry.is_users or registry.hides(op.type)):
        op.domain = _PREFIX + entry.declared.mark
    return op


def as_built_in(op: OperatorDef) -> OperatorDef:
    """For opreg's own uses of a name."""
    return holding(op, registry.built_in(op.type)) if not op.domain and registry.hides(op.type) else op


def built_ins(net: NetDef) -> list[str]:
    listed = (name for argument in net.arg if argument.name == _BUILT_INS for name in argument.strings)
    return [name.decode(errors="replace") for name in listed]


def list_built_ins(net: NetDef, names: Iterable[str]) -> NetDef:
    known = built_ins(net)
    if new := [name.encode() for name in dict.fromkeys(names) if name not in known]:
        argument = next((each for each in net.arg if each.name == _BUILT_INS), None) or net.arg.add(name=_BUILT_INS)
        argument.strings.extend(new)
    return net


def of_built_ins(net: NetDef) -> NetDef:
    """For a net that opreg makes itself."""
    return list_built_ins(net, (op.type for op in net.op if not op.domain))


def mark_hidden(net: NetDef) -> NetDef:
    """Afterwards each of the net's operators can be read alone."""
    if hidden := set(filter(registry.hides, built_ins(net))):
        for op in net.op:
            if op.type in hidden:
                as_built_in(op)
    return net


def settled(net: NetDef) -> NetDef:
    """As `mark_hidden`, on a copy if that changes anything."""
    return mark_hidden(deepcopy(net)) if any(map(registry.hides, built_ins(net))) else net


def hold(op: OperatorDef) -> bool:
    """Fixes what the definition means now. True if its net must list it."""
    entry = known_entry(op)
    if entry is None or not entry.is_users:
        return entry is not None
    if entry.is_whole:  # Otherwise the mark that it came with says more.
        holding(op, entry)
    return False


def for_saving(net: NetDef) -> NetDef:
    """With the marks of users' operators that were put in by hand, or have been given Python code since."""
    net = settled(net)
    if not any(op.domain or registry.is_users(op.type) for op in net.op):
        return net
    net = deepcopy(net)
    for op in net.op:
        hold(op)
    return net


netfile.before_writing.append(for_saving)
