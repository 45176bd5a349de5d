"""A formula as a product of functions, each of inputs of its own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from opreg.formula.nodes import ONE, ZERO, Node, node, walk
from opreg.formula.simplify import simpler

Factors = dict[Hashable, Node]  # That which reads no input is under None.


def factors_of(root: Node, group: Callable[[Node], Hashable], may_unmask: bool = False) -> Factors | None:
    """`group` tells which leaves belong together, and gives None for those that are no inputs.

    With `may_unmask`, a factor leaves a choice whose other branch is 0. The caller must keep 0 times NaN from showing.
    """
    found: dict[Node, Factors] = {}
    for each in walk([root]):
        args = [found[arg] for arg in each.args]
        keys = {key for arg in args for key in arg} - {None} if args else {group(each)}
        if len(keys) > 1 and each.op == "select" and ZERO in each.args and not may_unmask:
            return None
        if (made := {next(iter(keys), None): each} if len(keys) < 2 else _step(each, args)) is None:
            return None
        found[each] = made
    return found[root]


def _step(found: Node, args: Sequence[Factors]) -> Factors | None:
    op = found.op
    if op == "neg":
        return args[0] | {None: simpler(-args[0].get(None, ONE))}
    if op in ("mul", "div"):
        a, b = args
        return a | {key: simpler(node(op, a.get(key, ONE), factor)) for key, factor in b.items()}
    if op not in ("add", "sub", "select"):
        return None
    terms = [arg for arg, own in zip(args[-2:], found.args[-2:]) if own is not ZERO]
    differing = {key for arg in terms for key in arg if any(arg[key] is not other.get(key) for other in terms)}
    if len(keys := differing.union(*args[:-2]) - {None}) > 1 or not terms:
        return None
    key = next(iter(keys), None)
    parts = [
        simpler(arg.get(None, ONE) * arg.get(key, ONE)) if key is not None else arg.get(None, ONE) for arg in args[-2:]
    ]
    parts = [ZERO if own is ZERO else part for part, own in zip(parts, found.args[-2:])]
    rest = {other: factor for other, factor in terms[0].items() if other is not None}
    return rest | {key: node(op, *found.args[:-2], *parts)}
