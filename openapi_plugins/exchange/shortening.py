"""Making JSON fit by leaving out whole parts of it, and saying which. After a blind cut, a model invents the rest."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_json

_ROOM_FOR_NOTES = 1000
_LONGEST_NOTE = 110
_MOST_NOTES = 6
_LEAST_SHARE = 40


def _size(value: Any) -> int:
    """In characters, as the model will get it."""
    return len(to_json(value).decode())


def shorten(value: Any, limit: int, *, is_whole: bool) -> dict[str, Any]:
    """`is_whole` is false if the value is itself only the start of the answer."""
    left_out: list[tuple[int, str]] = []
    data = _fit(value, max(limit - _ROOM_FOR_NOTES, limit // 2), "$", left_out)
    notes = [note[-_LONGEST_NOTE:] for _, note in sorted(left_out, reverse=True)[:_MOST_NOTES]]
    if len(left_out) > _MOST_NOTES:
        notes.append(f"and parts of {len(left_out) - _MOST_NOTES} more values")
    if not is_whole:
        notes.append("and the end of the answer, which was not read, so the true totals are higher")
    advice = "The answer was too large and is shortened. Do not guess what is left out; ask for less, or in pages."
    return {"note": advice, "left_out": notes, "data": data}


def _fit(value: Any, room: int, place: str, left_out: list[tuple[int, str]]) -> Any:
    if not isinstance(value, str | list | dict) or (size := _size(value)) <= room:
        return value
    kept: Any
    if isinstance(value, str):
        kept, unit = value[: max(room - 5, 0)], "characters"
        while kept and (excess := _size(kept) + 3 - room) > 0:
            kept = kept[: -max(excess // 6, 1)]  # An escape takes up to six.
    elif isinstance(value, list):
        kept, unit = _first_items(value, room, place, left_out), "items"
    else:
        kept, unit = _fitted_members(value, room, place, left_out), "keys"
    if len(kept) < len(value):
        left_out.append((size, f"{place}: the last {len(value) - len(kept)} of {len(value)} {unit}"))
    return kept + "..." if isinstance(value, str) else kept


def _first_items(items: list[Any], room: int, place: str, left_out: list[tuple[int, str]]) -> list[Any]:
    """Whole items, unless the next is too large ever to be shown whole."""
    kept, rest = [], room - 2
    for index, item in enumerate(items):
        if (size := _size(item)) < rest:
            kept.append(item)
            rest -= size + 1
            continue
        if size + 2 >= room and rest > _LEAST_SHARE and isinstance(item, str | list | dict):
            kept.append(_fit(item, rest - 1, f"{place}[{index}]", left_out))
        break
    return kept


def _fitted_members(members: dict[str, Any], room: int, place: str, left_out: list[tuple[int, str]]) -> dict[str, Any]:
    """Small members, such as a total or a cursor, stay whole. The large ones share what is left."""
    sizes, room, least = {}, room - 2, 0
    for key, member in members.items():
        size, overhead = _size(member), _size(key) + 2
        needed = min(size, _LEAST_SHARE * 5) if isinstance(member, str | list | dict) else size
        if least + needed + overhead > room:
            break
        sizes[key], least, room = size, least + needed, room - overhead
    fitted = {}
    for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        fitted[key] = _fit(members[key], room // (len(sizes) - done), f"{place}.{key}", left_out)
        room -= _size(fitted[key])
    return {key: fitted[key] for key in sizes}
