"""Collecting everything that stands in the way of a conversion, to refuse it all at once."""

from __future__ import annotations

from opreg.errors import OpregError

_MAX_PLACES = 3


class Problems:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, subject: str, reason: object, place: str = "") -> None:
        self._places.setdefault((subject, str(reason)), []).extend(filter(None, [place]))

    def error(self, heading: str) -> OpregError:
        lines = [f"{heading}:"]
        for (subject, reason), places in self._places.items():
            more = f" and {len(places) - _MAX_PLACES} more" if len(places) > _MAX_PLACES else ""
            where = f" ({', '.join(places[:_MAX_PLACES])}{more})" if places else ""
            lines.append(f"  {subject}{where}: {reason}")
        return OpregError("\n".join(lines))


def fresh_name(hint: str, taken: set[str]) -> str:
    """`hint`, or that with a number after it. The name is added to `taken`."""
    name, number = hint, len(taken)
    while name in taken:
        name, number = f"{hint}_{number}", number + 1
    taken.add(name)
    return name
