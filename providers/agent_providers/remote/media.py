"""Protocols have one kind of file, and we have three."""

from __future__ import annotations

from agent_pipeline import Audio, File, Image
from agent_pipeline.parts import Media


def as_media(data: bytes | None, media_type: str, *, url: str | None = None, name: str | None = None) -> Media:
    file = File(data, media_type, name=name) if url is None else File.from_url(url, media_type)
    kind = {"image": Image, "audio": Audio}.get(file.media_type.partition("/")[0], File)
    return kind(file.data, file.media_type, url=file.url, name=name)
