"""A schema that stands alone and fits in a prompt.

Each part is a stub until its turn comes, the top levels and what they require first. When the room runs out, the work
stops, however much lies behind the references. What is shown then allows more than the whole does, and never less.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Any

from .views import ALTERNATIVES, REFERENCE, SCHEMA_LISTS, SCHEMA_MAPS, SINGLE_SCHEMAS, Schema, SchemaViews, types_of

_MOST_BYTES = 32_000
_MOST_LEVELS = 40
_MOST_OPTIONAL_LEVELS = 5  # In a schema that has to be cut.
_BRIEF = 120  # Characters of a description.
_LONGEST_SAMPLE = 200
_LONGEST_REPEATED = 300
_OVERHEAD = 40  # At most, for the keyword and punctuation of a reference or a note.
_ANNOTATIONS = {"description", "title", "default", "examples", "deprecated"}
# A stub inside one of these would allow less, not more.
_CONDITIONS = {"not", "if", "then", "else", "maxContains"}


def render(schema: Schema, views: SchemaViews, *, reserved: Schema | None = None) -> Schema:
    """At most `_MOST_BYTES` of JSON, with room left for `reserved`. Descriptions go before structure does."""
    room = _MOST_BYTES - (len(json.dumps(reserved)) if reserved else 0)
    share = _MOST_BYTES // 4 // (len(views.view(schema).get("properties", ())) or 1)
    for lengths in (None, (share, _BRIEF)) if _may_fit(schema, views) else ():
        if (whole := _Rendering(views, lengths, room, may_cut=False).write(schema)) is not None:
            return whole
    return _Rendering(views, (share, 0), room, may_cut=True).write(schema) or {}


def _may_fit(schema: Schema, views: SchemaViews) -> bool:
    """Whether there is room for the bare properties that it leads to. Finding out by writing them takes far longer."""
    waiting, seen, room = [views.view(schema)], set(), _MOST_BYTES
    while waiting and room > 0:
        view = waiting.pop()
        if (key := id(view.get("properties") or view)) not in seen:  # References to one schema share its properties.
            seen.add(key)
            if id(view) not in views.outlines:
                views.outlines[id(view)] = view, *_outline(view, views)
            _, size, inner = views.outlines[id(view)]
            room -= size
            waiting += inner
    return room > 0


def _outline(view: Schema, views: SchemaViews) -> tuple[int, list[Schema]]:
    """The fewest bytes that its properties can take, and the views within it that may have properties too."""
    shown = {name: views.view(each) for name, each in view.get("properties", {}).items() if each is not False}
    size = sum(len(name) + len('"": {"type": "null"}' if "type" in each else '"": {}') for name, each in shown.items())
    others = [view.get("items"), *(each for key in ALTERNATIVES if "enum" not in view for each in view.get(key, ()))]
    inner = [*shown.values(), *(views.view(each) for each in others if isinstance(each, dict))]
    return size, [each for each in inner if each.keys() & {"properties", "items", *ALTERNATIVES}]


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 3, 0)].rstrip() + "..."


@dataclass(slots=True)
class _Part:
    """`optionals` are the stubs of the optional properties on the way here, below the top level."""

    stub: Schema
    schema: Schema
    depth: int = 0
    optionals: tuple[Schema, ...] = ()


class _Rendering:
    """`lengths` are those of the descriptions of the top level and of the rest."""

    def __init__(self, views: SchemaViews, lengths: tuple[int, int] | None, room: int, *, may_cut: bool) -> None:
        self._views = views
        self._lengths = lengths
        self._may_cut = may_cut
        self._room = room - 2 * _OVERHEAD
        self._turns = count()
        self._waiting: list[tuple[int, int, _Part]] = []
        self._written: dict[str, _Part] = {}
        self._definitions: dict[str, Schema] = {}
        self._inline_names: dict[int, str] = {}
        self._name_only: dict[int, Schema] = {}  # Stubs, by their id.

    def write(self, schema: Schema) -> Schema | None:
        self._queue([root := _Part({}, schema)])
        while self._waiting:
            part = heappop(self._waiting)[2]
            if not (self._restore(part) and self._expand(part)):
                if not self._may_cut:
                    return None
                self._name_only |= {id(stub): stub for stub in part.optionals[-1:]}
        result = root.stub | {"$defs": self._definitions} if self._definitions else root.stub
        if self._name_only:
            self._leave_names(result)
        return result

    def _queue(self, parts: list[_Part]) -> None:
        """Below an optional property the newest part is first, so that each property is whole before the next."""
        for part in parts:
            heappush(self._waiting, (len(part.optionals), next(self._turns) * (-1 if part.optionals else 1), part))
        if optional := [part.stub for part in parts if self._may_cut and _is_optional(part)]:
            self._room += sum(_size(stub) for stub in optional) - _OVERHEAD  # They start as mere names.

    def _restore(self, part: _Part) -> bool:
        """Whether an optional property gets more than its name."""
        if not (self._may_cut and _is_optional(part)):
            return True
        if fits := (cost := _size(part.stub)) <= self._room and len(part.optionals) <= _MOST_OPTIONAL_LEVELS:
            self._room -= cost
        return fits

    def _expand(self, part: _Part) -> bool:
        """Whether it fitted."""
        name = self._name_of(part.schema) if part.depth else ""
        if name in self._written:
            return self._refer(part, name)
        view, children = self._views.view(part.schema), list[_Part]()
        level, room = self._level(view, part, children), self._room
        if part.depth < _MOST_LEVELS and self._fill(part.stub, level):
            self._queue(children)
            if name and (children or room - self._room > _LONGEST_REPEATED):
                self._written[name] = part
            return True
        if self._may_cut and not part.depth and "properties" in level:
            self._fill_with_some(part.stub, level, children)
        elif self._may_cut and not part.optionals:
            hint = f"One of {len(view['enum']):,} values, such as {view['enum'][:5]}. " if "enum" in view else ""
            words = clipped(hint + view.get("description", "Its details are left out."), 2 * _BRIEF)
            self._fill(part.stub, part.stub | {"description": words})
        return False

    def _fill(self, stub: Schema, level: Schema) -> bool:
        if (growth := len(json.dumps(level)) - _size(stub)) > self._room:
            return False
        self._room -= growth
        stub.clear()
        stub.update(level)
        return True

    def _fill_with_some(self, stub: Schema, level: Schema, children: list[_Part]) -> None:
        """Even the names are too many. The required ones come first, and the rest are allowed unseen."""
        required, kept, room = set(level.get("required", ())), {}, _MOST_BYTES * 3 // 4
        for name in sorted(level["properties"], key=lambda name: name not in required):
            if (room := room - len(json.dumps([name, name, level["properties"][name]]))) > 0:
                kept[name] = level["properties"][name]
        self._fill(
            stub, {"type": "object", "properties": kept, "required": [name for name in kept if name in required]}
        )
        shown = set(map(id, kept.values()))
        self._queue([child for child in children if id(child.stub) in shown])

    def _name_of(self, schema: Schema) -> str:
        """What the schema is called in `$defs`, should it be met again. Annotations make no difference."""
        keywords = schema.keys() - _ANNOTATIONS
        if keywords == {"allOf"} and len(schema["allOf"]) == 1:
            return self._name_of(schema["allOf"][0])
        if keywords - {"nullable"} == {"$ref"}:
            return str(schema["$ref"].removeprefix(REFERENCE)) + (".nullable" if "nullable" in schema else "")
        return self._inline_names.setdefault(id(schema), f"part.{len(self._inline_names)}")

    def _refer(self, part: _Part, name: str) -> bool:
        """A part that is used twice, or within itself, moves to `$defs`."""
        reference = {"$ref": REFERENCE + name}
        if name not in self._definitions:
            if (cost := 2 * len(name) + _OVERHEAD) > self._room:
                return False
            self._room -= cost
            first = self._written[name]
            own = {key: first.stub.pop(key) for key in first.schema if key in _ANNOTATIONS and key in first.stub}
            self._definitions[name] = dict(first.stub)
            first.stub.clear()
            first.stub.update(reference | own)
        annotations = {key: value for key, value in part.schema.items() if key in _ANNOTATIONS}
        return self._fill(part.stub, reference | self._level(annotations, part, []))

    def _level(self, view: Schema, part: _Part, children: list[_Part]) -> Schema:
        def stub_of(schema: Any, *, is_optional: bool = False) -> Any:
            if isinstance(schema, bool):
                return schema
            stub = _stub(self._views.view(schema))
            children.append(_Part(stub, schema, part.depth + 1, part.optionals + (stub,) * is_optional))
            return stub

        level: Schema = {}
        for keyword, value in view.items():
            if not self._shows(keyword, view):
                continue
            if keyword in SCHEMA_MAPS:
                kept = view.get("required", ()) if keyword == "properties" and part.depth else value
                members = ((name, member) for name, member in value.items() if member is not False)
                level[keyword] = {name: stub_of(member, is_optional=name not in kept) for name, member in members}
            elif keyword in SCHEMA_LISTS:
                level[keyword] = [stub_of(member) for member in value]
            elif keyword in SINGLE_SCHEMAS:
                level[keyword] = stub_of(value)
            elif keyword != "description" or not self._lengths:
                level[keyword] = value
            elif length := self._lengths[part.depth > 1]:
                level[keyword] = clipped(value, length)
        if "oneOf" in level:  # Real alternatives overlap, and so do stubs.
            choice = {"anyOf": level.pop("oneOf")}
            level |= {"allOf": [*level.get("allOf", ()), choice]} if "anyOf" in level else choice
        if "array" in types_of(level):
            level.setdefault("items", {})  # OpenAI refuses an array without.
        return level

    def _shows(self, keyword: str, view: Schema) -> bool:
        if keyword in ("readOnly", "writeOnly", "discriminator") or (keyword == "title" and "description" in view):
            return False
        if (self._may_cut and keyword in _CONDITIONS) or (self._lengths and keyword in ("examples", "title")):
            return False
        if keyword in ALTERNATIVES and "enum" in view:
            return False
        if keyword == "required":
            return bool(view[keyword])
        if keyword in ("default", "examples"):
            return len(sample := json.dumps(view[keyword])) <= _LONGEST_SAMPLE and '"$ref"' not in sample
        return True

    def _leave_names(self, value: Any) -> None:
        """Of the optional properties for which there was no room, the names stay."""
        if isinstance(value, dict) and isinstance(properties := value.get("properties"), dict):
            names = [name for name, stub in properties.items() if id(stub) in self._name_only]
            if names:
                value["description"] = f"{value.get('description', '')} Also takes: {', '.join(names)}.".strip()
                value["properties"] = {name: stub for name, stub in properties.items() if name not in names}
                value.pop("additionalProperties", None)
        for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            if isinstance(member, dict | list):
                self._leave_names(member)


def _size(stub: Schema) -> int:
    return len(repr(stub))  # For a stub it is as long as the JSON, and far quicker.


def _is_optional(part: _Part) -> bool:
    return bool(part.optionals) and part.optionals[-1] is part.stub


def _stub(view: Schema) -> Schema:
    if (types := view.get("type")) is None:
        return {}
    return {"type": types, "items": {}} if "array" in types else {"type": types}
