"""Files from a protocol or an API that has only one kind of file."""

from agent_pipeline import Audio, File, Image, Media


def as_media(data: bytes | None, media_type: str, *, url: str | None = None, name: str | None = None) -> Media:
    """An `Image`, `Audio` or `File`, by the media type. An empty type is guessed from the data and the name."""
    file = File(data, media_type, name=name) if url is None else File.from_url(url, media_type)
    kind = {"image": Image, "audio": Audio}.get(file.media_type.partition("/")[0], File)
    return kind(file.data, file.media_type, url=file.url, name=name)
