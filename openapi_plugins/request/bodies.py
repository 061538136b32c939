"""A body's value as bytes."""

from __future__ import annotations

import os
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from typing import Any, TypeAlias
from urllib.parse import quote_plus

from agent_pipeline import File, ToolError

from ..document.model import Content, Encoding
from ..media_types import BINARY, JSON, MULTIPART, essence, kind_of
from ..schemas.views import Schema, SchemaViews, types_of
from .files import FILE_AS_TEXT, Reference, Upload, as_upload, is_content
from .styles import Pair, is_undefined, json_text, pairs, percent_encoded, reserved_kept, text_of

Bytes: TypeAlias = bytes | AsyncIterable[bytes]
_QUERY_SAFE = reserved_kept(":/?@!$'()*,;=")  # Not & + # [ ], which would change the query's shape or meaning.
_AS_IN_BROWSERS = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "\\\\"})


def encode_body(value: Any, media_type: str, content: Content, views: SchemaViews) -> tuple[str, Bytes]:
    """The `Content-Type` and the body."""
    kind = kind_of(media_type)
    if views.view(content.schema).get("format") == "binary":
        if essence(media_type) != MULTIPART:
            upload = as_upload(value)
            return _file_type(upload, media_type), upload.content
        # The document forgot to name the form's one field.
        value, content = {"file": value}, Content(schema={"properties": {"file": content.schema}})
    if kind == "multipart":
        return _multipart(value, media_type, content, views)
    if isinstance(value, Reference) and kind in ("text", "lines"):
        upload = as_upload(value)
        return _file_type(upload, media_type), upload.content
    if kind == "form":
        text = value if isinstance(value, str) else query_text(form_pairs(value, content))
    elif kind == "lines" and isinstance(value, list):
        text = "".join(f"{json_text(item)}\n" for item in value)
    else:
        text = text_of(value, media_type)
    charset = media_type.lower().partition("charset=")[2].partition(";")[0].strip(' "') or "utf-8"
    return "text/plain" if "*" in essence(media_type) else media_type, text.encode(charset)


def query_pairs(name: str, value: Any, encoding: Encoding) -> list[Pair]:
    return pairs(name, value, encoding, _QUERY_SAFE if encoding.allow_reserved else percent_encoded, percent_encoded)


def query_text(escaped: list[Pair]) -> str:
    return "&".join(f"{name}={value}" for name, value in escaped)


def form_pairs(value: Any, content: Content) -> list[Pair]:
    found = []
    for name, field, encoding in _fields(value, content):
        if encoding.style:
            found += query_pairs(name, field, encoding)
        else:
            found += [(quote_plus(name), quote_plus(text_of(item, encoding.content_type))) for item in _items(field)]
    return found


def _fields(value: Any, content: Content) -> Iterator[tuple[str, Any, Encoding]]:
    if not isinstance(value, dict):
        raise ToolError("The body is a form, so it must be an object.")
    for name, field in value.items():
        if not is_undefined(field, encoding := content.encodings.get(name, Encoding())):
            yield name, field, encoding


def _items(field: Any) -> list[Any]:
    return [item for item in field if item is not None] if isinstance(field, list) else [field]


def _multipart(value: Any, media_type: str, content: Content, views: SchemaViews) -> tuple[str, Bytes]:
    """Not by httpx, which writes neither a stream, nor an empty form, nor any type but form-data."""
    boundary = os.urandom(16).hex()
    chunks: list[Bytes] = []
    for name, part in _parts(value, content, views):
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(_AS_IN_BROWSERS)}"'
        if part.filename is not None:
            head += f'; filename="{part.filename.translate(_AS_IN_BROWSERS)}"'
        if part.content_type:
            head += f"\r\nContent-Type: {part.content_type}"
        chunks += [f"{head}\r\n\r\n".encode(), part.content, b"\r\n"]
    chunks.append(f"--{boundary}--\r\n".encode())
    whole = [chunk for chunk in chunks if isinstance(chunk, bytes)]
    return f"{essence(media_type)}; boundary={boundary}", b"".join(whole) if whole == chunks else _streamed(chunks)


async def _streamed(chunks: list[Bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        if isinstance(chunk, bytes):
            yield chunk
        else:
            async for piece in chunk:
                yield piece


def _parts(value: Any, content: Content, views: SchemaViews) -> Iterator[tuple[str, Upload]]:
    if isinstance(value, list):  # Parts by position, as in multipart/mixed.
        value = {"part": value}
    for name, field, encoding in _fields(value, content):
        variants = _variants_of(name, content.schema, views)
        takes_file = any(variant.get("format") == "binary" for variant in variants)
        if encoding.style and not takes_file:
            yield from ((key, Upload(text.encode())) for key, text in pairs(name, field, encoding, str))
            continue
        takes_text = any("string" in types_of(variant) and variant != FILE_AS_TEXT for variant in variants)
        for item in _items(field):
            if is_content(item) or (takes_file and _looks_like_file(item, takes_text)):
                upload = as_upload(item)
                yield name, Upload(upload.content, upload.filename or name, _file_type(upload, encoding.content_type))
            else:
                media_type = encoding.content_type or (JSON if isinstance(item, dict | list) else None)
                yield name, Upload(text_of(item, media_type).encode(), content_type=media_type)


def _looks_like_file(item: Any, takes_text: bool) -> bool:
    if isinstance(item, dict):
        return item.keys() - {"filename"} in ({"text"}, {"base64"})
    return isinstance(item, Reference) or (isinstance(item, str) and not takes_text)


def _variants_of(name: str, body: Schema, views: SchemaViews) -> list[Schema]:
    """All that a field, or an item of it, may be."""
    fields = [field for level in views.variants(body) if (field := level.get("properties", {}).get(name))]
    return [variant for field in fields for variant in views.variants_with_items(field)]


def _file_type(upload: Upload, declared: str | None) -> str:
    if declared and "*" not in essence(declared):
        return declared
    if upload.content_type or not isinstance(upload.content, bytes):
        return upload.content_type or BINARY
    return File(upload.content, name=upload.filename).media_type
