"""Tool results, from MCP's form and to it."""

from __future__ import annotations

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from mcp import types
from pydantic_core import from_json

from agent_pipeline import Audio, File, Image, Media, Text, ToolError, ToolResult

from ..remote.content import as_media, encodable

# Where a tool returns no object, the Python SDK and the reference servers wrap its content under one of these.
_WRAPPERS = ({"result"}, {"content"})


def read_result(result: types.CallToolResult) -> Any:
    """The structured value where the text only repeats it, and otherwise all that the server gave."""
    parts = [_read_block(block) for block in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    value = result.structured_content
    if result.is_error:
        raise ToolError(text or (json.dumps(value, ensure_ascii=False) if value else "The tool failed."))
    media = [part for part in parts if isinstance(part, Media)]
    if value is None or (parts and isinstance(value, dict) and set(value) in _WRAPPERS and _parsed(text) != value):
        return parts if media else text
    if text and _parsed(text) != value:
        return [*(Text(part) if isinstance(part, str) else part for part in parts), value]
    return [value, *media] if media else value


def write_result(result: ToolResult) -> types.CallToolResult:
    content = [_write_block(part) for part in result.parts]
    if not result.is_error and isinstance(value := _parsed(encodable(result.text)), dict):
        return types.CallToolResult(content=content, structured_content=value)
    return types.CallToolResult(content=content, is_error=result.is_error)


def _read_block(block: types.ContentBlock) -> str | Media:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return Image(b64decode(block.data), block.mime_type)
        case types.AudioContent():
            return Audio(b64decode(block.data), block.mime_type)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    return as_media(b64decode(resource.blob), resource.mime_type or "", name=resource.uri.rpartition("/")[2] or None)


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
