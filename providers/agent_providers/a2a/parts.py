"""The parts of messages and artifacts, from A2A's form and to it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from a2a import types
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from agent_pipeline import Media, Text
from agent_pipeline.kit import as_media

from ..remote.content import encodable

JSON = "application/json"
_DEEPEST_DATA = 40
"""In protobuf's levels, two for each of JSON. A parser takes 100, and the task around the data uses some."""

IS_INTERIM = "agent_pipeline.interim"
"""In an artifact's metadata: it was said on the way to a tool call, and is not the answer."""

IS_RESTART = "agent_pipeline.restart"
"""In an artifact's metadata: it replaces an answer that was not valid structured output."""


def write_part(part: str | Media) -> types.Part:
    if isinstance(part, str):
        return types.Part(text=encodable(part))
    return types.Part(raw=part.data, url=part.url, media_type=part.media_type, filename=encodable(part.name or ""))


def write_data(value: Any) -> list[types.Part]:
    """A data part, or none if protobuf would change the value or refuse it, as with a 64-bit id or deep nesting."""
    part = types.Part(media_type=JSON)
    with suppress(ParseError, ValueError, OverflowError):
        ParseDict(value, part.data, max_recursion_depth=_DEEPEST_DATA)
        if MessageToDict(part.data) == value:
            return [part]
    return []


def read_part(part: types.Part) -> Text | Media:
    match part.WhichOneof("content"):
        case "raw":
            return as_media(part.raw, part.media_type, name=part.filename or None)
        case "url":
            return as_media(None, part.media_type, url=part.url, name=part.filename or None)
        case "data":
            return Text(json.dumps(_whole_numbers(MessageToDict(part.data)), ensure_ascii=False))
    return Text(part.text)


def read_parts(parts: Iterable[types.Part]) -> list[Text | Media]:
    """The parts of a message, with a line break between those that would run together as text."""
    read: list[Text | Media] = []
    for part in map(read_part, parts):
        if read and isinstance(part, Text) and isinstance(read[-1], Text):
            part = Text(f"\n{part.text}")
        read.append(part)
    return read


def data_in(message: types.Message) -> list[Any]:
    """The JSON values of the message's data parts."""
    return [_whole_numbers(MessageToDict(part.data)) for part in message.parts if part.HasField("data")]


def data_under(key: str, message: types.Message) -> Any:
    """The value of `key` in the first data part that has it."""
    return next((data[key] for data in data_in(message) if isinstance(data, dict) and key in data), None)


def _whole_numbers(value: Any) -> Any:
    """Protobuf has only floats, and an order numbered 7 should not become 7.0."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
