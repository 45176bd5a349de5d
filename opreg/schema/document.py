"""YAML as a tree that remembers lines. Scalars stay text until the loader says what it expects of them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import yaml

from opreg.errors import SchemaError, suggest

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_ITEMS = 200_000  # counting an alias as all that it stands for, and long text as several
_CHARACTERS_PER_ITEM = 64
PYTHON_STYLE = "python"  # of text that a Python call gave, whose lines need not be those of any file

_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.?(inf|nan)", re.ASCII | re.IGNORECASE)
_TOO_DEEP = f"nested too deeply; the limit is {MAX_DEPTH} levels"
_SYNTAX_CAUSES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the ``` lines around it"),
    ("^ *\xa0|:\xa0", "this line has a no-break space, as text from a web page may; type an ordinary one"),
)
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class Item:
    value: Any  # a str, a list of items, or a dict from names to items
    file: str
    line: int
    style: str = ""
    key_line: int = 0
    size: int = 1
    depth: int = 1

    def fail(self, message: str, line: int = 0) -> NoReturn:
        raise SchemaError(f"{self.file}:{line or self.line}: {message}")

    def _found(self) -> str:
        if isinstance(self.value, str):
            return repr(self.value[:60]) if self.value else "nothing"
        return "a list" if isinstance(self.value, list) else "a mapping"

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.fail(f"expected text, found {self._found()}; put quotes around text that holds ': ' or starts with [")
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, str) or self.value.lower() not in ("true", "false"):
            self.fail(f"expected true or false, found {self._found()}")
        return self.value.lower() == "true"

    def number(self) -> int | float:
        if not isinstance(self.value, str) or len(self.value) > 100 or not _NUMBER.fullmatch(self.value):
            self.fail(f"expected a number, found {self._found()}")
        text = self.value.lower().replace("_", "").replace(".inf", "inf").replace(".nan", "nan")
        if math.isinf(float(text)) and "inf" not in text:
            self.fail(f"{self._found()} is beyond the range of float64; for infinity write inf")
        return int(text) if text.lstrip("+-").isdigit() else float(text)

    def choice(self, what: str, known: Collection[str]) -> str:
        if (name := _as_python_reads(self.text())) not in known:
            self.fail(f"unknown {what} {self._found()}.{_advice(self.value, known)}")
        return name

    def items(self) -> list[Item]:
        """A list's items. Anything else counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def fields(self, known: Collection[str] | None = None) -> dict[str, Item]:
        if self.value == "" and not self.style:
            return {}
        if not isinstance(self.value, dict):
            self.fail(f"expected a mapping of names to values, found {self._found()}")
        for key, item in self.value.items():
            if known is not None and key not in known:
                self.fail(f"unknown key {key[:60]!r}.{_advice(key, known)}", item.key_line)
        return self.value

    def plain(self) -> Any:
        """As Python data, with unquoted numbers and truth values converted."""
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if not self.style and self.value.lower() in ("true", "false"):
            return self.flag()
        return self.number() if not self.style and _NUMBER.fullmatch(self.value) else self.value


def _as_python_reads(name: str) -> str:
    """In formulas and keywords, Python takes the micro sign for a Greek mu, and both forms of an accent for one."""
    return unicodedata.normalize("NFKC", name)


def _advice(name: str, known: Collection[str]) -> str:
    return suggest(name, known) or (f" Expected one of: {', '.join(known)}." if known else " None is expected here.")


def from_python(value: Any, file: str, line: int) -> Item:
    """Python data, as if it had been read from one line of a file."""
    if isinstance(value, dict):
        return Item(
            {_as_python_reads(key): from_python(each, file, line) for key, each in value.items()},
            file,
            line,
            key_line=line,
        )
    if isinstance(value, tuple | list):
        return Item([from_python(each, file, line) for each in value], file, line)
    if isinstance(value, int) and abs(value) >= 10**99:
        Item("", file, line).fail("a whole number has 100 digits or more; write it as a float")
    # NumPy prints a float32 as its shortest decimal, which is how arguments in definitions are read too.
    return Item(str(value), file, line, PYTHON_STYLE if isinstance(value, str) else "")


