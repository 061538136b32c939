"""A schema that stands alone and fits in a prompt.

It is written breadth first, each part as a stub until its turn comes. When the room runs out the deep levels stay
stubs, which allow more than the whole does, and the work stops there however much lies behind the references.
"""

from __future__ import annotations

import json
from collections import deque
from typing import Any

from .views import REFERENCE, SCHEMA_LISTS, SCHEMA_MAPS, SINGLE_SCHEMAS, Schema, SchemaViews, types_of

MOST_BYTES = 32_000
_DEEP_DESCRIPTION = 120
_LONGEST_SAMPLE = 200
_LONGEST_REPEATED = 300
_REFERENCE_BYTES = 40
_ANNOTATIONS = {"description", "title", "default", "examples", "deprecated"}
_UNSHOWN = {"readOnly", "writeOnly"}
# A stub inside one of these would allow less, not more.
_CONDITIONS = {"not", "if", "then", "else", "maxContains"}


def render(schema: Schema, views: SchemaViews) -> Schema:
    """At most `MOST_BYTES` of JSON. A part that is used twice, or within itself, goes to `$defs`."""
    whole = _Rendering(views)
    result = whole.write(schema)
    if whole.is_complete:
        return result
    top_level = len(views.view(schema).get("properties", ())) or 1
    return _Rendering(views, top_description=MOST_BYTES // 3 // top_level).write(schema)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 3, 0)].rstrip() + "..."


class _Rendering:
    """Without `top_description` it gives up as soon as something does not fit."""

    def __init__(self, views: SchemaViews, top_description: int | None = None) -> None:
        self.is_complete = True
        self._views = views
        self._top_description = top_description
        self._room = MOST_BYTES - _REFERENCE_BYTES
        self._waiting: deque[tuple[Schema, Schema, int]] = deque()
        self._written: dict[str, tuple[Schema, Schema]] = {}
        self._definitions: dict[str, Schema] = {}
        self._inline_names: dict[int, str] = {}

    def write(self, schema: Schema) -> Schema:
        root: Schema = {}
        self._waiting.append((root, schema, 0))
        while self._waiting and (self.is_complete or self._top_description is not None):
            self._expand(*self._waiting.popleft())
        return root | {"$defs": self._definitions} if self._definitions else root

    def _expand(self, stub: Schema, schema: Schema, depth: int) -> None:
        name = self._name_of(schema) if depth else ""
        if name in self._written:
            self._refer(stub, schema, name, depth)
            return
        view = self._views.view(schema)
        children: list[tuple[Schema, Schema, int]] = []
        level = self._level(view, depth, children)
        size = len(json.dumps(level))
        if self._fill(stub, level, size):
            self._waiting += children
            if name and (children or size > _LONGEST_REPEATED):
                self._written[name] = stub, schema
        elif self._top_description is not None and depth == 0 and "properties" in level:
            self._fill_with_some(stub, level, children)
        elif self._top_description is not None:
            hint = f"One of {len(view['enum']):,} values, such as {view['enum'][:5]}. " if "enum" in view else ""
            words = clipped(hint + level.get("description", "Its details are left out."), 2 * _DEEP_DESCRIPTION)
            self._fill(stub, stub | {"description": words})

    def _fill(self, stub: Schema, level: Schema, size: int | None = None) -> bool:
        growth = (size or len(json.dumps(level))) - len(json.dumps(stub))
        if growth > self._room:
            self.is_complete = False
            return False
        self._room -= growth
        stub.clear()
        stub.update(level)
        return True

    def _fill_with_some(self, stub: Schema, level: Schema, children: list[tuple[Schema, Schema, int]]) -> None:
        """Even the names are too many. The required ones come first, and the rest are allowed unseen."""
        required, kept, room = set(level.get("required", ())), {}, MOST_BYTES * 3 // 4
        for name in sorted(level["properties"], key=lambda name: name not in required):
            if (room := room - 2 * len(json.dumps(name)) - len(json.dumps(level["properties"][name]))) > 0:
                kept[name] = level["properties"][name]
        self._fill(stub, {"type": "object", "properties": kept, "required": [n for n in kept if n in required]})
        shown = set(map(id, kept.values()))
        self._waiting += [child for child in children if id(child[0]) in shown]

    def _name_of(self, schema: Schema) -> str:
        """What the schema is called in `$defs`, should it be met again. Annotations make no difference."""
        keywords = schema.keys() - _ANNOTATIONS - {"nullable"}
        if keywords == {"allOf"} and len(schema["allOf"]) == 1 and "nullable" not in schema:
            return self._name_of(schema["allOf"][0])
        if keywords == {"$ref"}:
            return str(schema["$ref"].removeprefix(REFERENCE)) + (".nullable" if "nullable" in schema else "")
        return self._inline_names.setdefault(id(schema), f"part.{len(self._inline_names)}")

    def _refer(self, stub: Schema, schema: Schema, name: str, depth: int) -> None:
        reference = {"$ref": REFERENCE + name}
        if name not in self._definitions:
            first, first_schema = self._written[name]
            if (cost := 2 * len(name) + _REFERENCE_BYTES) > self._room:
                self.is_complete = False
                return
            self._room -= cost
            own = {
                keyword: first.pop(keyword) for keyword in list(first) if keyword in _ANNOTATIONS & first_schema.keys()
            }
            self._definitions[name] = dict(first)
            first.clear()
            first.update(reference | own)
        self._fill(stub, reference | self._level({k: v for k, v in schema.items() if k in _ANNOTATIONS}, depth, []))

    def _level(self, view: Schema, depth: int, children: list[tuple[Schema, Schema, int]]) -> Schema:
        def stub_of(schema: Any) -> Any:
            if isinstance(schema, bool):
                return schema
            stub = _stub(self._views.view(schema))
            children.append((stub, schema, depth + 1))
            return stub

        level: Schema = {}
        for keyword, value in view.items():
            if not self._shows(keyword, view):
                continue
            if keyword in SCHEMA_MAPS:
                level[keyword] = {name: stub_of(member) for name, member in value.items() if member is not False}
            elif keyword in SCHEMA_LISTS:
                level[keyword] = [stub_of(member) for member in value]
            elif keyword in SINGLE_SCHEMAS:
                level[keyword] = stub_of(value)
            elif keyword == "description" and self._top_description is not None:
                level[keyword] = clipped(value, self._top_description if depth <= 1 else _DEEP_DESCRIPTION)
            else:
                level[keyword] = value
        if "oneOf" in level:  # Real alternatives overlap, and so do stubs.
            choice = {"anyOf": level.pop("oneOf")}
            level |= {"allOf": [*level.get("allOf", ()), choice]} if "anyOf" in level else choice
        if "array" in types_of(level):
            level.setdefault("items", {})  # OpenAI refuses an array without.
        return level

    def _shows(self, keyword: str, view: Schema) -> bool:
        if keyword in _UNSHOWN or (keyword == "title" and "description" in view):
            return False
        if self._top_description is not None and (keyword in _CONDITIONS or keyword == "examples"):
            return False
        return keyword not in ("default", "examples") or len(json.dumps(view[keyword])) <= _LONGEST_SAMPLE


def _stub(view: Schema) -> Schema:
    stub = {"type": view["type"]} if "type" in view else {}
    return stub | {"items": {}} if "array" in types_of(view) else stub
