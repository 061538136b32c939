"""OpenAPI's styles, which follow RFC 6570."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias
from urllib.parse import quote

from ..document.model import Encoding
from ..media_types import kind_of

Escape: TypeAlias = Callable[[str], str]
Pair: TypeAlias = tuple[str, str]
_DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}


def percent_encoded(text: str) -> str:
    return quote(text, safe="")


def reserved_kept(safe: str) -> Escape:
    """For `allowReserved`: keeps the `safe` characters, and escapes that are already made."""
    return lambda text: re.sub(r"%25(?=[0-9A-Fa-f]{2})", "%", quote(text, safe=safe))


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def text_of(value: Any, media_type: str | None = None) -> str:
    """Strings as they are, unless the media type is JSON. All else as in JSON."""
    return value if isinstance(value, str) and not (media_type and kind_of(media_type) == "json") else json_text(value)


def is_undefined(value: Any, encoding: Encoding) -> bool:
    """RFC 6570 writes nothing for these."""
    return value is None or (bool(encoding.style) and isinstance(value, list | dict) and not _defined(value))


def expand(name: str, value: Any, encoding: Encoding, escape: Escape) -> str:
    """The value for a path or a header."""
    if encoding.style == "matrix":
        return "".join(f";{key}={text}" if text else f";{key}" for key, text in pairs(name, value, encoding, escape))
    if encoding.style == "label":
        return "." + _joined(value, encoding, escape, "." if encoding.explode else ",")
    return _joined(value, encoding, escape)


def pairs(name: str, value: Any, encoding: Encoding, escape: Escape, escape_key: Escape | None = None) -> list[Pair]:
    """The names and values for a query, a cookie or a form."""
    escape_key = escape_key or escape
    if encoding.style == "deepObject":
        return [(escape_key(key), escape(text_of(leaf))) for key, leaf in _bracketed(name, value)]
    if encoding.explode and isinstance(value, dict):
        members = ((key, item) for key, member in _defined(value) for item in _as_list(member))
        return [(escape_key(key), escape(text_of(item))) for key, item in members]
    if encoding.explode and isinstance(value, list):
        return [(escape_key(name), _member(item, encoding, escape)) for item in _defined(value)]
    return [(escape_key(name), _joined(value, encoding, escape))]


def _joined(value: Any, encoding: Encoding, escape: Escape, comma: str = ",") -> str:
    if not (encoding.style and isinstance(value, list | dict)):
        return escape(text_of(value, encoding.content_type))
    delimiter = escape(_DELIMITERS[encoding.style]) if encoding.style in _DELIMITERS else comma
    if isinstance(value, list):
        return delimiter.join(_member(item, encoding, escape) for item in _defined(value))
    between = "=" if encoding.explode else delimiter
    return delimiter.join(escape(key) + between + escape(text_of(member)) for key, member in _defined(value))


def _member(item: Any, encoding: Encoding, escape: Escape) -> str:
    return _joined(item, encoding.items, escape) if encoding.items else escape(text_of(item))


def _defined(value: list[Any] | dict[str, Any]) -> list[Any]:
    if isinstance(value, dict):
        return [(key, member) for key, member in value.items() if member is not None]
    return [item for item in value if item is not None]


def _as_list(value: Any) -> list[Any]:
    return _defined(value) if isinstance(value, list) else [value]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The specification stops at one level. Below it, this is what PHP, Rails and qs read."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", member)
    elif value is not None:
        yield name, value
