"""Bounds on a document. Each is far above what real ones need."""

from typing import Any

from ..errors import OpenAPIError

MOST_BYTES = 128 * 2**20  # Of all its files together.
MOST_FILES = 20_000
MOST_LEVELS = 200
MOST_VALUES = 10_000_000
MOST_ALIASED_CHARACTERS = 32_000_000


def too_large(name: str) -> OpenAPIError:
    return OpenAPIError(f"{name} is too large: the limit on a document's size is {MOST_BYTES >> 20} MB.")


def too_deep(name: str) -> OpenAPIError:
    return OpenAPIError(f"{name} is nested too deeply, or contains itself: the limit is {MOST_LEVELS} levels.")


def check_shape(data: Any, name: str) -> None:
    level, values = [data] if isinstance(data, dict | list) else [], 0
    for _ in range(MOST_LEVELS):
        if (values := values + sum(map(len, level))) > MOST_VALUES:
            raise OpenAPIError(f"{name} is too large: the limit is {MOST_VALUES:,} values.")
        members = (member for node in level for member in (node.values() if isinstance(node, dict) else node))
        if not (level := [member for member in members if isinstance(member, (dict, list))]):
            return
    raise too_deep(name)
