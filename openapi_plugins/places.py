"""Places within JSON values, and the words of their names."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, TypeAlias

Place: TypeAlias = tuple[str | int, ...]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(4096)
def words_of(name: str | int) -> tuple[str, ...]:
    """`nextPageToken`, `next_page_token` and `X-Next-Page-Token` all have the words next, page and token."""
    return tuple(word for word in map(str.lower, _WORD.findall(str(name)[:100])) if word != "x")


def joined(*names: str | int) -> str:
    return "".join(word for name in names for word in words_of(name))


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def value_at(value: Any, place: Place) -> Any:
    """`None` where there is nothing."""
    for step in place:
        if isinstance(value, list) and isinstance(step, int):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def with_value(value: Any, place: Place, leaf: Any) -> Any:
    """A copy that has `leaf` at the place."""
    if not place:
        return leaf
    inner = with_value(value_at(value, place[:1]), place[1:], leaf)
    if isinstance(value, list):
        return [inner if index == place[0] else item for index, item in enumerate(value)]
    return (value if isinstance(value, dict) else {}) | {place[0]: inner}


def without_value(value: Any, place: Place) -> Any:
    """A copy that has nothing at the place."""
    if not isinstance(parent := value_at(value, place[:-1]), dict):
        return value
    return with_value(value, place[:-1], {key: member for key, member in parent.items() if key != place[-1]})


def find_place(value: Any, text: str) -> Place | None:
    """The place that a path with dots means in this value. A key may have dots too, as `@odata.nextLink` does."""
    if not text:
        return ()
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        if text == str(key):
            return (key,)
        if text.startswith(f"{key}.") and (rest := find_place(member, text.removeprefix(f"{key}."))):
            return (key, *rest)
    return None


def whole_number(value: Any) -> int | None:
    """Headers, and some APIs, write numbers as text."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}", value):
        return int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None
