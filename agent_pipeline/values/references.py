"""References such as `file:3fa2c1d0`, by which a model hands a file to a tool without writing out its content.

A reference is computed from the file, so it needs no record and is the same in every process.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from hashlib import blake2s

from .messages import Message
from .parts import Media, Part, Text, ToolResult

SHOWS_REFERENCES = "shows_references"
"""The key, in the metadata of a message on its way to a model, that says that a reference follows each of its files."""


def file_reference(file: Media) -> str:
    """The reference of a file that holds `data`."""
    digest = blake2s(ascii((file.name, file.media_type)).encode(), digest_size=4)
    digest.update(file.data or b"")
    return f"file:{digest.hexdigest()}"


def caption(file: Media) -> Text:
    return Text(f"[{file!r} can be given to a tool as {file_reference(file)}]")


def files_in(message: Message) -> dict[str, Media]:
    """By reference, the files of a message and of its results. A URL has no bytes to hand on, and so no reference."""

    def find(message: Message) -> dict[str, Media]:
        parts = [*message.parts, *(part for result in message.tool_results for part in result.parts)]
        return {file_reference(part): part for part in parts if isinstance(part, Media) and part.data is not None}

    return message.encoded(files_in, find)


def with_references(message: Message) -> Message:
    """The message as a model reads it where tools take files. It is the same object each time."""
    if SHOWS_REFERENCES in message.metadata or not files_in(message):
        return message
    metadata = {**message.metadata, SHOWS_REFERENCES: True}
    return message.encoded(with_references, lambda m: Message(m.role, _captioned(m.parts), metadata=metadata))


def _captioned(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, ToolResult) and not isinstance(part.content, str):
            part = ToolResult(part.call_id, list(_captioned(part.content)), part.is_error)
        yield from (part, caption(part)) if isinstance(part, Media) and part.data is not None else (part,)
