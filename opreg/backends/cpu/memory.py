"""Vector loads and stores along a line of elements. A partial vector touches nothing past the line's end."""

from __future__ import annotations

from dataclasses import dataclass

from opreg.backends.cpu.convert import STORAGE
from opreg.backends.cpu.ir import Function, Value, i64, lanes_of, vector
from opreg.backends.cpu.target import Target
from opreg.base import dtypes

_BYTE_ALIGNED = Value("i32", "1")
_CACHE_LINE = 64


def prefetch(f: Function, pointer: Value) -> None:
    """It may point anywhere."""
    hints = (Value("i32", text) for text in "021")  # to be read, into the second cache, as data
    f.intrinsic("prefetch", "void", pointer, *hints, overloads=["ptr"])


@dataclass(frozen=True)
class Part:
    """The first `count` lanes of a vector, which `mask` marks."""

    count: Value
    mask: Value


@dataclass(frozen=True)
class Line:
    """`step` is the distance between elements in bytes, or `None` where they are adjacent."""

    f: Function
    target: Target
    start: Value
    dtype: str
    step: Value | None

    def _at(self, index: Value) -> Value:
        if self.step is None:
            return self.f.offset(self.start, index, STORAGE[self.dtype])
        return self.f.offset(self.start, self.f.op("mul", index, self.step))

    def element(self, index: Value) -> Value:
        return self.f.let(STORAGE[self.dtype], f"load {STORAGE[self.dtype]}, {self._at(index)}, align 1")

    def load(self, index: Value, lanes: int, part: Part | None = None) -> Value:
        f, kind = self.f, vector(STORAGE[self.dtype], lanes)
        if self.step is None and part is None:
            return f.let(kind, f"load {kind}, {self._at(index)}, align 1")
        if self.step is None and part is not None:
            args = self._at(index), _BYTE_ALIGNED, part.mask, Value(kind, "zeroinitializer")
            return f.intrinsic("masked.load", kind, *args, overloads=[kind, "ptr"])
        result = Value(kind, "poison")
        for lane in range(lanes):
            # Spare lanes repeat the last element, which saves a branch for each.
            near = i64(lane) if part is None else f.intrinsic("smin", "i64", f.op("sub", part.count, 1), i64(lane))
            one = self.element(f.op("add", index, near))
            result = f.let(kind, f"insertelement {result}, {one}, i32 {lane}")
        return result

    def prefetch(self, index: Value, count: int) -> None:
        for offset in range(0, count * dtypes.ITEMSIZE[self.dtype], _CACHE_LINE):
            prefetch(self.f, self.f.offset(self._at(index), i64(offset)))

    def store(self, index: Value, value: Value, part: Part | None = None, streaming: bool = False) -> None:
        f = self.f
        if part is not None and self.step is None and self.target.has_masks:
            args = value, self._at(index), _BYTE_ALIGNED, part.mask
            f.intrinsic("masked.store", "void", *args, overloads=[value.type, "ptr"])
        elif part is not None:
            self._store_in_halves(index, value, part.count)
        elif self.step is not None:
            for lane in range(lanes_of(value)):
                f.do(f"store {f.lane(value, lane)}, {self._at(f.op('add', index, lane))}, align 1")
        elif streaming:
            f.do(f"store {value}, {self._at(index)}, align {min(lanes_of(value) * dtypes.ITEMSIZE[self.dtype], 64)}, "
                 "!nontemporal !0")  # fmt: skip
        else:
            f.do(f"store {value}, {self._at(index)}, align 1")

    def _store_in_halves(self, index: Value, value: Value, count: Value) -> None:
        """One store for each set bit of `count`: AVX2's masked stores are slow, and other targets have none."""
        f, width = self.f, lanes_of(value) // 2
        if not width:
            return
        low, high = f.shuffle(value, range(width)), f.shuffle(value, range(width, 2 * width))

        def store_low() -> list[Value]:
            self.store(index, low)
            return [f.op("add", index, width), high]

        rest = f.branch(f.compare("icmp ne", f.op("and", count, width), 0), store_low, lambda: [index, low])
        self._store_in_halves(rest[0], rest[1], count)
