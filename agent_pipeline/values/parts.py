"""The parts that a message is made of.

`vendor_data` holds what one vendor needs to see again, such as a signature, under that vendor's key.
"""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeAlias
from urllib.parse import urlsplit

VendorData: TypeAlias = Mapping[str, Any] | None
_DEEPEST_JSON = 100  # Python's own copying and encoding recurse, and fail some hundred levels further down.
# The methods by which NumPy, pandas, Polars and Arrow give their data as plain values.
_CONVERTERS = ("tolist", "to_list", "to_pylist", "to_dict")


@dataclass(frozen=True, slots=True)
class Citation:
    """A source that a model names for what it says. `quote` is from the source. What the vendor omits is `None`.

    It also reads like a `Hit`, since both stand in `response.sources`.
    """

    url: str | None = None
    title: str | None = None
    quote: str | None = None

    score: ClassVar[float] = 0.0
    metadata: ClassVar[Mapping[str, Any]] = MappingProxyType({})

    @property
    def document_id(self) -> str:
        """The URL, or else the title."""
        return self.url or self.title or ""

    @property
    def text(self) -> str:
        """The quote, or `""`."""
        return self.quote or ""


@dataclass(frozen=True, slots=True)
class Text:
    """Plain text, with the sources that the model cites for it."""

    text: str
    vendor_data: VendorData = None
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model thought before it answered. The text is empty where the vendor encrypts it."""

    text: str = ""
    vendor_data: VendorData = None


@dataclass(frozen=True, slots=True)
class Progress:
    """A tool's note on how far it has come. Only a listener with `nested=True` gets it, and it is never saved."""

    text: str


@dataclass(frozen=True, slots=True)
class Media:
    """Content other than text: either `data` or a `url` that the vendor fetches."""

    data: bytes | None = None
    media_type: str = ""
    _: KW_ONLY
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if (self.data is None) == (self.url is None) or not isinstance(self.data, bytes | None):
            raise TypeError(f"{kind} takes bytes or url=. For a file, use {kind}.from_path(path).")
        if not self.media_type:
            object.__setattr__(self, "media_type", self._guess_media_type())

    def _guess_media_type(self) -> str:
        import mimetypes

        import filetype

        by_name = mimetypes.guess_type(self.name or urlsplit(self.url or "").path)[0] or ""
        # Text can begin like any format: a table whose first column is BMI is no bitmap.
        by_content = filetype.guess_mime(self.data) if self.data and not by_name.startswith("text/") else None
        return by_content or by_name or "application/octet-stream"

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str = "") -> Self:
        """Read a file now, so that the conversation does not depend on it later."""
        with open(path, "rb") as file:
            return cls(file.read(), media_type, name=os.path.basename(path))

    @classmethod
    def from_url(cls, url: str, media_type: str = "") -> Self:
        """Refer to an `http(s)` address, which the vendor fetches, or unpack a base64 `data:` URL."""
        head, separator, encoded = url.partition(";base64,")
        if head.startswith("data:") and separator:
            return cls(base64.b64decode(encoded), media_type or head.removeprefix("data:"))
        return cls(None, media_type, url=url)

    @property
    def base64(self) -> str:
        """The data in base64."""
        return base64.b64encode(self.data or b"").decode()

    def __repr__(self) -> str:
        """Names the part for a log, an error or a model. A URL's user and query may be secret, and are left out."""
        url = urlsplit(self.url or "")
        place = f"{url.hostname}{url.path[:200]}" if self.url else f"{len(self.data or ())} bytes"
        return f"{type(self).__name__}({self.media_type}, {self.name or place})"


class Image(Media):
    """A picture: `Image(data)`, `Image.from_path(path)` or `Image.from_url(url)`."""

    __slots__ = ()


class Audio(Media):
    """A recording: `Audio(data)`, `Audio.from_path(path)` or `Audio.from_url(url)`."""

    __slots__ = ()


