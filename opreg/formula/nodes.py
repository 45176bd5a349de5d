"""One immutable, interned node type. Equal expressions are the same object, so sharing comes for free.

Leaves: `const` (a float), `truth` (a bool), `var` (a name), and in kernels `load` and `scalar` (an index).
Numbers: add sub mul div neg pow abs min max hypot fma select, those of `functions.py`; `stored` rounds to a type.
Marks, which pass their operand on: stop_gradient as_written. `rarely` is a select whose condition seldom holds.
Conditions: lt le eq ne and or not signbit.
Rows: `row_sum`, `row_max` and `row_min` spread a reduction over the last axis back along it; `column` counts along it.
In kernels, a `row_sum` whose value is `MEAN` is divided by the row's length before it is rounded.
A `Computed` node has an object as its value, which knows how to evaluate it: see `evaluate.py`.
`random` draws a number for each element: see `random.py`.
"""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

from opreg.base.forking import new_lock

COMPARISONS = ("lt", "le", "eq", "ne")
CONDITIONS = frozenset({"truth", *COMPARISONS, "and", "or", "not", "signbit"})
ROW_REDUCTIONS = frozenset({"row_sum", "row_max", "row_min"})
MEAN = "mean"

_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_interning = new_lock()


class Node:
    """Build with `node`, `const` and `var`, or with operators, which simplify nothing. `==` is identity."""

    __slots__ = ("__weakref__", "args", "op", "value")
    op: str
    args: tuple[Node, ...]
    value: Any

    def __add__(self, other: Term) -> Node:
        return node("add", self, other)

    def __radd__(self, other: Term) -> Node:
        return node("add", other, self)

    def __sub__(self, other: Term) -> Node:
        return node("sub", self, other)

    def __rsub__(self, other: Term) -> Node:
        return node("sub", other, self)

    def __mul__(self, other: Term) -> Node:
        return node("mul", self, other)

    def __rmul__(self, other: Term) -> Node:
        return node("mul", other, self)

    def __truediv__(self, other: Term) -> Node:
        return node("div", self, other)

    def __rtruediv__(self, other: Term) -> Node:
        return node("div", other, self)

    def __pow__(self, other: Term) -> Node:
        return node("pow", self, other)

    def __neg__(self) -> Node:
        return node("neg", self)

    def __abs__(self) -> Node:
        return node("abs", self)

    def __lt__(self, other: Term) -> Node:
        return node("lt", self, other)

    def __le__(self, other: Term) -> Node:
        return node("le", self, other)

    def __gt__(self, other: Term) -> Node:
        return node("lt", other, self)

    def __ge__(self, other: Term) -> Node:
        return node("le", other, self)

    def __and__(self, other: Node) -> Node:
        return node("and", self, other)

    def __or__(self, other: Node) -> Node:
        return node("or", self, other)

    def __invert__(self) -> Node:
        return node("not", self)

    def __repr__(self) -> str:
        return "; ".join(text for part in printed([self]) for text in part)


Term = Node | float


def node(op: str, *args: Term, value: Any = None) -> Node:
    operands = tuple([arg if isinstance(arg, Node) else const(arg) for arg in args])
    # 0.0 == -0.0 and nan != nan, so constants are interned by their bits.
    key = (op, operands, struct.pack("<d", value) if type(value) is float else value)
    with _interning:
        found = _interned.get(key)
        if found is None:
            found = Node()
            found.op, found.args, found.value = op, operands, value
            _interned[key] = found
    return found


def const(value: float) -> Node:
    """A whole number that int64 holds and float64 does not stays an int."""
    is_exact = isinstance(value, int) and -(2**63) <= value < 2**63 and float(value) != value
    return node("const", value=value if is_exact else float(value))


def var(name: str) -> Node:
    return node("var", value=name)


def select(condition: Node, then: Term, otherwise: Term) -> Node:
    return node("select", condition, then, otherwise)


