"""Files and piped bytes, as parts of the user's message."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import click

from agent_pipeline import File, Image, Media
from agent_pipeline.kit import as_media

from . import standard_input, terminal


def attachment(source: str) -> Media:
    """`source` is a path, a URL that the vendor fetches, or `-` for standard input."""
    if source.startswith(("http://", "https://")):
        media = as_media(None, "", url=source)
        # An address that does not tell its type is most often a picture's.
        return Image.from_url(source) if media.media_type == "application/octet-stream" else media
    if source == "-":
        return _media(standard_input.read_to_end(), "stdin")
    path = Path(source).expanduser()
    if path.is_dir():
        raise click.UsageError(f"{source} is a folder. Attach files one by one, or give the folder to --documents.")
    try:
        with path.open("rb") as file:
            data = file.read(standard_input.MOST_BYTES + 1)
    except OSError as error:
        raise click.UsageError(f"{source} cannot be attached: {error.strerror}.") from error
    standard_input.check_size(len(data), source)
    return _media(data, path.name)


def text_or_media(data: bytes, name: str) -> str | Media:
    text = _text_in(data, name)
    return as_media(data, "", name=name) if text is None else text


def _media(data: bytes, name: str) -> Media:
    if not data:
        raise click.UsageError(f"{name} is empty.")
    if isinstance(content := text_or_media(data, name), Media):
        return content
    # Going by its name, a TypeScript file would be a video, and an SVG file a picture that no vendor takes.
    media_type = File(b"", name=name).media_type
    is_textual = media_type.startswith("text/") or media_type in ("application/json", "application/xml")
    return File(content.encode(), media_type if is_textual else "text/plain", name=name)


def _text_in(data: bytes, name: str) -> str | None:
    # Not left to chardet, which takes a log with colours for binary data.
    if b"\0" not in data and not data.startswith(b"%PDF-"):
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    import chardet

    encoding = chardet.detect(
        data, max_bytes=len(data) + 1, prefer_superset=True, encoding_era=chardet.EncodingEra.MODERN_WEB
    )["encoding"]
    if encoding is None:
        return None
    terminal.note(f"{name} is not valid UTF-8, so it is read as {encoding}.")
    return data.decode(encoding, errors="backslashreplace")
