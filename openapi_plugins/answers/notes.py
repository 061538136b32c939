"""A result that is not all there is: as much as fits, a note on the rest, and the arguments that lead to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..places import Place, dotted, value_at, with_value
from .shortening import fit, size_of

_LEAST_ROOM = 60


@dataclass
class Note:
    """`next_arguments` are those of the call that goes on where this result ends."""

    sentences: list[str] = field(default_factory=list)
    total: int | None = None
    next_arguments: dict[str, Any] | None = None
    left_out: list[str] = field(default_factory=list)

    def around(self, data: Any) -> Any:
        if not self.sentences:
            return data
        members = {"total": self.total, "next_arguments": self.next_arguments, "left_out": self.left_out or None}
        return {"note": " ".join(self.sentences)} | {k: v for k, v in members.items() if v is not None} | {"data": data}


def first_records(body: Any, place: Place, limit: int, note_after: Callable[[int], Note]) -> tuple[Any, int]:
    """The result with as many whole records as fit, and their number. `note_after` gives the note for a number.

    A record that is too large by itself is shortened, so that each call gets at least one further.
    """
    records = value_at(body, place)
    frame, side_notes = with_value(body, place, []), list[str]()
    if size_of(frame) > limit // 2:
        frame, side_notes = fit(frame, limit // 4)
        if value_at(frame, place) != []:
            frame, place, side_notes = [], (), ["all that is around the records"]

    def result(shown: list[Any], inner_notes: list[str]) -> Any:
        note, path = note_after(len(shown)), ".".join(filter(None, ("$", dotted(place))))
        if len(shown) < len(records):
            note.left_out.append(f"{path}: the last {len(records) - len(shown)} of {len(records)} items")
        note.left_out += [*(f"{path}[0]{each[1:]}" if each[0] == "$" else each for each in inner_notes), *side_notes]
        return note.around(with_value(frame, place, shown))

    room, count = limit - size_of(result(records[:1], [])) + size_of(records[:1]) - _LEAST_ROOM, 0
    for record in records:
        if (room := room - size_of(record) - 1) < 0:
            break
        count += 1
    while count and size_of(result(records[:count], [])) > limit:
        count -= 1
    if count or not records:
        return result(records[:count], []), count
    room = limit
    while True:
        record, inner_notes = fit(records[0], room := room * 3 // 4)
        if room < _LEAST_ROOM:
            inner_notes, side_notes = inner_notes[:1], side_notes[:1]
        if size_of(shortened := result([record], inner_notes)) <= limit or room < _LEAST_ROOM:
            return shortened, 1
