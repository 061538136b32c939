"""Files as arguments. A string is a file's reference or the content itself, and never a path."""

from __future__ import annotations

import binascii
import re
from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Any

import httpx

from agent_pipeline import Media, ToolError

from ..media_types import kind_of
from ..schemas.views import Schema, types_of

_STRING = {"type": "string"}
FILE_AS_TEXT = {"type": "string", "description": "A reference, or the content as text."}
_FORMS = [FILE_AS_TEXT] + [
    {
        "type": "object",
        "properties": {"filename": _STRING, key: schema},
        "required": [key],
        "additionalProperties": False,
    }
    for key, schema in (("text", _STRING), ("base64", _STRING | {"contentEncoding": "base64"}))
]
_HOW = "Give the file's reference (file:...) or its content, never a name or a path."


@dataclass
class Upload:
    content: bytes | AsyncIterable[bytes]
    filename: str | None = None
    content_type: str | None = None


class Reference(str):
    """A string that stands for a file where a file is wanted, and is plain text anywhere else."""

    _target: Media | str

    @classmethod
    def of(cls, text: str, target: Media | str) -> Reference:
        """`target` is the file, or why there is none."""
        reference = cls(text)
        reference._target = target
        return reference

    def file(self) -> Media:
        if isinstance(self._target, str):
            raise ToolError(self._target)
        return self._target


def file_schema(description: str) -> Schema:
    return {"description": f"{description} {_HOW}".strip(), "format": "binary", "anyOf": _FORMS}


def is_file(view: Schema) -> bool:
    if view.get("format") in ("binary", "file") or view.get("contentEncoding") == "binary":
        return "array" not in types_of(view)
    return "contentMediaType" in view and "contentEncoding" not in view and kind_of(view["contentMediaType"]) != "json"


def is_base64(view: Schema) -> bool:
    """Many documents say so only in words."""
    if view.get("format") in ("byte", "base64") or view.get("contentEncoding") == "base64":
        return True
    words = view.get("description", "")[:200].lower()
    return "string" in types_of(view) and bool(re.search(r"base.?64", words) and re.search("content|file", words))


def is_content(value: object) -> bool:
    """Whether it is a file as only code can give one."""
    return isinstance(value, bytes | Media | httpx.Response | AsyncIterable)


def as_upload(value: Any) -> Upload:
    if isinstance(value, Reference):
        value = value.file()
    elif isinstance(value, dict) and isinstance(inner := value.get("text", value.get("base64")), Reference):
        upload = as_upload(inner)
        return Upload(upload.content, value.get("filename") or upload.filename, upload.content_type)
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
