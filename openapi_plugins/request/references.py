"""References such as `file:3fa2c1d0` among a call's arguments. One stands for a file only where a file is wanted."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from typing import Any

from agent_pipeline import ToolContext, ToolError

from ..document.model import RequestBody
from ..media_types import kind_of
from ..schemas.views import SchemaViews
from ..threads import in_thread
from .files import Reference, is_base64, is_file

_REFERENCE = re.compile(r"file:[0-9a-f]{8}")


def takes_files(body: RequestBody | None, views: SchemaViews) -> bool:
    """Whether the body is a file, or has one among its own properties."""
    contents = body.content if body else {}
    kinds = set(map(kind_of, contents))
    if "multipart" in kinds or (kinds and kinds.isdisjoint(("json", "form"))):
        return True
    levels = [level for content in contents.values() for level in views.variants(content.schema)]
    members = [views.view(member) for level in levels for member in level.get("properties", {}).values() if member]
    members += [views.view(each["items"]) for each in members if isinstance(each.get("items"), dict)]
    return any(is_file(each) or is_base64(each) for each in (*levels, *members))


async def with_references(arguments: Mapping[str, Any], context: ToolContext) -> dict[str, Any]:
    """The arguments, with a `Reference` for each string that is one, or that is only the name of a file."""
    names = {file.name: reference for reference, file in (context.steps.shown_files or {}).items() if file.name}
    found: dict[str, Reference] = {}
    for text in await in_thread(_candidates, arguments, names):
        if _REFERENCE.fullmatch(text):
            try:
                found[text] = Reference.of(text, await context.file(text))
            except ToolError as error:
                found[text] = Reference.of(text, f"Nothing was sent. {error}")
        else:
            found[text] = Reference.of(text, f"Nothing was sent. {text!r} is only a name. That file is {names[text]}.")
    replaced: dict[str, Any] = await in_thread(_replaced, dict(arguments), found) if found else dict(arguments)
    return replaced


def _candidates(value: Any, names: Container[str]) -> set[str]:
    if isinstance(value, Mapping | list):
        members = value.values() if isinstance(value, Mapping) else value
        return {text for member in members for text in _candidates(member, names)}
    return {value} if isinstance(value, str) and (_REFERENCE.fullmatch(value) or value in names) else set()


def _replaced(value: Any, found: Mapping[str, Reference]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(member, found) for key, member in value.items()}
    if isinstance(value, list):
        return [_replaced(item, found) for item in value]
    return found.get(value, value) if isinstance(value, str) else value


def with_base64(value: Any, schema: Any, views: SchemaViews) -> Any:
    """A body of JSON or of a URL-encoded form, with the content for each reference where it holds a file."""
    variants = views.variants(schema) if isinstance(schema, dict) else []
    if isinstance(value, Reference) and any(is_base64(variant) or is_file(variant) for variant in variants):
        return value.file().base64
    if isinstance(value, list):
        items = next((variant["items"] for variant in variants if "items" in variant), None)
        return [with_base64(item, items, views) for item in value]
    if isinstance(value, dict):
        properties = {name: member for variant in variants for name, member in variant.get("properties", {}).items()}
        return {name: with_base64(member, properties.get(name), views) for name, member in value.items()}
    return value
