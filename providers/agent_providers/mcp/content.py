"""Tool results, from MCP's form and to it."""

from __future__ import annotations

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp import types
from pydantic_core import from_json
from referencing import Registry

from agent_pipeline import Audio, File, Image, Media, Text, Tool, ToolError, ToolResult
from agent_pipeline.kit import as_media

from ..remote.content import encodable

# Where a tool returns no object, the Python SDK and the reference servers wrap its content under one of these.
WRAPPERS = ({"result"}, {"content"})
_UNREADABLE = "[The server sent {} data that is not base64, so it could not be read.]"


def read_result(result: types.CallToolResult) -> Any:
    """The structured value where the text only repeats it, and otherwise all that the server gave."""
    parts = [read_block(block) for block in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    value = result.structured_content
    if result.is_error:
        raise ToolError(text or (json.dumps(value, ensure_ascii=False) if value else "The tool failed."))
    media = [part for part in parts if isinstance(part, Media)]
    if value is None or (parts and _only_wraps(value, result.content)):
        return parts if media else text
    if text and _parsed(text) != value:
        return [*(Text(part) if isinstance(part, str) else part for part in parts), value]
    return [value, *media] if media else value


def _only_wraps(value: Any, content: list[types.ContentBlock]) -> bool:
    """Whether the structured value holds nothing that the content lacks."""
    if not (isinstance(value, dict) and set(value) in WRAPPERS):
        return False
    [inner] = value.values()

    def repeats(item: Any, block: types.ContentBlock) -> bool:
        if isinstance(block, types.TextContent) and item in (block.text, _parsed(block.text)):
            return True
        return bool(item == block.model_dump(mode="json", by_alias=True, exclude_none=True))

    return any(
        isinstance(items, list) and len(items) == len(content) and all(map(repeats, items, content))
        for items in ([inner], inner)
    )


def output_schema(tool: Tool) -> dict[str, Any] | None:
    """The schema to list for a tool that returns records. Clients refuse a result that does not fit it."""
    schema = tool.returns or {}
    # Media and `Text` parts travel as content, and not as JSON.
    if any(sign in json.dumps(schema) for sign in ('"format": "binary"', '"vendor_data"')):
        return None
    if schema.get("type") == "object" and schema.get("properties"):
        return schema
    if schema.get("type") == "array" and schema.get("items"):
        items = {key: value for key, value in schema.items() if key != "$defs"}
        wrapper = {"type": "object", "properties": {"result": items}, "required": ["result"]}
        return wrapper | ({"$defs": schema["$defs"]} if "$defs" in schema else {})
    return None


def write_result(result: ToolResult, schema: dict[str, Any] | None = None) -> types.CallToolResult:
    content = [_write_block(part) for part in result.parts]
    if result.is_error:
        return types.CallToolResult(content=content, is_error=True)
    value = _parsed(encodable(result.text))
    if schema:
        value = value if isinstance(value, dict) else {"result": value}
        if error := best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value)):
            note = f"The tool ran, but its result does not fit its output schema at {error.json_path}. The result:"
            return types.CallToolResult(content=[types.TextContent(text=note), *content], is_error=True)
    if isinstance(value, dict):
        return types.CallToolResult(content=content, structured_content=value)
    return types.CallToolResult(content=content)


def read_block(block: types.ContentBlock) -> str | Media:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            if (data := _decoded(block.data)) is None:
                return _UNREADABLE.format(block.type)
            return (Image if block.type == "image" else Audio)(data, block.mime_type)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    return read_resource(block.resource)


def read_resource(resource: types.TextResourceContents | types.BlobResourceContents) -> str | Media:
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    if (data := _decoded(resource.blob)) is None:
        return _UNREADABLE.format("file")
    return as_media(data, resource.mime_type or "", name=resource.uri.rpartition("/")[2] or None)


def _decoded(text: str) -> bytes | None:
    """Decode strictly, or any text would become a damaged file. Some servers send a whole data URL."""
    text = "".join(text.rpartition(";base64,")[2].split()).rstrip("=")
    with suppress(ValueError):
        return b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    return None


def _write_block(part: Text | Media) -> types.ContentBlock:
    if isinstance(part, Text):
        return types.TextContent(text=encodable(part.text))
    name = encodable(part.name or "file")
    if part.url:
        return types.ResourceLink(uri=part.url, name=name, mime_type=part.media_type)
    if isinstance(part, File):
        uri = f"attachment:///{quote(name, safe='')}"
        blob = types.BlobResourceContents(uri=uri, blob=part.base64, mime_type=part.media_type)
        return types.EmbeddedResource(resource=blob)
    kind = types.ImageContent if isinstance(part, Image) else types.AudioContent
    return kind(data=part.base64, mime_type=part.media_type)


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return from_json(text)  # Unlike json.loads, it gives nothing that the SDK could not send.
    return None
