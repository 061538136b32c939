"""What a reader makes of a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

PLACES = ("page", "sheet", "slide")
"""The keys of the metadata that say where in its file a text stands."""


@dataclass(frozen=True)
class Section:
    """A page, a sheet or a slide, with a `place` such as `{"page": 2}`, or else a whole file."""

    text: str
    place: Mapping[str, int | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    sections: Sequence[Section]
    warnings: Sequence[str] = ()


def check_size(size: int, max_bytes: int, subject: str) -> None:
    if size > max_bytes:
        raise ValueError(f"{subject} is over the limit of {max_bytes:,} bytes. Split the file, or raise max_bytes=.")
