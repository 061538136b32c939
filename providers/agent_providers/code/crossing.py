"""Values on their way into and out of the sandbox."""

from __future__ import annotations

import json
from typing import Any

from pydantic_monty import MontyClassProxy

from agent_pipeline import Media, Text, ToolResult
from agent_pipeline.kit import file_reference, json_value

_DEEPEST = 90  # The core stores no arguments that are nested more than 100 deep.
_BYTES_PER_VALUE = 50
_LARGEST_VALUE = 20_000_000


def for_code(result: ToolResult) -> Any:
    """JSON values or text. A file is a dict, and several parts are a list."""
    value = result.value
    if not isinstance(value, tuple):
        return _valid_text(value) if isinstance(value, str) else value
    if all(isinstance(part, Text) for part in value):
        return _valid_text(result.text)
    parts = [_valid_text(part.text) if isinstance(part, Text) else _file(part) for part in value]
    return parts[0] if len(parts) == 1 else parts


def _valid_text(text: str) -> str:
    """The sandbox takes no half of a surrogate pair."""
    return text.encode(errors="backslashreplace").decode()


def _file(file: Media) -> dict[str, Any]:
    content = {"url": file.url} if file.data is None else {"reference": file_reference(file), "data": file.data}
    return {"name": file.name, "media_type": file.media_type, **content}


def size_of(result: ToolResult) -> int:
    return len(result.text) + sum(len(part.data or b"") for part in result.parts if isinstance(part, Media))


def size_when_parsed(text: str) -> int:
    """About how many bytes this JSON takes in memory. `{},` is three characters, and far more as an object."""
    return len(text) + _BYTES_PER_VALUE * sum(map(text.count, ",[{"))


def arguments_as_json(arguments: Any) -> str:
    """Raises `ValueError` for what JSON cannot hold."""
    return json.dumps(json_value(from_code(arguments)), allow_nan=False)


def from_code(value: Any) -> Any:
    """The value with a dict for each instance of the code's classes. Raises `ValueError` if it is too large.

    A list that holds one list twice, forty levels deep, is tiny in the sandbox and endless when it is written out.
    """
    room = _LARGEST_VALUE

    def copy(value: Any, depth: int) -> Any:
        nonlocal room
        room -= _BYTES_PER_VALUE + (len(value) if isinstance(value, str | bytes) else 0)
        if room < 0 or depth > _DEEPEST:
            raise ValueError("it is too large or nested too deeply")
        if isinstance(value, MontyClassProxy):
            value = value.attributes
        if isinstance(value, dict):
            return {copy(key, depth + 1): copy(item, depth + 1) for key, item in value.items()}
        for kind in (list, tuple, set, frozenset):
            if isinstance(value, kind):
                return kind(copy(item, depth + 1) for item in value)
        return value

    try:
        return copy(value, 0)
    except TypeError:
        raise ValueError("it has an instance of a class as a key or in a set") from None