def rarely(condition: Node, careful: Term, quick: Term) -> Node:
    return node("rarely", condition, careful, quick)


ZERO, ONE = const(0), const(1)
PI, EULER = const(math.pi), const(math.e)  # These two mean the numbers themselves; any other, its shortest decimal.
TRUE, FALSE = node("truth", value=True), node("truth", value=False)


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node once, operands first. The operands of a node for which `stop` holds are not visited."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        current, expanded = stack.pop()
        if expanded:
            order.append(current)
        elif current not in seen:
            seen.add(current)
            stack.append((current, True))
            if stop is None or not stop(current):
                stack.extend([(arg, False) for arg in reversed(current.args)])
    return order


def rebuilt(
    roots: Iterable[Node], rule: Callable[[Node, Node], Node | None], stop: Callable[[Node], bool] | None = None
) -> dict[Node, Node]:
    """What each node becomes, from the leaves up. `rule` sees it, and it with its new operands; `None` is the second.

    The operands of a node for which `stop` holds stay as they are.
    """
    done: dict[Node, Node] = {}
    for old in walk(roots, stop):
        args = old.args if stop and stop(old) else tuple([done[arg] for arg in old.args])
        new = old if args == old.args else node(old.op, *args, value=old.value)
        done[old] = rule(old, new) or new
    return done


def rewrite(roots: Sequence[Node], rule: Callable[[Node], Node | None]) -> list[Node]:
    """As `rebuilt`, for a rule that needs only the node with its new operands."""
    return list(map(rebuilt(roots, lambda _, new: rule(new)).__getitem__, roots))


def substitute(roots: Sequence[Node], leaves: Mapping[Node, Node]) -> list[Node]:
    """Replace leaves, all at once."""
    return rewrite(roots, leaves.get)


def replaced(roots: Sequence[Node], parts: Mapping[Node, Node]) -> list[Node]:
    """Replace whole parts, without looking inside them."""
    return list(map(rebuilt(roots, lambda old, _: parts.get(old), parts.__contains__).__getitem__, roots))


