"""A function's parameters of type `File`, `Image` or `Audio`, for which a model writes a reference."""

from __future__ import annotations

import re
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from ..values.parts import Audio, Image, Media

_REFERENCE = re.compile(r"file:[0-9a-f]{8}")
_SCHEMA = {"type": "string", "pattern": "^file:[0-9a-f]{8}$"}
_MEDIA_TYPES: dict[type[Media], str] = {Image: "image/", Audio: "audio/"}


def by_reference(hint: Any) -> Any:
    """The hint with each kind of file in it made to take a reference, or the same object if it has none."""
    if isinstance(hint, type) and issubclass(hint, Media):
        from pydantic import WithJsonSchema, WrapValidator

        return Annotated[hint, WrapValidator(partial(_take, hint)), WithJsonSchema(dict(_SCHEMA))]
    members = tuple(map(by_reference, get_args(hint)))
    if members == get_args(hint):
        return hint
    generic: Any = Union if get_origin(hint) is UnionType else get_origin(hint)
    return generic[members]


def _take(kind: type[Media], value: Any, validate: Any, info: Any) -> Any:
    """Validation cannot wait for a store, so it notes in its context the references that it lacks a file for."""
    if not isinstance(value, str | Media):
        return validate(value)
    if isinstance(value, str) and not _REFERENCE.fullmatch(value):
        raise ValueError("give the reference that is shown with the file, which is file: and 8 characters")
    file = info.context.setdefault(value, value) if isinstance(value, str) else value
    if isinstance(file, str | kind):
        return file
    if not file.media_type.startswith(_MEDIA_TYPES.get(kind, "")):
        raise ValueError(f"{file!r} is no {kind.__name__.lower()}")
    return kind(file.data, file.media_type, url=file.url, name=file.name)
