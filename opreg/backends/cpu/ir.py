"""A small writer of LLVM IR text. Strings are several times quicker to build than llvmlite's IR objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def i64(number: int) -> Value:
    return Value("i64", str(number))


def vector(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>"


def lanes_of(value: Value) -> int:
    return int(value.type[1:].split(" ", 1)[0])


def element_of(value: Value) -> str:
    return value.type[:-1].rsplit(" ", 1)[1]


def _mangled(kind: str) -> str:
    short = {"float": "f32", "double": "f64", "half": "f16", "ptr": "p0"}
    if not kind.startswith("<"):
        return short.get(kind, kind)
    lanes, _, element = kind[1:-1].split(" ")
    return f"v{lanes}{short.get(element, element)}"


@dataclass
class Loop:
    """`values` are carried from one turn to the next, and hold the results afterwards. The body sets `next`."""

    index: Value
    values: list[Value]
    after: str
    next: list[Value] = field(default_factory=list)


class Function:
    """One function, `void name(ptr %params, i64 %chunk)`."""

    def __init__(self, name: str) -> None:
        self._lines = [f"define void @{name}(ptr noalias %params, i64 %chunk) nounwind #0 {{", "entry:"]
        self._declarations: set[str] = set()
        self._slots: list[str] = []
        self._count = 0
        self._block = "entry"

    def text(self) -> str:
        footer = ['attributes #0 = { "min-legal-vector-width"="512" }', "!0 = !{i32 1}"]
        footer += ['!1 = !{!"branch_weights", i32 1, i32 2000}', ""]
        lines = [*self._lines[:2], *self._slots, *self._lines[2:]]
        return "\n".join([*lines, "  ret void", "}", *sorted(self._declarations), *footer])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def let(self, kind: str, instruction: str) -> Value:
        name = self._fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        return Value(kind, name)

    def slot(self, kind: str) -> Value:
        """Room on the stack, which is made once, at the function's start."""
        name = self._fresh("%v")
        self._slots.append(f"  {name} = alloca {kind}")
        return Value("ptr", name)

    def op(self, name: str, a: Value, b: Value | int) -> Value:
        return self.let(a.type, f"{name} {a}, {_operand(a, b)}")

    def compare(self, name: str, a: Value, b: Value | int) -> Value:
        kind = vector("i1", lanes_of(a)) if a.type.startswith("<") else "i1"
        return self.let(kind, f"{name} {a}, {_operand(a, b)}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.let(a.type, f"select {condition}, {a}, {b}")

    def cast(self, name: str, value: Value, element: str) -> Value:
        kind = vector(element, lanes_of(value)) if value.type.startswith("<") else element
        return value if kind == value.type else self.let(kind, f"{name} {value} to {kind}")

    def call(self, kind: str, name: str, *args: Value) -> Value:
        self._declarations.add(f"declare {kind} @{name}({', '.join(arg.type for arg in args)})")
        instruction = f"call {kind} @{name}({', '.join(map(str, args))})"
        if kind != "void":
            return self.let(kind, instruction)
        self.do(instruction)
        return Value(kind, "")

    def intrinsic(self, name: str, kind: str, *args: Value, overloads: Sequence[str] = ()) -> Value:
        return self.call(kind, ".".join(["llvm", name, *map(_mangled, overloads or [kind])]), *args)

    def symbol(self, name: str) -> Value:
        """An address that is given when the code is loaded."""
        self._declarations.add(f"@{name} = external global i8")
        return Value("ptr", f"@{name}")

    def any(self, lanes: Value) -> Value:
        return self.intrinsic("vector.reduce.or", "i1", lanes, overloads=[lanes.type])

    def param(self, index: int, kind: str = "i64") -> Value:
        return self.let(kind, f"load {kind}, {self.offset(Value('ptr', '%params'), i64(index), 'i64')}")

    def offset(self, pointer: Value, count: Value, element: str = "i8") -> Value:
        return self.let("ptr", f"getelementptr {element}, {pointer}, {count}")

    def splat(self, scalar: Value, lanes: int) -> Value:
        kind = vector(scalar.type, lanes)
        return self.shuffle(self.let(kind, f"insertelement {kind} poison, {scalar}, i32 0"), [0] * lanes)

    def shuffle(self, value: Value, order: Sequence[int], second: Value | None = None) -> Value:
        mask = f"{vector('i32', len(order))} <{', '.join(f'i32 {lane}' for lane in order)}>"
        second = second or Value(value.type, "poison")
        return self.let(vector(element_of(value), len(order)), f"shufflevector {value}, {second}, {mask}")

    def lane(self, value: Value, index: int) -> Value:
        return self.let(element_of(value), f"extractelement {value}, i32 {index}")

    def _enter(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self._block = block

    @contextmanager
    def loop(self, start: Value, stop: Value, step: int | None, carried: Sequence[Value] = ()) -> Iterator[Loop]:
        """Runs while the index is below `stop`. With no `step`, the last of `next` is the next index."""
        before, head, body, after = self._block, self._fresh("head"), self._fresh("body"), self._fresh("after")
        self.do(f"br label %{head}")
        self._enter(head)
        position = len(self._lines)
        phis = [Value(value.type, self._fresh("%v")) for value in (*carried, start)]
        self.do(f"br {self.compare('icmp slt', phis[-1], stop)}, label %{body}, label %{after}")
        self._enter(body)
        state = Loop(phis[-1], phis[:-1], after)
        yield state
        updated = state.next if step is None else [*state.next, self.op("add nsw", state.index, step)]
        self.do(f"br label %{head}")
        # Phis go in at the head only now. Enclosing loops have their heads earlier, so their positions hold.
        self._lines[position:position] = [
            f"  {phi.name} = phi {phi.type} [{first.name}, %{before}], [{later.name}, %{self._block}]"
            for phi, first, later in zip(phis, (*carried, start), updated, strict=True)
        ]
        self._enter(after)

    def leave(self, loop: Loop, condition: Value) -> None:
        """Ends the loop, with its index and values as this turn found them, if the condition holds. It seldom does."""
        onward = self._fresh("onward")
        self.do(f"br {condition}, label %{loop.after}, label %{onward}, !prof !1")
        self._enter(onward)

    def when(self, condition: Value, emit: Callable[[], object]) -> None:
        def then() -> list[Value]:
            emit()
            return []

        self.branch(condition, then, list)

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
        is_rare: bool = False,
    ) -> list[Value]:
        """Emit both arms, and merge the values that they give."""
        labels, after = [self._fresh("then"), self._fresh("else")], self._fresh("after")
        self.do(f"br {condition}, label %{labels[0]}, label %{labels[1]}{', !prof !1' * is_rare}")
        arms, ends = [], []
        for label, emit in zip(labels, (then, otherwise)):
            self._enter(label)
            arms.append(emit())
            ends.append(self._block)
            self.do(f"br label %{after}")
        self._enter(after)
        return [self.let(a.type, f"phi {a.type} [{a.name}, %{ends[0]}], [{b.name}, %{ends[1]}]") for a, b in zip(*arms)]


def filled(like: Value, text: str | int) -> Value:
    """A constant of the same type."""
    return Value(like.type, f"splat ({element_of(like)} {text})" if like.type.startswith("<") else str(text))


def _operand(a: Value, b: Value | int) -> str:
    return filled(a, b).name if isinstance(b, int) else b.name
