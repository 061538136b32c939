"""What goes into an index, and what a search finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Document:
    """A text to be found again. `metadata` holds JSON values to filter by."""

    id: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Hit:
    """A passage of a document. A higher `score` is better, within one search."""

    document_id: str
    text: str
    score: float
    metadata: Mapping[str, Any] = field(default_factory=dict)
