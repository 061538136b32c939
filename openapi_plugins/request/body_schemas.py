"""A body's schema as the model must meet it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeAlias

from ..document.model import Content, RequestBody
from ..media_types import BINARY, JSON, MULTIPART, essence, kind_of
from ..schemas.views import ALTERNATIVES, Schema, SchemaViews, has_alternatives, types_of
from .files import file_schema, is_file

BodyPath: TypeAlias = tuple[str, ...]
_PREFERENCE = ("json", "form", "multipart")
_JSON_PATCH = "application/json-patch+json"
_PATCH_OPERATIONS = {
    "type": "array",
    "description": "A JSON Patch.",
    "items": {"type": "object", "required": ["op", "path"]},
}


def contents_of(body: RequestBody, views: SchemaViews) -> dict[str, Content]:
    """By media type, the default first."""
    contents = {}
    for declared, content in body.content.items():
        media_type = _concrete(declared, views.view(content.schema))
        contents[media_type] = Content(schema=_schema_for(media_type, content, views), encodings=content.encodings)

    def preference(media_type: str) -> tuple[bool, ...]:
        kind, is_list = kind_of(media_type), "array" in types_of(views.view(contents[media_type].schema))
        # A JSON Patch is a list and other patches are objects, though documents give them all one schema.
        is_misfit = "patch" in media_type and (essence(media_type) == _JSON_PATCH) != is_list
        return kind != "json", is_misfit, kind not in _PREFERENCE, "*" in media_type

    ordered = {media_type: contents[media_type] for media_type in sorted(contents, key=preference)}
    for media_type, content in ordered.items():
        view = views.view(content.schema)
        if essence(media_type) == _JSON_PATCH and types_of(view) == ["object"] and not view.get("properties"):
            content.schema = {"anyOf": [content.schema, _PATCH_OPERATIONS]}
    return ordered


def _concrete(media_type: str, view: Schema) -> str:
    """A range such as `*/*` stays one only for text and files, whose type the model knows best."""
    if "*" not in essence(media_type):
        return media_type
    is_structured = view.keys() & {"properties", *ALTERNATIVES} or {*types_of(view)} - {"string"}
    if kind_of(media_type) == "json" or (is_structured and not is_file(view)):
        return MULTIPART if kind_of(media_type) == "multipart" else JSON
    return media_type


def _schema_for(media_type: str, content: Content, views: SchemaViews) -> Schema:
    kind, view = kind_of(media_type), views.view(content.schema)
    types, description = types_of(view), view.get("description", "")
    if kind == "json" and not is_file(view):
        return content.schema
    if kind == "form":
        return content.schema if types or has_alternatives(view) else view | {"type": "object"}
    if kind == "multipart" and not is_file(view):
        if types and not {"object", "array"} & {*types}:  # No form is a scalar, so its fields are unknown.
            return {"type": "object"}
        return _rewritten(content.schema, views, lambda level: _with_files(level, content, views))
    if kind == "lines" and "string" not in types:
        return content.schema if "array" in types else {"type": "array", "items": content.schema}
    if kind == "text" and not is_file(view):
        if types and not {"object", "array"} & {*types}:
            return content.schema
        shape = {"contentSchema": content.schema} if view else {}
        return {"type": "string", "description": f"{description} The text of the {media_type}.".strip()} | shape
    if essence(media_type) != BINARY and view.keys() & {"properties", "items"}:
        return content.schema  # A vendor's own name for JSON.
    return file_schema(description)


def _with_files(view: Schema, content: Content, views: SchemaViews) -> Schema:
    def marked(field: Schema) -> Schema:
        if is_file(field):
            return file_schema(field.get("description", ""))
        items = field.get("items")
        if isinstance(items, dict) and (is_file(views.view(items)) or field.get("format") == "binary"):
            return {key: field[key] for key in field if key != "format"} | {"items": file_schema("")}
        return field

    fields = dict(view.get("properties", {}))
    for name, field in fields.items():
        if field is not False:
            declared = content.encodings[name].content_type if name in content.encodings else None
            if declared and kind_of(declared) == "binary" and not views.view(field).keys() - {"description", "title"}:
                field = field | {"format": "binary"}  # In 3.1, bytes have no type.
            fields[name] = _rewritten(field, views, marked)
    return {"type": "object"} | view | ({"properties": fields} if fields else {})


def without(schema: Schema, paths: Collection[BodyPath], views: SchemaViews) -> Schema:
    """The schema, but that these properties may not be given."""

    def hide(view: Schema) -> Schema:
        properties = dict(view.get("properties", {}))
        for name in {path[0] for path in paths}:
            if (name,) in paths:
                properties[name] = False
            elif properties.get(name):
                properties[name] = without(properties[name], [path[1:] for path in paths if path[0] == name], views)
        required = [name for name in view.get("required", ()) if (name,) not in paths]
        return view | {"properties": properties, "required": required}

    return _rewritten(schema, views, hide) if paths else schema


def _rewritten(schema: Schema, views: SchemaViews, change: Callable[[Schema], Schema]) -> Schema:
    """The schema with `change` made to its top level, and to that of each alternative."""
    originals = views.variants(schema)
    changed = {id(view): dict(change(view)) for view in originals}
    if all(changed[id(view)] == view for view in originals):
        return schema
    for view in originals:
        for keyword in ALTERNATIVES:
            if keyword in view and changed[id(view)].get(keyword) is view[keyword]:
                changed[id(view)][keyword] = [changed[id(views.view(branch))] for branch in view[keyword]]
    return changed[id(originals[0])]