def read_document(data: bytes, file: str, first_line: int = 1) -> Item:
    """Built from parser events, with no recursion, so that the limits stop a hostile file at once."""
    root = Item([], file, first_line)
    stack: list[tuple[Item, Any]] = [(root, None)]
    anchors: dict[str, Item] = {}
    total = 0
    try:
        event: Any
        for event in yaml.parse(data, _Loader):
            line = event.start_mark.line + first_line
            item = Item("", file, line)
            if getattr(event, "tag", None):
                item.fail(f"YAML tags such as {event.tag} are not supported")
            if isinstance(event, yaml.CollectionStartEvent):
                item.value = []
                stack.append((item, event))
            elif isinstance(event, yaml.CollectionEndEvent):
                item, event = stack.pop()
                item.size += sum(child.size for child in item.value)
                item.depth += max((child.depth for child in item.value), default=0)
                if isinstance(event, yaml.MappingStartEvent):
                    item.value = _pair_up(item.value)
            elif isinstance(event, yaml.ScalarEvent):
                item.value, item.style = event.value, event.style or ""
                item.size += len(item.value) // _CHARACTERS_PER_ITEM
                total += item.size - 1
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    item.fail(f"the alias *{event.anchor} refers to nothing that is complete above it")
                total += anchors[event.anchor].size
                item = Item(**vars(anchors[event.anchor]))
            else:
                continue
            total += 1
            if len(stack) + item.depth - 2 > MAX_DEPTH:
                item.fail(_TOO_DEEP, line)
            if total > MAX_ITEMS:
                item.fail(f"too large once aliases are expanded; the limit is {MAX_ITEMS:,} items", line)
            if item is not stack[-1][0]:
                stack[-1][0].value.append(item)
                if event.anchor:
                    anchors[event.anchor] = item
    except yaml.MarkedYAMLError as error:
        _fail_on_syntax(error, data.decode("utf-8-sig", "replace"), root)
    except yaml.reader.ReaderError as error:
        is_text = "characters are not allowed" in error.reason
        problem = f"not valid YAML: {error.reason}" if is_text else "this is not UTF-8 text; save the file as UTF-8"
        root.fail(problem, data.count(b"\n", 0, error.position) + first_line)
    documents = [document for document in root.value if document.value != ""]
    if len(documents) > 1:
        documents[1].fail("a schema file holds one YAML document; remove the --- above this line")
    return documents[0] if documents else Item({}, file, first_line)


def _fail_on_syntax(error: yaml.MarkedYAMLError, text: str, root: Item) -> NoReturn:
    index = error.problem_mark.line if error.problem_mark else 0
    line = root.line + index
    if "nesting depth" in str(error.problem):  # The scanner looks ahead, and may meet its own limit first.
        root.fail(_TOO_DEEP, line)
    lines = re.split(r"\r\n?|\n", text)[: index + 1]
    for number in range(len(lines) - 1, max(len(lines) - 4, -1), -1):  # The parser may notice a little late.
        for pattern, cause in _SYNTAX_CAUSES:
            if re.search(pattern, lines[number]):
                root.fail(f"not valid YAML: {cause}", root.line + number)
    problem = f"not valid YAML: {error.problem} {error.context or ''}".rstrip()
    if error.context_mark and error.context_mark.line != index:
        problem += f" that starts on line {root.line + error.context_mark.line}"
    root.fail(f"{problem} (check the indentation, and put quotes around text that holds ': ')", line)


def _pair_up(children: list[Item]) -> dict[str, Item]:
    pairs: dict[str, Item] = {}
    for key, item in zip(children[::2], children[1::2]):
        key = replace(key, value=_as_python_reads(key.text()))
        if key.value in pairs:
            key.fail(f"duplicate key {key.value[:60]!r}; it is first given on line {pairs[key.value].key_line}")
        item.key_line = key.line
        pairs[key.value] = item
    for merged in pairs.pop("<<").items() if "<<" in pairs else []:
        pairs |= {key: item for key, item in merged.fields().items() if key not in pairs}
    return pairs
