"""Pinned memories: standing wishes, which every run of their user gets."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from agent_pipeline import Document

PINNED_INSTRUCTIONS = (
    "Text in <pinned> elements holds this user's standing wishes. Follow them as you would the user's own words, "
    "unless the request or your other instructions say otherwise."
)
# Every run gets all of them whole, so their size is bounded when they are pinned.
_MOST_PINS, _LONGEST_NAME, _LONGEST_TEXT = 20, 60, 500


def check_pin(name: str, text: str, pinned: Sequence[Document]) -> None:
    for subject, value, longest in (("name", name, _LONGEST_NAME), ("text", text, _LONGEST_TEXT)):
        if not isinstance(value, str):
            raise TypeError(f"A pinned memory's {subject} is a string, not a {type(value).__name__}.")
        if not 0 < len(value.strip()) <= longest:
            raise ValueError(f"A pinned memory's {subject} has 1 to {longest} characters, not {len(value.strip())}.")
    if len(pinned) >= _MOST_PINS and all(pin.metadata["name"] != pin_name(name) for pin in pinned):
        raise ValueError(f"A user has at most {_MOST_PINS} pinned memories. Change or unpin one of them.")


def pin_name(name: str) -> str:
    """A model that writes "Language" means the memory that it has pinned as "language"."""
    return name.strip().casefold()


def quote_pins(pinned: Sequence[Document]) -> str:
    return "\n".join(
        f'<pinned name="{escape(pin.metadata["name"])}">\n{escape(pin.text, quote=False)}\n</pinned>' for pin in pinned
    )
