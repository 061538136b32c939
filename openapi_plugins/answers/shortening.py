"""Making JSON fit by leaving out whole parts of it, and saying which. After a blind cut, a model invents the rest."""

from __future__ import annotations

from typing import Any

from ..exchange.replies import result_json

_ROOM_FOR_NOTES = 1000
_LONGEST_NOTE = 110
_MOST_NOTES = 6
_LEAST_SHARE = 40


def size_of(value: Any) -> int:
    """In characters, as the model will get it."""
    return len(result_json(value))


def shorten(value: Any, limit: int, *, is_whole: bool) -> dict[str, Any]:
    """`is_whole` is false if the value is itself only the start of the answer."""
    data, notes = fit(value, max(limit - _ROOM_FOR_NOTES, limit // 2))
    if not is_whole:
        notes.append("and the end of the answer, which was not read, so the true totals are higher")
    advice = "The answer was too large and is shortened. Do not guess what is left out; ask for less, or in pages."
    return {"note": advice, "left_out": notes, "data": data}


def fit(value: Any, room: int) -> tuple[Any, list[str]]:
    """As much of the value as there is room for, and notes on what is left out."""
    fitting = _Fitting(room)
    data = fitting.fit(value, room, "$")
    left_out = sorted(fitting.left_out, reverse=True)
    notes = [note[-_LONGEST_NOTE:] for _, note in left_out[:_MOST_NOTES]]
    if len(left_out) > _MOST_NOTES:
        notes.append(f"and parts of {len(left_out) - _MOST_NOTES} more values")
    return data, notes


class _Fitting:
    def __init__(self, room: int) -> None:
        self.left_out: list[tuple[int, str]] = []
        self._room = room
        self._sizes: dict[int, tuple[Any, int]] = {}  # Holds the value too, so that no other gets its id.

    def _size(self, value: Any) -> int:
        """Exact up to the whole room. Each list and object is measured once, however deep it lies."""
        if not isinstance(value, list | dict):
            return size_of(value)
        if id(value) not in self._sizes:
            size = 1 if value else 2
            for member in value:
                size += self._size(member) + 1 + (self._size(value[member]) + 1 if isinstance(value, dict) else 0)
                if size > self._room:
                    size += len(value)  # So that of two that are too large, the longer counts as larger.
                    break
            self._sizes[id(value)] = value, size
        return self._sizes[id(value)][1]

    def fit(self, value: Any, room: int, place: str) -> Any:
        if not isinstance(value, str | list | dict) or (size := self._size(value)) <= room:
            return value
        kept: Any
        if isinstance(value, str):
            kept, unit = value[: max(room - 5, 0)], "characters"
            while kept and (excess := size_of(kept) + 3 - room) > 0:
                kept = kept[: -max(excess // 6, 1)]  # An escape takes up to six.
        elif isinstance(value, list):
            kept, unit = self._first_items(value, room, place), "items"
        else:
            kept, unit = self._fitted_members(value, room, place), "keys"
        if len(kept) < len(value):
            self.left_out.append((size, f"{place}: the last {len(value) - len(kept)} of {len(value)} {unit}"))
        return kept + "..." if isinstance(value, str) else kept

    def _first_items(self, items: list[Any], room: int, place: str) -> list[Any]:
        """Whole items, unless the next is too large ever to be shown whole."""
        kept, rest = [], room - 2
        for index, item in enumerate(items):
            if (size := self._size(item)) < rest:
                kept.append(item)
                rest -= size + 1
                continue
            if size + 2 >= room and rest > _LEAST_SHARE and isinstance(item, str | list | dict):
                kept.append(self.fit(item, rest - 1, f"{place}[{index}]"))
            break
        return kept

    def _fitted_members(self, members: dict[str, Any], room: int, place: str) -> dict[str, Any]:
        """Small members, such as a total or a cursor, stay whole. The large ones share what is left."""
        sizes, room, least = {}, room - 2, 0
        for key, member in members.items():
            size, overhead = self._size(member), size_of(key) + 2
            needed = min(size, _LEAST_SHARE * 5) if isinstance(member, str | list | dict) else size
            if least + needed + overhead > room:
                break
            sizes[key], least, room = size, least + needed, room - overhead
        fitted = {}
        for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
            fitted[key] = self.fit(members[key], room // (len(sizes) - done), f"{place}.{key}")
            room -= self._size(fitted[key])
        return {key: fitted[key] for key in sizes}
