"""Bounds on a document. Each is far above what real ones need."""

from typing import Any

from ..errors import OpenAPIError

MOST_DOCUMENT_BYTES = 128 * 2**20  # Of all its files together.
MOST_FILES = 20_000
MOST_LEVELS = 200
MOST_VALUES = 10_000_000
MOST_ALIASED_CHARACTERS = 32_000_000
_CHUNK = 2**20


def too_large(name: str) -> OpenAPIError:
    return OpenAPIError(f"{name} is too large: the limit on a document's size is {MOST_DOCUMENT_BYTES >> 20} MB.")


def too_deep(name: str) -> OpenAPIError:
    return OpenAPIError(f"{name} is nested too deeply, or contains itself: the limit is {MOST_LEVELS} levels.")


def too_many_values(name: str) -> OpenAPIError:
    return OpenAPIError(f"{name} is too large: the limit is {MOST_VALUES:,} values.")


def check_json_values(text: str, name: str) -> None:
    """Count them in the text, since as objects they would take up to thirty times its memory."""
    if sum(map(text.count, ",[{")) <= MOST_VALUES:
        return
    text = text.replace("\\\\", "").replace('\\"', "")  # Now each quotation mark opens or closes a string.
    values = quotes = 0
    for start in range(0, len(text), _CHUNK):
        pieces = text[start : start + _CHUNK].split('"')
        outside = "".join("s".join(pieces[quotes % 2 :: 2]).split())
        quotes += len(pieces) - 1
        values += sum(map(outside.count, ",[{")) - outside.count("[]") - outside.count("{}")
        if values > MOST_VALUES:
            raise too_many_values(name)


def check_shape(data: Any, name: str) -> None:
    level, values = [data] if isinstance(data, dict | list) else [], 0
    for _ in range(MOST_LEVELS):
        if (values := values + sum(map(len, level))) > MOST_VALUES:
            raise too_many_values(name)
        members = (member for node in level for member in (node.values() if isinstance(node, dict) else node))
        if not (level := [member for member in members if isinstance(member, (dict, list))]):
            return
    raise too_deep(name)
