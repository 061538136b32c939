"""Files as arguments. A string is always the content itself, and never a path."""

from __future__ import annotations

import binascii
from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Any

import httpx

from agent_pipeline import Media, ToolError

from ..media_types import kind_of
from ..schemas.views import Schema, types_of

_STRING = {"type": "string"}
FILE_AS_TEXT = {"type": "string", "description": "The content as text."}
_FORMS = [FILE_AS_TEXT] + [
    {
        "type": "object",
        "properties": {"filename": _STRING, key: schema},
        "required": [key],
        "additionalProperties": False,
    }
    for key, schema in (("text", _STRING), ("base64", _STRING | {"contentEncoding": "base64"}))
]
_HOW = "Give the file's content, never a path."


@dataclass
class Upload:
    content: bytes | AsyncIterable[bytes]
    filename: str | None = None
    content_type: str | None = None


def file_schema(description: str) -> Schema:
    return {"description": f"{description} {_HOW}".strip(), "format": "binary", "anyOf": _FORMS}


def is_file(view: Schema) -> bool:
    if view.get("format") in ("binary", "file") or view.get("contentEncoding") == "binary":
        return "array" not in types_of(view)
    return "contentMediaType" in view and "contentEncoding" not in view and kind_of(view["contentMediaType"]) != "json"


def is_content(value: object) -> bool:
    """Whether it is a file as only code can give one."""
    return isinstance(value, bytes | Media | httpx.Response | AsyncIterable)


def as_upload(value: Any) -> Upload:
    if isinstance(value, Media):
        if value.data is None:
            raise ToolError("A file must be given as its content, not as a URL.")
        return Upload(value.data, value.name, value.media_type)
    if isinstance(value, httpx.Response):
        return Upload(value.aiter_bytes(), content_type=value.headers.get("content-type"))
    if not isinstance(value, dict):
        return Upload(value.encode() if isinstance(value, str) else value)
    if "text" in value:
        return Upload(value["text"].encode(), value.get("filename"))
    try:
        content = binascii.a2b_base64("".join(value["base64"].split()), strict_mode=True)
    except ValueError as error:
        raise ToolError(f"A file's `base64` is not Base64: {error}.") from None
    return Upload(content, value.get("filename"))