def split_rare(roots: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The roots as they usually are, and conditions of which one holds wherever they are not."""
    usual = rebuilt(roots, lambda old, new: new.args[2] if old.op == "rarely" else None)
    # A careful arm may have rare cases of its own, which do not count.
    reached, conditions = set(roots), []
    for old in reversed(usual):
        if old in reached:
            reached.update(old.args[::2] if old.op == "rarely" else old.args)
            conditions += [usual[old.args[0]]] if old.op == "rarely" else []
    return [usual[root] for root in roots], list(dict.fromkeys(conditions))


def dependents(roots: Iterable[Node], leaves: Iterable[Node]) -> set[Node]:
    """The leaves, and the nodes that read them."""
    found = set(leaves)
    for current in walk(roots):
        if not found.isdisjoint(current.args):
            found.add(current)
    return found


def read_where(root: Node, tests: Mapping[Node, bool]) -> list[Node]:
    """As `walk`, without what is read only by arms that are not taken where the tests have these values."""
    nodes, read = walk([root]), {root}
    for found in reversed(nodes):
        if found in read:
            is_decided = found.op == "select" and found.args[0] in tests
            read.update([found.args[1 if tests[found.args[0]] else 2]] if is_decided else found.args)
    return [found for found in nodes if found in read]


def is_nan_test(found: Node) -> bool:
    """Whether it compares a term with itself."""
    return found.op in COMPARISONS and found.args[0] is found.args[1]


def is_frozen(found: Node) -> bool:
    return found.op == "stop_gradient"


def is_rounding(found: Node) -> bool:
    """Whether it rounds on purpose, and so is no step on the reals."""
    return found.op in ("as_written", "stored")


def all_finite(terms: Iterable[Node]) -> Node:
    return reduce(Node.__and__, [abs(term) < math.inf for term in terms] or [TRUE])


def uses_rows(nodes: Iterable[Node]) -> bool:
    return any(found.op in ROW_REDUCTIONS or found.op == "column" for found in nodes)


def variables(roots: Iterable[Node]) -> set[str]:
    return {found.value for found in walk(roots) if found.op == "var"}


# Each operator's text, its rank, and the least rank that each operand may have without brackets.
_INFIX = {
    "select": ("{1} if {0} else {2}", 0, (1, 1, 0)),
    "or": ("{} or {}", 1, (1, 2)),
    "and": ("{} and {}", 2, (2, 3)),
    "not": ("not {}", 3, (3,)),
    **{op: (f"{{}} {sign} {{}}", 4, (5, 5)) for op, sign in (("lt", "<"), ("le", "<="), ("eq", "=="), ("ne", "!="))},
    **{op: (f"{{}} {sign} {{}}", 5, (5, 6)) for op, sign in (("add", "+"), ("sub", "-"))},
    **{op: (f"{{}} {sign} {{}}", 6, (6, 7)) for op, sign in (("mul", "*"), ("div", "/"))},
    "neg": ("-{}", 7, (8,)),
    "pow": ("{}**{}", 8, (9, 7)),
}
SIGNED, ATOM = 7, 9
_LONGEST_REPEATED, LONGEST_LINE = 24, 96

Text = tuple[str, int]  # with its rank


def bracketed(operands: Sequence[Text], least: Iterable[int]) -> list[str]:
    return [text if rank >= needed else f"({text})" for (text, rank), needed in zip(operands, least)]


def in_the_language(found: Node, operands: Sequence[Text]) -> Text:
    if found.op in _INFIX:
        pattern, rank, least = _INFIX[found.op]
        return pattern.format(*bracketed(operands, least)), rank
    if found.op in ("const", "truth", "var"):
        text = str(found.value).removesuffix(".0") if found.op == "const" else str(found.value)
        return text, SIGNED if text.startswith("-") else ATOM
    detail = [] if found.value is None else [repr(found.value)]
    return f"{found.op}({', '.join([*(text for text, _ in operands), *detail])})", ATOM


def printed(
    roots: Sequence[Node],
    spell: Callable[[Node, Sequence[Text]], Text] = in_the_language,
    longest_repeated: int = _LONGEST_REPEATED,
    longest_line: float = math.inf,
) -> tuple[list[str], list[str]]:
    """Lines that name the parts that are too long to repeat or to fit a line, and the text of each root."""
    nodes, lines, texts = walk(roots), list[str](), dict[Node, Text]()
    uses = Counter([*roots, *(arg for found in nodes for arg in found.args)])

    def name(found: Node) -> None:
        if found.args and not texts[found][0].isidentifier():
            lines.append(f"t{len(lines) + 1} = {texts[found][0]}")
            texts[found] = f"t{len(lines)}", ATOM

    for found in nodes:
        unnamed = sorted(found.args, key=lambda arg: -len(texts[arg][0]))
        while len((text := spell(found, [texts[arg] for arg in found.args]))[0]) > longest_line and unnamed:
            name(unnamed.pop(0))
        texts[found] = text
        if uses[found] > 1 and len(text[0]) > longest_repeated:
            name(found)
    return lines, [texts[root][0] for root in roots]


def as_function(
    roots: Sequence[Node], leaves: Sequence[Node], spell: Callable[[Node, Sequence[Text]], Text], scope: dict[str, Any]
) -> Callable[..., list[Any]]:
    """Python of the leaves. No text of the formula enters the code, only numbering."""
    names = {leaf: f"v{number}" for number, leaf in enumerate(leaves)}
    lines, results = printed(roots, lambda x, args: (names[x], ATOM) if x in names else spell(x, args), 0, LONGEST_LINE)
    heading, ending = f"def function({', '.join(names.values())}):", f"return [{', '.join(results)}]"
    exec("\n    ".join([heading, *lines, ending]), scope)
    return scope["function"]
