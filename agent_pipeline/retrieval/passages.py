"""A document as an index stores it: checked, split into passages, and labelled for filters."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2s
from typing import Any

from agent_pipeline import Document

from .splitting import PASSAGE_CHARS, split
from .words import storable, words

_SPEAKER = re.compile(r"(\w[\w .'-]{0,30}): ")


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    words: str  # With those of the document's title, sheet, speaker and time.


@dataclass(frozen=True, slots=True)
class Entry:
    """A document's rows. `session` is set where it is a turn of a conversation."""

    id: str
    text: str
    metadata: str
    labels: list[bytes]
    session: bytes | None
    speaker: str
    passages: list[Passage]


def entries(documents: Iterable[Document]) -> list[Entry]:
    """Of two documents with one id, the later counts."""
    return list({entry.id: entry for entry in map(_entry, documents)}.values())


def _entry(document: Document) -> Entry:
    if not (isinstance(document, Document) and isinstance(document.text, str)):
        raise TypeError("An index takes a list of Document(id, text), where both are strings.")
    if not isinstance(document.id, str) or not document.id or document.id != storable(document.id):
        raise ValueError(f"{document.id!r} cannot be a document's id. Use a string of valid text that is not empty.")
    stored = _as_json(document.metadata, f"The metadata of document {document.id!r}")
    metadata = {key: value for key, value in json.loads(stored).items() if value is not None}
    text = storable(document.text)
    named = _SPEAKER.match(text)
    names = [metadata.get(key, "") for key in ("title", "sheet", "speaker")]
    about = " ".join([*map(str, names), _spelled_out(metadata.get("time", ""))])
    return Entry(
        document.id,
        text,
        stored,
        labels=[label for key, value in metadata.items() for label in (_label(key), _label(key, value))],
        session=_label(metadata["session"]) if "session" in metadata else None,
        speaker=" ".join(words(str(metadata.get("speaker", named[1] if named else "")))[:1]),
        passages=[Passage(part, " ".join(words(f"{part} {about[:PASSAGE_CHARS]}"))) for part in split(text)],
    )


def _spelled_out(time: object) -> str:
    """People ask about "May 2023", and programs write 2023-05-08."""
    try:
        moment = datetime.fromisoformat(str(time))
    except ValueError:
        return str(time)
    return f"{moment.day} {moment:%B %Y %m %d}"


def conditions(where: Mapping[str, Any] | None) -> dict[bytes, bool]:
    """The labels that a filter is about, and for each whether a document must have it or must not."""
    wanted = json.loads(_as_json({} if where is None else where, "where=")).items()
    return {_label(key) if value is None else _label(key, value): value is not None for key, value in wanted}


def _label(*values: object) -> bytes:
    """A digest, so that any JSON value compares the same way in every database. Its form is part of the format."""
    return blake2s(_canonical(values).encode(), digest_size=16).digest()


_canonical = json.JSONEncoder(sort_keys=True).encode


def _as_json(mapping: Mapping[str, Any], subject: str) -> str:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{subject} must be a dict, not a {type(mapping).__name__}.")
    try:
        return json.dumps(dict(mapping), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{subject} may hold only JSON values: {error}.") from None