class File(Media):
    """A document: `File(data)`, `File.from_path(path)` or `File.from_url(url)`."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is the raw string where that is not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str
    vendor_data: VendorData = None

    @classmethod
    def from_json(cls, id: str, name: str, arguments: str, vendor_data: VendorData = None) -> Self:
        """Make a call from arguments as a model wrote them."""
        try:
            parsed = json.loads(arguments.strip() or "null")
        except (ValueError, RecursionError):
            return cls(id, name, arguments, vendor_data)
        parsed = {} if parsed is None else parsed  # Some servers write null for a tool without parameters.
        return cls(id, name, parsed if isinstance(parsed, dict) and is_plain_json(parsed) else arguments, vendor_data)


def is_plain_json(value: object, depth: int = 0) -> bool:
    """Whether parsed JSON can be stored and sent on: its numbers are finite, and its nesting is not absurd."""
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str and (depth >= _DEEPEST_JSON or not is_plain_json(item, depth + 1)):
                return False
        return depth < _DEEPEST_JSON
    return not isinstance(value, float) or math.isfinite(value)


def json_value(value: object) -> Any:
    """Any value as plain JSON values, converted as a tool's result is."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=_unpacked, bytes_mode="base64")


def _unpacked(value: Any) -> Any:
    """An array's printed form leaves out its middle, so it is asked for its values."""
    if isinstance(value, Mapping):
        return dict(value)
    convert = next((getattr(value, name) for name in _CONVERTERS if callable(getattr(type(value), name, None))), None)
    return convert() if convert else str(value)


class JsonText(str):
    """The text of a result that was not a string, from which `ToolResult.value` can read it back."""

    __slots__ = ()


@dataclass(frozen=True, slots=True, init=False)
class ToolResult:
    """What a call gave. Text and media parts are kept as they are; any other value becomes JSON text."""

    call_id: str
    content: str | tuple[Text | Media, ...]
    is_error: bool

    def __init__(self, call_id: str, content: object, is_error: bool = False) -> None:
        object.__setattr__(self, "call_id", call_id)
        object.__setattr__(self, "content", _as_content(content))
        object.__setattr__(self, "is_error", is_error)

    @property
    def parts(self) -> tuple[Text | Media, ...]:
        """The content as parts, also where it is a string."""
        return (Text(self.content),) if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        """The content without its media."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, Text))

    @property
    def value(self) -> Any:
        """The result for code: JSON values if it was made from anything but text and media, and else `content`."""
        return json.loads(self.content) if isinstance(self.content, JsonText) else self.content


def _as_content(value: object) -> str | tuple[Text | Media, ...]:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return (File(value),)
    if isinstance(value, Text | Media):
        return (value,)
    if isinstance(value, list | tuple) and any(isinstance(item, Text | Media) for item in value):
        contents = map(_as_content, value)
        return tuple(part for item in contents for part in ((Text(item),) if isinstance(item, str) else item))
    from pydantic_core import to_json

    return JsonText(to_json(value, fallback=_unpacked, bytes_mode="base64").decode())


Part: TypeAlias = Text | Reasoning | Media | ToolCall | ToolResult

_KINDS: dict[str, type[Part]] = {
    "text": Text,
    "reasoning": Reasoning,
    "image": Image,
    "audio": Audio,
    "file": File,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_FIELDS = {name: [field.name for field in fields(kind)] for name, kind in _KINDS.items()}


def part_to_dict(part: Part) -> dict[str, Any]:
    """The stored form of a part: plain JSON values."""
    kind = _NAMES.get(type(part)) or next(name for name, cls in _KINDS.items() if isinstance(part, cls))
    data: dict[str, Any] = {"type": kind}
    for name in _FIELDS[kind]:
        if (value := getattr(part, name)) is not None:
            data[name] = value
    if data.pop("citations", None) and isinstance(part, Text):
        data["citations"] = [asdict(citation) for citation in part.citations]
    elif isinstance(part, Media) and part.data is not None:
        data["data"] = part.base64
    elif isinstance(part, ToolResult) and not isinstance(part.content, str):
        data["content"] = [part_to_dict(item) for item in part.content]
    elif isinstance(data.get("content"), JsonText):
        data["content"] = str(data["content"])
    return data


def part_from_dict(stored: Mapping[str, Any]) -> Part:
    """The reverse of `part_to_dict`."""
    data = dict(stored)
    kind = data.pop("type", None)
    if kind not in _KINDS:
        raise ValueError(f"A message part has the unknown type {kind!r}. Known types: {', '.join(_KINDS)}.")
    if "citations" in data:
        data["citations"] = tuple(Citation(**citation) for citation in data["citations"])
    elif "data" in data:
        data["data"] = base64.b64decode(data["data"])
    elif isinstance(data.get("content"), list):
        data["content"] = [part_from_dict(item) for item in data["content"]]
    return _KINDS[kind](**data)
