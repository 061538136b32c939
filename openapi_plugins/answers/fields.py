"""Keeping only some fields of each record."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..places import Place, dotted, value_at, with_value
from ..schemas.views import Schema, SchemaViews

_MOST_LEVELS = 3
_ROOM_FOR_NAMES = 700


class Fields:
    """`names` have dots, as in `labels.name`, and reach through lists. `declared` is the schema of a record."""

    def __init__(self, names: Sequence[str], declared: Schema | None, views: SchemaViews) -> None:
        self.names = [re.sub(r"^\$?\.|\[\*?\]", "", name.strip().removeprefix("$.")).lstrip(".") for name in names]
        self._declared = declared
        self._views = views

    def of_records(self, records: list[Any], place: Place = ()) -> list[Any]:
        kept: list[Any] = _kept(records, self._names_within(place, records))
        return kept

    def of_answer(self, body: Any, place: Place | None) -> Any:
        """What is around the records stays, since it may hold a total or a cursor."""
        if place is None:
            return _kept(body, self.names)
        return with_value(body, place, self.of_records(value_at(body, place), place))

    def _names_within(self, place: Place, records: list[Any]) -> list[str]:
        """A name may also start at the top of the answer: `items.name` for `name`."""
        prefix = f"{dotted(place)}."
        return [
            name.removeprefix(prefix) if name.startswith(prefix) and not _has(records, name) else name
            for name in self.names
        ]

    def misspelt(self, body: Any, place: Place | None) -> str | None:
        """A message about the names that neither a record nor the document has, if there are any."""
        records = [body] if place is None else value_at(body, place)
        names = self._names_within(place or (), records)
        unknown = [name for name in names if not (_has(records, name) or _declares(self._declared, name, self._views))]
        if not (unknown and any(isinstance(record, dict) for record in records)):
            return None
        known = ", ".join(dict.fromkeys(_names_in(records[:20])))[:_ROOM_FOR_NAMES]
        return f"No record has the field {', '.join(repr(name[:100]) for name in unknown[:10])}. They have: {known}."

    def schema(self, schema: Schema, place: Place | None) -> Schema:
        """The schema of an answer, once the fields are chosen."""
        if not place:
            return _kept_schema(schema, self.names, self._views)
        properties = _properties(schema, self._views)
        inner = self.schema(properties[str(place[0])], place[1:])
        return {"type": "object", "properties": properties | {str(place[0]): inner}}


def _inner(key: str, names: Sequence[str]) -> list[str]:
    """The rest of each name that begins with `key.`. Names are not split at dots, since a key may have some."""
    return [name[len(key) + 1 :] for name in names if name.startswith(f"{key}.")]


def _kept(value: Any, names: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_kept(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    wanted = ((key, member, None if key in names else _inner(key, names)) for key, member in value.items())
    return {key: _kept(member, inner) if inner else member for key, member, inner in wanted if inner != []}


def _has(value: Any, name: str) -> bool:
    """What lies within `null` or an empty list cannot be seen, and so counts as there."""
    if isinstance(value, list):
        return any(_has(item, name) for item in value)
    return isinstance(value, dict) and any(
        key == name or any(member in (None, []) or _has(member, inner) for inner in _inner(key, [name]))
        for key, member in value.items()
    )


def _names_in(value: Any, prefix: str = "") -> Iterator[str]:
    records = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    yield from (f"{prefix}{key}" for record in records for key in record)
    for record in records if not prefix else ():
        for key, member in record.items():
            yield from _names_in(member, f"{key}.")


def _properties(schema: Schema | None, views: SchemaViews) -> dict[str, Schema]:
    """The properties of the schema and of its alternatives, and for a list those of its items."""
    variants = views.variants_with_items(schema) if schema else []
    return {
        name: each for variant in variants for name, each in variant.get("properties", {}).items() if each is not False
    }


def _declares(schema: Schema | None, name: str, views: SchemaViews) -> bool:
    properties = _properties(schema, views)
    return name in properties or any(
        _declares(member, inner, views) for key, member in properties.items() for inner in _inner(key, [name])
    )


def _kept_schema(schema: Schema, names: Sequence[str], views: SchemaViews) -> Schema:
    kept = {
        key: member if key in names else _kept_schema(member, _inner(key, names), views)
        for key, member in _properties(schema, views).items()
        if key in names or _inner(key, names)
    }
    record = {"type": "object", "properties": kept}
    return (
        {"type": "array", "items": record} if any("items" in variant for variant in views.variants(schema)) else record
    )


def skeleton(schema: Schema, views: SchemaViews, levels: int = _MOST_LEVELS) -> Any:
    """A value of the schema's shape, from which the records are found as they are in an answer."""
    variants = views.variants(schema)
    if any("items" in variant for variant in variants):
        return [None]
    properties = _properties(schema, views)
    if not properties or not levels:
        return {} if properties else ""
    return {name: skeleton(member, views, levels - 1) for name, member in properties.items()}


def schema_at(schema: Schema, place: Place, views: SchemaViews) -> Schema:
    for step in place:
        schema = _properties(schema, views)[str(step)]
    return schema


def outline(schema: Schema | None, views: SchemaViews) -> str:
    """The names of a record's fields, as in `id, labels{id,name}`. The small nested ones are spelled out first."""
    inner = {name: list(_properties(member, views)) for name, member in _properties(schema, views).items()}
    shown = {name: f"{name}{{...}}" if members else name for name, members in inner.items()}
    room = _ROOM_FOR_NAMES - sum(len(text) + 2 for text in shown.values())
    for name in sorted(filter(inner.get, inner), key=lambda name: len(inner[name])):
        if (room := room - len(members := ",".join(inner[name]))) >= 0:
            shown[name] = f"{name}{{{members}}}"
    text = ", ".join(shown.values())
    return text if len(text) <= 3 * _ROOM_FOR_NAMES else text[: 3 * _ROOM_FOR_NAMES].rpartition(", ")[0] + ", and more"
