"""Users' words in generated source. A name can collide with nothing there, and a text cannot leave its comment."""

from __future__ import annotations

import keyword
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opreg.formula.nodes import Node

NAME, HEADING = "QQname", "QQheading"  # Source is written with these, and with `placeholder`s, and then `finished`.
_WIDTH = 116
# Beside the words of the source itself: the keywords of C and C++, and the macros in lower case that a header may have
_OF_C = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum errno explicit export extern false float for friend goto i386 if inline int
linux long math_errhandling mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected
public register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast stderr
stdin stdout struct switch template this thread_local throw true try typedef typeid typename typeof union unix
unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_RESERVED = frozenset(_OF_C.split()) | frozenset(keyword.kwlist)
_COMMENTS = re.compile(r'/\*.*?\*/|""".*?"""|"[^"\n]*"|# [^\n]*', re.DOTALL)


class Computation(NamedTuple):
    """The checked form of each output, by the data's type. Its leaves are the variables `inputs`."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    forms: Mapping[str, Sequence[Node]]


class Shipment(NamedTuple):
    """What C and Triton are written from. `backward` takes `dy` last, and gives the gradient of every input."""

    forward: Computation
    backward: Computation
    parameters: Sequence[str]
    is_rows: bool


def placeholder(number: int) -> str:
    return f"QQ{number}Q"


def finished(source: str, wishes: Mapping[str, str], paragraphs: Sequence[str]) -> str:
    """Each placeholder becomes its wish, as far as that is a free name. The paragraphs go to the heading."""
    for held, wish in wishes.items():
        definitions = re.split(r"\n\n(?=\S)", _COMMENTS.sub("#", source))
        scope = "\n".join(each for each in definitions if held in each or held == NAME)
        words = set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", scope))
        own = [word for word in words if held in word]
        name = wish if re.fullmatch(r"[A-Za-z]\w*", wish, re.ASCII) and "QQ" not in wish else "unnamed"
        while any((new := word.replace(held, name)) in words or new in _RESERVED for word in own):
            name += "_"
        source = source.replace(held, name)
        paragraphs = [each.replace(held, name) for each in paragraphs]
    return source.replace(HEADING, "\n\n".join(map(_as_comment, paragraphs)), 1)


def _as_comment(text: str) -> str:
    """Safe in a C comment, where ?? starts a trigraph, and in a docstring."""
    text = re.sub(r"[^ -~]", " ", text).replace("\\", "/").replace('"', "'")
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def listed(items: Iterable[str]) -> str:
    return ", ".join(items)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]
