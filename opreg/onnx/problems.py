"""Collecting everything that stands in the way of a conversion, to refuse it all at once."""

from __future__ import annotations

from opreg.errors import OpregError

_MAX_PLACES, _MAX_REASONS, _MAX_SUBJECTS = 3, 3, 30


class Problems:
    """One line for each subject, such as an operator, however many places it has."""

    def __init__(self) -> None:
        self._subjects: dict[str, tuple[list[str], dict[str, None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._subjects)

    def add(self, subject: str, reason: object, place: str = "") -> None:
        places, reasons = self._subjects.setdefault(subject, ([], {}))
        places.extend(filter(None, [place]))
        reasons[str(reason)] = None

    def error(self, heading: str) -> OpregError:
        lines = []
        for subject, (places, reasons) in self._subjects.items():
            where = f" ({_first(places, _MAX_PLACES, ', ', ' ')})" if places else ""
            lines.append(f"{subject}{where}: {_first(list(reasons), _MAX_REASONS, '; ', '; ')}")
        return OpregError(f"{heading}:\n  " + _first(lines, _MAX_SUBJECTS, "\n  ", "\n  "))


def _first(items: list[str], count: int, between: str, before_rest: str) -> str:
    return between.join(items[:count]) + (f"{before_rest}and {len(items) - count} more" if len(items) > count else "")


def fresh_name(hint: str, taken: set[str]) -> str:
    """`hint`, or that with a number after it. The name is added to `taken`."""
    name, number = hint, len(taken)
    while name in taken:
        name, number = f"{hint}_{number}", number + 1
    taken.add(name)
    return name
